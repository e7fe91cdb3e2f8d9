//! Asks the source to check, renew or obtain a credential.

use std::time::Duration;

use super::context::Context;
use super::failure::{FetchError, note_failure};
use super::plan::Phase;
use super::retry::Attempts;
use super::served::Served;
use super::store::{self, Outcome};
use super::target::Target;
use crate::cache::{CachedCredential, Entry, EntryLock, Failure, Link, RunNote};
use crate::history::{self, Action, Event, EventKind, PublicFacts};
use crate::jwt::Claims;
use crate::{Error, Fields, Grant, Kind, Result, Timestamp, debug, duration, policy};

/// For how long after a pause has ended a failure counts as part of the same outage.
const KNOWN_OUTAGE: Duration = Duration::from_secs(60);

/// How many times a lease is obtained, if its token has ended each time before the lease is served.
/// One `revoke` can end two tokens in a row.
const LEASE_ATTEMPTS: u32 = 4;

/// Whether the cached credential meets the caller's needs after a check or a renewal.
#[derive(PartialEq, Eq)]
pub(super) enum RenewOutcome {
    Sufficient,
    NeedsReplacing,
}

/// Does what the entry's `phase` needs, and stores the credential or the failure.
pub(super) fn fetch_and_store(
    target: &Target,
    mut lock: EntryLock,
    phase: Phase,
) -> Result<Served> {
    let outcome = fetch(target, &mut lock, phase);
    finish(target, lock, outcome)
}

/// Obtains a credential with no lock, so that callers of a source whose last result could not be
/// stored run side by side. The lock is taken only if there is something to write.
pub(super) fn fetch_unlocked(target: &Target) -> Result<Served> {
    let _mint = target.request.engine.host.begin_mint();
    let obtained = obtain(target, None, true);
    let has_stored_failure = || target.request.view.read(&target.identity.slot).failure.is_some();
    match obtained {
        Ok((grant, ancestors)) if grant.has_nothing_to_store() && !has_stored_failure() => {
            Ok(store::unstored(target, grant, ancestors))
        }
        _ => {
            let mut lock = store::lock_entry(target)?;
            let outcome = obtained
                .map(|(grant, ancestors)| store::store(target, &mut lock, grant, ancestors));
            finish(target, lock, outcome)
        }
    }
}

/// Keeps the cached credential if a check or a renewal is enough, and otherwise obtains another.
fn fetch(target: &Target, lock: &mut EntryLock, phase: Phase) -> Result<Outcome, FetchError> {
    if phase == Phase::RefreshDue
        && would_end_a_runs_token(target, &lock.entry)
        && let Some(credential) = &mut lock.entry.credential
    {
        credential.is_used_to_its_end = true;
        return Ok(Outcome::Stored);
    }
    let last_error = lock.entry.failure.as_ref().map(|failure| failure.error.kind);
    let mut was_rejected = last_error == Some(Kind::Rejected);
    if phase != Phase::Missing {
        match check_or_renew(target, lock, phase) {
            // It, or its token, may have run out while the issuer was asked.
            Ok(RenewOutcome::Sufficient) if target.validity(&lock.entry).is_some() => {
                return Ok(Outcome::Stored);
            }
            Ok(_) => {}
            Err(failed) if failed.error.kind == Kind::Rejected => was_rejected = true,
            // The caller cannot use the cached one, and obtaining a new one may work where renewing
            // failed.
            Err(failed) if phase == Phase::TooShort && failed.error.status == Some(500) => {}
            Err(failed) => return Err(failed),
        }
    }

    let is_needed_now = !phase.is_usable() || lock.entry.credential.is_none();
    // In an outage that is known already, repeats would only triple the load on the issuer.
    let is_recent = |last: &Failure| target.request.now() < last.retry_at + KNOWN_OUTAGE;
    let is_backing_off = lock.entry.failure.as_ref().is_some_and(is_recent);
    let may_repeat = is_needed_now && !is_backing_off;
    let _mint = target.request.engine.host.begin_mint();
    let (grant, ancestors) = obtain(target, Some(lock), may_repeat).inspect_err(|failed| {
        // The secret may have been deleted, or this identity may no longer read it.
        let is_answer = !matches!(failed.error.kind, Kind::Unavailable | Kind::Cancelled);
        lock.entry.credential.take_if(|old| old.is_copy && is_answer);
    })?;
    let outcome = store::store(target, lock, grant, ancestors);
    let (Outcome::Stored, Some(new)) = (&outcome, &lock.entry.credential) else {
        return Ok(outcome);
    };
    if new.renewable && new.initial_ttl <= target.demand.min_ttl {
        lock.save();
        check_or_renew(target, lock, Phase::TooShort)?;
    } else if was_rejected && new.checkable {
        // Without this check, an issuer that rejects everything would get a mint from every caller.
        lock.save();
        match check_or_renew(target, lock, Phase::CheckDue) {
            Err(failed) if failed.error.kind == Kind::Rejected => return Err(failed),
            _ => {}
        }
    }
    Ok(outcome)
}

/// Whether refreshing the session may end a token that a running command has in a variable. Some
/// issuers end the old token at a refresh. That does not affect a JWT, since servers verify one
/// without asking its issuer.
fn would_end_a_runs_token(target: &Target, entry: &Entry) -> bool {
    let Some(credential) = &entry.credential else { return false };
    let is_exported = |run: &RunNote| run.exported.contains(&credential.id);
    !entry.session_state.is_empty()
        && Claims::of(credential.fields.expose(Fields::TOKEN)).is_none()
        && RunNote::live(&target.request.engine.cache).iter().any(is_exported)
}

/// Writes the entry with the outcome of a fetch, and frees its lock.
fn finish(
    target: &Target,
    mut lock: EntryLock,
    outcome: Result<Outcome, FetchError>,
) -> Result<Served> {
    let served = outcome.and_then(|outcome| ensure_valid(target, &mut lock, outcome));
    (lock.entry.claimed_at, lock.entry.is_asking_person) = (None, false);
    match &served {
        Ok(_) => lock.entry.failure = None,
        Err(failed) if failed.error.kind == Kind::Cancelled => {}
        Err(failed) => note_failure(target, &mut lock.entry, failed),
    }
    lock.save();
    if served.is_ok() {
        target.outage().set(None);
    }
    served.map_err(|failed| failed.error)
}

/// The credential that a fetch gave. If it is a lease whose token has expired or been revoked
/// meanwhile, obtains another, which takes a new token.
fn ensure_valid(
    target: &Target,
    lock: &mut EntryLock,
    mut outcome: Outcome,
) -> Result<Served, FetchError> {
    let mut attempts = 1;
    loop {
        if let Outcome::NotStorable(served) = outcome {
            return Ok(*served);
        }
        if let Some(served) = target.served(&lock.entry, target.validity(&lock.entry)) {
            return Ok(served);
        }
        let now = target.request.now();
        let has_lost_token = lock.entry.credential.as_ref().is_some_and(|lease| {
            lease.dies_with.is_some() && lease.expires_at.is_none_or(|end| end > now)
        });
        if !has_lost_token || attempts == LEASE_ATTEMPTS {
            let error = Error::other("the issuer gave a credential that has already expired");
            target.record_failure(Action::Obtain, &PublicFacts::default(), &error);
            return Err(FetchError::local(
                error.hint("check the clocks of this machine and of the issuer"),
                true,
            ));
        }
        debug!("the token of `{}` has ended meanwhile", target.name());
        attempts += 1;
        outcome = fetch(target, lock, Phase::Missing)?;
    }
}

/// Renews the entry's credential if that is possible and wanted, or else checks it if a check is due.
fn check_or_renew(
    target: &Target,
    lock: &mut EntryLock,
    phase: Phase,
) -> Result<RenewOutcome, FetchError> {
    let Some(mut credential) = lock.entry.credential.clone() else {
        return Ok(RenewOutcome::NeedsReplacing);
    };
    let (name, old_expiry) = (target.name(), credential.expires_at);
    // Renewing a lease gains nothing once its token is no longer renewed.
    let can_renew = credential.renewable
        && old_expiry.is_some()
        && target.validity(&lock.entry).is_some_and(|validity| !validity.has_superseded_token);
    let is_check = phase == Phase::CheckDue;
    let renews = can_renew && (!is_check || target.demand.verify);
    let answer = if renews {
        renew(target, Some(lock), &mut credential)
    } else if is_check {
        check(target, lock, &mut credential).map(|()| RenewOutcome::Sufficient)
    } else {
        return Ok(RenewOutcome::NeedsReplacing);
    };

    let kept = match answer {
        Ok(kept) => kept,
        Err(failed) if failed.error.kind == Kind::Rejected => {
            debug!("`{name}` is dead: {}", failed.error.message);
            lock.entry.mark_dead(&credential.id);
            lock.save();
            return Err(failed);
        }
        // The credential has no right to ask about itself. That does not mean that it is dead.
        Err(failed) if failed.error.kind == Kind::Refused && failed.pauses_everyone => {
            debug!("`{name}` cannot be renewed or checked: {}", failed.error.message);
            if renews {
                credential.renewable = false;
            }
            if is_check { RenewOutcome::Sufficient } else { RenewOutcome::NeedsReplacing }
        }
        Err(failed) => return Err(failed),
    };
    credential.checked_at = target.request.now();
    if credential.expires_at != old_expiry {
        lock.set_record_expiry(&credential.id, credential.expires_at);
    }
    lock.entry.credential = Some(credential);
    Ok(kept)
}

/// Asks the issuer to extend `credential`, and updates its times.
pub(super) fn renew(
    target: &Target,
    mut lock: Option<&mut EntryLock>,
    credential: &mut CachedCredential,
) -> Result<RenewOutcome, FetchError> {
    let Some(renew) = &target.definition.renew else { return Ok(RenewOutcome::NeedsReplacing) };
    let (request, min_ttl) = (target.request, target.demand.min_ttl);
    // Ask for at least the time that it has left. A renewal for less would shorten its life, and a
    // consumer may rely on the expiry that it was told.
    let left = credential.expires_at.unwrap_or_default().since(request.now());
    let mut ttl = credential.initial_ttl.max(left);
    if !min_ttl.is_zero() {
        ttl = ttl.max(min_ttl + min_ttl / 10 + Duration::from_secs(2));
    }
    // Extend the record first. Otherwise, if the reply were lost, the record would expire before
    // the credential.
    if let Some(lock) = &mut lock {
        lock.extend_record(&credential.id, request.now() + ttl);
    }
    let expiry = ask_source(target, lock.as_deref_mut(), |cx| renew(cx, credential, ttl))
        .inspect_err(|failed| {
            target.record_failure(Action::Renew, &credential.public, &failed.error)
        })?;
    target.record(Event::new(EventKind::Renewal, &credential.public, Some(expiry)));

    let life = expiry.since(request.now());
    debug!("renewed `{}` for {}", target.name(), duration::format(life));
    credential.expires_at = Some(expiry);
    if life <= min_ttl {
        let is_old = credential.obtained_at < request.started;
        credential.max_ttl = Some(if is_old { expiry.since(credential.obtained_at) } else { life });
    }
    if !policy::is_useful_renewal(life, credential.initial_ttl) {
        credential.renewable = false;
        if let Some(lock) = lock {
            lock.mark_record_final(&credential.id);
        }
        return Ok(RenewOutcome::NeedsReplacing);
    }
    credential.issued_at = request.now();
    let could_another_last = credential.max_ttl.is_none_or(|most| most > min_ttl);
    Ok(if life <= min_ttl && could_another_last {
        RenewOutcome::NeedsReplacing
    } else {
        RenewOutcome::Sufficient
    })
}

/// Asks the issuer whether `credential` still works, and takes over a changed expiry.
fn check(
    target: &Target,
    lock: &mut EntryLock,
    credential: &mut CachedCredential,
) -> Result<(), FetchError> {
    let Some(check) = &target.definition.check else { return Ok(()) };
    let expiry =
        ask_source(target, Some(lock), |cx| check(cx, credential)).inspect_err(|failed| {
            target.record_failure(Action::Check, &credential.public, &failed.error)
        })?;
    debug!("the issuer confirms `{}`", target.name());
    let Some(new) = expiry else { return Ok(()) };
    // The issuer rounds, so only a larger difference means that somebody else has renewed it.
    let is_same = |old: Timestamp| new.since(old).max(old.since(new)) <= Duration::from_secs(2);
    if !credential.expires_at.is_some_and(is_same) {
        let now = target.request.now();
        (credential.issued_at, credential.expires_at, credential.is_used_to_its_end) =
            (now, expiry, false);
        credential.initial_ttl = credential.initial_ttl.max(new.since(now));
    }
    Ok(())
}

/// Gets a new credential, with links to the stored ones that went into it.
fn obtain(
    target: &Target,
    lock: Option<&mut EntryLock>,
    may_repeat: bool,
) -> Result<(Grant, Vec<Link>), FetchError> {
    try_to_obtain(target, lock, may_repeat).inspect_err(|failed| {
        target.record_failure(Action::Obtain, &PublicFacts::default(), &failed.error);
    })
}

/// With `may_repeat`, a failure that may pass gets more attempts.
fn try_to_obtain(
    target: &Target,
    mut lock: Option<&mut EntryLock>,
    may_repeat: bool,
) -> Result<(Grant, Vec<Link>), FetchError> {
    let spends = lock
        .as_ref()
        .is_some_and(|lock| target.definition.source.spends(&lock.entry.session_state));
    let mut attempts = Attempts::new(target.request, &target.issuer());
    loop {
        attempts.begin();
        debug!("obtaining `{}`", target.name());
        let obtained = ask_source(target, lock.as_deref_mut(), |cx| {
            let mut grant = target.definition.source.obtain(cx)?;
            // A logout from a parent's program must end what was obtained with that parent too.
            let parents = cx.used.iter().flat_map(|parent| &parent.credential.session_files);
            grant.session_files.extend(parents.cloned());
            Ok((grant, cx.ancestors()))
        });
        let Err(failed) = &obtained else {
            attempts.succeeded();
            return obtained;
        };
        // If only the reply was lost, the issuer has minted a credential that has no record and can
        // never be revoked. Another attempt could add one more.
        let may_pile_up = target.definition.has_revokers && !failed.error.had_no_effect();
        let is_harmless = failed.error.passing.is_some() || !(may_pile_up || spends);
        let may_repeat = may_repeat && is_harmless && failed.is_worth_repeating;
        if !attempts.pause_before_retry(&failed.error, may_repeat) {
            return obtained;
        }
    }
}

/// Calls the source. If the issuer rejects a parent, marks that parent dead and calls the source
/// once more. So an error of [`Kind::Rejected`] from here is always about the credential itself.
fn ask_source<T>(
    target: &Target,
    mut lock: Option<&mut EntryLock>,
    ask: impl Fn(&mut Context) -> Result<T>,
) -> Result<T, FetchError> {
    let mut has_new_parent = false;
    loop {
        if target.request.ensure_wanted().is_err() || has_outlived_its_run(target) {
            return Err(FetchError::local(Error::cancelled(), false));
        }
        let mut cx = Context { has_new_parent, ..Context::for_source(target, lock.as_deref_mut()) };
        let error = match ask(&mut cx) {
            Ok(answer) => {
                cx.guard.inspect(|guard| guard.bind());
                return Ok(answer);
            }
            Err(error) => target.request.scrub(error).about(target.name()),
        };
        if let Some(rejected) = error.parent.as_ref().and_then(|name| cx.stored(name))
            && let Some(link) = &rejected.link
        {
            debug!("the issuer rejects `{}`: {}", link.name, error.message);
            let event =
                Event::failure(Action::Use, target.name(), &rejected.credential.public, &error);
            history::record(&target.request.view, &link.slot, &link.name, event);
            let parent = target.request.lock(&link.slot, &link.name);
            let mut parent = parent.map_err(|error| FetchError::local(error, false))?;
            parent.entry.mark_dead(&link.id);
            parent.save();
            if !has_new_parent {
                has_new_parent = true;
                continue;
            }
        }
        return Err(FetchError::new(error, &cx));
    }
}

/// Whether this is a worker for a run that has ended, whose revocation would miss what it obtains.
/// The entry's lock is held, so a revocation that begins later waits for the worker.
fn has_outlived_its_run(target: &Target) -> bool {
    let (engine, is_worker) = (&target.request.engine, target.request.is_worker);
    engine.scope.run().filter(|_| is_worker).is_some_and(|owner| {
        // A note grows with all that its run holds, so it is read only if it is not listed.
        let (note, listed) = (owner.entry(), engine.cache.storage().list(owner.folder()));
        let has_note = listed.iter().any(|name| note == format!("{}/{name}", owner.folder()))
            || engine.cache.load::<RunNote>(&note).is_some();
        !has_note && RunNote::live(&engine.cache).iter().all(|run| run.scope != engine.scope)
    })
}
