//! Removes what has expired, and what a crash has left.

use std::time::Duration;

use super::Request;
use super::locking::Locked;
use crate::cache::{Entry, Files, Record, Scope};

/// How long an unused entry stays for the sake of a refresh token, or of an earlier subject's children.
const LONG_KEEP: Duration = Duration::from_secs(400 * 86_400);

/// How long a record outlasts its known expiry, unless pruned: the holder may have renewed the credential.
const RENEWAL_GRACE: Duration = Duration::from_secs(86_400);

impl Request {
    /// Each mint clears up a little, so that nothing piles up where nobody runs `prune`.
    pub(super) fn tidy_beside(&self, locked: &Locked) {
        let folder = locked.entry.slot.folder();
        let (own, others): (Vec<_>, Vec<_>) =
            Files::group(folder, self.engine.cache.storage().list(folder))
                .into_iter()
                .partition(|files| files.slot == locked.entry.slot);
        for files in &own {
            self.tidy_files(files, RENEWAL_GRACE);
        }
        let start = self.engine.host.random() as usize % others.len().max(1);
        for files in others.iter().cycle().skip(start).take(others.len().min(8)) {
            self.tidy(files, RENEWAL_GRACE);
        }
    }

    /// Removes what has expired in a scope, or with `is_over` all but the records, and then the empty folders.
    pub(super) fn clear(&self, scope: &Scope, is_over: bool) {
        let cache = &self.engine.cache;
        for files in cache.slots(scope, None) {
            if !self.tidy(&files, Duration::ZERO) && is_over {
                self.try_lock(&files.slot).iter().for_each(|locked| self.discard(locked));
            }
        }
        let folders = cache
            .storage()
            .list(scope.path())
            .into_iter()
            .map(|name| format!("{}/{name}", scope.path()));
        folders.chain([scope.path().to_owned()]).for_each(|folder| drop(cache.remove(&folder)));
    }

    /// Shared notes never expire; only what a crash left beside them is removed.
    pub(super) fn clear_notes(&self) {
        for files in [Scope::shared(), Scope::runs()]
            .iter()
            .flat_map(|scope| self.engine.cache.slots(scope, None))
        {
            let Some(locked) = self.try_lock(&files.slot) else { continue };
            self.tidy_files(&files, Duration::ZERO);
            if self.engine.cache.storage().read(&files.slot.entry()).is_none() {
                self.discard(&locked);
            }
        }
    }

    /// Removes what has expired in a slot that nobody is using. Returns whether all of it had.
    fn tidy(&self, files: &Files, grace: Duration) -> bool {
        let is_spent = |entry: &Entry| {
            let now = self.now();
            let mut ends = entry
                .held
                .iter()
                .map(|held| held.expires_at)
                .chain(entry.retired.iter().map(|retired| retired.expires_at));
            let is_precious = !entry.kept.is_empty() || entry.switches;
            ends.all(|end| end.is_some_and(|end| end <= now))
                && entry.failure.as_ref().is_none_or(|failure| failure.retry_at <= now)
                && entry.claimed_at.is_none_or(|claimed| claimed + self.engine.timeout() <= now)
                && (!is_precious || entry.written.wall + LONG_KEEP <= now)
        };
        let Some(locked) = self.try_lock(&files.slot) else { return false };
        let is_spent = self.tidy_files(files, grace) && is_spent(&locked.entry);
        if is_spent {
            self.discard(&locked);
        }
        is_spent
    }

    /// Returns whether no record is left. The caller holds the slot's lock.
    fn tidy_files(&self, files: &Files, grace: Duration) -> bool {
        let cache = &self.engine.cache;
        files.leftovers.iter().for_each(|path| drop(cache.remove(path)));
        // One that cannot be read is left for a release or a key that can.
        let end = |record: Record| {
            Some(record.expires_at? + if record.renewable { grace } else { Duration::ZERO })
        };
        // By the wall clock as it is, since a record's times are not moved when that is set back.
        let has_expired = |id: &&_| {
            cache.record(&files.slot, id).and_then(end).is_some_and(|end| end <= self.engine.now())
        };
        let removed = files
            .records
            .iter()
            .filter(has_expired)
            .filter(|id| cache.remove(&files.slot.record(id)).is_ok());
        removed.count() == files.records.len()
    }

    /// Removes an entry and its lock's file. Nothing may be written under that lock afterwards.
    pub(super) fn discard(&self, locked: &Locked) {
        let slot = &locked.entry.slot;
        let _ = [slot.callers(), slot.entry(), slot.lock()]
            .iter()
            .try_for_each(|path| self.engine.cache.remove(path));
    }
}
