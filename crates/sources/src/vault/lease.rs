//! What secrets and certificates share: a login as their parent, and perhaps a lease.

use std::sync::Arc;
use std::time::Duration;

use freshcred_core::cache::Held;
use freshcred_core::config::{Key, Shape, Table};
use freshcred_core::engine::{Context, Served};
use freshcred_core::{Definition, Fields, Grant, Kind, Life, Result, Secret, Timestamp};
use serde_json::{Value, json};

use super::Login;
use super::client::{self, Client, seconds};
use super::server::Server;
use crate::http::Reply;

pub(super) const KEYS: &[Key] =
    &[Key::new("vault", Shape::Text, "The vault-login credential to ask with.")];

pub(super) const REVOCATION: &str = "vault-lease";
pub(super) const LEASE_ID: &str = "lease_id";

pub(super) struct Parent {
    login: Arc<Definition>,
    pub(super) server: Server,
}

/// A connection, with the parent's current token.
pub(super) struct Session {
    pub(super) client: Client,
    pub(super) login: Served,
}

impl Parent {
    pub(super) fn read(table: &Table) -> Result<Self> {
        let item = table.require("vault")?;
        let login = item.parent()?;
        let Some(source) = login.source_as::<Login>() else {
            let error = item.error(format!(
                "`{}` is a {} credential, not a vault-login",
                login.name, login.kind
            ));
            return Err(error.hint(
                "to use a token from elsewhere, add a vault-login with `method = \"token\"`",
            ));
        };
        Ok(Self { server: source.server.overlaid(table)?, login })
    }

    pub(super) fn session(&self, cx: &mut Context) -> Result<Session> {
        let login = cx.lasting_credential(&self.login)?;
        cx.conceal(login.token()?);
        Ok(Session { client: self.server.connect(cx)?, login })
    }

    pub(super) fn renew(&self, cx: &mut Context, held: &Held, ask: Duration) -> Result<Timestamp> {
        let reply = self.about_lease(cx, held, "renew", json!({ "increment": seconds(ask) }))?;
        Ok(reply.sent_at + reply.seconds("/lease_duration").unwrap_or_default())
    }

    /// Gives no expiry: Vault's figure ignores what else limits the secret.
    pub(super) fn check(&self, cx: &mut Context, held: &Held) -> Result<Option<Timestamp>> {
        self.about_lease(cx, held, "lookup", json!({})).map(|_| None)
    }

    /// Asks with the token that fetched the lease, so a dead token shows as a dead lease. The
    /// default policy allows this only with the id in the body.
    fn about_lease(
        &self,
        cx: &mut Context,
        held: &Held,
        action: &str,
        mut body: Value,
    ) -> Result<Reply> {
        body[LEASE_ID] = held.handle.expose(LEASE_ID).into();
        let (client, path) = (self.server.connect(cx)?, format!("sys/leases/{action}"));
        let reply = client.send(&path, held.handle.get(Fields::TOKEN), Some(&body))?;
        let is_gone = is_gone(&reply);
        client
            .accept(&path, reply)
            .map_err(|error| if is_gone { error.kind(Kind::Rejected) } else { error })
    }
}

impl Session {
    pub(super) fn send(&self, path: &str, body: Option<&Value>) -> Result<Reply> {
        self.client.send(path, Some(self.login.token()?), body)
    }

    pub(super) fn accept(&self, path: &str, reply: Reply) -> Result<Reply> {
        self.client
            .accept(path, reply)
            .map_err(|error| client::blame(&self.login.definition.name, error))
    }

    /// Adds the reply's lease, if it has one. `limit` is an expiry that renewal cannot move.
    pub(super) fn leased(
        &self,
        reply: &Reply,
        fields: &Fields,
        limit: Option<Timestamp>,
    ) -> Option<Grant> {
        let token: Secret = self.login.held.fields.get(Fields::TOKEN)?.clone();
        let handle = Fields::token(token).with(LEASE_ID, reply.find("/lease_id")?);
        let end = reply
            .seconds("/lease_duration")
            .map(|ttl| reply.sent_at + ttl)
            .into_iter()
            .chain(limit)
            .min();
        // A token that may not be checked has limited uses, and asking about its lease spends one.
        let may_ask = self.login.held.checkable;
        Some(Grant {
            renewable: reply.flag("/renewable") && may_ask && limit.is_none(),
            checkable: may_ask,
            dies_with: Some(self.login.clone()),
            revocation: Some(self.client.revocation(REVOCATION, &handle)),
            handle,
            ..Grant::new(fields.clone(), end.map_or(Life::Forever, Life::Until))
        })
    }
}

pub(super) fn is_gone(reply: &Reply) -> bool {
    reply.status == 400
        && ["invalid lease", "lease not found", "lease expired"]
            .iter()
            .any(|sign| client::errors(reply).contains(sign))
}
