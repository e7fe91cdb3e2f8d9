//! What secrets and certificates share: a login as their parent, and perhaps a lease.

use std::sync::Arc;
use std::time::Duration;

use freshcred_core::cache::CachedCredential;
use freshcred_core::config::{Key, Shape, Table};
use freshcred_core::engine::{Context, Served};
use freshcred_core::history::HandleKind;
use freshcred_core::{
    Definition, Fields, Grant, Kind, Life, Result, Revocation, Revoker, Secret, Timestamp, Upkeep,
};
use freshcred_net::http::{Reply, segments};
use freshcred_net::json::Seconds;
use serde::Deserialize;
use serde_json::{Value, json};

use super::client::{self, Client, LEASE_ID, Renewal, Verdict, seconds};
use super::login::{Login, login_named_by};
use super::server::Server;

pub(super) const KEYS: &[Key] = &[
    Key::required("vault", Shape::Text, "The vault-login credential whose token is used."),
    Key::new("namespace", Shape::Text, "The Vault namespace, in full. Default: the login's."),
];

pub(super) const REVOKER: Revoker = Revoker { kind: "vault-lease", revoke };

pub(super) struct ParentLogin {
    login: Arc<Definition>,
    pub(super) server: Server,
}

/// A connection, with the parent's current token.
pub(super) struct ParentClient {
    pub(super) client: Client,
    pub(super) login: Served,
}

#[derive(Deserialize)]
struct Lease {
    lease_id: String,
    lease_duration: Option<Seconds>,
    renewable: Option<bool>,
    data: Option<KubernetesAccount>,
}

#[derive(Deserialize)]
struct KubernetesAccount {
    service_account_name: Option<String>,
}

impl ParentLogin {
    pub(super) fn read(table: &Table) -> Result<Self> {
        let login = login_named_by(&table.require("vault")?)?;
        let source = login.source_as::<Login>().expect("login_named_by has checked it");
        Ok(Self { server: source.server.clone().overlaid(table)?, login })
    }

    pub(super) fn connect(&self, cx: &mut Context) -> Result<ParentClient> {
        let login = cx.lasting_credential(&self.login)?;
        cx.conceal(login.token()?);
        Ok(ParentClient { client: self.server.connect(cx)?, login })
    }

    pub(super) fn renew(
        &self,
        cx: &mut Context,
        credential: &CachedCredential,
        ask: Duration,
    ) -> Result<Timestamp> {
        let reply =
            self.about_lease(cx, credential, "renew", json!({ "increment": seconds(ask) }))?;
        Ok(reply.sent_at + Duration::from_secs(reply.parse::<Renewal>()?.lease_duration))
    }

    /// Gives no expiry: Vault's figure ignores what else limits the secret.
    pub(super) fn check(
        &self,
        cx: &mut Context,
        credential: &CachedCredential,
    ) -> Result<Option<Timestamp>> {
        self.about_lease(cx, credential, "lookup", json!({})).map(|_| None)
    }

    /// Asks with the token that fetched the lease, so a dead token shows as a dead lease. The
    /// default policy allows this only with the id in the body.
    fn about_lease(
        &self,
        cx: &mut Context,
        credential: &CachedCredential,
        action: &str,
        mut body: Value,
    ) -> Result<Reply> {
        body[LEASE_ID] = credential.renewal_data.expose(LEASE_ID).into();
        let (client, path) = (self.server.connect(cx)?, format!("sys/leases/{action}"));
        let token = credential.renewal_data.get(Fields::TOKEN);
        accept(&client, &path, token, client.send(&path, token, Some(&body))?)
    }
}

impl ParentClient {
    pub(super) fn send(&self, path: &str, body: Option<&Value>) -> Result<Verdict> {
        self.client.send(path, Some(self.login.token()?), body)
    }

    pub(super) fn get(&self, path: &str) -> Result<Reply> {
        self.accept(path, self.send(path, None)?)
    }

    pub(super) fn accept(&self, path: &str, verdict: Verdict) -> Result<Reply> {
        self.client
            .accept(path, Some(self.login.token()?), verdict)
            .map_err(|error| client::attribute_to_parent(&self.login.definition.name, error))
    }

    /// Adds the reply's lease, if it has one. `limit` is an expiry that renewal cannot move.
    pub(super) fn leased(
        &self,
        reply: &Reply,
        fields: &Fields,
        limit: Option<Timestamp>,
    ) -> Option<Grant> {
        let token: Secret = self.login.credential.fields.get(Fields::TOKEN)?.clone();
        let lease: Lease = reply.parse().ok()?;
        let revocation = self.client.revocation(&REVOKER, &token, Some(&lease.lease_id));
        let end =
            lease.lease_duration.map(|ttl| reply.sent_at + ttl.0).into_iter().chain(limit).min();
        // A token that may not be checked has limited uses, and asking about its lease spends one.
        let may_ask = self.login.credential.checkable;
        // The Kubernetes engine can end only the accounts that it made, whose names start like this.
        let account = lease.data.and_then(|data| data.service_account_name);
        let lingers = account.is_some_and(|name| !name.starts_with("v-"));
        Some(Grant {
            upkeep: Upkeep::allowing(may_ask, lease.renewable == Some(true) && limit.is_none()),
            handle: HandleKind::Lease.of(&lease.lease_id),
            dies_with: self.login.link.clone(),
            revocation: Some(Revocation { lingers, ..revocation }),
            renewal_data: Fields::token(token).with(LEASE_ID, lease.lease_id),
            ..Grant::new(fields.clone(), end.map_or(Life::Forever, Life::Until))
        })
    }
}

/// Tries the lease's ID in the path, then in the body. A policy for one mount's leases matches only
/// the first form, and an older, wider policy only the second.
fn revoke(cx: &mut Context, record: &Revocation) -> Result<()> {
    const PATH: &str = "sys/leases/revoke";
    let ((client, token), id) = (Client::restore(cx, record)?, record.details.public(LEASE_ID)?);
    let mut verdict =
        client.send(&format!("{PATH}/{}", segments(id)), Some(token), Some(&json!({})))?;
    if verdict.status() == 403 {
        verdict = client.send(PATH, Some(token), Some(&json!({ LEASE_ID: id })))?;
    }
    let (is_denied, role) =
        (verdict.status() == 403, id.rsplit_once('/').map_or(id, |(role, _)| role));
    let advice =
        format!("allow `update` on {PATH}/{role}/*, or revoke its login, which ends it too");
    client::revoked(accept(&client, PATH, Some(token), verdict))
        .map_err(|error| if is_denied { error.hint(advice) } else { error })
}

/// As [`Client::accept`], but a lease that Vault no longer knows is [`Kind::Rejected`].
fn accept(client: &Client, path: &str, token: Option<&Secret>, verdict: Verdict) -> Result<Reply> {
    let signs = ["invalid lease", "lease not found", "lease expired"];
    let is_gone =
        verdict.status() == 400 && signs.iter().any(|sign| client::errors(&verdict).contains(sign));
    client
        .accept(path, token, verdict)
        .map_err(|error| if is_gone { error.kind(Kind::Rejected) } else { error })
}
