//! A person's login, as `gcloud auth application-default login` saves it.
//!
//! Its tokens are never revoked: that would end the login itself.

use freshcred_core::{Result, Secret};
use freshcred_net::http::Call;
use freshcred_net::oauth::{self, Token};
use serde::Deserialize;

use super::connection::Connection;

#[derive(Deserialize)]
pub(super) struct User {
    client_id: String,
    client_secret: Secret,
    refresh_token: Secret,
    pub(super) quota_project_id: Option<String>,
    token_uri: Option<String>,
}

impl User {
    pub(super) fn access_token(&self, google: &Connection, scope: &str) -> Result<Token> {
        google.cx.guard_secret(&self.client_secret);
        google.cx.guard_secret(&self.refresh_token);
        let form = [
            ("grant_type", "refresh_token"),
            ("client_id", &self.client_id),
            ("client_secret", self.client_secret.expose()),
            ("refresh_token", self.refresh_token.expose()),
            ("scope", scope),
        ];
        let call = Call::form(google.token_url(self.token_uri.as_deref())?, &form);
        Token::access(&oauth::request_token(&google.http, &call, |code| match code {
            "invalid_scope" => "run `gcloud auth application-default login --scopes=…`",
            _ => "run `gcloud auth application-default login`",
        })?)
    }
}
