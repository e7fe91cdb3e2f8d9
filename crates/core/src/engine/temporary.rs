//! Records for what is minted and never served, such as a command's own token.

use std::sync::Arc;

use super::Context;
use crate::cache::{Cache, Record};
use crate::{Digest, Hasher, Result, Revocation, Timestamp};

/// Its record stays, for `revoke`, unless this is settled.
pub struct TemporaryToken {
    cache: Arc<Cache>,
    path: String,
}

impl Context<'_> {
    /// Records something that is in use, under the name of the credential being worked on.
    pub fn record_stray(
        &self,
        revocation: Revocation,
        expiry: Timestamp,
    ) -> Result<TemporaryToken> {
        self.save_stray(revocation, expiry, false)
    }

    /// Records something that should have been revoked already, so that `prune` ends it too.
    pub fn record_leftover(&self, revocation: Revocation, expiry: Timestamp) -> Result<()> {
        self.save_stray(revocation, expiry, true).map(drop)
    }

    fn save_stray(
        &self,
        revocation: Revocation,
        expiry: Timestamp,
        doomed: bool,
    ) -> Result<TemporaryToken> {
        let engine = &self.request.engine;
        let slot = engine.scope.slot(self.name(), &Digest::of(&["strays"]));
        let mut id = Hasher::default();
        revocation.details.iter().for_each(|(_, value)| id.add(value.expose()));
        let record = Record {
            id: id.finish(),
            name: self.name().to_owned(),
            revocation,
            expires_at: Some(expiry),
            renewable: false,
            ancestors: self.ancestors(),
            dies_with: None,
            doomed,
        };
        self.request.lock(&slot, self.name())?.save_record(&record);
        Ok(TemporaryToken { cache: Arc::clone(&engine.cache), path: slot.record(&record.id) })
    }
}

impl TemporaryToken {
    /// It has been ended at its issuer.
    pub fn settle(self) {
        let _ = self.cache.remove(&self.path);
    }
}
