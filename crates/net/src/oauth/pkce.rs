//! Ties a login's last request to its first (RFC 7636).

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::digest::{SHA256, digest};

use crate::callback::random_token;

/// A new secret, and its digest.
pub struct Pkce {
    verifier: String,
    challenge: String,
}

impl Pkce {
    #[expect(clippy::new_without_default, reason = "each one is random")]
    pub fn new() -> Self {
        let verifier = random_token();
        Self { challenge: URL_SAFE_NO_PAD.encode(digest(&SHA256, verifier.as_bytes())), verifier }
    }

    /// The parameters for the request that starts the login.
    pub fn challenge(&self) -> [(&str, &str); 2] {
        [("code_challenge", &self.challenge), ("code_challenge_method", "S256")]
    }

    /// The parameter for the request for tokens.
    pub fn verifier(&self) -> (&str, &str) {
        ("code_verifier", &self.verifier)
    }
}
