//! A token as Rancher shows it.

use std::collections::BTreeMap;

use freshcred_core::Secret;
use serde::Deserialize;
use serde_json::Value;

/// A token of either API, so every field is optional. v3 fills the top level, and ext.cattle.io
/// fills `metadata`, `spec` and `status`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Token {
    pub(super) name: Option<String>,
    pub(super) token: Option<Secret>,
    pub(super) user_id: Option<String>,
    pub(super) labels: BTreeMap<String, String>,
    pub(super) ttl: Option<u64>,
    pub(super) enabled: Option<bool>,
    pub(super) expired: bool,
    pub(super) created: Option<String>,
    /// Left untyped, so that a time that cannot be read does not count as "never used".
    pub(super) last_used_at: Value,
    pub(super) metadata: Metadata,
    pub(super) spec: Spec,
    pub(super) status: Status,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Metadata {
    pub(super) name: Option<String>,
    pub(super) creation_timestamp: Option<String>,
}

#[derive(Default, Deserialize)]
pub(super) struct Spec {
    #[serde(rename = "userID")]
    pub(super) user_id: Option<String>,
    pub(super) kind: Option<String>,
    pub(super) ttl: Option<u64>,
    pub(super) enabled: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    pub(super) bearer_token: Option<Secret>,
    /// The secret half of the token, which is all that Rancher 2.12 gives.
    pub(super) value: Option<Secret>,
    pub(super) expired: bool,
    pub(super) last_used_at: Value,
}
