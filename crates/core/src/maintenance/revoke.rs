//! Revokes credentials, and prunes the cache.
//!
//! A revocation first marks the records, under their entries' locks, and then ends them with no
//! lock held. `prune` finishes any that stay marked.

use std::time::Duration;

use super::ending::{Ending, Lookup};
use super::marking::Marking;
use super::report::RevokeReport;
use super::runs::Registration;
use super::selection::Selection;
use crate::Error;
use crate::cache::{RunNote, Scope, Slot, cleanup, wait_for_lock};
use crate::engine::Engine;
use crate::engine::request::Request;

/// How long a run waits for the runs inside it, which a signal may be ending at the same time.
const WAIT_FOR_INNER_RUNS: Duration = Duration::from_secs(3);

/// Revokes and forgets the named credentials, or with no name the whole scope, and their
/// descendants in every scope. Without `force`, it spares what a running `exec` holds.
pub fn revoke(engine: &Engine, names: &[String], force: bool, lookup: Lookup) -> RevokeReport {
    with_pass(engine, lookup, |pass| {
        pass.revoke_scope(&engine.scope, names, force);
        if names.is_empty() {
            cleanup::finish_scope(&pass.ending.request.view, &engine.scope);
        }
    })
}

/// Ends a run, and returns the outcome if it has revoked its scope. The run that made a private
/// scope always revokes it, but for what a run inside still holds. The last of those revokes the rest.
pub fn end_run(engine: &Engine, run: &Registration, lookup: Lookup) -> Option<RevokeReport> {
    run.release();
    let (scope, host) = (run.scope(), engine.host.as_ref());
    let report = scope.run().and_then(|owner| {
        let is_last = || RunNote::live(&engine.cache).iter().all(|other| other.scope != *scope);
        if owner == Slot::of_run(&run.id) {
            // It keeps its lock meanwhile, so that no other process revokes its scope too.
            let _ = wait_for_lock(host, WAIT_FOR_INNER_RUNS, || Ok(is_last().then_some(()).into()));
            return Some(with_pass(engine, lookup, |pass| {
                if is_last() {
                    pass.remove_private_scope(scope);
                } else {
                    pass.revoke_scope(scope, &[], false);
                }
                // What other runs have left is no failure of this one.
                let own = std::mem::take(&mut pass.report);
                pass.revoke_ended_runs();
                pass.report = own;
            }));
        }
        is_last().then(|| {
            // The owner may have seen this run alive, and still be revoking the rest.
            let take = || Ok(engine.cache.storage().try_lock(&owner.lock()).ok().flatten().into());
            let _lock = wait_for_lock(host, engine.timeout() + WAIT_FOR_INNER_RUNS, take);
            let report = with_pass(engine, lookup, |pass| pass.remove_private_scope(scope));
            let _ = engine.cache.remove(&owner.lock());
            report
        })
    });
    run.end();
    report
}

/// Removes what killed runs have left, and revokes their private scopes.
pub fn clean_up_after_runs(engine: &Engine) -> RevokeReport {
    with_pass(engine, &|_| None, |pass| pass.revoke_ended_runs())
}

/// Finishes the revocations that a crash or an outage left, and removes what has expired.
pub fn prune(engine: &Engine, lookup: Lookup) -> RevokeReport {
    with_pass(engine, lookup, |pass| {
        let (cache, view) = (&engine.cache, &pass.ending.request.view);
        pass.report_if_unreadable(&engine.scope);
        pass.revoke_ended_runs();
        for scope in Scope::all(cache.storage()).iter().filter(|scope| !scope.is_private()) {
            pass.report_if_unreadable(scope);
            let mut marked = Vec::new();
            for files in cache.slots(scope, None) {
                let records = cache.records(&files).into_iter();
                let records = records.filter(|record| record.is_marked_for_revocation);
                marked.extend(records.map(|record| (files.slot.clone(), record)));
            }
            pass.ending.end_all(marked, &mut pass.report);
            cleanup::clean_scope(view, scope);
        }
        cleanup::clean_shared(view);
    })
}

/// The progress of one `revoke` or `prune`.
struct Pass<'a> {
    ending: Ending<'a>,
    report: RevokeReport,
}

fn with_pass(engine: &Engine, lookup: Lookup, work: impl FnOnce(&mut Pass)) -> RevokeReport {
    let ending = Ending { request: &Request::new(&engine.without_confirm()), lookup };
    let mut pass = Pass { ending, report: RevokeReport::default() };
    work(&mut pass);
    pass.report
}

impl Pass<'_> {
    fn revoke_scope(&mut self, scope: &Scope, names: &[String], force: bool) {
        let request = self.ending.request;
        let selection = Selection::new(&request.engine, scope, names, self.ending.lookup);
        for scope in selection.scopes(&request.engine) {
            self.report_if_unreadable(&scope);
        }
        let marked = Marking::new(request, &mut self.report, selection, force).run();
        self.ending.end_all(marked, &mut self.report);
    }

    fn revoke_ended_runs(&mut self) {
        let cache = &self.ending.request.engine.cache;
        // A run writes its note before its scope exists. Listing the scopes first therefore never
        // takes a run that is just starting for one that has ended.
        let (scopes, live) = (Scope::all(cache.storage()), RunNote::live(cache));
        for scope in scopes.iter().filter(|scope| !live.iter().any(|run| run.scope == **scope)) {
            let Some(run) = scope.run() else { continue };
            // Whoever holds the ended run's lock is revoking its scope.
            let lock = cache.storage().try_lock(&run.lock());
            if !matches!(lock, Ok(None)) {
                self.remove_private_scope(scope);
                let _ = cache.remove(&run.lock());
            }
        }
    }

    fn remove_private_scope(&mut self, scope: &Scope) {
        self.revoke_scope(scope, &[], false);
        cleanup::finish_scope(&self.ending.request.view, scope);
    }

    /// Notes in the report if a scope has a folder that cannot be listed.
    fn report_if_unreadable(&mut self, scope: &Scope) {
        let storage = self.ending.request.engine.cache.storage();
        let names = storage.list(scope.path()).into_iter();
        let mut folders = names.map(|name| format!("{}/{name}", scope.path()));
        let checked = storage.ensure_listable(scope.path());
        if let Err(error) =
            checked.and_then(|()| folders.try_for_each(|own| storage.ensure_listable(&own)))
        {
            let error = Error::other(format!("cannot read the cache's records: {error}"));
            self.report.unreadable = Some(error.hint("run this as the user who owns that folder"));
        }
    }
}
