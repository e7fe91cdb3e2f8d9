//! Makes, looks up and deletes tokens, through either of Rancher's two APIs.

use std::time::Duration;

use freshcred_core::{Error, Kind, Result, Secret, Timestamp, log};
use freshcred_net::http::{Call, Failure as _, Reply, Verdict, segment};
use serde_json::json;

use super::client::{Client, Failure, is_unauthorized};
use super::wire::Token;

pub(super) const V3: &str = "/v3/tokens";
pub(super) const EXT: &str = "/apis/ext.cattle.io/v1/tokens";
/// Starts the name of a token of the newer API.
pub(super) const EXT_PREFIX: &str = "ext/";

/// A reply that holds a new token has one of these: the first in v3, the second in ext.cattle.io.
pub(super) const MEMBERS: &[&str] = &["token", "status"];

pub(super) struct Minted {
    pub(super) bearer: Secret,
    pub(super) expires_at: Timestamp,
}

/// The part of a token that is no secret.
pub(super) fn name(bearer: &Secret) -> &str {
    bearer.expose().split_once(':').map_or("", |(name, _)| name)
}

pub(super) fn is_ext(bearer: &Secret) -> bool {
    bearer.expose().starts_with(EXT_PREFIX)
}

pub(super) fn path(name: &str) -> String {
    match name.strip_prefix(EXT_PREFIX) {
        Some(name) => format!("{EXT}/{}", segment(name)),
        None => format!("{V3}/{}", segment(name)),
    }
}

/// The token in a reply of either shape.
pub(super) fn bearer(reply: &Reply) -> Result<Secret> {
    let Token { token, metadata, status, .. } = reply.parse()?;
    if let Some(value) = status.value {
        let name = metadata.name.ok_or_else(|| reply.missing("metadata/name"))?;
        return Ok(format!("{EXT_PREFIX}{name}:{}", value.expose()).into());
    }
    status.bearer_token.or(token).ok_or_else(|| reply.missing("token"))
}

/// The request for a token. It goes to the caller's own API: before 2.15, v3 knows no other token.
fn request(client: &Client, purpose: &str, cluster: Option<&str>, ttl: Duration) -> Call {
    // v3 drops labels, so only the description can say whose it is.
    let mut spec = json!({
        "ttl": u64::try_from(ttl.as_millis()).unwrap_or(u64::MAX),
        "description": format!("freshcred: {purpose}"),
    });
    let is_ext = is_ext(&client.bearer);
    if let Some(id) = cluster {
        spec[if is_ext { "clusterName" } else { "clusterId" }] = id.into();
    }
    if is_ext {
        let token = json!({ "apiVersion": "ext.cattle.io/v1", "kind": "Token", "spec": spec });
        Call::post(client.url(EXT), &token)
    } else {
        Call::post(client.url(V3), &spec)
    }
}

pub(super) fn create(
    client: &Client,
    purpose: &str,
    cluster: Option<&str>,
    ttl: Duration,
) -> Result<Minted> {
    let reply = client.call(request(client, purpose, cluster, ttl), MEMBERS)?;
    let bearer = bearer(&reply)?;
    // `expiresAt` is still empty, and the TTL may have been lowered silently.
    let Token { ttl, spec, .. } = reply.parse()?;
    let Some(millis) = ttl.or(spec.ttl).filter(|millis| *millis > 0) else {
        discard(client, &bearer);
        return Err(Error::refused(format!("{} made a token that never expires", reply.origin))
            .hint(
                "freshcred does not use such a token: check Rancher's `auth-token-max-ttl-minutes`",
            ));
    };
    // Rancher counts from a whole second.
    let life = Duration::from_millis(millis).saturating_sub(Duration::from_secs(1));
    Ok(Minted { bearer, expires_at: reply.sent_at + life })
}

/// `None` if Rancher has no token of this name.
pub(super) fn look_up(client: &Client, name: &str) -> Result<Option<Token>> {
    let is_that_token = |reply: &Reply| match name.strip_prefix(EXT_PREFIX) {
        Some(name) => reply.json["metadata"]["name"] == name,
        None => reply.json["name"] == name,
    };
    unless_gone(client.ask(Call::get(client.url(&path(name))), is_that_token)?)?
        .map(|reply| reply.parse())
        .transpose()
}

/// Fails with [`Kind::Rejected`] if the token is dead. Only a lookup can tell: the token's own
/// requests get the same 401 as they would from a fault in Rancher.
pub(super) fn check(client: &Client, name: &str) -> Result<()> {
    let found = look_up(client, name).map_err(|error| match error.kind {
        Kind::Refused => error.kind(Kind::Unavailable).context("cannot check the token"),
        _ => error,
    })?;
    let state = match found {
        None => "was deleted",
        Some(token) if [token.enabled, token.spec.enabled].contains(&Some(false)) => "is disabled",
        Some(token) if token.expired || token.status.expired => "has expired",
        Some(_) => return Ok(()),
    };
    Err(Error::new(Kind::Rejected, format!("Rancher says that the token {state}"))
        .hint("check that the user is still enabled"))
}

/// Deletes a token, and returns whether Rancher knew it.
pub(super) fn delete(client: &Client, name: &str) -> Result<bool> {
    let is_answer = |reply: &Reply| {
        reply.is_empty() || matches!(reply.json["kind"].as_str(), Some("Status" | "Token"))
    };
    let verdict = client.ask(Call::delete(client.url(&path(name))), is_answer)?;
    let Some(reply) = unless_gone(verdict)? else { return Ok(false) };
    // Anybody could have sent a 200 with no body, so only a lookup shows that the token is gone.
    if reply.is_empty() && reply.status != 204 {
        let found = look_up(client, name);
        let has_deleted_itself = name == self::name(&client.bearer) && is_unauthorized(&found);
        if !has_deleted_itself && found?.is_some() {
            let error = Error::unavailable(format!("{} still has the token", reply.origin));
            return Err(error.hint("try again later"));
        }
    }
    Ok(true)
}

/// Deletes a token where a failure must not hide the main outcome. Returns whether it is gone.
pub(super) fn discard(client: &Client, bearer: &Secret) -> bool {
    let name = name(bearer);
    let warn = |error: &Error| {
        log::warn(format_args!("the Rancher token {name} is left behind: {error}"));
    };
    delete(client, name).inspect_err(warn).is_ok()
}

/// Rancher also answers 404 while its own API server is down. Only the message tells the two apart.
fn unless_gone(verdict: Verdict<Failure>) -> Result<Option<Reply>> {
    match verdict {
        Verdict::Yes(reply) => Ok(Some(reply)),
        Verdict::No(_, error) if error.status != Some(404) => Err(error),
        Verdict::No(failure, _) if failure.message().ends_with("not found") => Ok(None),
        Verdict::No(_, error) => {
            Err(Error::unavailable(error.message).hint("try again later, or see Rancher's log"))
        }
    }
}
