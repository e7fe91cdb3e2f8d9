//! Making and reading JSON Web Tokens.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use serde_json::{Value, json};

/// An ES256 key.
pub struct Signer(rcgen::KeyPair);

impl Signer {
    pub fn generate() -> Self {
        Self(crate::pki::p256_key())
    }

    pub fn public_key_pem(&self) -> String {
        self.0.public_key_pem()
    }

    pub fn public_jwk(&self) -> Value {
        // An uncompressed point: one byte that says so, then the coordinates.
        let (x, y) = self.0.public_key_raw()[1..].split_at(32);
        json!({ "kty": "EC", "crv": "P-256", "x": BASE64.encode(x), "y": BASE64.encode(y) })
    }

    pub fn private_key_pem(&self) -> String {
        self.0.serialize_pem()
    }

    pub fn sign(&self, claims: &Value) -> String {
        let header = BASE64.encode(r#"{"alg":"ES256","typ":"JWT"}"#);
        let message = format!("{header}.{}", BASE64.encode(claims.to_string()));
        let random = SystemRandom::new();
        let pkcs8 = self.0.serialized_der();
        let key = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, pkcs8, &random);
        let signature = key.expect("a P-256 key").sign(&random, message.as_bytes());
        format!("{message}.{}", BASE64.encode(signature.expect("a signature")))
    }
}

/// The header of `token`, or null.
pub fn header(token: &str) -> Value {
    let bytes = token.split('.').next().and_then(|part| BASE64.decode(part).ok());
    serde_json::from_slice(&bytes.unwrap_or_default()).unwrap_or_default()
}

/// The claims of `token`, unverified.
#[track_caller]
pub fn claims(token: &str) -> Value {
    let payload = token.split('.').nth(1).and_then(|part| BASE64.decode(part).ok());
    let claims = payload.and_then(|bytes| serde_json::from_slice(&bytes).ok());
    claims.unwrap_or_else(|| panic!("not a JWT: {token}"))
}
