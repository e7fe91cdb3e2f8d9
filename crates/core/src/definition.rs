//! A credential as the config defines it.

use std::any::Any;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::cache::CachedCredential;
use crate::config::{Document, Origins};
use crate::engine::Context;
use crate::policy::Policy;
use crate::{Digest, Result, Source, Storing, Timestamp, Value};

/// One `[credential.NAME]`, ready to use.
pub struct Definition {
    pub name: String,
    /// The `source` setting.
    pub kind: &'static str,
    pub source: Arc<dyn Source>,
    /// A source has derived it from another credential's settings, and no table defines it.
    pub is_implied: bool,
    /// It or an ancestor has `confirm`.
    pub is_guarded: bool,
    pub(crate) has_revokers: bool,
    pub(crate) renew: Option<Arc<Renew>>,
    pub(crate) check: Option<Arc<Check>>,
    pub policy: Policy,
    /// A digest of the name and of every setting but the policy.
    pub settings: Digest,
    /// Every value among the settings, parents included.
    pub values: Vec<Value>,
    /// Every file that the settings name.
    pub paths: Vec<PathBuf>,
    pub(crate) origins: Origins,
    /// The config that it was read from.
    pub(crate) document: Arc<Document>,
}

/// A source, with the `renew` and `check` that its declaration names.
pub struct Behaviour {
    pub(crate) source: Arc<dyn Source>,
    pub(crate) renew: Option<Arc<Renew>>,
    pub(crate) check: Option<Arc<Check>>,
}

type Renew = dyn Fn(&mut Context, &CachedCredential, Duration) -> Result<Timestamp> + Send + Sync;
type Check = dyn Fn(&mut Context, &CachedCredential) -> Result<Option<Timestamp>> + Send + Sync;

impl Definition {
    /// The credentials that its settings name.
    pub fn parents(&self) -> impl Iterator<Item = &Arc<Self>> {
        self.values.iter().flat_map(Value::credentials)
    }

    /// The credential itself, its parents, their parents and so on, once each.
    pub fn with_ancestors(&self) -> Vec<&Self> {
        let (mut all, mut seen) = (vec![self], BTreeSet::new());
        let mut next = 0;
        while let Some(&child) = all.get(next) {
            all.extend(child.parents().filter(|parent| seen.insert(&parent.name)).map(Arc::as_ref));
            next += 1;
        }
        all
    }

    pub(crate) fn has_guarded_parent(values: &[Value]) -> bool {
        values.iter().flat_map(Value::credentials).any(|parent| parent.is_guarded)
    }

    /// The personal logins behind it that have no table of their own, such as the SSO session of an
    /// AWS profile.
    pub fn implied_logins(&self) -> Vec<&Arc<Self>> {
        let mut logins = Vec::new();
        for parent in self.parents().filter(|parent| parent.is_implied) {
            if parent.source.storing() == Storing::Personal {
                logins.push(parent);
            }
            logins.extend(parent.implied_logins());
        }
        logins
    }

    /// Whether its issuer can extend a credential's life.
    pub fn can_renew(&self) -> bool {
        self.renew.is_some()
    }

    /// The name that its entries are stored under.
    pub fn cache_name(&self) -> String {
        match self.source.storing() {
            Storing::Imported(name) => name,
            _ => self.name.clone(),
        }
    }

    /// Its source, if that is an `S`. A vendor's code reads its own kind of parent with this.
    pub fn source_as<S: Source>(&self) -> Option<&S> {
        (self.source.as_ref() as &dyn Any).downcast_ref()
    }
}
