//! Requests to Vault, and what its errors mean.

use std::thread;
use std::time::Duration;

use freshcred_core::{Error, Fields, Kind, Result, Revocation, Secret};
use freshcred_net::http::{Address, Call, Http, Reply};
use serde::Deserialize;
use serde_json::Value;

pub(super) struct Client {
    pub(super) http: Http,
    pub(super) address: Address,
    pub(super) namespace: Option<String>,
}

/// A reply whose content is in `data`.
#[derive(Deserialize)]
pub(super) struct Data<T> {
    pub(super) data: T,
}

/// A reply whose content is in `auth`.
#[derive(Deserialize)]
pub(super) struct Auth<T> {
    pub(super) auth: T,
}

/// The life that a renewal grants, which may be 0.
#[derive(Deserialize)]
pub(super) struct Renewal {
    pub(super) lease_duration: u64,
}

#[derive(Default, Deserialize)]
struct Failure {
    errors: Vec<String>,
}

impl Client {
    /// A GET, or with a body a POST. `path` is below `/v1/`, and already escaped.
    pub(super) fn call(
        &self,
        path: &str,
        token: Option<&Secret>,
        body: Option<&Value>,
    ) -> Result<Reply> {
        self.accept(path, self.send(path, token, body)?)
    }

    /// As [`Self::call`], for a caller that looks at the status first.
    pub(super) fn send(
        &self,
        path: &str,
        token: Option<&Secret>,
        body: Option<&Value>,
    ) -> Result<Reply> {
        let url = self.address.join(&format!("/v1/{path}"));
        let call = match body {
            Some(body) => Call::post(url, body),
            None => Call::get(url),
        };
        // Vault Agent can require this header, as a guard against forged requests.
        let mut call = call.following_standby().header("x-vault-request", "true");
        if let Some(token) = token {
            call = call.header("x-vault-token", token.clone());
        }
        if let Some(namespace) = &self.namespace {
            call = call.header("x-vault-namespace", namespace.as_str());
        }
        // 412: a performance standby has not yet heard of a token that was just made.
        for pause in [50, 200, 750] {
            match self.http.send(&call)? {
                reply if reply.status == 412 => thread::sleep(Duration::from_millis(pause)),
                reply => return Ok(reply),
            }
        }
        self.http.send(&call)
    }

    /// Returns a reply if it is a success, or else the error that it stands for.
    pub(super) fn accept(&self, path: &str, reply: Reply) -> Result<Reply> {
        if reply.is_success() {
            return Ok(reply);
        }
        // Vault's own errors have one of these members, though it may be empty.
        if reply.json.get("errors").is_none() && reply.json.get("request_id").is_none() {
            return Err(self.http.foreign(&reply));
        }
        let message = errors(&reply);
        let error = reply.error(&format!(
            "{} ({path})",
            if message.is_empty() { "nothing is there" } else { &message }
        ));
        Err(match reply.status {
            // Only this text tells a dead token from a policy's denial.
            403 if message.contains("invalid token") => {
                error.kind(Kind::Rejected).hint("the token has expired or was revoked")
            }
            403 => error.hint("check the path, and that a policy allows it"),
            404 => error.hint("check the path"),
            405 => error.hint("this path wants a POST: set `data = {}`"),
            503 => error.hint("unseal Vault, or wait until it is back"),
            400 => error.hint("check the credential's settings against the role in Vault"),
            _ => error.hint("try again later, or see Vault's log"),
        })
    }

    /// How to reach this server again with no config.
    pub(super) fn details(&self) -> Fields {
        let mut details = self.http.details().with("address", self.address.as_str());
        if let Some(namespace) = &self.namespace {
            details.set("namespace", namespace.as_str());
        }
        details
    }

    pub(super) fn revocation(&self, kind: &str, what: &Fields) -> Revocation {
        let mut details = self.details();
        for (name, value) in what.iter() {
            details.set(name, value.clone());
        }
        Revocation { kind: kind.to_owned(), details, lingers: false }
    }

    /// The reverse of [`Self::details`].
    pub(super) fn restore(http: Http, details: &Fields) -> Result<Self> {
        let namespace = details.get("namespace").map(|name| name.expose().to_owned());
        Ok(Self { http, address: Address::parse(details.expose("address"))?, namespace })
    }
}

/// Vault's messages on one line, without the bullets of its multi-error lists.
pub(super) fn errors(reply: &Reply) -> String {
    let Failure { errors } = reply.parse().unwrap_or_default();
    let lines = errors
        .iter()
        .flat_map(|error| error.lines())
        .map(|line| line.trim_start_matches(['\t', ' ', '*']))
        .filter(|line| !line.is_empty() && !line.ends_with("occurred:"));
    lines.collect::<Vec<_>>().join("; ")
}

/// Marks a rejected token as the parent's, which the engine then replaces.
pub(super) fn attribute_to_parent(parent: &str, error: Error) -> Error {
    if error.kind == Kind::Rejected && error.parent.is_none() {
        Error { parent: Some(parent.to_owned()), ..error }
    } else {
        error
    }
}

/// For a revocation, a token that is already dead is a success, and so is a lease that died with it.
pub(super) fn revoked(outcome: Result<Reply>) -> Result<()> {
    match outcome {
        Err(error) if error.kind != Kind::Rejected || error.parent.is_some() => Err(error),
        _ => Ok(()),
    }
}

/// Whole seconds, rounded up, as Vault takes them.
pub(super) fn seconds(span: Duration) -> u64 {
    span.as_secs() + u64::from(span.subsec_nanos() > 0)
}
