//! Ends credentials at their issuers, by their records.

use std::collections::BTreeSet;

use super::session::session_record;
use super::{Context, Demand, Engine, Request};
use crate::cache::{Files, Link, Record, Scope, Slot};
use crate::{Digest, Error, Kind, Result, Timestamp, debug};

/// Ends one credential. One that is already dead is a success.
pub type Revoker<'a> = &'a dyn Fn(&mut Context, &Record) -> Result<()>;

/// What is still valid after a revocation.
#[derive(Default)]
pub struct RevokeReport {
    /// Some revocation failed, and `prune` will try it again.
    pub is_unfinished: bool,
    /// These could be revoked, and were not.
    pub survivors: Vec<StillValid>,
    /// Their issuers cannot revoke them.
    pub unrevocable: Vec<StillValid>,
}

pub struct StillValid {
    pub name: String,
    pub expires_at: Option<Timestamp>,
    pub cause: Option<Error>,
    /// It only served to obtain another, so nothing outside freshcred has seen it.
    pub is_parent: bool,
    id: Digest,
}

impl StillValid {
    fn new(name: String, id: Digest, expires_at: Option<Timestamp>) -> Self {
        Self { name, expires_at, cause: None, is_parent: false, id }
    }
}

/// One revocation's progress.
struct Revocation<'a> {
    request: Request,
    revoker: Revoker<'a>,
    /// What live runs hold.
    spared: BTreeSet<Digest>,
    seen: BTreeSet<Digest>,
    parents: BTreeSet<Digest>,
    /// Each further request to a server that hangs would cost the whole timeout again.
    hanging: Vec<(String, Error)>,
    remains: RevokeReport,
}

impl Engine {
    /// Revokes and forgets the named credentials and their descendants, or with no name the whole scope.
    pub fn revoke(&self, names: &[String], force: bool, revoker: Revoker) -> RevokeReport {
        let mut revocation = Revocation::new(self, force, revoker);
        revocation.scope(&self.scope, names);
        revocation.finish()
    }

    /// Revokes and removes the private scopes of runs that have ended.
    pub fn revoke_ended_runs(&self, revoker: Revoker) -> RevokeReport {
        // A run is noted before its scope exists, so in this order none that is starting is missed.
        let scopes = self.cache.scopes();
        let live = self.live_runs();
        let mut revocation = Revocation::new(self, false, revoker);
        for scope in scopes
            .iter()
            .filter(|scope| scope.is_private() && !live.iter().any(|run| run.scope == **scope))
        {
            revocation.scope(scope, &[]);
            revocation.request.clear(scope, true);
        }
        revocation.finish()
    }

    /// Finishes the revocations that a crash or an outage left, and removes what has expired.
    pub fn prune(&self, revoker: Revoker) -> RevokeReport {
        let remains = self.revoke_ended_runs(revoker);
        let mut revocation = Revocation { remains, ..Revocation::new(self, true, revoker) };
        for scope in self.cache.scopes().iter().filter(|scope| !scope.is_private()) {
            let records = self
                .cache
                .slots(scope, None)
                .into_iter()
                .flat_map(|files| revocation.records(&files));
            revocation.end_all(records.filter(|(_, record)| record.doomed).collect());
            revocation.request.clear(scope, false);
        }
        revocation.request.clear_notes();
        revocation.finish()
    }
}

impl<'a> Revocation<'a> {
    fn new(engine: &Engine, force: bool, revoker: Revoker<'a>) -> Self {
        let spared = if force {
            BTreeSet::new()
        } else {
            engine.live_runs().into_iter().flat_map(|run| run.holds).collect()
        };
        let (seen, parents) = (BTreeSet::new(), BTreeSet::new());
        Self {
            request: Request::new(engine),
            revoker,
            spared,
            seen,
            parents,
            hanging: Vec::new(),
            remains: RevokeReport::default(),
        }
    }

    fn scope(&mut self, scope: &Scope, names: &[String]) {
        let (mut doomed, mut visited) = (Vec::new(), Vec::new());
        // A mint that the first pass waited for may have obtained a parent behind its back.
        for _ in 0..2 {
            for files in self.request.engine.cache.slots(scope, None) {
                let is_named = names.is_empty()
                    || names.iter().any(|name| files.slot.folder() == scope.folder(name));
                let is_meant = |ancestors: &[Link]| {
                    is_named || ancestors.iter().any(|link| names.contains(&link.name))
                };
                let has_child = || {
                    self.request
                        .read(&files.slot)
                        .held
                        .as_ref()
                        .is_some_and(|held| is_meant(&held.ancestors))
                        || self
                            .records(&files)
                            .iter()
                            .any(|(_, record)| is_meant(&record.ancestors))
                };
                if (is_named || has_child()) && !visited.contains(&files.slot) {
                    match self.doom(&files.slot, &is_meant) {
                        Ok(records) => doomed.extend(records),
                        Err(error) => {
                            self.survives(files.slot.name(), &Digest::default(), None, error);
                            visited.push(files.slot);
                        }
                    }
                }
            }
        }
        self.end_all(doomed);
    }

    /// Stops serving a slot, and marks its records so that `prune` can finish after a crash.
    fn doom(
        &mut self,
        slot: &Slot,
        is_meant: &dyn Fn(&[Link]) -> bool,
    ) -> Result<Vec<(Slot, Record)>> {
        let (request, mut remains) = (&self.request, Vec::new());
        let mut locked = request.lock(slot, slot.name())?;
        let held = locked.entry.held.clone();
        // A run that holds a credential needs the session behind it too.
        let spared_session = session_record(&locked.entry)
            .filter(|_| held.as_ref().is_some_and(|held| self.spared.contains(&held.id)));
        if held.as_ref().map_or(is_meant(&[]), |held| is_meant(&held.ancestors)) {
            let is_spared = held.as_ref().is_some_and(|held| self.spared.contains(&held.id));
            if let Some(held) =
                held.filter(|held| held.expires_at.is_none_or(|expiry| expiry > request.now()))
            {
                self.parents.extend(held.ancestors.iter().map(|link| link.id.clone()));
                if !held.revocable && !held.unstated && self.seen.insert(held.id.clone()) {
                    remains.push((locked.entry.name.clone(), held.id, held.expires_at, is_spared));
                }
            }
            if !is_spared {
                locked.entry.held = None;
                locked.entry.retired.retain(|retired| self.spared.contains(&retired.id));
                request.forget(&mut locked)?;
            }
        }
        // Listed again, now that a mint in progress has ended.
        let listing =
            Files::group(slot.folder(), request.engine.cache.storage().list(slot.folder()));
        let mut doomed = Vec::new();
        for id in
            listing.iter().filter(|files| files.slot == *slot).flat_map(|files| &files.records)
        {
            match request.engine.cache.record(slot, id) {
                Some(record) if !is_meant(&record.ancestors) => {}
                _ if spared_session.as_ref() == Some(id) => {}
                _ if !self.seen.insert(id.clone()) => {}
                Some(record) if self.spared.contains(id) => {
                    remains.push((record.name, record.id, record.expires_at, true))
                }
                Some(record) => {
                    let record = Record { doomed: true, ..record };
                    locked.save_record(&record);
                    doomed.push((slot.clone(), record));
                }
                None => request.engine.host.say(&format!(
                    "warning: the record {} cannot be read, and is left alone",
                    slot.record(id)
                )),
            }
        }
        drop(locked);
        for (name, id, expires_at, is_spared) in remains {
            if is_spared {
                self.survives(
                    &name,
                    &id,
                    expires_at,
                    Error::other("a running `freshcred exec` holds it")
                        .hint("run this again once that has ended, or use --force"),
                );
            } else {
                self.remains.unrevocable.push(StillValid::new(name, id, expires_at));
            }
        }
        Ok(doomed)
    }

    /// Children first: ending a parent may take away the means to end them.
    fn end_all(&mut self, mut records: Vec<(Slot, Record)>) {
        records.sort_by_key(|(_, record)| std::cmp::Reverse(record.ancestors.len()));
        let mut outcomes: Vec<_> = records.iter().map(|(_, record)| self.end(record)).collect();
        // A lease that its token may not revoke still ends with that token. Parents are last.
        for index in (0..records.len()).rev() {
            let token = records[index]
                .1
                .dies_with
                .as_ref()
                .and_then(|token| records.iter().position(|(_, other)| other.id == token.id));
            if token.is_some_and(|token| outcomes[token].is_ok()) {
                outcomes[index] = Ok(());
            }
        }
        for ((slot, record), outcome) in records.into_iter().zip(outcomes) {
            let is_valid =
                record.expires_at.is_none_or(|expiry| expiry > self.request.engine.now());
            if let (Err(error), true) = (outcome, is_valid) {
                self.survives(&record.name, &record.id, record.expires_at, error);
                self.remains.is_unfinished = true;
                continue;
            }
            let _ = self.request.engine.cache.remove(&slot.record(&record.id));
            if is_valid && record.revocation.lingers {
                let Record { name, expires_at, id, .. } = record;
                self.remains.unrevocable.push(StillValid::new(name, id, expires_at));
            }
        }
    }

    fn end(&mut self, record: &Record) -> Result<()> {
        let (started, wall) = (self.request.now(), self.request.engine.now());
        if !record.renewable && record.expires_at.is_some_and(|expiry| expiry <= wall) {
            return Ok(());
        }
        let server = record.revocation.details.expose("address");
        if let Some((_, error)) = self.hanging.iter().find(|(address, _)| address == server) {
            return Err(error.clone());
        }
        debug!("revoking `{}`", record.name);
        let mut cx = Context::for_output(&self.request, Demand::default());
        record
            .revocation
            .details
            .iter()
            .filter(|(name, _)| name.ends_with("token"))
            .for_each(|(_, secret)| cx.conceal(secret));
        (self.revoker)(&mut cx, record).map_err(|error| self.request.scrub(error)).inspect_err(
            |error| {
                if error.kind == Kind::Unavailable
                    && self.request.now().since(started) >= self.request.engine.timeout()
                {
                    self.hanging.push((server.to_owned(), error.clone()));
                }
            },
        )
    }

    fn records(&self, files: &Files) -> Vec<(Slot, Record)> {
        files
            .records
            .iter()
            .filter_map(|id| {
                Some((files.slot.clone(), self.request.engine.cache.record(&files.slot, id)?))
            })
            .collect()
    }

    fn survives(&mut self, name: &str, id: &Digest, expires_at: Option<Timestamp>, cause: Error) {
        let remainder = StillValid::new(name.to_owned(), id.clone(), expires_at);
        self.remains.survivors.push(StillValid { cause: Some(cause), ..remainder });
    }

    fn finish(mut self) -> RevokeReport {
        self.remains
            .unrevocable
            .iter_mut()
            .for_each(|one| one.is_parent |= self.parents.contains(&one.id));
        self.remains
    }
}
