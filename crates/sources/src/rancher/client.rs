//! Requests to Rancher, and what its errors mean.

use freshcred_core::{Error, Fields, Result, Secret, text};
use freshcred_net::http::{Address, Call, Http, Reply};
use serde_json::Value;
use url::Url;

/// Bounds a listing whose pages never end.
pub(super) const MOST_PAGES: usize = 1000;

const UNAUTHORIZED: &str =
    "check that the API token is live and has no scope; a fault in Rancher gives this answer too";

/// A connection, and the token that it calls with.
#[derive(Clone)]
pub(super) struct Client {
    pub(super) http: Http,
    pub(super) address: Address,
    pub(super) bearer: Secret,
}

impl Client {
    pub(super) fn with(&self, bearer: impl Into<Secret>) -> Self {
        Self { bearer: bearer.into(), ..self.clone() }
    }

    pub(super) fn url(&self, path: &str) -> Url {
        self.address.join(path)
    }

    /// Returns the reply whatever its status.
    pub(super) fn send(&self, call: Call) -> Result<Reply> {
        self.http.send(&call.bearer(&self.bearer))
    }

    pub(super) fn call(&self, call: Call) -> Result<Reply> {
        self.accept(self.send(call)?)
    }

    pub(super) fn accept(&self, reply: Reply) -> Result<Reply> {
        if reply.is_success() {
            return Ok(reply);
        }
        if !is_own(&reply) {
            return Err(self.http.foreign(&reply));
        }
        let mut said = text::printable(reply.find("/message").unwrap_or("it gave no reason"));
        // A sweep runs outside the engine, which would do this.
        if let Some((_, secret)) =
            self.bearer.expose().split_once(':').filter(|(_, secret)| !secret.is_empty())
        {
            said = said.replace(secret, "[secret]");
        }
        Err(reply.error(&said).hint(match reply.status {
            401 => UNAUTHORIZED,
            403 => "check the user's rights in Rancher",
            400..=422 => "check the credential's settings",
            _ => "try again later, or see Rancher's log",
        }))
    }

    /// The members of a v3 collection, from its first page on.
    pub(super) fn collection(&self, mut url: Url, first: Reply) -> Result<Vec<Value>> {
        let (mut members, mut reply) = (Vec::new(), self.accept(first)?);
        for _ in 0..MOST_PAGES {
            members.extend(take_list(&mut reply, "/data")?);
            let Some(next) = reply.find("/pagination/next") else { return Ok(members) };
            // Only its query is used: behind a proxy, the link may name another host.
            url.set_query(next.split_once('?').map(|(_, query)| query));
            reply = self.call(Call::list(url.clone()))?;
        }
        Err(endless(&reply))
    }

    /// How to reach this server again with no config.
    pub(super) fn details(&self) -> Fields {
        self.http.details().with("address", self.address.as_str())
    }
}

/// Whether an error comes from Rancher, and not from something in front of it.
pub(super) fn is_own(reply: &Reply) -> bool {
    reply.json["type"] == "error" || reply.json["kind"] == "Status"
}

pub(super) fn is_unauthorized(reply: &Reply) -> bool {
    reply.status == 401 && is_own(reply)
}

/// As [`is_unauthorized`], for an error of [`Client::accept`].
pub(super) fn was_unauthorized(error: &Error) -> bool {
    error.hint.as_deref() == Some(UNAUTHORIZED)
}

pub(super) fn take_list(reply: &mut Reply, pointer: &str) -> Result<Vec<Value>> {
    match reply.json.pointer_mut(pointer).map(Value::take) {
        Some(Value::Array(members)) => Ok(members),
        Some(Value::Null) => Ok(Vec::new()),
        _ => Err(Error::other(format!("the reply of {} is not a list", reply.origin))
            .hint("check that the address is Rancher's, with no /v3 at its end")),
    }
}

pub(super) fn endless(reply: &Reply) -> Error {
    Error::other(format!("a list from {} has over {MOST_PAGES} pages", reply.origin))
        .hint("check that a proxy in front of Rancher passes queries on")
}
