//! The cache as a whole: what is in it, putting in, forgetting and clearing up.

use std::sync::Arc;
use std::time::Duration;

use super::locking::Locked;
use super::standing::Want;
use super::{Context, Demand, Engine, Request, Served};
use crate::cache::{Entry, Files, Record, Scope, Slot};
use crate::policy::Policy;
use crate::{Definition, Error, Fields, Grant, Result, Timestamp};

/// How long an unused entry stays for the sake of a refresh token, or of an earlier subject's children.
const LONG_KEEP: Duration = Duration::from_secs(400 * 86_400);

/// How long a record outlasts its known expiry, unless pruned: the holder may have renewed the credential.
const RENEWAL_GRACE: Duration = Duration::from_secs(86_400);

/// One entry, as `status` shows it.
pub struct Report {
    pub entry: Entry,
    pub is_valid: bool,
    pub expires_at: Option<Timestamp>,
    pub refresh_at: Option<Timestamp>,
}

impl Engine {
    /// Every entry stored under a name, or under any, oldest first. Takes no lock and uses no network.
    pub fn reports(&self, name: Option<&str>, policy: impl Fn(&str) -> Policy) -> Vec<Report> {
        let request = Request::new(self);
        let slots = self.cache.slots(&self.scope, name);
        let mut entries: Vec<_> = slots.iter().map(|files| request.entry(&files.slot)).collect();
        entries.sort_by(|a, b| (&a.name, a.written.wall).cmp(&(&b.name, b.written.wall)));
        let report = |entry: Entry| {
            let standing =
                entry.held.as_ref().and_then(|held| request.standing(held, &policy(&entry.name)));
            Report {
                is_valid: standing.is_some(),
                expires_at: standing.map_or_else(
                    || entry.held.as_ref()?.expires_at,
                    |standing| standing.expires_at,
                ),
                refresh_at: standing.and_then(|standing| standing.refresh_at),
                entry,
            }
        };
        entries
            .into_iter()
            .filter(|entry| {
                entry.held.is_some() || entry.failure.is_some() || !entry.kept.is_empty()
            })
            .map(report)
            .collect()
    }

    /// Why a credential that is still served could not be refreshed or checked.
    pub fn trouble(&self, served: &Served) -> Option<Error> {
        Some(Request::new(self).entry(&served.link.as_ref()?.slot).failure?.error)
    }

    /// Stops serving every entry under a name, or under any.
    pub fn forget(&self, name: Option<&str>) -> Result<()> {
        let request = Request::new(self);
        for files in self.cache.slots(&self.scope, name) {
            let mut locked = request.lock(&files.slot, name.unwrap_or(files.slot.name()))?;
            request.forget(&mut locked)?;
        }
        Ok(())
    }

    /// Whether something was deposited under a name and may still be valid. One read, no more.
    pub fn has_deposit(&self, name: &str) -> bool {
        let held = Request::new(self).entry(&Slot::of_deposit(name)).held;
        held.is_some_and(|held| held.expires_at.is_none_or(|expiry| expiry > self.now()))
    }

    /// Stores a credential that was obtained elsewhere, as `describe` finds it.
    pub fn deposit(
        &self,
        definition: &Arc<Definition>,
        describe: impl FnOnce(&mut Context) -> Result<Grant>,
    ) -> Result<()> {
        let request = Request::new(self);
        let want: Want = request.want(definition, Demand::default())?;
        let grant = describe(&mut Context::for_source(&request, definition, want.demand, None))
            .map_err(|error| request.scrub(error))?;
        let mut locked = request.lock_entry(&want)?;
        request.accept(&want, &mut locked, grant, Vec::new()).map_err(|setback| setback.error)?;
        (locked.entry.failure, locked.entry.claimed_at) = (None, None);
        saved(&mut locked)
    }
}

impl Request {
    /// The entry stays, so that leases and other people's children are still judged rightly.
    pub(super) fn forget(&self, locked: &mut Locked) -> Result<()> {
        locked.entry.retire(self.now());
        let entry = &mut locked.entry;
        (entry.kept, entry.failure, entry.claimed_at) = (Fields::default(), None, None);
        saved(locked)
    }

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
        let has_expired = |id: &&_| {
            cache.record(&files.slot, id).and_then(end).is_some_and(|end| end <= self.now())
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

fn saved(locked: &mut Locked) -> Result<()> {
    if locked.save() {
        Ok(())
    } else {
        Err(Error::other("the cache cannot be written")
            .hint("check its folder's owner, mode and free space"))
    }
}
