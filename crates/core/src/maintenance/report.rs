//! What a revocation has ended, and what it has not.

use std::collections::BTreeSet;

use crate::cache::Record;
use crate::{Digest, Error, Timestamp};

/// The outcome of a revocation.
#[derive(Default)]
pub struct RevokeReport {
    /// A name for each credential that its issuer has confirmed as ended.
    pub ended: Vec<String>,
    /// Those that could be revoked and were not, each with the cause.
    pub survivors: Vec<(StillValid, Error)>,
    /// Those that their issuers cannot revoke.
    pub unrevocable: Vec<StillValid>,
    /// Why some records may not have been seen at all.
    pub unreadable: Option<Error>,
    /// Some revocation failed, and `prune` will try it again.
    pub is_unfinished: bool,
    /// The ids of the ancestors of what was forgotten.
    pub(super) parents: BTreeSet<Digest>,
}

/// A credential that a revocation has not ended.
pub struct StillValid {
    pub name: String,
    pub expires_at: Option<Timestamp>,
    pub(super) id: Digest,
}

impl RevokeReport {
    /// Whether everything that can be revoked is known to have ended.
    pub fn is_complete(&self) -> bool {
        self.survivors.is_empty() && self.unreadable.is_none()
    }

    /// Leaves out the unrevocable credentials that only served to obtain others, since nothing
    /// outside freshcred has seen them.
    pub fn omit_unrevocable_parents(&mut self) {
        self.unrevocable.retain(|credential| !self.parents.contains(&credential.id));
    }
}

impl StillValid {
    pub(super) fn new(name: &str, id: &Digest, expires_at: Option<Timestamp>) -> Self {
        Self { name: name.to_owned(), expires_at, id: id.clone() }
    }

    pub(super) fn of(record: &Record) -> Self {
        Self::new(&record.name, &record.id, record.expires_at)
    }

    pub(super) fn unknown(name: &str) -> Self {
        Self::new(name, &Digest::default(), None)
    }
}
