//! The first half of a revocation: stop serving credentials, and mark their records.
//!
//! A run first notes a credential, and then checks that it is still in the cache. This code first
//! removes it from the cache, and then checks whether a run has noted it. So if both happen at
//! once, at least one of them sees the other.

use std::collections::BTreeSet;

use super::inventory::forget_entry;
use super::report::{RevokeReport, StillValid};
use crate::cache::{EntryLock, Files, Link, Record, RunNote, Scope, Slot};
use crate::engine::request::Request;
use crate::engine::session;
use crate::{Digest, Error, Result};

/// Marks the selected credentials of one scope.
pub(super) struct Marking<'a> {
    pub(super) request: &'a Request,
    pub(super) report: &'a mut RevokeReport,
    pub(super) scope: &'a Scope,
    /// The credentials to revoke, with their descendants. If it is empty, the whole scope is
    /// revoked.
    pub(super) names: &'a [String],
    /// Take even what a run holds.
    pub(super) force: bool,
    /// The ids that live runs have been seen to hold.
    pub(super) spared: BTreeSet<Digest>,
    /// The ids that have been dealt with.
    pub(super) seen: BTreeSet<Digest>,
}

impl Marking<'_> {
    /// Returns the marked records.
    pub(super) fn run(mut self) -> Vec<(Slot, Record)> {
        let (mut marked, mut failed) = (Vec::new(), Vec::new());
        self.spare_what_runs_hold();
        // Twice, since a mint that the first round waited for may have obtained a new parent.
        for _ in 0..2 {
            for files in self.request.engine.cache.slots(self.scope, None) {
                if failed.contains(&files.slot) || !self.has_selected(&files) {
                    continue;
                }
                match self.mark(&files.slot) {
                    Ok(records) => {
                        marked.extend(records.into_iter().map(|own| (files.slot.clone(), own)))
                    }
                    Err(error) => {
                        self.report.survivors.push((StillValid::unknown(files.slot.name()), error));
                        failed.push(files.slot);
                    }
                }
            }
        }
        marked
    }

    fn selects(&self, slot: &Slot, ancestors: &[Link]) -> bool {
        self.names.is_empty()
            || self.names.iter().any(|name| slot.folder() == self.scope.folder(name))
            || ancestors.iter().any(|link| self.names.contains(&link.name))
    }

    /// Whether a slot has anything that is selected. This takes no lock.
    fn has_selected(&self, files: &Files) -> bool {
        let (Request { view, engine, .. }, slot) = (self.request, &files.slot);
        self.selects(slot, &[])
            || view.read(slot).credential.iter().any(|own| self.selects(slot, &own.ancestors))
            || engine.cache.records(files).iter().any(|own| self.selects(slot, &own.ancestors))
    }

    /// Stops serving what is selected in a slot, and marks and returns its records.
    fn mark(&mut self, slot: &Slot) -> Result<Vec<Record>> {
        let mut lock = self.request.lock(slot, slot.name())?;
        let credential = lock.entry.credential.clone();
        // A session's record is written before it is known who has logged in.
        let own_session = session::record_of(&lock.entry);
        let identity = credential.as_ref().and_then(|own| own.public.identity.clone());
        if self.selects(slot, credential.as_ref().map_or(&[], |own| &own.ancestors)) {
            self.forget_unless_held(&mut lock)?;
            let now = self.request.now();
            if let Some(own) = credential.filter(|own| own.expires_at.is_none_or(|end| end > now)) {
                self.report.parents.extend(own.ancestors.iter().map(|link| link.id.clone()));
                if !own.revocable && !own.is_expiry_unstated && self.seen.insert(own.id.clone()) {
                    self.report_not_revoked(StillValid::new(
                        &lock.entry.name,
                        &own.id,
                        own.expires_at,
                    ));
                }
            }
        }

        // An entry that is still there is held by a run, which needs the session behind it too.
        let spared_session = session::record_of(&lock.entry);
        let mut marked = Vec::new();
        // The records are listed again, now that any mint in progress has ended.
        for id in lock.files().records {
            let record = self.request.engine.cache.record(slot, &id);
            let is_selected = record.as_ref().is_none_or(|own| self.selects(slot, &own.ancestors));
            if !is_selected || spared_session.as_ref() == Some(&id) || !self.seen.insert(id.clone())
            {
                continue;
            }
            match record {
                Some(record) if self.spared.contains(&id) => {
                    self.report_not_revoked(StillValid::of(&record))
                }
                Some(record) => {
                    let mut record = Record { is_marked_for_revocation: true, ..record };
                    if own_session.as_ref() == Some(&id) {
                        record.public.identity.clone_from(&identity);
                    }
                    lock.save_record(&record);
                    marked.push(record);
                }
                // Another `revoke` has ended it meanwhile.
                None if !lock.files().records.contains(&id) => {}
                None => {
                    let cause = Error::other(format!(
                        "its revocation record {} cannot be read",
                        slot.record(&id)
                    ));
                    let cause =
                        cause.hint("revoke it at its issuer, and delete that file from the cache");
                    self.report.survivors.push((StillValid::unknown(slot.name()), cause));
                }
            }
        }
        Ok(marked)
    }

    /// Empties an entry, except for the credentials that a run holds. If a run notes one of them
    /// meanwhile, the entry is written again with that one kept.
    fn forget_unless_held(&mut self, lock: &mut EntryLock) -> Result<()> {
        let before = lock.entry.clone();
        let own = before.credential.as_ref().map(|own| &own.id);
        let ids: Vec<_> =
            own.into_iter().chain(before.superseded.iter().map(|old| &old.id)).collect();
        loop {
            let held = ids.iter().filter(|id| self.spared.contains(id)).count();
            lock.entry = before.clone();
            if own.is_some_and(|id| self.spared.contains(id)) {
                return lock.save_or_fail();
            }
            lock.entry.credential = None;
            lock.entry.superseded.retain(|old| self.spared.contains(&old.id));
            forget_entry(lock, self.request.now())?;
            self.spare_what_runs_hold();
            if ids.iter().filter(|id| self.spared.contains(id)).count() == held {
                return Ok(());
            }
        }
    }

    fn spare_what_runs_hold(&mut self) {
        if !self.force {
            let runs = RunNote::live(&self.request.engine.cache);
            self.spared.extend(runs.into_iter().flat_map(|run| run.holds));
        }
    }

    /// Reports a credential that is not ended, either for a run's sake or since it cannot be.
    fn report_not_revoked(&mut self, credential: StillValid) {
        if self.spared.contains(&credential.id) {
            let cause = Error::other("a running `freshcred exec` holds it")
                .hint("run this again once that has ended, or use --force");
            self.report.survivors.push((credential, cause));
        } else {
            self.report.unrevocable.push(credential);
        }
    }
}
