//! Requests to Rancher, and what its errors mean.

use freshcred_core::{Error, Result, Route, Secret};
use freshcred_net::http::{self, Address, Call, Http, Reply, Verdict};
use freshcred_net::json;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

/// Bounds a listing whose pages never end.
pub(super) const MOST_PAGES: usize = 1000;

const UNAUTHORIZED: &str =
    "check that the API token is valid and has no scope; a fault in Rancher gives this answer too";

/// A connection, and the token that it calls with.
#[derive(Clone)]
pub(super) struct Client {
    pub(super) http: Http,
    pub(super) address: Address,
    pub(super) bearer: Secret,
}

/// The body of an error: v3 sets `type`, and ext.cattle.io sets `kind`.
#[derive(Deserialize)]
pub(super) struct Failure {
    r#type: Option<String>,
    kind: Option<String>,
    message: Option<String>,
}

impl http::Failure for Failure {
    fn read(reply: &Reply) -> Option<Self> {
        let failure: Self = reply.parse().ok()?;
        let is_own =
            failure.r#type.as_deref() == Some("error") || failure.kind.as_deref() == Some("Status");
        is_own.then_some(failure)
    }

    fn message(&self) -> String {
        self.message.as_deref().unwrap_or("it gave no reason").to_owned()
    }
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

    /// Sends the token with `call`, if there is one yet. `is_answer` is as for [`Http::ask`].
    pub(super) fn ask(
        &self,
        mut call: Call,
        is_answer: impl FnOnce(&Reply) -> bool,
    ) -> Result<Verdict<Failure>> {
        if !self.bearer.expose().is_empty() {
            call = call.bearer(&self.bearer);
        }
        match self.http.ask(&call, is_answer).map_err(|error| self.scrub(error))? {
            Verdict::No(failure, error) => {
                let hint = match error.status {
                    Some(401) => UNAUTHORIZED,
                    Some(403) => "check the user's rights in Rancher",
                    _ => "check the credential's settings",
                };
                Ok(Verdict::No(failure, self.scrub(error).hint(hint)))
            }
            yes => Ok(yes),
        }
    }

    /// Returns a reply that has one of `members`.
    pub(super) fn call(&self, call: Call, members: &[&str]) -> Result<Reply> {
        self.ask(call, |reply| reply.has_any(members))?.into_reply()
    }

    /// The engine removes secrets from errors, but a sweep runs outside it.
    fn scrub(&self, mut error: Error) -> Error {
        if let Some((_, secret)) = self.bearer.expose().split_once(':')
            && !secret.is_empty()
        {
            error.message = error.message.replace(secret, "[secret]");
        }
        error
    }

    /// The members of a v3 collection, from its first page on.
    pub(super) fn collection<T: DeserializeOwned>(
        &self,
        mut url: Url,
        mut reply: Reply,
    ) -> Result<Vec<T>> {
        let mut members = Vec::new();
        for _ in 0..MOST_PAGES {
            members.extend(take_list(&mut reply, "data")?);
            let Some(next) = reply.parse::<Page>()?.pagination.next else { return Ok(members) };
            // Only its query is used: behind a proxy, the link may name another host.
            url.set_query(next.split_once('?').map(|(_, query)| query));
            reply = self.call(Call::list(url.clone()), &["data"])?;
        }
        Err(too_many_pages(&reply))
    }

    pub(super) fn route(&self) -> Route {
        self.http.route(&self.address)
    }
}

/// True if Rancher itself answered 401. A dead token and a fault in Rancher both give that.
pub(super) fn is_unauthorized<T>(outcome: &Result<T>) -> bool {
    outcome.as_ref().is_err_and(|error| error.status == Some(401))
}

/// The status of a refusal, whether Rancher sent it or something in front of it. A path that this
/// version of Rancher lacks gets a plain page, as a gateway's is.
pub(super) fn any_status(error: &Error) -> Option<u16> {
    error.status.or(error.foreign_status)
}

/// Takes the list `field` out of a reply. A member that cannot be read is left out.
pub(super) fn take_list<T: DeserializeOwned>(reply: &mut Reply, field: &str) -> Result<Vec<T>> {
    match reply.json.get_mut(field).map(Value::take) {
        Some(Value::Array(members)) => Ok(members.iter().flat_map(json::parse).collect()),
        Some(Value::Null) => Ok(Vec::new()),
        _ => Err(reply
            .missing(field)
            .hint("check that the address is Rancher's, with no /v3 at its end")),
    }
}

pub(super) fn too_many_pages(reply: &Reply) -> Error {
    Error::other(format!("a list from {} has over {MOST_PAGES} pages", reply.origin))
        .hint("check that a proxy in front of Rancher keeps the query of a URL")
}
