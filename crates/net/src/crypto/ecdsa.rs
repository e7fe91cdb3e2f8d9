//! Verifies ECDSA signatures for the pairs of curve and hash that ring lacks.

use p521::ecdsa::signature::hazmat::PrehashVerifier as _;
use ring::digest;
use rustls::SignatureScheme;
use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::pki_types::{
    AlgorithmIdentifier, InvalidSignature, SignatureVerificationAlgorithm, alg_id,
};

#[derive(Debug)]
struct Ecdsa(Curve, Hash);

#[derive(Debug)]
enum Curve {
    P256,
    P384,
    P521,
}

#[derive(Debug)]
enum Hash {
    Sha256,
    Sha384,
    Sha512,
}

/// TLS 1.3 uses only a scheme's first algorithm, so that must have the curve in the scheme's name.
/// TLS 1.2 takes any curve.
static ADDED: [(SignatureScheme, Ecdsa); 5] = [
    (SignatureScheme::ECDSA_NISTP521_SHA512, Ecdsa(Curve::P521, Hash::Sha512)),
    (SignatureScheme::ECDSA_NISTP521_SHA512, Ecdsa(Curve::P384, Hash::Sha512)),
    (SignatureScheme::ECDSA_NISTP521_SHA512, Ecdsa(Curve::P256, Hash::Sha512)),
    (SignatureScheme::ECDSA_NISTP384_SHA384, Ecdsa(Curve::P521, Hash::Sha384)),
    (SignatureScheme::ECDSA_NISTP256_SHA256, Ecdsa(Curve::P521, Hash::Sha256)),
];

/// Puts these algorithms after ring's. rustls wants static lists, so they are leaked: call it once.
pub(super) fn added_to(ring: WebPkiSupportedAlgorithms) -> WebPkiSupportedAlgorithms {
    let (mut all, mut mapping) = (ring.all.to_vec(), ring.mapping.to_vec());
    mapping.push((SignatureScheme::ECDSA_NISTP521_SHA512, &[]));
    for (scheme, algorithms) in &mut mapping {
        let mut extended = algorithms.to_vec();
        for (_, algorithm) in ADDED.iter().filter(|(own, _)| own == scheme) {
            extended.push(algorithm);
            all.push(algorithm);
        }
        *algorithms = extended.leak();
    }
    WebPkiSupportedAlgorithms { all: all.leak(), mapping: mapping.leak() }
}

impl SignatureVerificationAlgorithm for Ecdsa {
    fn verify_signature(
        &self,
        public_key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let hash = match self.1 {
            Hash::Sha256 => &digest::SHA256,
            Hash::Sha384 => &digest::SHA384,
            Hash::Sha512 => &digest::SHA512,
        };
        let digest = digest::digest(hash, message);
        let verify = || match self.0 {
            Curve::P256 => p256::ecdsa::VerifyingKey::from_sec1_bytes(public_key)?
                .verify_prehash(digest.as_ref(), &p256::ecdsa::Signature::from_der(signature)?),
            Curve::P384 => p384::ecdsa::VerifyingKey::from_sec1_bytes(public_key)?
                .verify_prehash(digest.as_ref(), &p384::ecdsa::Signature::from_der(signature)?),
            Curve::P521 => p521::ecdsa::VerifyingKey::from_sec1_bytes(public_key)?
                .verify_prehash(digest.as_ref(), &p521::ecdsa::Signature::from_der(signature)?),
        };
        verify().map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        match self.0 {
            Curve::P256 => alg_id::ECDSA_P256,
            Curve::P384 => alg_id::ECDSA_P384,
            Curve::P521 => alg_id::ECDSA_P521,
        }
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        match self.1 {
            Hash::Sha256 => alg_id::ECDSA_SHA256,
            Hash::Sha384 => alg_id::ECDSA_SHA384,
            Hash::Sha512 => alg_id::ECDSA_SHA512,
        }
    }
}
