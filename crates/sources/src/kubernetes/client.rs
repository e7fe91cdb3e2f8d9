//! Requests to an API server, and what its errors mean.

use freshcred_core::{Error, Kind, Result, Route};
use freshcred_net::http::{self, Address, Call, Http, Reply, segment};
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
pub(super) struct Status {
    kind: String,
    message: Option<String>,
}

impl Client {
    /// `path` is below the namespace, and already escaped.
    pub(super) fn url(&self, path: &str) -> Url {
        self.address.join(&format!("/api/v1/namespaces/{}/{path}", segment(&self.namespace)))
    }

    /// `right` completes "allow the caller to …". `is_answer` is as for [`Http::ask`].
    pub(super) fn call(
        &self,
        call: &Call,
        right: &str,
        is_answer: fn(&Reply) -> bool,
    ) -> Result<Reply> {
        self.http.ask::<Status>(call, is_answer)?.or_explain(|_, error| match error.status {
            Some(401) => {
                let kind = if self.parent.is_some() { Kind::Rejected } else { Kind::Refused };
                Error { parent: self.parent.clone(), kind, ..error }
                    .hint("check `token`, or the client certificate")
            }
            Some(403) => error.hint(format!("allow the caller to {right} in `{}`", self.namespace)),
            Some(404) => error.hint("check `namespace` and `service_account`"),
            Some(400 | 422) => error.hint("check `ttl` and `audiences`"),
            _ => error.hint("see the API server's log"),
        })
    }

    pub(super) fn route(&self) -> Route {
        self.http.route(&self.address)
    }
}

impl http::Failure for Status {
    fn read(reply: &Reply) -> Option<Self> {
        reply.parse::<Self>().ok().filter(|status| status.kind == "Status")
    }

    fn message(&self) -> String {
        self.message.as_deref().unwrap_or("it gave no reason").to_owned()
    }
}
