//! The empty Secret that a token is bound to, and ends with.

use std::collections::BTreeMap;
use std::time::Duration;

use freshcred_core::engine::Context;
use freshcred_core::history::{Handle, HandleKind};
use freshcred_core::{Details, Result, Revocation, Revoker, Route, Timestamp, duration, log};
use freshcred_net::http::{Call, Http, Reply, segment};
use serde::Deserialize;
use serde_json::{Value, json};

use super::client::Client;

pub(super) const REVOKER: Revoker = Revoker { kind: "kubernetes-secret", revoke };

const LABEL: &str = "freshcred/token-anchor";
/// Seconds from its creation, so that only the cluster's clock decides when it may go.
const KEEP_FOR: &str = "freshcred/keep-for";
/// Covers the time until the token is made, and the minute that a cluster accepts it after its end.
const MARGIN: Duration = Duration::from_secs(300);
/// The most Secrets that one mint deletes, so that a backlog does not delay its caller.
const MOST_CLEARED: usize = 20;
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

/// A Secret's metadata.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct BoundSecret {
    name: String,
    uid: String,
    creation_timestamp: Option<String>,
    #[serde(default)]
    annotations: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Object {
    metadata: BoundSecret,
}

#[derive(Deserialize)]
struct List {
    items: Option<Vec<Object>>,
}

impl BoundSecret {
    pub(super) fn create(client: &Client, ttl: Duration) -> Result<Self> {
        let metadata = json!({
            "generateName": "freshcred-",
            "labels": { LABEL: "true", "app.kubernetes.io/managed-by": "freshcred" },
            "annotations": { KEEP_FOR: format!("{}s", (ttl + MARGIN).as_secs()) },
        });
        let secret = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "immutable": true });
        let call = Call::post(client.url("secrets"), &secret);
        let reply = client.call(&call, "create secrets", |reply| reply.has_any(&["metadata"]))?;
        Ok(reply.parse::<Object>()?.metadata)
    }

    pub(super) fn reference(&self) -> Value {
        json!({ "apiVersion": "v1", "kind": "Secret", "name": self.name, "uid": self.uid })
    }

    pub(super) fn handle(&self) -> Option<Handle> {
        HandleKind::Name.of(&self.name)
    }

    pub(super) fn revocation(&self, client: &Client, route: Route) -> Revocation {
        let details = Details::default().with_public("namespace", &*client.namespace);
        REVOKER.revocation(route, details.with_public("secret", &*self.name))
    }

    /// Deletes a Secret for which no token was made.
    pub(super) fn discard(&self, client: &Client) {
        if let Err(error) = delete(client, &self.name) {
            log::warn(format_args!("the Secret {} is left behind: {error}", self.name));
        }
    }

    /// Deletes the Secrets whose tokens have expired, whichever machine made them: a CI runner's cache
    /// is gone long before.
    pub(super) fn clear_older(&self, client: &Client) {
        if let Some(Err(error)) = self.created_at().map(|now| clear_expired(client, now)) {
            log::warn(format_args!("cannot clear the Secrets of expired tokens: {error:#}"));
        }
    }

    fn created_at(&self) -> Option<Timestamp> {
        Timestamp::parse(self.creation_timestamp.as_ref()?)
    }

    fn keep_until(&self) -> Option<Timestamp> {
        Some(self.created_at()? + duration::parse(self.annotations.get(KEEP_FOR)?).ok()?)
    }
}

fn clear_expired(client: &Client, now: Timestamp) -> Result<()> {
    let mut url = client.url("secrets");
    url.query_pairs_mut().append_pair("labelSelector", &format!("{LABEL}=true"));
    let call = Call::list(url).header("accept", METADATA_ONLY);
    let reply = client.call(&call, "list secrets", |reply| reply.has_any(&["items"]))?;
    let secrets = reply.parse::<List>()?.items.into_iter().flatten().map(|secret| secret.metadata);
    let expired = secrets.filter(|secret| secret.keep_until().is_some_and(|end| end <= now));
    expired.take(MOST_CLEARED).try_for_each(|secret| delete(client, &secret.name))
}

fn delete(client: &Client, name: &str) -> Result<()> {
    let call = Call::delete(client.url(&format!("secrets/{}", segment(name))));
    let is_deleted =
        |reply: &Reply| matches!(reply.json["kind"].as_str(), Some("Status" | "Secret"));
    match client.call(&call, "delete secrets", is_deleted) {
        Err(error) if error.status != Some(404) => Err(error),
        _ => Ok(()),
    }
}

fn revoke(cx: &mut Context, Revocation { route, details, .. }: &Revocation) -> Result<()> {
    let ((http, address), namespace) = (Http::restore(cx, route)?, details.public("namespace")?);
    let client = Client { http, address, namespace: namespace.to_owned(), parent: None };
    delete(&client, details.public("secret")?)
}
