//! `source = "vault-secret"`: whatever one of Vault's engines gives.

use std::time::Duration;

use freshcred_core::cache::CachedCredential;
use freshcred_core::config::{Item, Key, Shape, Table};
use freshcred_core::engine::Context;
use freshcred_core::{
    Declaration, Error, Fields, Grant, Json, Kind, Result, Route, Secret, Source, SourceKind,
    Timestamp, Upkeep,
};
use freshcred_net::expiry;
use freshcred_net::http::{self, Reply, segments};
use freshcred_net::json::as_text;
use serde::Deserialize;
use serde_json::Value;
use url::form_urlencoded;

use super::client::{Data, LEASE_ID};
use super::lease::{self, ParentClient, ParentLogin};
use super::life::Stated;
use super::token::{self, NewToken};

/// The fields to serve as the token, best first. They come from: most engines; the Kubernetes
/// engine; Nomad and AppRole; OAuth; databases.
const TOKEN_FIELDS: [&str; 5] =
    ["token", "service_account_token", "secret_id", "access_token", "password"];

/// In `renewal_data`, marks the secret of a static role.
const STATIC_ROLE: &str = "static_role";

pub(crate) const KIND: &dyn SourceKind = &Declaration {
    name: "vault-secret",
    keys: &[
        &[
            Key::required("path", Shape::Text, "The path below /v1/."),
            Key::new("data", Shape::Any, "Parameters to send, which makes the request a POST."),
            Key::new("query", Shape::Any, "Parameters for the URL, such as a KV v2 `version`."),
            Key::new("token_field", Shape::Text, "The field to serve as the token."),
            Key::new(
                "cache_for",
                Shape::Duration,
                "How long to keep data that states no expiry. 0s keeps nothing. Default: 5m for stored data, and otherwise 0s.",
            ),
        ],
        lease::KEYS,
        http::KEYS,
    ],
    read: VaultSecret::read,
    renew: Some(VaultSecret::renew),
    check: Some(VaultSecret::check),
    revokers: &[lease::REVOKER, token::REVOKER],
};

struct VaultSecret {
    parent: ParentLogin,
    path: String,
    data: Option<Json>,
    query: Option<Json>,
    token_field: Option<String>,
    cache_for: Option<Duration>,
}

#[derive(Deserialize)]
struct Response {
    auth: Option<NewToken>,
}

#[derive(Deserialize)]
struct Mount {
    path: String,
    options: MountOptions,
}

#[derive(Deserialize)]
struct MountOptions {
    version: u8,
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
            parent: ParentLogin::read(table)?,
            path,
            data: table.optional("data", Item::object)?,
            query: table.optional("query", Item::object)?,
            token_field: table.optional("token_field", Item::text)?,
            cache_for: table.optional("cache_for", Item::duration)?,
        })
    }

    fn fetch(&self, cx: &mut Context, vault: &ParentClient) -> Result<Reply> {
        let body = self.data.as_ref().map(|data| cx.json(data)).transpose()?;
        let query = match &self.query {
            Some(query) => query_string(&cx.json(query)?),
            None => String::new(),
        };
        let reply = vault.send(&format!("{}{query}", self.path), body.as_ref())?;
        if body.is_none()
            && matches!(reply.status(), 403 | 404)
            && vault.login.credential.checkable
            && let Some(path) = self.kv2_path(vault)
        {
            return vault.get(&format!("{path}{query}"));
        }
        vault.accept(&self.path, reply)
    }

    /// The real path, if this one is written as `vault kv get` takes it.
    fn kv2_path(&self, vault: &ParentClient) -> Option<String> {
        let reply = vault.get(&format!("sys/internal/ui/mounts/{}", self.path)).ok()?;
        let mount = reply.parse::<Data<Mount>>().ok()?.data;
        if mount.options.version != 2 {
            return None;
        }
        let prefix = segments(&mount.path);
        let rest = self.path.strip_prefix(&prefix).filter(|rest| !rest.starts_with("/data/"))?;
        Some(format!("{prefix}/data{rest}"))
    }

    fn fields(&self, reply: &Reply) -> Result<Fields> {
        let data = &reply.json["data"];
        let data = if is_kv2(&reply.json) { &data["data"] } else { data };
        let mut fields = Fields::default();
        for (name, value) in
            data.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null())
        {
            fields.set(name, as_text(value));
        }
        if fields.is_empty() {
            return Err(Error::refused(format!("Vault has no data at {}", self.path))
                .hint("check the path"));
        }
        let token = match (&self.token_field, &fields.iter().collect::<Vec<_>>()[..]) {
            (Some(name), _) => fields.get(name),
            (None, [(_, only)]) => Some(*only),
            (None, _) => TOKEN_FIELDS.iter().find_map(|name| fields.get(name)),
        };
        // A missing field is left for the consumer to report: failing here would lose the lease.
        match token.cloned() {
            Some(token) => fields.set(Fields::TOKEN, token),
            None => drop(fields.remove(Fields::TOKEN)),
        }
        Ok(fields)
    }

    fn renew(
        &self,
        cx: &mut Context,
        credential: &CachedCredential,
        ask: Duration,
    ) -> Result<Timestamp> {
        match child_token(credential) {
            Some(child) => token::renew(&self.parent.server.connect(cx)?, child, ask),
            None => self.parent.renew(cx, credential, ask),
        }
    }

    fn check(&self, cx: &mut Context, credential: &CachedCredential) -> Result<Option<Timestamp>> {
        if credential.renewal_data.get(STATIC_ROLE).is_some() {
            return self.check_static_role(cx, credential);
        }
        match child_token(credential) {
            Some(child) => token::check(&self.parent.server.connect(cx)?, child),
            None => self.parent.check(cx, credential),
        }
    }

    /// Reads the role again, since an operator may rotate it before its time.
    fn check_static_role(
        &self,
        cx: &mut Context,
        credential: &CachedCredential,
    ) -> Result<Option<Timestamp>> {
        let vault = self.parent.connect(cx)?;
        let reply = self.fetch(cx, &vault)?;
        let fields = self.fields(&reply)?;
        let Some(rotation) = Stated::read(&reply, &fields, false, cx.now()).rotation else {
            return Ok(None);
        };
        let has_changed =
            |(name, value)| name != "ttl" && credential.fields.get(name) != Some(value);
        if fields.iter().any(has_changed) {
            return Err(Error::new(Kind::Rejected, format!("Vault has rotated {}", self.path)));
        }
        Ok(Some(rotation))
    }

    /// The credential in a reply that is not a Vault token.
    fn grant(&self, vault: &ParentClient, reply: &Reply, now: Timestamp) -> Result<Grant> {
        let mut fields = self.fields(reply)?;
        // A password policy's `generate` is a GET that makes a new password each time.
        let is_made = self.data.is_some()
            || (self.path.starts_with("sys/") && self.path.ends_with("/generate"));
        let stated = Stated::read(reply, &fields, is_made, now);
        let token_end = expiry::of_token(fields.expose(Fields::TOKEN)).map(|end| reply.local(end));
        let limit = token_end.into_iter().chain(stated.content_end).min();
        if let Some(mut grant) = vault.leased(reply, &fields, limit) {
            if let Some(revocation) = &mut grant.revocation {
                revocation.lingers |= stated.outlives_lease;
            }
            return Ok(Grant { is_single_use: stated.has_use_limit, ..grant });
        }
        if let Some(end) = token_end.filter(|end| *end <= now) {
            self.remove_expired_token(&mut fields, end)?;
        }

        let mut grant = Grant::new(fields, stated.life(self.cache_for, now));
        grant.is_single_use = stated.has_use_limit || stated.is_rotation_due(now);
        grant.upkeep = Upkeep::None;
        grant.is_copy = stated.is_stored && stated.rotation.is_none();
        if stated.rotation.is_some() {
            grant.is_new = false;
            grant.upkeep = Upkeep::allowing(vault.login.credential.checkable, false);
            grant.renewal_data.set(STATIC_ROLE, "true");
        }
        Ok(grant)
    }

    /// Removes an expired token. Fails if no other field is left to serve.
    fn remove_expired_token(&self, fields: &mut Fields, end: Timestamp) -> Result<()> {
        let token = fields.remove(Fields::TOKEN).unwrap_or_default();
        if fields.iter().any(|(_, other)| *other != token) {
            return Ok(());
        }
        Err(Error::other(format!("the credential at {} expired at {end}", self.path))
            .hint("replace it in Vault"))
    }
}

impl Source for VaultSecret {
    fn obtain(&self, cx: &mut Context) -> Result<Grant> {
        let vault = self.parent.connect(cx)?;
        let reply = self.fetch(cx, &vault)?;
        let mut grant = match reply.parse::<Response>()?.auth {
            Some(new) => Grant {
                dies_with: if new.orphan == Some(true) { None } else { vault.login.link.clone() },
                ..new.grant(&vault.client, reply.sent_at)
            },
            None => self.grant(&vault, &reply, cx.now())?,
        };
        grant.is_single_use |= self.cache_for == Some(Duration::ZERO);
        let data = &reply.json["data"];
        let own_token = if is_kv2(&reply.json) { &data["data"]["token"] } else { &data["token"] };
        if own_token.is_null() && reply.json["auth"].is_null() {
            grant.renewal_data.set(Grant::TOKEN_IS_COPY, "true");
        }
        grant.request_id = super::client::request_id(&reply);
        Ok(grant)
    }

    fn route(&self, cx: &mut Context) -> Result<Option<Route>> {
        Ok(self.parent.server.connect(cx)?.route().into())
    }
}

/// Whether a reply is that of KV version 2. What version 1 or a cubbyhole stores may look the same,
/// but the first states a `lease_duration`, and the second its `mount_type`.
fn is_kv2(reply: &Value) -> bool {
    reply["data"]["metadata"]["version"].is_number()
        && reply["data"].get("data").is_some()
        && reply["lease_duration"].as_u64().unwrap_or(0) == 0
        && reply["mount_type"] != "cubbyhole"
}

/// `?name=value&…`. A list repeats its name.
fn query_string(parameters: &Value) -> String {
    let mut query = form_urlencoded::Serializer::new(String::new());
    for (name, given) in parameters.as_object().into_iter().flatten() {
        for value in given.as_array().map_or(std::slice::from_ref(given), Vec::as_slice) {
            query.append_pair(name, &as_text(value));
        }
    }
    format!("?{}", query.finish())
}

/// The credential's token, if the credential is a Vault token and not a lease.
fn child_token(credential: &CachedCredential) -> Option<&Secret> {
    if credential.renewal_data.get(LEASE_ID).is_none() {
        credential.fields.get(Fields::TOKEN)
    } else {
        None
    }
}
