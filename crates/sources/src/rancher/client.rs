//! Requests to Rancher, and what its errors mean.

use freshcred_core::{Error, Result, Route, Secret, text};
use freshcred_net::http::{Address, Call, Http, Reply};
use freshcred_net::json;
use serde::Deserialize;
use serde::de::DeserializeOwned;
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

/// The body of an error: v3 sets `type`, and ext.cattle.io sets `kind`.
#[derive(Deserialize)]
struct Failure {
    r#type: Option<String>,
    kind: Option<String>,
    message: Option<String>,
}

/// Where a list goes on: v3 sets `pagination.next`, and ext.cattle.io sets `metadata.continue`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Page {
    pagination: NextPage,
    pub(super) metadata: NextPage,
}

#[derive(Default, Deserialize)]
pub(super) struct NextPage {
    #[serde(alias = "continue")]
    pub(super) next: Option<String>,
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

    /// Returns a reply if it is a success, or else its error. The error has a `status` only if
    /// Rancher itself sent it: a proxy's 401 or 404 says nothing about a token.
    pub(super) fn accept(&self, reply: Reply) -> Result<Reply> {
        if reply.is_success() {
            return Ok(reply);
        }
        let Failure { r#type, kind, message } = reply.parse()?;
        if r#type.as_deref() != Some("error") && kind.as_deref() != Some("Status") {
            return Err(self.http.foreign(&reply));
        }
        let mut message = text::printable(message.as_deref().unwrap_or("it gave no reason"));
        // The engine removes secrets from errors, but a sweep runs outside it.
        if let Some((_, secret)) =
            self.bearer.expose().split_once(':').filter(|(_, secret)| !secret.is_empty())
        {
            message = message.replace(secret, "[secret]");
        }
        Err(reply.error(&message).hint(match reply.status {
            401 => UNAUTHORIZED,
            403 => "check the user's rights in Rancher",
            400..=422 => "check the credential's settings",
            _ => "try again later, or see Rancher's log",
        }))
    }

    /// The members of a v3 collection, from its first page on.
    pub(super) fn collection<T: DeserializeOwned>(
        &self,
        mut url: Url,
        first: Reply,
    ) -> Result<Vec<T>> {
        let (mut members, mut reply) = (Vec::new(), self.accept(first)?);
        for _ in 0..MOST_PAGES {
            members.extend(take_list(&mut reply, "data")?);
            let Some(next) = reply.parse::<Page>()?.pagination.next else { return Ok(members) };
            // Only its query is used: behind a proxy, the link may name another host.
            url.set_query(next.split_once('?').map(|(_, query)| query));
            reply = self.call(Call::list(url.clone()))?;
        }
        Err(endless(&reply))
    }

    pub(super) fn route(&self) -> Route {
        self.http.route(&self.address)
    }
}

/// True if Rancher itself answered 401. A dead token and a fault in Rancher both give that.
pub(super) fn is_unauthorized<T>(outcome: &Result<T>) -> bool {
    outcome.as_ref().is_err_and(|error| error.status == Some(401))
}

/// Takes the list `field` out of a reply. A member that cannot be read is left out.
pub(super) fn take_list<T: DeserializeOwned>(reply: &mut Reply, field: &str) -> Result<Vec<T>> {
    match reply.json.get_mut(field).map(Value::take) {
        Some(Value::Array(members)) => Ok(members.iter().flat_map(json::parse).collect()),
        Some(Value::Null) => Ok(Vec::new()),
        _ => Err(Error::other(format!("the reply of {} is not a list", reply.origin))
            .hint("check that the address is Rancher's, with no /v3 at its end")),
    }
}

pub(super) fn endless(reply: &Reply) -> Error {
    Error::other(format!("a list from {} has over {MOST_PAGES} pages", reply.origin))
        .hint("check that a proxy in front of Rancher passes queries on")
}
