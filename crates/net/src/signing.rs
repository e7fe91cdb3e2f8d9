//! Signs JWTs, and makes keys.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use freshcred_core::config::{Item, Table};
use freshcred_core::{Error, Result, Secret, Timestamp};
use ring::digest::{SHA256, digest};
use rustls::SignatureScheme;
use rustls::sign::{Signer, SigningKey};
use serde_json::{Value, json};
use x509_cert::der::Decode as _;
use x509_cert::der::asn1::UintRef;

use crate::crypto;
use crate::pem::{self, Pair, PrivateKey};

/// Each algorithm's names in a JWT and in TLS, and for ECDSA the bytes in each of its two integers.
const ALGORITHMS: [(&str, SignatureScheme, Option<usize>); 5] = [
    ("RS256", SignatureScheme::RSA_PKCS1_SHA256, None),
    ("ES256", SignatureScheme::ECDSA_NISTP256_SHA256, Some(32)),
    ("ES384", SignatureScheme::ECDSA_NISTP384_SHA384, Some(48)),
    ("ES512", SignatureScheme::ECDSA_NISTP521_SHA512, Some(66)),
    ("EdDSA", SignatureScheme::ED25519, None),
];

/// An RSA, ECDSA or Ed25519 key that signs JWTs.
pub struct JwtSigner(Arc<dyn SigningKey>);

impl JwtSigner {
    /// Reads a private key in PEM form.
    pub fn parse(pem: &str) -> Result<Self> {
        PrivateKey::parse(pem)?.signing_key().map(Self).ok_or_else(unsupported)
    }

    /// The public key in PEM form.
    pub fn public_key(&self) -> String {
        self.0.public_key().map(|key| pem::encode("PUBLIC KEY", &key)).unwrap_or_default()
    }

    /// Returns the signed JWT. `key_id` becomes its `kid` header.
    pub fn sign(&self, claims: &Value, key_id: Option<&str>) -> Result<Secret> {
        let usable = |(name, scheme, width)| Some((name, self.0.choose_scheme(&[scheme])?, width));
        let (algorithm, signer, width) =
            ALGORITHMS.into_iter().find_map(usable).ok_or_else(unsupported)?;
        let mut header = json!({ "alg": algorithm, "typ": "JWT" });
        if let Some(key_id) = key_id {
            header["kid"] = key_id.into();
        }
        encode(&header, claims, signer.as_ref(), width)
    }
}

/// Signs a JWT with PS256, and names the key by its certificate: `x5t#S256` and `x5c` (RFC 7515).
pub fn sign_with_certificate(pair: &Pair, claims: &Value) -> Result<Secret> {
    let key = pair.key.signing_key();
    let signer = key.and_then(|key| key.choose_scheme(&[SignatureScheme::RSA_PSS_SHA256]));
    let signer = signer.ok_or_else(|| {
        Error::config("the certificate's key is not an RSA key of 2048 to 4096 bits")
            .hint("make a certificate with `openssl req -x509 -newkey rsa:2048`, and register it")
    })?;
    let chain: Vec<_> = pair.chain.iter().map(|own| STANDARD.encode(&own.der)).collect();
    let thumbprint = URL_SAFE_NO_PAD.encode(digest(&SHA256, &pair.leaf().der));
    let header = json!({ "alg": "PS256", "typ": "JWT", "x5t#S256": thumbprint, "x5c": chain });
    encode(&header, claims, signer.as_ref(), None)
}

/// The signed JWT. `width` is as in [`ALGORITHMS`].
fn encode(
    header: &Value,
    claims: &Value,
    signer: &dyn Signer,
    width: Option<usize>,
) -> Result<Secret> {
    let body = [header, claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let signature = signer.sign(body.as_bytes()).ok().and_then(|raw| match width {
        Some(width) => fixed_width(&raw, width),
        None => Some(raw),
    });
    Ok(format!("{body}.{}", URL_SAFE_NO_PAD.encode(signature.ok_or_else(unsupported)?)).into())
}

/// Reads the `claims` setting, and refuses the claims that [`set_times`] sets.
pub fn read_claims<'a>(table: &Table<'a>) -> Result<Option<Table<'a>>> {
    let claims = table.optional("claims", Item::table)?;
    let time = claims.iter().flat_map(Table::items).find(|item| matches!(item.key, "iat" | "exp"));
    match time {
        Some(item) => Err(item
            .error(format!("the claim `{}` is set at each signing", item.key))
            .hint("remove it, and set `ttl`")),
        None => Ok(claims),
    }
}

/// Sets `iat` and `exp`, and returns the expiry. The life is at least 2 s: claims have whole
/// seconds, so rounding could leave almost nothing of 1 s.
pub fn set_times(claims: &mut Value, now: Timestamp, ttl: Duration) -> Timestamp {
    let expiry = Timestamp::from_seconds(now.seconds()) + Duration::from_secs(ttl.as_secs().max(2));
    (claims["iat"], claims["exp"]) = (now.seconds().into(), expiry.seconds().into());
    expiry
}

/// Makes a P-256 key. ring cannot make RSA keys.
pub fn generate_key() -> Result<rcgen::KeyPair> {
    rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
        .map_err(|error| Error::other(format!("cannot make a key: {error}")))
}

/// TLS wants an ECDSA signature as two DER integers, a JWT as twice `width` bytes (RFC 7518, 3.4).
fn fixed_width(der: &[u8], width: usize) -> Option<Vec<u8>> {
    let mut fixed = Vec::new();
    for integer in Vec::<UintRef>::from_der(der).ok()? {
        fixed.extend(vec![0; width.checked_sub(integer.as_bytes().len())?]);
        fixed.extend(integer.as_bytes());
    }
    Some(fixed)
}

fn unsupported() -> Error {
    Error::config("this key cannot sign a JWT").hint(crypto::USE_A_SUPPORTED_KEY)
}

#[cfg(test)]
mod tests {
    use ring::signature::{ECDSA_P256_SHA256_FIXED, UnparsedPublicKey};

    use super::*;

    /// One signature in 128 has an integer that is shorter than 32 bytes.
    #[test]
    fn ecdsa_signatures_verify_whatever_their_integers_lengths() {
        let key = generate_key().unwrap();
        let signer = JwtSigner::parse(&key.serialize_pem()).unwrap();
        for round in 0..1000 {
            let token = signer.sign(&json!({ "round": round }), None).unwrap();
            let (body, signature) = token.expose().rsplit_once('.').unwrap();
            let verifier = UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, key.public_key_raw());
            assert!(
                verifier
                    .verify(body.as_bytes(), &URL_SAFE_NO_PAD.decode(signature).unwrap())
                    .is_ok()
            );
        }
    }
}
