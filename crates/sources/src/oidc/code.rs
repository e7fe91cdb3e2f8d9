//! The browser flow: an authorization code, with PKCE (RFC 7636).

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use freshcred_core::engine::Context;
use freshcred_core::{Error, Fields, Result};
use freshcred_net::callback::{Redirect, unguessable};
use freshcred_net::http::Reply;
use ring::digest::{SHA256, digest};

use super::client::{Client, overlaid};

/// `finish` gets the token reply and the nonce that its ID token must have.
pub(super) fn log_in<T>(
    cx: &mut Context,
    client: &Client,
    redirect: &Redirect,
    scope: &str,
    parameters: &Fields,
    finish: impl FnOnce(&mut Context, &Reply, Option<&str>) -> Result<T>,
) -> Result<T> {
    let (mut page, callback) = (client.provider.endpoint("authorization")?, redirect.listen()?);
    let (state, nonce, verifier) = (unguessable(), unguessable(), unguessable());
    let challenge = URL_SAFE_NO_PAD.encode(digest(&SHA256, verifier.as_bytes()));
    let is_offline = scope.split(' ').any(|scope| scope == "offline_access");
    let query = [
        ("response_type", "code"),
        ("client_id", &client.registration.id),
        ("redirect_uri", &callback.url),
        ("scope", scope),
        ("state", &state),
        ("nonce", &nonce),
        ("code_challenge", &challenge),
        ("code_challenge_method", "S256"),
        // Without it, a provider that follows the standard silently gives no refresh token.
        ("prompt", if is_offline { "consent" } else { "" }),
        // Google's way to ask for one.
        ("access_type", if is_offline { "" } else { "offline" }),
    ];
    page.query_pairs_mut().extend_pairs(overlaid(&query, parameters));
    callback.log_in(cx, &page, &state, |cx, code, issuer| {
        if let Some(other) = issuer.filter(|issuer| !client.provider.is_named(issuer)) {
            return Err(Error::refused(format!(
                "the login was answered by another issuer, {other}"
            ))
            .hint("check `issuer`"));
        }
        let form = [
            ("grant_type", "authorization_code"),
            ("code", code.expose()),
            ("redirect_uri", &callback.url),
            ("code_verifier", &verifier),
        ];
        let reply = client.accept(client.ask_token(cx, &form)?)?;
        finish(cx, &reply, Some(&nonce))
    })
}
