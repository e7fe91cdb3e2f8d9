//! The tokens in Vault's replies: the login's own is hidden, and new ones are remembered.

use std::collections::VecDeque;
use std::sync::Mutex;

use freshcred_core::{Digest, Secret, mutex};
use hyper::body::Bytes;
use hyper::http::request::Parts;
use serde_json::Value;

const MOST_REMEMBERED: usize = 10_000;

/// The tokens that the command has made through the listener, and may use there as they are.
/// Looking one up by its digest takes no time that depends on its text.
#[derive(Default)]
pub(super) struct Issued(Mutex<VecDeque<Digest>>);

impl Issued {
    pub(super) fn has(&self, token: &str) -> bool {
        mutex::lock(&self.0).contains(&Digest::of(&[token]))
    }

    /// Remembers a reply's new token, and puts `secret` wherever the reply has the login's `token`.
    pub(super) fn inspect(&self, body: &Bytes, token: &str, secret: &Secret) -> Bytes {
        let Ok(text) = str::from_utf8(body) else { return body.clone() };
        let reply: Value = serde_json::from_str(text).unwrap_or_default();
        for new in [&reply["auth"]["client_token"], &reply["wrap_info"]["token"]] {
            if let Some(new) = new.as_str().filter(|new| *new != token) {
                let mut issued = mutex::lock(&self.0);
                issued.truncate(MOST_REMEMBERED - 1);
                issued.push_front(Digest::of(&[new]));
            }
        }
        // A development server's token may be the word `root`, which is a policy's name too.
        let mut text = text.to_owned();
        for member in ["id", "client_token"] {
            let pair = |value: &str| format!("\"{member}\":{}", Value::from(value));
            text = text.replace(&pair(token), &pair(secret.expose()));
        }
        if token.len() >= 16 {
            text = text.replace(token, secret.expose());
        }
        text.into()
    }
}

/// Whether the reply to a request may have a token in it. Any other is passed on unread.
pub(super) fn may_be_in_reply(request: &Parts) -> bool {
    // A namespace may come before these.
    let path = request.uri.path();
    ["/auth/", "/sys/wrapping/", "/sys/mfa/"].iter().any(|part| path.contains(part))
        || request.headers.contains_key("x-vault-wrap-ttl")
}
