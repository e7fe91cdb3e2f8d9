//! Requests to Vault, and what its errors mean.

use std::time::Duration;

use freshcred_core::engine::Context;
use freshcred_core::{Details, Error, Fields, Kind, Result, Revocation, Revoker, Route, Secret};
use freshcred_net::callback::random_token;
use freshcred_net::http::{Address, Call, Http, Reply};
use serde::Deserialize;
use serde_json::Value;

pub(super) const LEASE_ID: &str = "lease_id";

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
        // A caching Vault Proxy answers a request that it has seen before with its first reply.
        call = call.header("x-freshcred-nonce", random_token());
        if let Some(token) = token {
            call = call.header("x-vault-token", token.clone());
        }
        if let Some(namespace) = &self.namespace {
            call = call.header("x-vault-namespace", namespace.as_str());
        }
        // 412: a performance standby has not yet heard of a token that was just made.
        for pause in [50, 200, 750] {
            match self.http.send(&call)? {
                reply if reply.status == 412 => self.http.clock.sleep(Duration::from_millis(pause)),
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

    pub(super) fn route(&self) -> Route {
        self.http.route(&self.address)
    }

    /// A record with which `revoker` ends `token`, or with a `lease_id` that token's lease.
    pub(super) fn revocation(
        &self,
        revoker: &Revoker,
        token: &Secret,
        lease_id: Option<&str>,
    ) -> Revocation {
        let details = Details::default()
            .with_public("namespace", self.namespace.as_deref())
            .with_public(LEASE_ID, lease_id)
            .with_secret(Fields::TOKEN, token.clone());
        revoker.revocation(self.route(), details)
    }

    /// The client and the token of a record.
    pub(super) fn restore<'r>(cx: &Context, record: &'r Revocation) -> Result<(Self, &'r Secret)> {
        let (http, address) = Http::restore(cx, &record.route)?;
        let namespace = record.details.public.get("namespace").cloned();
        Ok((Self { http, address, namespace }, record.details.secret(Fields::TOKEN)?))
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
