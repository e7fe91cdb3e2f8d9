//! Requests to an API server, and what its errors mean.

use freshcred_core::{Error, Kind, Result, Route, text};
use freshcred_net::http::{Address, Call, Http, Reply, segment};
use serde::Deserialize;
use url::Url;

pub(super) struct Client {
    pub(super) http: Http,
    pub(super) address: Address,
    pub(super) namespace: String,
    /// The credential that gave the caller's token.
    pub(super) parent: Option<String>,
}

/// The body of an error.
#[derive(Deserialize)]
struct Status {
    kind: String,
    message: Option<String>,
}

impl Client {
    /// `path` is below the namespace, and already escaped.
    pub(super) fn url(&self, path: &str) -> Url {
        self.address.join(&format!("/api/v1/namespaces/{}/{path}", segment(&self.namespace)))
    }

    /// `right` completes "allow the caller to …".
    pub(super) fn call(&self, call: &Call, right: &str) -> Result<Reply> {
        self.accept(self.http.send(call)?, right)
    }

    fn accept(&self, reply: Reply, right: &str) -> Result<Reply> {
        if reply.is_success() {
            return Ok(reply);
        }
        let status = Status::of(&reply).ok_or_else(|| self.http.foreign(&reply))?;
        let error =
            reply.error(&text::printable(status.message.as_deref().unwrap_or("it gave no reason")));
        Err(match reply.status {
            401 => {
                let kind = if self.parent.is_some() { Kind::Rejected } else { Kind::Refused };
                Error { parent: self.parent.clone(), kind, ..error }
                    .hint("check `token`, or the client certificate")
            }
            403 => error.hint(format!("allow the caller to {right} in `{}`", self.namespace)),
            404 => error.hint("check `namespace` and `service_account`"),
            400 | 422 => error.hint("check `ttl` and `audiences`"),
            _ => error.hint("try again later, or see the API server's log"),
        })
    }

    pub(super) fn route(&self) -> Route {
        self.http.route(&self.address)
    }
}

/// Reads the reply to a SelfSubjectReview. If `trusts_401`, the API server's 401 means that the
/// token is dead.
pub(super) fn accept_review(reply: &Reply, trusts_401: bool) -> Result<()> {
    if reply.is_success() {
        return Ok(());
    }
    if trusts_401 && reply.status == 401 && Status::of(reply).is_some() {
        let error = reply.error("it no longer accepts the token").kind(Kind::Rejected);
        return Err(error.hint("check that the service account exists"));
    }
    Err(reply
        .error("it does not confirm the token")
        .hint("if the token fails, run `freshcred forget`"))
}

impl Status {
    /// `None` if the error comes from something in front of the API server.
    fn of(reply: &Reply) -> Option<Self> {
        reply.parse::<Self>().ok().filter(|status| status.kind == "Status")
    }
}
