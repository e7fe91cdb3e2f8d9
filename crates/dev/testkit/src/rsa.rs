//! RSA keys, with which Google, GitHub and Entra ID sign.

use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ring::rand::SystemRandom;
use ring::signature::{
    RSA_PKCS1_2048_8192_SHA256, RSA_PKCS1_SHA256, RSA_PSS_2048_8192_SHA256, RsaKeyPair,
    UnparsedPublicKey,
};
use serde_json::{Value, json};

use crate::jwt;

pub struct RsaKey {
    pub id: String,
    pair: rcgen::KeyPair,
}

impl RsaKey {
    /// Runs openssl, since ring cannot make RSA keys.
    pub fn generate(id: &str) -> Self {
        let arguments = ["genpkey", "-algorithm", "RSA", "-pkeyopt", "rsa_keygen_bits:2048"];
        let output = Command::new("openssl").args(arguments).output().expect("openssl on PATH");
        let pair = rcgen::KeyPair::from_pem(&String::from_utf8_lossy(&output.stdout));
        Self { id: id.to_owned(), pair: pair.expect("an RSA key") }
    }

    pub fn public_key_pem(&self) -> String {
        self.pair.public_key_pem()
    }

    pub fn public_jwk(&self) -> Value {
        let key = RsaKeyPair::from_pkcs8(self.pair.serialized_der()).expect("an RSA key");
        let parts = ring::rsa::PublicKeyComponents::<Vec<u8>>::from(key.public());
        let (modulus, exponent) = (BASE64.encode(parts.n), BASE64.encode(parts.e));
        json!({ "kty": "RSA", "alg": "RS256", "kid": self.id, "n": modulus, "e": exponent })
    }

    pub fn private_key_pem(&self) -> String {
        self.pair.serialize_pem()
    }

    /// A new self-signed certificate for this key.
    pub fn certificate(&self) -> rcgen::Certificate {
        crate::pki::params(&self.id, &[], 7).self_signed(&self.pair).expect("a certificate")
    }

    /// Whether this key signed `token`, with the RS256 or PS256 that its header names.
    pub fn has_signed(&self, token: &str) -> bool {
        let algorithm = match jwt::header(token)["alg"].as_str() {
            Some("RS256") => &RSA_PKCS1_2048_8192_SHA256,
            Some("PS256") => &RSA_PSS_2048_8192_SHA256,
            _ => return false,
        };
        let (message, signature) = token.rsplit_once('.').unwrap_or_default();
        let signature = BASE64.decode(signature).unwrap_or_default();
        let key = UnparsedPublicKey::new(algorithm, self.pair.public_key_raw());
        key.verify(message.as_bytes(), &signature).is_ok()
    }

    pub fn sign(&self, claims: &Value) -> String {
        let header = json!({ "alg": "RS256", "typ": "JWT", "kid": self.id });
        let message = [&header, claims].map(|part| BASE64.encode(part.to_string())).join(".");
        let key = RsaKeyPair::from_pkcs8(self.pair.serialized_der()).expect("an RSA key");
        let mut signature = vec![0; key.public().modulus_len()];
        key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), message.as_bytes(), &mut signature)
            .expect("a signature");
        format!("{message}.{}", BASE64.encode(signature))
    }

    /// The claims of a token that names this key, was signed by it, and is unexpired at `now`.
    pub fn verify(&self, token: &str, now: i64) -> Option<Value> {
        let (header, claims) = self.verify_signature(token)?;
        (header["kid"] == self.id && claims["exp"].as_i64()? > now).then_some(claims)
    }

    /// The header and claims of a token that this key has signed.
    pub fn verify_signature(&self, token: &str) -> Option<(Value, Value)> {
        let header = jwt::header(token);
        (header["alg"] == "RS256" && self.has_signed(token)).then(|| (header, jwt::claims(token)))
    }
}
