//! A token, and how each API shows it.

use serde_json::{Value, json};

use super::USER;
use crate::{rfc3339, unix_now};

#[derive(Clone, Debug)]
pub struct Token {
    pub name: String,
    pub user: &'static str,
    /// `session`, `kubeconfig` and so on. Empty for one that was made through the API.
    pub kind: &'static str,
    pub description: String,
    pub cluster: Option<String>,
    /// In milliseconds. Zero is for ever.
    pub ttl: i64,
    /// In Unix seconds, like `last_used`.
    pub created: i64,
    pub last_used: Option<i64>,
    pub is_enabled: bool,
}

impl Token {
    /// An API token with no scope and no end.
    pub fn named(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            user: USER,
            kind: "",
            description: String::new(),
            cluster: None,
            ttl: 0,
            created: unix_now(),
            last_used: None,
            is_enabled: true,
        }
    }

    pub fn bearer(&self) -> String {
        format!("{}:{}", self.name, self.secret())
    }

    pub(super) fn secret(&self) -> String {
        self.name.bytes().rev().map(|byte| format!("{byte:x}")).collect()
    }

    pub(super) fn is_ext(&self) -> bool {
        self.name.starts_with("ext/")
    }

    pub(super) fn is_expired(&self) -> bool {
        self.ttl > 0 && unix_now() * 1000 >= self.created * 1000 + self.ttl
    }

    pub(super) fn show(&self) -> Value {
        let (created, last_used) = (rfc3339(self.created), self.last_used.map(rfc3339));
        if let Some(name) = self.name.strip_prefix("ext/") {
            return json!({
                "apiVersion": "ext.cattle.io/v1", "kind": "Token",
                "metadata": { "name": name, "creationTimestamp": created },
                "spec": {
                    "userID": self.user, "kind": self.kind, "description": self.description,
                    "clusterName": self.cluster, "ttl": self.ttl, "enabled": self.is_enabled,
                },
                "status": { "expired": self.is_expired(), "lastUsedAt": last_used },
            });
        }
        let mut shown = json!({
            "type": "token", "id": self.name, "name": self.name, "userId": self.user,
            "description": self.description, "clusterId": self.cluster, "ttl": self.ttl,
            "enabled": self.is_enabled, "expired": self.is_expired(), "expiresAt": "",
            "created": created, "current": false, "isDerived": self.kind != "session",
            "labels": { "authn.management.cattle.io/token-userId": self.user },
        });
        if !self.kind.is_empty() {
            shown["labels"]["authn.management.cattle.io/kind"] = self.kind.into();
        }
        if let Some(time) = last_used {
            shown["lastUsedAt"] = time.into();
        }
        shown
    }
}
