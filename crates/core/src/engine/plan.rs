//! Decides what to do with an entry. Everything here is a pure function of a [`Situation`].

use std::time::Duration;

use super::validity::Validity;
use crate::cache::{Entry, Failure};
use crate::policy::{Policy, WAIT_WHILE_VALID};
use crate::{Demand, Digest, Error, Force, Kind, Timestamp, duration};

/// Where an entry stands, for one caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// The credential is valid, and nothing is due.
    Fresh,
    /// It is valid, but the issuer should be asked whether it still agrees.
    CheckDue,
    /// It is valid, but near its end.
    RefreshDue,
    /// It is valid, but not for as long as the caller needs.
    TooShort,
    /// There is none, it is no longer valid, or the caller wants another.
    Missing,
}

/// The next thing to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Plan {
    /// Return the entry's credential.
    Serve,
    /// Return the last failure, since it is too soon to try again.
    Fail(Error),
    /// Sleep briefly and look again, since another process is doing the work.
    Wait,
    /// Under the lock: have a worker fetch, and wait up to this long for it.
    SendWorker(Duration),
    /// Under the lock: check, renew or obtain, and store the result.
    Fetch,
    /// Obtain with no lock, since the result could not be shared with whoever waited for it.
    FetchUnlocked,
}

/// All that the decision depends on.
#[derive(Clone)]
pub(super) struct Situation<'a> {
    pub(super) entry: &'a Entry,
    /// `None` if the entry has no valid credential.
    pub(super) validity: Option<Validity>,
    /// The issuer's last outage, which any scope may have met.
    pub(super) outage: Option<Failure>,
    pub(super) policy: &'a Policy,
    pub(super) demand: Demand,
    /// A digest of the caller's inputs.
    pub(super) inputs: &'a Digest,
    /// See [`Source::circumstances`](crate::Source::circumstances).
    pub(super) circumstances: Option<Digest>,
    pub(super) now: Timestamp,
    /// When the caller began. Work that anybody has done since then is not done again.
    pub(super) started: Timestamp,
    /// Until when a caller with a valid credential may wait.
    pub(super) wait_deadline: Timestamp,
    pub(super) timeout: Duration,
    pub(super) is_worker: bool,
    pub(super) has_person: bool,
    /// Fetching uses up something that works only once.
    pub(super) spends: bool,
    /// Only this process has the entry, so a worker would not find it.
    pub(super) is_unsaved: bool,
    pub(super) progress: Progress,
}

/// What this caller has already tried.
#[derive(Clone, Copy, Default)]
pub(super) struct Progress {
    /// It has made its one attempt to refresh or check a credential that is still valid.
    pub(super) has_tried_early: bool,
    /// It has sent a worker for a credential that it lacks.
    pub(super) has_sent_worker: bool,
    /// It has just found the lock held by another.
    pub(super) is_lock_busy: bool,
}

/// What the entry says of a worker.
#[derive(PartialEq, Eq)]
enum Claim {
    None,
    /// A worker was sent a moment ago.
    Recent,
    /// A worker has had it for too long, which means that the issuer hangs.
    Overdue,
}

impl Phase {
    /// Whether the caller may use the credential as it is.
    pub(super) fn is_usable(self) -> bool {
        matches!(self, Self::Fresh | Self::CheckDue | Self::RefreshDue)
    }
}

impl Situation<'_> {
    pub(super) fn phase(&self) -> Phase {
        let Self { demand, now, started, .. } = *self;
        let (Some(credential), Some(validity)) = (&self.entry.credential, self.validity) else {
            return Phase::Missing;
        };
        if demand.force == Force::Replace && credential.obtained_at < started {
            return Phase::Missing;
        }
        if credential.is_for_children_only && !demand.is_for_parent {
            return Phase::Missing;
        }
        let is_short = validity.own_end.is_some_and(|end| end < now + demand.min_ttl);
        let could_last = credential.max_ttl.is_none_or(|most| most > demand.min_ttl);
        if is_short && could_last && !credential.is_expiry_unstated {
            return Phase::TooShort;
        }
        // A run could not keep a lease alive whose token is no longer renewed.
        let is_due = validity.refresh_at.is_some_and(|at| now >= at)
            || (demand.verify && (validity.has_superseded_token || credential.is_copy));
        if is_due && credential.issued_at < started {
            return Phase::RefreshDue;
        }
        let is_check_due = |at| demand.verify || demand.recheck || now >= at;
        if credential.check_at(self.policy).is_some_and(is_check_due)
            && credential.checked_at < started
        {
            return Phase::CheckDue;
        }
        Phase::Fresh
    }

    pub(super) fn plan(&self) -> Plan {
        match self.phase() {
            Phase::Fresh => Plan::Serve,
            Phase::CheckDue | Phase::RefreshDue => self.plan_while_valid(),
            Phase::TooShort | Phase::Missing => self.plan_with_nothing_to_serve(),
        }
    }

    /// One worker does the work for all callers. Whatever goes wrong, the credential is served.
    fn plan_while_valid(&self) -> Plan {
        if self.progress.has_tried_early || self.pause().is_some() {
            return Plan::Serve;
        }
        let (claim, is_lock_busy) = (self.claim(), self.progress.is_lock_busy);
        if claim == Claim::Recent || is_lock_busy {
            let needs_answer = self.demand.verify || self.demand.recheck || self.is_worker;
            let may_come_in_time = claim != Claim::Overdue && self.now < self.wait_deadline;
            return if needs_answer && may_come_in_time { Plan::Wait } else { Plan::Serve };
        }
        // A worker could not read an unsaved entry, so this process fetches. Only a long-running
        // one, such as `sync --watch`, has such an entry from an earlier request.
        if self.is_unsaved && self.entry.written.wall < self.started {
            return Plan::Fetch;
        }
        Plan::SendWorker(self.wait_deadline.since(self.now))
    }

    /// The caller fetches by itself. But if the fetch uses up a one-time secret, a worker does it,
    /// so that the result is not lost if the caller is killed.
    fn plan_with_nothing_to_serve(&self) -> Plan {
        if let Some(error) = self.pause() {
            return Plan::Fail(error);
        }
        if self.entry.is_unstorable {
            // A worker has no way to hand such a result over.
            return if self.spends { Plan::Fetch } else { Plan::FetchUnlocked };
        }
        if !self.spends || self.is_worker || self.progress.has_sent_worker {
            return Plan::Fetch;
        }
        if self.claim() == Claim::Recent { Plan::Wait } else { Plan::SendWorker(self.timeout) }
    }

    /// The stored failure, if it is too soon for this caller to try again.
    pub(super) fn pause(&self) -> Option<Error> {
        let is_needed_now = !self.phase().is_usable();
        let own = self.entry.failure.as_ref().filter(|last| last.inputs == *self.inputs);
        if let Some(own) = own {
            let only_lacked_person = own.error.kind == Kind::LoginNeeded && !own.pauses_everyone;
            let can_do_better = only_lacked_person && is_needed_now && self.has_person;
            // An attempt that failed while this caller waited counts as its own.
            if own.at >= self.started && !can_do_better {
                return Some(own.error.clone());
            }
        }
        if self.demand.force != Force::No {
            return None;
        }
        let applies = |last: &&Failure| {
            let would_fail_again = last.pauses_everyone && last.circumstances == self.circumstances;
            // `env` and `exec` read a secret anew, even one that was missing a moment ago.
            let is_read_anew = self.demand.verify && is_needed_now && last.is_not_found;
            self.now < last.retry_at && (would_fail_again || !is_needed_now) && !is_read_anew
        };
        let failure = own.into_iter().chain(&self.outage).find(applies)?;
        let left = duration::format(failure.retry_at.since(self.now));
        let retry = format!("the next attempt is in {left}, or now with --refresh");
        let hint = match &failure.error.hint {
            Some(hint) => format!("{hint}; {retry}"),
            None => retry,
        };
        Some(failure.error.clone().hint(hint))
    }

    fn claim(&self) -> Claim {
        match self.entry.claimed_at.map(|claimed| self.now.since(claimed)) {
            Some(age) if age < WAIT_WHILE_VALID => Claim::Recent,
            // A much older claim was left by a worker that died, and is ignored.
            Some(age) if age < self.timeout.saturating_mul(4) => Claim::Overdue,
            _ => Claim::None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cache::CachedCredential;

    const NOW: Timestamp = Timestamp(1_000_000);
    const TIMEOUT: Duration = Duration::from_secs(30);
    const EARLY: Plan = Plan::SendWorker(WAIT_WHILE_VALID);

    /// One fact that differs from a fresh entry and a plain caller.
    #[derive(Clone, Copy, Debug)]
    enum Fact {
        Expired,
        RefreshTime,
        CheckTime,
        JustObtained,
        MaxTtl(u64),
        SupersededToken,
        Unstorable,
        Unsaved,
        ClaimedAgo(u64),
        /// A pause of this kind that runs until the given second from now.
        Paused(Kind, i64),
        /// The failure cost the issuer nothing.
        Harmless,
        FailedJustNow,
        OtherInputs,
        /// The failure is that of another scope.
        Elsewhere,
        Verify,
        MinTtl(u64),
        Forced(Force),
        Worker,
        Person,
        Spends,
        LockBusy,
        OutOfTime,
        TriedEarly,
        SentWorker,
    }
    use Fact::*;

    fn decide(facts: &[Fact]) -> (Phase, Plan) {
        let (policy, inputs) = (Policy::default(), Digest::default());
        let (second, before) = (Duration::from_secs(1), NOW - Duration::from_secs(10));
        let end = Some(NOW + 600 * second);
        let mut entry = Entry::default();
        let mut own = CachedCredential {
            obtained_at: before,
            issued_at: before,
            checked_at: before,
            checkable: true,
            ..CachedCredential::default()
        };
        let mut validity = Validity { expires_at: end, own_end: end, ..Validity::default() };
        let mut situation = Situation {
            entry: &Entry::default(),
            validity: None,
            outage: None,
            circumstances: None,
            policy: &policy,
            demand: Demand::default(),
            inputs: &inputs,
            now: NOW,
            started: NOW,
            wait_deadline: NOW + WAIT_WHILE_VALID,
            timeout: TIMEOUT,
            is_worker: false,
            has_person: false,
            spends: false,
            is_unsaved: false,
            progress: Progress::default(),
        };
        let mut is_valid = true;
        for fact in facts {
            match *fact {
                Expired => is_valid = false,
                RefreshTime => validity.refresh_at = Some(NOW),
                CheckTime => own.checked_at = NOW - 300 * second,
                JustObtained => (own.obtained_at, own.issued_at, own.checked_at) = (NOW, NOW, NOW),
                MaxTtl(seconds) => own.max_ttl = Some(Duration::from_secs(seconds)),
                SupersededToken => validity.has_superseded_token = true,
                Unstorable => entry.is_unstorable = true,
                Unsaved => situation.is_unsaved = true,
                ClaimedAgo(seconds) => entry.claimed_at = Some(NOW - Duration::from_secs(seconds)),
                Paused(kind, seconds) => {
                    entry.failure = Some(Failure {
                        error: Error::new(kind, "no"),
                        count: 1,
                        at: before,
                        retry_at: Timestamp(NOW.0 + seconds * 1000),
                        inputs: inputs.clone(),
                        circumstances: None,
                        pauses_everyone: true,
                        is_not_found: false,
                    });
                }
                Harmless => entry.failure.as_mut().unwrap().pauses_everyone = false,
                FailedJustNow => entry.failure.as_mut().unwrap().at = NOW,
                OtherInputs => entry.failure.as_mut().unwrap().inputs = Digest::of(&["other"]),
                Elsewhere => situation.outage = entry.failure.take(),
                Verify => situation.demand.verify = true,
                MinTtl(seconds) => situation.demand.min_ttl = Duration::from_secs(seconds),
                Forced(force) => situation.demand.force = force,
                Worker => situation.is_worker = true,
                Person => situation.has_person = true,
                Spends => situation.spends = true,
                LockBusy => situation.progress.is_lock_busy = true,
                OutOfTime => situation.wait_deadline = NOW,
                TriedEarly => situation.progress.has_tried_early = true,
                SentWorker => situation.progress.has_sent_worker = true,
            }
        }
        entry.credential = Some(own);
        let situation =
            Situation { entry: &entry, validity: is_valid.then_some(validity), ..situation };
        (situation.phase(), situation.plan())
    }

    #[test]
    fn each_entry_has_its_phase() {
        let table: &[(&[Fact], Phase)] = &[
            (&[], Phase::Fresh),
            (&[Expired], Phase::Missing),
            (&[Forced(Force::Replace)], Phase::Missing),
            (&[Forced(Force::Replace), JustObtained], Phase::Fresh),
            (&[Forced(Force::Retry)], Phase::Fresh),
            (&[MinTtl(600)], Phase::Fresh),
            (&[MinTtl(601)], Phase::TooShort),
            (&[MinTtl(601), RefreshTime], Phase::TooShort),
            (&[MinTtl(601), MaxTtl(600)], Phase::Fresh),
            (&[RefreshTime], Phase::RefreshDue),
            (&[RefreshTime, CheckTime], Phase::RefreshDue),
            (&[RefreshTime, JustObtained], Phase::Fresh),
            (&[SupersededToken], Phase::Fresh),
            (&[SupersededToken, Verify], Phase::RefreshDue),
            (&[CheckTime], Phase::CheckDue),
            (&[Verify], Phase::CheckDue),
            (&[Verify, JustObtained], Phase::Fresh),
        ];
        for (facts, phase) in table {
            assert_eq!(decide(facts).0, *phase, "{facts:?}");
        }
    }

    #[test]
    fn a_valid_credential_is_refreshed_by_one_worker_and_never_fails() {
        let table: &[(&[Fact], Plan)] = &[
            (&[], Plan::Serve),
            (&[Paused(Kind::Refused, 9), ClaimedAgo(0), Unstorable], Plan::Serve),
            (&[RefreshTime], EARLY),
            (&[CheckTime], EARLY),
            (&[RefreshTime, TriedEarly], Plan::Serve),
            (&[RefreshTime, Unsaved], Plan::Fetch),
            (&[RefreshTime, Paused(Kind::Unavailable, 9)], Plan::Serve),
            (&[RefreshTime, Paused(Kind::Unavailable, 9), Harmless], Plan::Serve),
            (&[RefreshTime, Paused(Kind::Unavailable, 0)], EARLY),
            (&[RefreshTime, Paused(Kind::Unavailable, 9), Elsewhere], Plan::Serve),
            (&[RefreshTime, ClaimedAgo(1)], Plan::Serve),
            (&[RefreshTime, ClaimedAgo(1), Worker], Plan::Wait),
            (&[RefreshTime, ClaimedAgo(2)], EARLY),
            (&[RefreshTime, LockBusy], Plan::Serve),
            (&[Verify, ClaimedAgo(1)], Plan::Wait),
            (&[Verify, LockBusy], Plan::Wait),
            (&[Verify, LockBusy, OutOfTime], Plan::Serve),
            (&[Verify, LockBusy, ClaimedAgo(2)], Plan::Serve),
            (&[Verify, LockBusy, ClaimedAgo(120)], Plan::Wait),
        ];
        for (facts, plan) in table {
            assert_eq!(decide(facts).1, *plan, "{facts:?}");
        }
    }

    #[test]
    fn with_nothing_to_serve_the_caller_fetches_unless_it_must_pause() {
        let fails = |kind| Plan::Fail(Error::new(kind, "no"));
        let hint = "the next attempt is in 9s, or now with --refresh";
        let outage = Paused(Kind::Unavailable, 9);
        let (refusal, login) = (Paused(Kind::Refused, 9), Paused(Kind::LoginNeeded, 9));
        let table: &[(&[Fact], Plan)] = &[
            (&[], Plan::Fetch),
            (&[Unstorable], Plan::FetchUnlocked),
            (&[Unstorable, Spends], Plan::Fetch),
            (&[Spends], Plan::SendWorker(TIMEOUT)),
            (&[Spends, ClaimedAgo(1)], Plan::Wait),
            (&[Spends, SentWorker], Plan::Fetch),
            (&[Spends, Worker], Plan::Fetch),
            (&[refusal], Plan::Fail(Error::refused("no").hint(hint))),
            (&[Paused(Kind::Refused, 0)], Plan::Fetch),
            (&[outage, OtherInputs, Elsewhere], Plan::Fail(Error::unavailable("no").hint(hint))),
            (&[outage, Elsewhere, Forced(Force::Retry)], Plan::Fetch),
            (&[Paused(Kind::Unavailable, 0), Elsewhere], Plan::Fetch),
            (&[refusal, Harmless], Plan::Fetch),
            (&[refusal, OtherInputs], Plan::Fetch),
            (&[refusal, Forced(Force::Retry)], Plan::Fetch),
            (&[refusal, FailedJustNow, Forced(Force::Retry)], fails(Kind::Refused)),
            (&[login, Harmless, FailedJustNow], fails(Kind::LoginNeeded)),
            (&[login, Harmless, FailedJustNow, Person], Plan::Fetch),
            (&[login, FailedJustNow, Person], fails(Kind::LoginNeeded)),
        ];
        for (facts, plan) in table {
            assert_eq!(decide(&[&[Expired], *facts].concat()).1, *plan, "{facts:?}");
        }
    }
}
