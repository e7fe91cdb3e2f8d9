//! What a caller wants of a credential.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// What a caller wants of a credential, beyond its being valid.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Demand {
    /// The least life that it must have left.
    pub min_ttl: Duration,
    /// Ask the issuer now, by renewing where possible, since a whole run will depend on it.
    pub verify: bool,
    /// Ask the issuer now, since a consumer seems to have had it rejected.
    pub recheck: bool,
    pub force: Force,
    /// With [`Force::Replace`]: start a new login, in place of continuing a person's session.
    pub new_login: bool,
    /// The credential is only used to obtain or renew another, and is given to no consumer.
    pub is_for_parent: bool,
}

/// How far a caller overrides what the cache holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Force {
    #[default]
    No,
    /// Ignore back-offs and earlier refusals.
    Retry,
    /// Ignore them, and obtain a new credential even if the cached one is fresh.
    Replace,
}

impl Demand {
    /// The same demand for a parent, which is not replaced just because its child is.
    pub(crate) fn for_parent(self) -> Self {
        Self { force: self.force.min(Force::Retry), is_for_parent: true, ..self }
    }
}
