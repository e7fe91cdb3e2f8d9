//! A service account's key, which signs here and trades assertions for tokens (RFC 7523).

use freshcred_core::{Result, Secret};
use freshcred_net::http::{Call, Reply};
use freshcred_net::oauth::{self, Token};
use freshcred_net::signing::Signer;
use serde_json::{Value, json};

use super::principal::{Session, TOKEN_URL};

const JWT_BEARER: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";

pub(super) struct AccountKey {
    pub(super) email: String,
    pub(super) private_key: Secret,
    pub(super) key_id: Option<String>,
    pub(super) token_uri: Option<String>,
}

impl AccountKey {
    pub(super) fn access_token(&self, session: &Session, scope: &str) -> Result<Token> {
        Token::access(&self.trade(session, "scope", scope)?)
    }

    pub(super) fn id_token(&self, session: &Session, audience: &str) -> Result<Token> {
        let reply = self.trade(session, "target_audience", audience)?;
        Token::jwt(&reply, reply.require("/id_token")?)
    }

    pub(super) fn sign(&self, claims: &Value) -> Result<Secret> {
        let signer = Signer::parse(self.private_key.expose());
        let signer = signer.map_err(|error| error.context(format!("the key of {}", self.email)))?;
        signer.sign(claims, self.key_id.as_deref())
    }

    fn trade(&self, session: &Session, claim: &str, value: &str) -> Result<Reply> {
        // Backdated as Google's Go client does, for a clock that is a little fast.
        let issued = session.cx.now().seconds() - 10;
        let assertion = self.sign(&json!({
            "iss": self.email, "aud": TOKEN_URL, "iat": issued, "exp": issued + 3600, claim: value,
        }))?;
        session.cx.conceal(&assertion);
        let form = [("grant_type", JWT_BEARER), ("assertion", assertion.expose())];
        let call = Call::form(session.token_url(self.token_uri.as_deref())?, &form);
        let hint = format!(
            "check that this key of {} is still enabled, and this machine's clock",
            self.email
        );
        oauth::request(&session.http, &call, &hint)
    }
}
