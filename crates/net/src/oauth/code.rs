//! The browser flow: an authorization code, with PKCE (RFC 7636).

use freshcred_core::engine::Context;
use freshcred_core::{Error, Result};
use url::Url;

use super::client::{Client, Form};
use super::pkce::Pkce;
use crate::callback::{Redirect, random_token};
use crate::http::Reply;

impl Client {
    /// Logs a person in at the authorization endpoint `page`, whose query also gets `parameters`.
    /// `is_issuer` checks the issuer that the answer names, if any (RFC 9207). `finish` gets the
    /// token reply, and the browser then shows whether it succeeded.
    pub fn log_in_by_browser<T>(
        &self,
        cx: &mut Context,
        mut page: Url,
        redirect: &Redirect,
        parameters: &Form,
        is_issuer: impl FnOnce(&str) -> bool,
        finish: impl FnOnce(&mut Context, &Reply) -> Result<T>,
    ) -> Result<T> {
        let (callback, state, pkce) = (redirect.listen()?, random_token(), Pkce::new());
        let query = [
            ("response_type", "code"),
            ("client_id", &self.registration.id),
            ("redirect_uri", &callback.url),
            ("state", &state),
        ];
        page.query_pairs_mut()
            .extend_pairs(query)
            .extend_pairs(pkce.challenge())
            .extend_pairs(parameters);
        callback.log_in(cx, &page, &state, |cx, code, issuer| {
            if let Some(other) = issuer.filter(|issuer| !is_issuer(issuer)) {
                let message = format!("the login was answered by another issuer, {other}");
                return Err(Error::refused(message).hint("check `issuer`"));
            }
            let form = [
                ("grant_type", "authorization_code"),
                ("code", code.expose()),
                ("redirect_uri", &callback.url),
                pkce.verifier(),
            ];
            let reply = self.request_token(cx, &form)?;
            finish(cx, &reply)
        })
    }
}
