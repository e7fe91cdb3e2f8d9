//! Ends credentials at their issuers, by their records.
//!
//! A revocation first marks the records, under their entries' locks, and then ends them with no
//! lock held. `prune` finishes any that stay marked.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::inventory::forget_entry;
use super::runs::live_runs;
use crate::cache::{Files, Link, Record, Scope, Slot, cleanup};
use crate::engine::request::Request;
use crate::engine::{Context, Engine, session};
use crate::{Definition, Demand, Digest, Error, Kind, Result, Revocation, Timestamp, debug};

/// Finds a credential in the config, if it is still there.
pub type Lookup<'a> = &'a dyn Fn(&str) -> Option<Arc<Definition>>;

/// What is still valid after a revocation.
#[derive(Default)]
pub struct RevokeReport {
    /// Some revocation failed, and `prune` will try it again.
    pub is_unfinished: bool,
    /// Those that could be revoked and were not, each with the cause.
    pub survivors: Vec<(StillValid, Error)>,
    /// Those that their issuers cannot revoke.
    pub unrevocable: Vec<StillValid>,
}

/// A credential that a revocation has not ended.
#[derive(Default)]
pub struct StillValid {
    pub name: String,
    pub expires_at: Option<Timestamp>,
    /// It only served to obtain another, so nothing outside freshcred has seen it.
    pub is_parent: bool,
    id: Digest,
}

/// Revokes and forgets the named credentials and their descendants, or with no name the whole
/// scope. Without `force`, it spares what a running `exec` holds.
pub fn revoke(engine: &Engine, names: &[String], force: bool, lookup: Lookup) -> RevokeReport {
    let mut pass = Pass::new(engine, lookup);
    if !force {
        pass.spare_live_runs();
    }
    pass.revoke_scope(&engine.scope, names);
    pass.finish()
}

/// Revokes and removes the private scopes of runs that have ended.
pub fn revoke_ended_runs(engine: &Engine, lookup: Lookup) -> RevokeReport {
    let mut pass = Pass::new(engine, lookup);
    pass.revoke_ended_runs();
    pass.finish()
}

/// Finishes the revocations that a crash or an outage left, and removes what has expired.
pub fn prune(engine: &Engine, lookup: Lookup) -> RevokeReport {
    let mut pass = Pass::new(engine, lookup);
    pass.revoke_ended_runs();
    for scope in Scope::all(engine.cache.storage()).iter().filter(|scope| !scope.is_private()) {
        let mut marked = Vec::new();
        for files in engine.cache.slots(scope, None) {
            let records = engine.cache.records(&files).into_iter();
            let records = records.filter(|record| record.is_marked_for_revocation);
            marked.extend(records.map(|record| (files.slot.clone(), record)));
        }
        pass.end_all(marked);
        cleanup::clean_scope(&pass.request.view, scope);
    }
    cleanup::clean_shared(&pass.request.view);
    pass.finish()
}

/// The progress of one `revoke` or `prune`.
struct Pass<'a> {
    request: Request,
    lookup: Lookup<'a>,
    /// The ids of what live runs hold.
    spared: BTreeSet<Digest>,
    /// The ids that have been dealt with.
    seen: BTreeSet<Digest>,
    /// The ids of the ancestors of what was forgotten.
    parents: BTreeSet<Digest>,
    /// The addresses that did not answer. Each further request would cost the whole timeout again.
    hanging: Vec<(String, Error)>,
    report: RevokeReport,
}

/// Which credentials of one slot a revocation is about.
struct Selection<'a> {
    names: &'a [String],
    /// The slot's own name is among them, or the whole scope is meant.
    is_named: bool,
}

impl Selection<'_> {
    fn includes(&self, ancestors: &[Link]) -> bool {
        self.is_named || ancestors.iter().any(|link| self.names.contains(&link.name))
    }
}

impl<'a> Pass<'a> {
    fn new(engine: &Engine, lookup: Lookup<'a>) -> Self {
        let (spared, seen, parents, hanging, report) = Default::default();
        Self { request: Request::new(engine), lookup, spared, seen, parents, hanging, report }
    }

    /// Returns the scopes of the live runs.
    fn spare_live_runs(&mut self) -> Vec<Scope> {
        let runs = live_runs(&self.request.engine.cache);
        self.spared.extend(runs.iter().flat_map(|run| run.holds.iter().cloned()));
        runs.into_iter().map(|run| run.scope).collect()
    }

    fn revoke_ended_runs(&mut self) {
        // A run is noted before its scope exists, so in this order none that is starting is missed.
        let scopes = Scope::all(self.request.engine.cache.storage());
        let live = self.spare_live_runs();
        for scope in scopes.iter().filter(|scope| scope.is_private() && !live.contains(scope)) {
            self.revoke_scope(scope, &[]);
            cleanup::remove_scope(&self.request.view, scope);
        }
    }

    fn revoke_scope(&mut self, scope: &Scope, names: &[String]) {
        let (mut marked, mut failed) = (Vec::new(), Vec::new());
        // Twice, since a mint that the first round waited for may have obtained a new parent.
        for _ in 0..2 {
            for files in self.request.engine.cache.slots(scope, None) {
                let is_own = |name: &String| files.slot.folder() == scope.folder(name);
                let is_named = names.is_empty() || names.iter().any(is_own);
                let selection = Selection { names, is_named };
                if failed.contains(&files.slot) || !self.has_any(&files, &selection) {
                    continue;
                }
                match self.mark_for_revocation(&files.slot, &selection) {
                    Ok(records) => {
                        marked.extend(records.into_iter().map(|r| (files.slot.clone(), r)))
                    }
                    Err(error) => {
                        let name = files.slot.name().to_owned();
                        self.report
                            .survivors
                            .push((StillValid { name, ..Default::default() }, error));
                        failed.push(files.slot);
                    }
                }
            }
        }
        self.end_all(marked);
    }

    /// Whether a slot has anything that is selected. This takes no lock.
    fn has_any(&self, files: &Files, selection: &Selection) -> bool {
        let Request { view, engine, .. } = &self.request;
        selection.is_named
            || view
                .read(&files.slot)
                .credential
                .iter()
                .any(|own| selection.includes(&own.ancestors))
            || engine.cache.records(files).iter().any(|own| selection.includes(&own.ancestors))
    }

    /// Stops serving what is selected in a slot, and marks and returns its records.
    fn mark_for_revocation(&mut self, slot: &Slot, selection: &Selection) -> Result<Vec<Record>> {
        let mut lock = self.request.lock(slot, slot.name())?;
        let (credential, now) = (lock.entry.credential.clone(), self.request.now());
        let is_spared = credential.as_ref().is_some_and(|own| self.spared.contains(&own.id));
        // A run that holds a credential needs the session behind it too.
        let spared_session = if is_spared { session::record_of(&lock.entry) } else { None };
        if selection.includes(credential.as_ref().map_or(&[], |own| &own.ancestors)) {
            if let Some(own) = credential.filter(|own| own.expires_at.is_none_or(|end| end > now)) {
                self.parents.extend(own.ancestors.iter().map(|link| link.id.clone()));
                if !own.revocable && !own.is_expiry_unstated && self.seen.insert(own.id.clone()) {
                    self.leave(StillValid::new(&lock.entry.name, &own.id, own.expires_at));
                }
            }
            if !is_spared {
                lock.entry.credential = None;
                lock.entry.superseded.retain(|old| self.spared.contains(&old.id));
                forget_entry(&mut lock, now)?;
            }
        }

        // The records are listed again, now that any mint in progress has ended.
        let mut marked = Vec::new();
        for id in lock.files().records {
            let record = self.request.engine.cache.record(slot, &id);
            let is_selected = record.as_ref().is_none_or(|own| selection.includes(&own.ancestors));
            if !is_selected || spared_session.as_ref() == Some(&id) || !self.seen.insert(id.clone())
            {
                continue;
            }
            match record {
                Some(record) if self.spared.contains(&id) => self.leave(StillValid::of(&record)),
                Some(record) => {
                    let record = Record { is_marked_for_revocation: true, ..record };
                    lock.save_record(&record);
                    marked.push(record);
                }
                None => self.request.engine.host.say(&format!(
                    "warning: the record {} cannot be read, and is left alone",
                    slot.record(&id)
                )),
            }
        }
        Ok(marked)
    }

    /// Reports a credential that is not ended, either for a run's sake or since it cannot be.
    fn leave(&mut self, credential: StillValid) {
        if self.spared.contains(&credential.id) {
            let cause = Error::other("a running `freshcred exec` holds it")
                .hint("run this again once that has ended, or use --force");
            self.report.survivors.push((credential, cause));
        } else {
            self.report.unrevocable.push(credential);
        }
    }

    /// Ends marked records and removes them. Children come first, since ending a parent may take
    /// away the right to end them.
    fn end_all(&mut self, mut records: Vec<(Slot, Record)>) {
        records.sort_by_key(|(_, record)| std::cmp::Reverse(record.ancestors.len()));
        let outcomes: Vec<_> = records.iter().map(|(_, record)| self.end(record)).collect();
        // A lease that could not be revoked has still ended if its token has. So parents go first.
        let (mut ended, mut left) = (BTreeSet::new(), Vec::new());
        for ((slot, record), outcome) in records.into_iter().zip(outcomes).rev() {
            let has_lost_token =
                record.dies_with.as_ref().is_some_and(|own| ended.contains(&own.id));
            let is_valid = record.expires_at.is_none_or(|end| end > self.request.engine.now());
            match outcome {
                Err(error) if !has_lost_token && is_valid => {
                    left.push((StillValid::of(&record), error));
                    continue;
                }
                Err(_) if !has_lost_token => {}
                _ => _ = ended.insert(record.id.clone()),
            }
            let _ = self.request.engine.cache.remove(&slot.record(&record.id));
            if is_valid && record.revocation.lingers {
                self.report.unrevocable.push(StillValid::of(&record));
            }
        }
        self.report.is_unfinished |= !left.is_empty();
        self.report.survivors.extend(left.into_iter().rev());
    }

    /// Ends one credential, unless it has surely expired.
    fn end(&mut self, record: &Record) -> Result<()> {
        let (request, address) = (&self.request, &record.revocation.route.address);
        if !record.renewable && record.expires_at.is_some_and(|end| end <= request.engine.now()) {
            return Ok(());
        }
        if let Some((_, error)) = self.hanging.iter().find(|(known, _)| known == address) {
            return Err(error.clone());
        }
        debug!("revoking `{}`", record.name);
        let (started, definition) = (request.now(), (self.lookup)(&record.name));
        let outcome = ask_issuer(request, &record.revocation, definition.as_deref());
        let outcome = outcome.map_err(|error| request.scrub(error));
        if let Err(error @ Error { kind: Kind::Unavailable, .. }) = &outcome
            && request.now().since(started) >= request.engine.timeout()
        {
            self.hanging.push((address.clone(), error.clone()));
        }
        outcome
    }

    fn finish(mut self) -> RevokeReport {
        for credential in &mut self.report.unrevocable {
            credential.is_parent = self.parents.contains(&credential.id);
        }
        self.report
    }
}

/// Revokes by the record alone. If that fails and the config still has the credential, tries again
/// with its present route, and then with its present login.
fn ask_issuer(
    request: &Request,
    revocation: &Revocation,
    definition: Option<&Definition>,
) -> Result<()> {
    let Revocation { kind, route, details, .. } = revocation;
    let Some(revoker) = request.engine.registry.revoker(kind) else {
        let error = Error::other(format!("this release cannot revoke a `{kind}`"));
        return Err(error.hint("use the release that obtained it"));
    };
    let cx = &mut Context::for_output(request, Demand::default());
    for (_, secret) in details.secrets.iter().chain(route.settings.secrets.iter()) {
        cx.conceal(secret);
    }
    let mut outcome = (revoker.revoke)(cx, revocation);
    let (Err(_), Some(definition)) = (&outcome, definition) else { return outcome };
    if let Ok(Some(present)) = definition.source.route(cx)
        && present.address == route.address
        && present != *route
    {
        outcome = (revoker.revoke)(cx, &Revocation { route: present, ..revocation.clone() });
    }
    outcome.or_else(|failure| {
        cx.on_behalf_of(definition, |cx| {
            definition.source.revoke_with_login(cx, revocation, failure)
        })
    })
}

impl StillValid {
    fn new(name: &str, id: &Digest, expires_at: Option<Timestamp>) -> Self {
        Self { name: name.to_owned(), expires_at, is_parent: false, id: id.clone() }
    }

    fn of(record: &Record) -> Self {
        Self::new(&record.name, &record.id, record.expires_at)
    }
}
