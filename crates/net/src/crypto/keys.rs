//! Turns a private key into something that signs.

use std::sync::Arc;

use p521::ecdsa::signature::Signer as _;
use rustls::crypto::ring::sign::any_supported_type;
use rustls::pki_types::{PrivateKeyDer, SubjectPublicKeyInfoDer, alg_id};
use rustls::sign::{Signer, SigningKey, public_key_to_spki};
use rustls::{Error, SignatureAlgorithm, SignatureScheme};

/// `None` if the key is of a kind or size that is not supported.
pub(crate) fn signing_key(key: &PrivateKeyDer<'_>) -> Option<Arc<dyn SigningKey>> {
    if let Ok(key) = any_supported_type(key) {
        return Some(key);
    }
    let der = key.secret_der();
    // ring needs the public point beside the private key, and some tools, such as Java, leave it out.
    let complete = if let Ok(key) = p256::SecretKey::from_der(der) {
        key.to_sec1_der()
    } else if let Ok(key) = p384::SecretKey::from_der(der) {
        key.to_sec1_der()
    } else {
        return Some(Arc::new(P521(p521::SecretKey::from_der(der).ok()?.into())));
    };
    any_supported_type(&PrivateKeyDer::Sec1(complete.ok()?.as_slice().into())).ok()
}

#[derive(Clone, Debug)]
struct P521(p521::ecdsa::SigningKey);

impl SigningKey for P521 {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        if offered.contains(&self.scheme()) { Some(Box::new(self.clone())) } else { None }
    }

    fn public_key(&self) -> Option<SubjectPublicKeyInfoDer<'_>> {
        Some(public_key_to_spki(&alg_id::ECDSA_P521, self.0.verifying_key().to_sec1_point(false)))
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        SignatureAlgorithm::ECDSA
    }
}

impl Signer for P521 {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Error> {
        let signature: p521::ecdsa::DerSignature =
            self.0.try_sign(message).map_err(|_| Error::General("cannot sign".to_owned()))?;
        Ok(signature.as_bytes().to_vec())
    }

    fn scheme(&self) -> SignatureScheme {
        SignatureScheme::ECDSA_NISTP521_SHA512
    }
}
