//! Identity-Aware Proxy.

use std::sync::{Arc, Mutex};

use super::{GOOGLE_KEY, signed_by_account};
use crate::http::{Handler, Request, Response};
use crate::unix_now;

/// The audience of the ID tokens that it takes.
pub const CLIENT_ID: &str = "123-abc.apps.googleusercontent.com";

#[derive(Clone, Default)]
pub struct Iap {
    banned: Arc<Mutex<Vec<String>>>,
}

impl Iap {
    /// Passes on only what has a valid token, without the header that held it.
    pub fn guard<H: Handler>(&self, application: H) -> impl Handler + use<H> {
        let iap = self.clone();
        move |request: &Request| {
            let mut headers = ["proxy-authorization", "authorization"].into_iter();
            let Some(used) = headers.find(|name| iap.admits(request, name)) else {
                return Response::text(401, "Invalid IAP credentials")
                    .header("X-Goog-IAP-Generated-Response", "true");
            };
            let mut request = request.clone();
            request.headers.retain(|(name, _)| !name.eq_ignore_ascii_case(used));
            application(&request)
        }
    }

    /// Rejects a token before its expiry, as after its key is deleted.
    pub fn ban(&self, token: &str) {
        self.banned.lock().expect("no panic under the lock").push(token.to_owned());
    }

    fn admits(&self, request: &Request, header: &str) -> bool {
        let Some(token) = request.header(header).and_then(|value| value.strip_prefix("Bearer "))
        else {
            return false;
        };
        let now = unix_now();
        let is_id_token = GOOGLE_KEY
            .verify(token, now)
            .is_some_and(|claims| claims["aud"] == CLIENT_ID && claims["email"].is_string());
        let is_own_jwt = || {
            let Some((email, claims)) = signed_by_account(token, now) else { return false };
            let audience = claims["aud"].as_str().and_then(|url| url.split_once("://"));
            let url = format!("{}{}", request.header("host").unwrap_or_default(), request.path());
            let covers = |(_, own): (_, &str)| {
                own == url || (own.ends_with("/*") && url.starts_with(own.trim_end_matches('*')))
            };
            claims["iss"] == email
                && claims["sub"] == email
                && claims["exp"].as_i64() <= Some(now + 3600)
                && audience.is_some_and(covers)
        };
        let is_banned =
            self.banned.lock().expect("no panic under the lock").iter().any(|own| own == token);
        !is_banned && (is_id_token || is_own_jwt())
    }
}
