//! Starts a worker: a process that fetches for a caller, and goes on if that caller ends or is killed.

use std::sync::Arc;
use std::time::Duration;

use super::plan::{Phase, Progress};
use super::request::Request;
use super::target::Target;
use crate::Job;
use crate::cache::EntryLock;
use crate::config::Document;

/// Marks an entry, so that no second worker is sent for it, and frees its lock. Returns false if
/// the entry cannot be written: a worker hands its result over through the cache.
pub(super) fn claim(request: &Request, mut lock: EntryLock) -> bool {
    lock.entry.claimed_at = Some(request.now());
    lock.save()
}

/// Starts one worker for claimed targets, and waits up to `wait` for it. Returns whether it started.
pub(super) fn start(targets: &[&Target], wait: Duration) -> bool {
    let (first, engine) = (targets[0], &targets[0].request.engine);
    let definitions = || targets.iter().map(|one| Arc::clone(one.definition)).collect();
    let job = Job {
        for_thread: targets.iter().all(|one| only_reads(one)).then(definitions),
        document: Document::clone(&first.definition.document),
        credentials: targets.iter().map(|one| (one.name().to_owned(), one.demand)).collect(),
        scope: engine.scope.path().to_owned(),
        parameters: engine.parameters.clone(),
        started: first.request.started,
        skips_confirm: engine.skips_confirm,
        shared: Arc::clone(&first.request.shared),
    };
    let Err(error) = engine.host.start_worker(&job, wait) else { return true };
    let name = first.name();
    engine.host.say(&format!("warning: cannot start a process to refresh `{name}`: {error}"));
    false
}

fn only_reads(target: &Target) -> bool {
    let entry = target.request.view.read(&target.identity.slot);
    let situation = target.situation(&entry, Progress::default());
    let is_copy = entry.credential.as_ref().is_some_and(|credential| credential.is_copy);
    !situation.spends && (is_copy || situation.phase() == Phase::CheckDue)
}
