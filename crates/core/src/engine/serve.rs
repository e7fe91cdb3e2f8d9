//! The loop that serves a stored credential: read, lock, read again, fetch, store.

use std::sync::Arc;
use std::time::Duration;

use super::plan::{Phase, Plan, Progress};
use super::served::Served;
use super::target::{Target, refuse_reentry};
use super::validity::Validity;
use super::{fetch, store};
use crate::cache::{CachedCredential, Entry, EntryLock, View};
use crate::clock::earliest;
use crate::config::Document;
use crate::{Definition, Job, Result, debug};

const POLL: Duration = Duration::from_millis(10);

/// The best that can be had of a stored credential. It may fall short of the caller's `min_ttl`.
pub(super) fn serve(target: &Target) -> Result<Served> {
    let view = &target.request.view;
    keep_token_alive(target)?;
    let mut served = read_or_fetch(target)?;
    // Whoever keeps a lease must come back in time to renew its token too.
    if let Some((definition, entry)) = token_of(view, target.definition, &served.credential)
        && let Some(token) = &entry.credential
        && let Some(validity) = Validity::of(view, token, &definition.policy)
    {
        served.refresh_at = earliest(served.refresh_at, validity.refresh_at);
    }
    Ok(served)
}

/// Each turn reads the entry, plans, and does one step. A step that writes needs the lock, so the
/// first turn that plans one only takes the lock, and the next reads and plans again under it.
fn read_or_fetch(target: &Target) -> Result<Served> {
    let (view, slot, name) = (&target.request.view, &target.identity.slot, target.name());
    let mut progress = Progress::default();
    let mut lock: Option<EntryLock> = None;
    loop {
        let entry = match &lock {
            Some(lock) => Arc::new(lock.entry.clone()),
            None => view.read(slot),
        };
        let situation = target.situation(&entry, progress);
        let (phase, plan) = (situation.phase(), situation.plan());
        progress.is_lock_busy = false;
        if !phase.is_usable() && !matches!(plan, Plan::Fail(_)) {
            refuse_reentry(target.request, target.definition)?;
            // What this call obtains is not refreshed by it too.
            progress.has_tried_early = true;
        }

        match (plan, lock.take()) {
            (Plan::Serve, _) => {
                debug!("`{name}` comes from the cache");
                let served = target.served(&entry, situation.validity);
                return Ok(served.expect("only a valid credential is planned to be served"));
            }
            (Plan::Fail(error), _) => return Err(error),
            (Plan::Wait, lock) => {
                drop(lock);
                view.sleep(POLL);
            }
            (Plan::FetchUnlocked, lock) => {
                drop(lock);
                return fetch::fetch_unlocked(target);
            }

            // Lock. A caller that has something to serve never waits for it.
            (Plan::Fetch | Plan::SendWorker(_), None) if phase.is_usable() => {
                let work = if phase == Phase::CheckDue { "Check" } else { "Refresh" };
                debug!("`{name}` is valid and due for a {work}");
                lock = EntryLock::try_take(view, slot);
                progress.is_lock_busy = lock.is_none();
            }
            (Plan::Fetch | Plan::SendWorker(_), None) => lock = Some(store::lock_entry(target)?),

            // Fetch and store, here or in a worker.
            (Plan::Fetch, Some(lock)) => match fetch::fetch_and_store(target, lock, phase) {
                Err(_) if phase.is_usable() => progress.has_tried_early = true,
                outcome => return outcome,
            },
            (Plan::SendWorker(wait), Some(lock)) => {
                send_worker(target, lock, wait);
                progress.has_tried_early = true;
                progress.has_sent_worker = !phase.is_usable();
            }
        }
    }
}

/// Claims the entry, so that no second worker is sent before this one has the lock, and starts it.
fn send_worker(target: &Target, mut lock: EntryLock, wait: Duration) {
    let (request, engine, name) = (target.request, &target.request.engine, target.name());
    lock.entry.claimed_at = Some(request.now());
    // A worker hands its result over through the cache, so it is of no use without one.
    if !lock.save() {
        return;
    }
    drop(lock);
    let job = Job {
        document: Document::clone(&target.definition.document),
        credential: name.to_owned(),
        scope: engine.scope.path().to_owned(),
        parameters: engine.parameters.clone(),
        demand: target.demand,
        started: request.started,
    };
    if let Err(error) = engine.host.start_worker(&job, wait) {
        engine.host.say(&format!("warning: cannot start a process to refresh `{name}`: {error}"));
    }
}

/// What the worker does that [`send_worker`] starts: lock, read, fetch, store.
pub(super) fn work(target: &Target) -> Result<()> {
    let mut lock = store::lock_entry(target)?;
    // Another worker has been here, or the credential was forgotten or revoked meanwhile.
    if lock.entry.claimed_at.is_none() {
        return Ok(());
    }
    let situation = target.situation(&lock.entry, Progress::default());
    let phase = situation.phase();
    if phase == Phase::Fresh || situation.pause().is_some() {
        lock.entry.claimed_at = None;
        lock.save();
        return Ok(());
    }
    fetch::fetch_and_store(target, lock, phase).map(drop)
}

/// If the target is a valid lease, serves the token that it dies with, which renews that in time.
fn keep_token_alive(target: &Target) -> Result<()> {
    let (request, view) = (target.request, &target.request.view);
    let entry = view.read(&target.identity.slot);
    let Some(lease) = &entry.credential else { return Ok(()) };
    let Some((token, _)) = token_of(view, target.definition, lease) else { return Ok(()) };
    if Validity::of(view, lease, &target.definition.policy).is_none() {
        return Ok(());
    }
    let demand = target.demand.without_replacing();
    match Target::new(request, token, demand, &target.chain).and_then(|token| serve(&token)) {
        Err(error) if !demand.min_ttl.is_zero() => Err(error.about(&token.name)),
        // With no minimum the lease is fine as it is, or obtaining another meets the same error.
        _ => Ok(()),
    }
}

/// The parent that a lease dies with and its entry, unless that parent has another token by now.
pub(super) fn token_of<'d>(
    view: &View,
    definition: &'d Definition,
    lease: &CachedCredential,
) -> Option<(&'d Arc<Definition>, Arc<Entry>)> {
    let link = lease.dies_with.as_ref()?;
    let entry = view.read(&link.slot);
    if !entry.holds(&link.id) {
        return None;
    }
    Some((definition.parents().find(|parent| parent.cache_name() == link.name)?, entry))
}
