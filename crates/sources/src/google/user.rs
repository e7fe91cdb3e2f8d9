//! A person's login, as `gcloud auth application-default login` saves it.
//!
//! Its tokens are never revoked: that would end the login itself.

use freshcred_core::{Result, Secret};
use freshcred_net::http::Call;
use freshcred_net::oauth::{self, Token};

use super::principal::Session;

pub(super) struct User {
    pub(super) client_id: String,
    pub(super) client_secret: Secret,
    pub(super) refresh_token: Secret,
    pub(super) quota_project: Option<String>,
    pub(super) token_uri: Option<String>,
}

impl User {
    pub(super) fn access_token(&self, session: &Session, scope: &str) -> Result<Token> {
        session.cx.conceal(&self.client_secret);
        session.cx.conceal(&self.refresh_token);
        let form = [
            ("grant_type", "refresh_token"),
            ("client_id", &self.client_id),
            ("client_secret", self.client_secret.expose()),
            ("refresh_token", self.refresh_token.expose()),
            ("scope", scope),
        ];
        let call = Call::form(session.token_url(self.token_uri.as_deref())?, &form);
        let reply = session.http.send(&call)?;
        let hint = match oauth::code(&reply) {
            Some("invalid_scope") => "run `gcloud auth application-default login --scopes=…`",
            _ => "run `gcloud auth application-default login`",
        };
        Token::access(&oauth::accept(&session.http, reply, hint)?)
    }
}
