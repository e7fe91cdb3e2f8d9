//! The cache as a whole: what is in it, putting in and forgetting.

use std::sync::Arc;

use super::locking::Locked;
use super::plan::Want;
use super::{Context, Demand, Engine, Request, Served};
use crate::cache::{Entry, Slot};
use crate::policy::Policy;
use crate::{Definition, Error, Fields, Grant, Result, Timestamp};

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
}

fn saved(locked: &mut Locked) -> Result<()> {
    if locked.save() {
        Ok(())
    } else {
        Err(Error::other("the cache cannot be written")
            .hint("check its folder's owner, mode and free space"))
    }
}
