//! `source = "vault-secret"`: whatever one of Vault's engines gives.

use std::time::Duration;

use freshcred_core::cache::Held;
use freshcred_core::config::{Item, Key, Shape, SourceKind, Table};
use freshcred_core::engine::Context;
use freshcred_core::jwt::Claims;
use freshcred_core::{Error, Fields, Grant, Json, Life, Result, Source, Timestamp};
use freshcred_net::http::{self, Reply, segments};

use super::lease::{self, LEASE_ID, Parent, Session};
use super::token;

/// Of the Kubernetes engine; Consul, GCP and identity tokens; Nomad and AppRole; OAuth; databases.
const TOKEN_FIELDS: [&str; 5] =
    ["service_account_token", "token", "secret_id", "access_token", "password"];

pub(crate) const KIND: SourceKind = SourceKind {
    name: "vault-secret",
    keys: &[
        &[
            Key::required("path", Shape::Text, "The path below /v1/."),
            Key::new("data", Shape::Any, "Parameters to send, which makes the request a POST."),
            Key::new("token_field", Shape::Text, "The field to serve as the token."),
            Key::new(
                "cache_for",
                Shape::Duration,
                "How long to keep data that has no lease. Default: 5m.",
            ),
        ],
        lease::KEYS,
        http::KEYS,
    ],
    build: |table| Ok(Box::new(VaultSecret::read(table)?)),
};

struct VaultSecret {
    parent: Parent,
    path: String,
    data: Option<Json>,
    token_field: Option<String>,
    cache_for: Duration,
}

impl VaultSecret {
    fn read(table: &Table) -> Result<Self> {
        let path = segments(table.require("path")?.str()?);
        // Vault answers 500 to this, and leaves a service account behind each time.
        if let Some(data) = table.optional("data", Item::table)?
            && (data.has("kubernetes_namespace") || path.starts_with("kubernetes/creds/"))
            && let Some(ttl) = data.get("ttl")
            && ttl.duration().is_ok_and(|ttl| ttl < Duration::from_secs(600))
        {
            return Err(ttl
                .error("Kubernetes issues no token for less than 10m")
                .hint("raise `ttl`"));
        }
        Ok(Self {
            parent: Parent::read(table)?,
            path,
            data: table.optional("data", Item::object)?,
            token_field: table.optional("token_field", Item::text)?,
            cache_for: table
                .optional("cache_for", Item::duration)?
                .unwrap_or(Duration::from_secs(300)),
        })
    }

    fn fetch(&self, cx: &mut Context, session: &Session) -> Result<Reply> {
        let body = self.data.as_ref().map(|data| cx.json(data)).transpose()?;
        let reply = session.send(&self.path, body.as_ref())?;
        if body.is_none()
            && matches!(reply.status, 403 | 404)
            && session.login.held.checkable
            && let Some(path) = self.kv2_path(session)
        {
            return session.accept(&path, session.send(&path, None)?);
        }
        session.accept(&self.path, reply)
    }

    /// The real path, if this one is written as `vault kv get` takes it.
    fn kv2_path(&self, session: &Session) -> Option<String> {
        let mount = session.send(&format!("sys/internal/ui/mounts/{}", self.path), None).ok()?;
        let prefix = segments(
            mount
                .find("/data/path")
                .filter(|_| mount.find("/data/options/version") == Some("2"))?,
        );
        let rest = self.path.strip_prefix(&prefix).filter(|rest| !rest.starts_with("/data/"))?;
        Some(format!("{prefix}/data{rest}"))
    }

    fn fields(&self, reply: &Reply) -> Result<Fields> {
        let data = &reply.json["data"];
        let data = if data["metadata"]["version"].is_number() { &data["data"] } else { data };
        let mut fields = Fields::default();
        for (name, value) in
            data.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null())
        {
            fields.set(name, value.as_str().map_or_else(|| value.to_string(), str::to_owned));
        }
        if fields.is_empty() {
            return Err(Error::refused(format!("Vault has no data at {}", self.path))
                .hint("check the path"));
        }
        let only =
            || fields.iter().next().filter(|_| fields.iter().count() == 1).map(|(_, value)| value);
        let token = match &self.token_field {
            Some(name) => fields.get(name),
            None => fields
                .get(Fields::TOKEN)
                .or(TOKEN_FIELDS.iter().find_map(|name| fields.get(name)))
                .or_else(only),
        };
        // A missing field is left for the consumer to report: failing here would lose the lease.
        match token.cloned() {
            Some(token) => fields.set(Fields::TOKEN, token),
            None => drop(fields.remove(Fields::TOKEN)),
        }
        Ok(fields)
    }
}

impl Source for VaultSecret {
    fn obtain(&self, cx: &mut Context) -> Result<Grant> {
        let session = self.parent.session(cx)?;
        let reply = self.fetch(cx, &session)?;
        if reply.json["auth"].is_object() {
            let dies_with = Some(session.login.clone()).filter(|_| !reply.flag("/auth/orphan"));
            return Ok(Grant { dies_with, ..token::minted(&session.client, &reply)? });
        }
        let mut fields = self.fields(&reply)?;
        let jwt_expiry = Claims::of(fields.expose(Fields::TOKEN))
            .and_then(|claims| claims.expires_at())
            .map(|end| reply.local(end));
        if let Some(grant) = session.leased(&reply, &fields, jwt_expiry) {
            return Ok(grant);
        }
        let jwt_expiry = match jwt_expiry.filter(|end| *end <= cx.now()) {
            None => jwt_expiry,
            // The other fields are still of use.
            Some(end) => match fields.remove(Fields::TOKEN) {
                Some(token) if fields.iter().any(|(_, other)| *other != token) => None,
                _ => {
                    return Err(Error::other(format!("the JWT at {} expired at {end}", self.path))
                        .hint("replace it in Vault"));
                }
            },
        };
        // Identity tokens and GCP access tokens are minted with no lease. Anything else may be
        // changed in Vault at any time.
        let identity_ttl = reply
            .seconds("/data/ttl")
            .filter(|_| jwt_expiry.is_some() && reply.find("/data/client_id").is_some());
        let gcp_ttl = reply
            .seconds("/data/token_ttl")
            .filter(|_| reply.seconds("/data/expires_at_seconds").is_some());
        let minted = identity_ttl.or(gcp_ttl).map(|ttl| reply.sent_at + ttl);
        let soon = jwt_expiry.filter(|end| minted.is_some() || *end < cx.now() + self.cache_for);
        let life = match minted.into_iter().chain(soon).min() {
            Some(end) => Life::Until(end),
            None if self.cache_for.is_zero() => Life::Once,
            None => Life::Kept(self.cache_for),
        };
        Ok(Grant::new(fields, life))
    }

    fn renew(&self, cx: &mut Context, held: &Held, ask: Duration) -> Result<Timestamp> {
        match held.fields.get(Fields::TOKEN).filter(|_| held.handle.get(LEASE_ID).is_none()) {
            Some(child) => token::renew(&self.parent.server.connect(cx)?, child, ask),
            None => self.parent.renew(cx, held, ask),
        }
    }

    fn route(&self, cx: &mut Context) -> Result<Fields> {
        Ok(self.parent.server.connect(cx)?.details())
    }

    fn check(&self, cx: &mut Context, held: &Held) -> Result<Option<Timestamp>> {
        match held.fields.get(Fields::TOKEN).filter(|_| held.handle.get(LEASE_ID).is_none()) {
            Some(child) => token::check(&self.parent.server.connect(cx)?, child),
            None => self.parent.check(cx, held),
        }
    }
}
