//! A Vault token's life: what a login or a lookup says of it, and renewal.

use std::time::Duration;

use freshcred_core::{Digest, Fields, Grant, Kind, Life, Result, Secret, Timestamp};
use freshcred_net::http::{Http, Reply};
use serde_json::json;

use super::client::{Client, ended, seconds};
use crate::Revoker;

pub(crate) const REVOKER: Revoker = Revoker { kind: "vault-token", revoke };

/// Reads the `auth` of a reply.
pub(super) fn minted(client: &Client, reply: &Reply) -> Result<Grant> {
    let token = Fields::token(reply.require("/auth/client_token")?);
    // Any request would use up one of its uses.
    let is_limited = reply.json["auth"]["num_uses"].as_i64().is_some_and(|uses| uses != 0);
    let life = reply
        .seconds("/auth/lease_duration")
        .map_or(Life::Forever, |ttl| Life::Until(reply.sent_at + ttl));
    let accessor = reply.find("/auth/accessor");
    let who = ["username", "role_name", "role", "cert_name"]
        .into_iter()
        .find_map(|name| reply.find(&format!("/auth/metadata/{name}")));
    Ok(Grant {
        renewable: reply.flag("/auth/renewable") && !is_limited,
        checkable: !is_limited,
        subject: reply.find("/auth/entity_id").map(str::to_owned),
        display_name: who.map(str::to_owned),
        // A batch token has no accessor, and cannot be revoked.
        revocation: accessor.map(|_| client.revocation(REVOKER.kind, &token)),
        ..Grant::new(token.with("accessor", accessor.unwrap_or_default()), life)
    })
}

/// Asks about a token that freshcred did not mint.
pub(super) fn describe(client: &Client, token: &Secret) -> Result<Grant> {
    let reply = match lookup(client, token) {
        // Without the default policy a valid token may not look itself up.
        Err(error) if error.kind == Kind::Refused => return Ok(unknown(token)),
        reply => reply?,
    };
    let uses = reply.json["data"]["num_uses"].as_i64().unwrap_or(0);
    let unknown = unknown(token);
    Ok(Grant {
        life: expiry(&reply).map_or(Life::Forever, Life::Until),
        renewable: reply.flag("/data/renewable") && uses == 0,
        checkable: uses == 0,
        subject: reply.find("/data/entity_id").map(str::to_owned).or(unknown.subject.clone()),
        display_name: reply.find("/data/display_name").map(str::to_owned),
        ..unknown
    })
}

/// A token of which the server says nothing: it is served until the server calls it invalid, and
/// taken for renewable until the server says otherwise.
pub(super) fn unknown(token: &Secret) -> Grant {
    let subject = Some(Digest::of(&[token.expose()]).to_string());
    Grant {
        checkable: true,
        renewable: true,
        is_new: false,
        subject,
        ..Grant::new(Fields::token(token.clone()), Life::Forever)
    }
}

pub(super) fn check(client: &Client, token: &Secret) -> Result<Option<Timestamp>> {
    Ok(expiry(&lookup(client, token)?))
}

pub(super) fn renew(client: &Client, token: &Secret, ask: Duration) -> Result<Timestamp> {
    let reply = client.call(
        "auth/token/renew-self",
        Some(token),
        Some(&json!({ "increment": seconds(ask) })),
    )?;
    reply.require("/auth/client_token")?;
    Ok(reply.sent_at + reply.seconds("/auth/lease_duration").unwrap_or_default())
}

fn revoke(http: Http, details: &Fields) -> Result<()> {
    let client = Client::restore(http, details)?;
    ended(client.call("auth/token/revoke-self", details.get(Fields::TOKEN), Some(&json!({}))))
}

fn lookup(client: &Client, token: &Secret) -> Result<Reply> {
    client.call("auth/token/lookup-self", Some(token), None)
}

fn expiry(lookup: &Reply) -> Option<Timestamp> {
    // `ttl` is rounded to the nearest second, and is 0 both at the end and for "never".
    let ttl =
        lookup.seconds("/data/ttl").or(lookup.find("/data/expire_time").map(|_| Duration::ZERO))?;
    Some(lookup.sent_at + ttl.saturating_sub(Duration::from_millis(500)))
}
