//! What a helper asks for, and what it is given. Both can cross a run's socket.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::served::{self, Served};
use super::store;
use super::withheld::Withheld;
use crate::os::Process;
use crate::{Definition, Demand, Fields, Grant, Life, Result, Secret, Timestamp};

/// A request for one credential.
#[derive(Default, Serialize, Deserialize)]
pub struct Question {
    pub name: String,
    pub demand: Demand,
    /// See [`Engine::parameters`](super::Engine::parameters).
    pub parameters: BTreeMap<String, String>,
    /// The process that will keep the answer, if it asks again when its server rejects that.
    pub caller: Option<Process>,
    /// The caller's description of its server, or null.
    pub server: serde_json::Value,
    /// Set if the asker turns to a run since that run has kept a variable from it.
    pub withheld: Option<Withheld>,
    /// How long a borrower waits for an approval, if it has set a limit.
    pub timeout: Option<Duration>,
}

/// A credential's fields and times. It has nothing of its parents, its definition or its renewal.
#[derive(Clone, Serialize, Deserialize)]
pub struct Answer {
    pub fields: Fields,
    pub expires_at: Option<Timestamp>,
    /// `expires_at` is only the end of its time in the cache.
    pub is_expiry_unstated: bool,
    /// When to ask again.
    pub return_at: Option<Timestamp>,
    /// A later answer may have the same fields and a later expiry.
    pub renewable: bool,
}

impl Answer {
    pub fn of(served: &Served, now: Timestamp) -> Self {
        Self {
            fields: served.credential.fields.clone(),
            expires_at: served.expires_at,
            is_expiry_unstated: served.credential.is_expiry_unstated,
            return_at: served.return_at(now),
            renewable: served.credential.renewable,
        }
    }

    /// One of the fields of the credential `name`, or an error that suggests another.
    pub fn field(&self, name: &str, field: &str) -> Result<&Secret> {
        served::field_of(&self.fields, field).map_err(|error| error.about(name))
    }

    /// See [`Served::stated_expiry`].
    pub fn stated_expiry(&self) -> Option<Timestamp> {
        self.expires_at.filter(|_| !self.is_expiry_unstated)
    }

    /// As a credential that has no place in this process's cache.
    pub(super) fn into_served(self, definition: &Arc<Definition>, now: Timestamp) -> Served {
        let Self { fields, expires_at, is_expiry_unstated, return_at, renewable } = self;
        let grant = Grant::new(fields, expires_at.map_or(Life::Forever, Life::Until));
        let mut credential = store::to_cached(definition, grant, Vec::new(), now);
        (credential.is_expiry_unstated, credential.renewable) = (is_expiry_unstated, renewable);
        (credential.checkable, credential.max_ttl) = (false, None);
        let definition = Arc::clone(definition);
        Served {
            definition,
            credential,
            link: None,
            expires_at,
            refresh_at: return_at,
            parent_token: None,
        }
    }
}
