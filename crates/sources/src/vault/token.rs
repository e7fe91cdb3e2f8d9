//! A Vault token's life: what a login or a lookup says of it, and renewal.

use std::collections::BTreeMap;
use std::time::Duration;

use freshcred_core::engine::Context;
use freshcred_core::history::HandleKind;
use freshcred_core::{
    Digest, Error, Fields, Grant, Kind, Life, Result, Revocation, Revoker, Secret, Timestamp,
    Upkeep,
};
use freshcred_net::json::Seconds;
use serde::Deserialize;
use serde_json::json;

use super::client::{Auth, Client, Data, Renewal, revoked, seconds};

pub(super) const REVOKER: Revoker = Revoker { kind: "vault-token", revoke };

/// The `auth` of a reply that made a token. Only the token is required, so that it is never lost.
#[derive(Deserialize)]
pub(super) struct NewToken {
    pub(super) client_token: Secret,
    accessor: Option<String>,
    lease_duration: Option<Seconds>,
    num_uses: Option<i64>,
    renewable: Option<bool>,
    pub(super) orphan: Option<bool>,
    entity_id: Option<String>,
    #[serde(default)]
    pub(super) metadata: BTreeMap<String, String>,
}

/// The `data` of a token's lookup.
#[derive(Deserialize)]
struct Lookup {
    accessor: Option<String>,
    ttl: i64,
    expire_time: Option<String>,
    num_uses: Option<i64>,
    renewable: Option<bool>,
    entity_id: Option<String>,
    display_name: Option<String>,
}

impl NewToken {
    /// True if the token has a limited number of uses, of which any request would spend one.
    pub(super) fn is_limited(&self) -> bool {
        self.num_uses.is_some_and(|uses| uses != 0)
    }

    pub(super) fn grant(self, client: &Client, sent_at: Timestamp) -> Grant {
        let token = Fields::token(self.client_token.clone());
        let life = self.lease_duration.map_or(Life::Forever, |ttl| Life::Until(sent_at + ttl.0));
        let names = ["username", "role_name", "role", "cert_name"];
        Grant {
            upkeep: Upkeep::allowing(!self.is_limited(), self.renewable == Some(true)),
            is_for_children_only: self.is_limited(),
            subject: self.entity_id,
            display_name: names.into_iter().find_map(|name| self.metadata.get(name)).cloned(),
            handle: self.accessor.as_deref().and_then(|own| HandleKind::Accessor.of(own)),
            // A batch token has no accessor, and cannot be revoked.
            revocation: self
                .accessor
                .is_some()
                .then(|| client.revocation(&REVOKER, &self.client_token, None)),
            ..Grant::new(token.with("accessor", self.accessor.unwrap_or_default()), life)
        }
    }
}

/// Whether text has the form of a service token, which a wrapping token is too. Those of OpenBao
/// and older Vaults are `s.`, 24 letters and digits, and perhaps a namespace's ID.
pub(super) fn is_service_token(text: &str) -> bool {
    let id = text.strip_prefix("s.").and_then(|rest| rest.split('.').next()).unwrap_or_default();
    text.starts_with("hvs.") || (id.len() == 24 && id.bytes().all(|c| c.is_ascii_alphanumeric()))
}

/// Asks about a token that freshcred did not mint.
pub(super) fn describe(client: &Client, token: &Secret) -> Result<Grant> {
    let (found, expiry) = match look_up(client, token) {
        // Without the default policy a valid token may not look itself up.
        Err(error) if error.kind == Kind::Refused => return Ok(unknown(token)),
        found => found?,
    };
    let (is_unlimited, unknown) = (found.num_uses.unwrap_or(0) == 0, unknown(token));
    Ok(Grant {
        life: expiry.map_or(Life::Forever, Life::Until),
        upkeep: Upkeep::allowing(is_unlimited, found.renewable == Some(true)),
        subject: found.entity_id.or(unknown.subject.clone()),
        display_name: found.display_name,
        handle: found.accessor.as_deref().and_then(|own| HandleKind::Accessor.of(own)),
        fields: Fields::token(token.clone()).with("accessor", found.accessor.unwrap_or_default()),
        ..unknown
    })
}

/// A token of which the server says nothing: it is served until the server calls it invalid, and
/// taken for renewable until the server says otherwise.
pub(super) fn unknown(token: &Secret) -> Grant {
    let subject = Some(Digest::of(&[token.expose()]).to_string());
    Grant { is_new: false, subject, ..Grant::new(Fields::token(token.clone()), Life::Forever) }
}

pub(super) fn check(client: &Client, token: &Secret) -> Result<Option<Timestamp>> {
    look_up(client, token).map(|(_, expiry)| expiry)
}

pub(super) fn renew(client: &Client, token: &Secret, ask: Duration) -> Result<Timestamp> {
    let body = json!({ "increment": seconds(ask) });
    let reply = client.call("auth/token/renew-self", Some(token), Some(&body))?;
    // Vault renews nothing, and says no more, once the user or the role is gone.
    if reply.json["auth"].is_null() && (reply.status == 204 || reply.has_any(&["request_id"])) {
        return Err(Error::refused(
            "Vault no longer renews the token; its user or role may have been deleted",
        )
        .hint("ask Vault's administrator"));
    }
    Ok(reply.sent_at + Duration::from_secs(reply.parse::<Auth<Renewal>>()?.auth.lease_duration))
}

fn revoke(cx: &mut Context, record: &Revocation) -> Result<()> {
    let (client, token) = Client::restore(cx, record)?;
    revoked(client.call("auth/token/revoke-self", Some(token), Some(&json!({}))))
}

/// Returns what Vault knows of a token, and its expiry if it has one.
fn look_up(client: &Client, token: &Secret) -> Result<(Lookup, Option<Timestamp>)> {
    let reply = client.call("auth/token/lookup-self", Some(token), None)?;
    let found = reply.parse::<Data<Lookup>>()?.data;
    // `ttl` is rounded to the nearest second, and is 0 both at the end and for "never".
    let ttl = Duration::from_secs(found.ttl.max(0).unsigned_abs());
    let expires = !ttl.is_zero() || found.expire_time.is_some();
    Ok((found, expires.then(|| reply.sent_at + ttl.saturating_sub(Duration::from_millis(500)))))
}
