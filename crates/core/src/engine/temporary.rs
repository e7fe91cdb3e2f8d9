//! Records for tokens that are minted but never served, such as one that a command works with.

use std::sync::Arc;

use super::context::Context;
use crate::cache::{Cache, Record};
use crate::{Digest, Hasher, Result, Revocation, Timestamp};

/// The record of a token that is in use. It stays for `revoke`, unless it is marked as revoked.
pub struct TemporaryToken {
    cache: Arc<Cache>,
    path: String,
}

impl TemporaryToken {
    /// Removes the record, since the token has been ended at its issuer.
    pub fn mark_revoked(self) {
        let _ = self.cache.remove(&self.path);
    }
}

impl Context<'_> {
    /// Records a token that is in use, under the name of the credential that is being worked on.
    pub fn record_temporary(&self, token: Revocation, expiry: Timestamp) -> Result<TemporaryToken> {
        self.save_temporary(self.temporary_record(token, expiry))
    }

    /// Records a token that should have been revoked already, so that `prune` ends it too.
    pub fn record_leftover(&mut self, token: Revocation, expiry: Timestamp) -> Result<()> {
        self.must_not_repeat = true;
        let record =
            Record { is_marked_for_revocation: true, ..self.temporary_record(token, expiry) };
        self.save_temporary(record).map(drop)
    }

    fn temporary_record(&self, token: Revocation, expiry: Timestamp) -> Record {
        let mut id = Hasher::default();
        let secrets = token.details.secrets.iter().map(|(_, secret)| secret.expose());
        for detail in secrets.chain(token.details.public.values().map(String::as_str)) {
            id.add(detail);
        }
        let record = Record::new(id.finish(), self.name(), token);
        Record { expires_at: Some(expiry), ancestors: self.ancestors(), ..record }
    }

    fn save_temporary(&self, record: Record) -> Result<TemporaryToken> {
        let engine = &self.request.engine;
        let slot = engine.scope.slot(self.name(), &Digest::of(&["strays"]));
        self.request.lock(&slot, self.name())?.save_record(&record);
        Ok(TemporaryToken { cache: Arc::clone(&engine.cache), path: slot.record(&record.id) })
    }
}
