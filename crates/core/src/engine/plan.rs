//! Judges an entry: may it be served, and what is due?

use std::rc::Rc;
use std::sync::Arc;

use super::key::Identity;
use super::{Demand, Force, Request, Served, earliest};
use crate::cache::{CachedCredential, Entry, Link};
use crate::policy::{self, Policy};
use crate::{Definition, Error, Kind, Storing, Timestamp, duration};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Step {
    Serve,
    /// Valid, but the issuer should be asked whether it still agrees.
    Check,
    /// Valid, but near its end.
    Refresh,
    /// Valid, but not for as long as the caller needs.
    Extend,
    Obtain,
}

impl Step {
    /// Whether the caller has nothing to use until this is done.
    pub(super) fn blocks(self) -> bool {
        self >= Self::Extend
    }
}

/// A valid credential's times, with the token that it dies with taken into account.
#[derive(Clone, Copy)]
pub(super) struct Standing {
    pub(super) expires_at: Option<Timestamp>,
    /// The expiry that only this credential's own refresh can put off. A token that is still
    /// current is left out: it is renewed for itself.
    pub(super) horizon: Option<Timestamp>,
    pub(super) refresh_at: Option<Timestamp>,
    /// It dies with a token that is no longer renewed.
    pub(super) is_stranded: bool,
}

impl Request {
    /// `None` if the credential has expired, is dead, or is somebody else's.
    pub(super) fn standing(&self, held: &CachedCredential, policy: &Policy) -> Option<Standing> {
        let is_foreign = |link: &Link| {
            link.subject.is_some()
                && self
                    .read(&link.slot)
                    .subject
                    .as_ref()
                    .is_some_and(|now| Some(now) != link.subject.as_ref())
        };
        if held.fields.is_empty() || held.ancestors.iter().any(is_foreign) {
            return None;
        }
        let (mut expires_at, mut horizon, mut is_stranded) =
            (held.expires_at, held.expires_at, false);
        if let Some(link) = &held.dies_with {
            let parent = self.read(&link.slot);
            if let Some(token) = parent.held.as_ref().filter(|token| token.id == link.id) {
                expires_at = earliest(expires_at, token.expires_at);
            } else {
                horizon = earliest(
                    horizon,
                    parent.retired.iter().find(|retired| retired.id == link.id)?.expires_at,
                );
                (expires_at, is_stranded) = (horizon, true);
            }
        }
        if expires_at
            .is_some_and(|expiry| self.now() >= policy::usable_until(held.issued_at, expiry))
        {
            return None;
        }
        let is_due_early = !held.last && !held.unstated;
        let refresh_at = horizon
            .filter(|_| is_due_early)
            .map(|end| policy.refresh_at(held.issued_at, end, held.jitter));
        Some(Standing { expires_at, horizon, refresh_at, is_stranded })
    }

    /// The next step, and the credential if it may be served.
    pub(super) fn judge(&self, want: &Want, entry: &Entry) -> (Step, Option<Served>) {
        let Want { definition, identity, demand } = want;
        let is_current = |held: &&CachedCredential| {
            held.inputs == identity.inputs || definition.source.storing() != Storing::Input
        };
        let Some(held) = entry.held.as_ref().filter(is_current) else {
            return (Step::Obtain, None);
        };
        let Some(standing) = self.standing(held, &definition.policy) else {
            return (Step::Obtain, None);
        };

        let now = self.now();
        let is_short =
            !held.unstated && standing.horizon.is_some_and(|end| end < now + demand.min_ttl);
        let is_check_due = |at| demand.verify || demand.doubt || now >= at;
        let is_due = standing.refresh_at.is_some_and(|at| now >= at);
        // A run could not keep a lease alive whose token has been replaced.
        let is_stranded = demand.verify && standing.is_stranded;
        // What was done since this request began is not done again, whatever came of it.
        let step = if demand.force == Force::Replace && held.obtained_at < self.started {
            Step::Obtain
        } else if is_short && held.ceiling.is_none_or(|most| most > demand.min_ttl) {
            Step::Extend
        } else if (is_due || is_stranded) && held.issued_at < self.started {
            Step::Refresh
        } else if held.checkable
            && held.checked_at < self.started
            && definition.policy.check_at(held.checked_at, held.jitter).is_some_and(is_check_due)
        {
            Step::Check
        } else {
            Step::Serve
        };
        let link = Link {
            name: entry.name.clone(),
            slot: entry.slot.clone(),
            id: held.id.clone(),
            subject: entry.subject.clone(),
        };
        let served = Served {
            definition: Arc::clone(definition),
            held: held.clone(),
            link: Some(link),
            expires_at: standing.expires_at,
            refresh_at: standing.refresh_at,
        };
        (step, Some(served))
    }

    /// The recorded failure, if it is too soon to try `step` again.
    pub(super) fn backing_off(&self, want: &Want, entry: &Entry, step: Step) -> Option<Error> {
        let failure =
            entry.failure.as_ref().filter(|failure| failure.inputs == want.identity.inputs)?;
        let needs_login = failure.error.kind == Kind::LoginNeeded && !failure.binding;
        let may_ask = needs_login && step.blocks() && self.engine.host.has_person();
        // An attempt that this caller waited for counts as its own.
        if failure.at >= self.started && !may_ask {
            return Some(failure.error.clone());
        }
        let pause = failure.retry_at.since(self.now());
        if pause.is_zero() || want.demand.force != Force::No || (step.blocks() && !failure.binding)
        {
            return None;
        }
        let (name, pause) = (&want.definition.name, duration::format(pause));
        let retry = format!("the next attempt is in {pause}, or now with --refresh");
        let hint = failure
            .error
            .hint
            .as_ref()
            .map_or_else(|| retry.clone(), |hint| format!("{hint}; {retry}"));
        Some(failure.error.clone().hint(hint).about(name))
    }
}

/// One credential, as one caller wants it.
pub(super) struct Want {
    pub(super) definition: Arc<Definition>,
    pub(super) identity: Rc<Identity>,
    pub(super) demand: Demand,
}
