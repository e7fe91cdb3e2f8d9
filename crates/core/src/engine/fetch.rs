//! The work itself, done under the entry's lock: check, renew, obtain, and note what came of it.

use std::sync::Arc;
use std::time::Duration;

use super::failure::Setback;
use super::locking::Locked;
use super::plan::{Step, Want};
use super::{Demand, Request, Served};
use crate::cache::{CachedCredential, Link, Record};
use crate::{
    Definition, Error, Grant, Hasher, Kind, Life, Result, Storing, Timestamp, debug, duration,
    policy,
};

impl Request {
    pub(super) fn refresh(&self, want: &Want, locked: &mut Locked, step: Step) -> Result<Served> {
        let outcome = self.advance(want, locked, step);
        self.conclude(want, locked, outcome)
    }

    /// For a command whose output was not storable last time: callers run it side by side.
    pub(super) fn obtain_unqueued(&self, want: &Want) -> Result<Served> {
        let granted = self.obtain(want, None);
        match granted {
            Ok((grant, ancestors))
                if grant.life == Life::Once && self.read(&want.identity.slot).failure.is_none() =>
            {
                Ok(self.unstored(want, grant, ancestors))
            }
            _ => {
                let mut locked = self.lock_entry(want)?;
                let outcome = granted.and_then(|(grant, ancestors)| {
                    self.accept(want, &mut locked, grant, ancestors)
                });
                self.conclude(want, &mut locked, outcome)
            }
        }
    }

    fn conclude(
        &self,
        want: &Want,
        locked: &mut Locked,
        outcome: Result<Option<Served>, Setback>,
    ) -> Result<Served> {
        (locked.entry.claimed_at, locked.entry.asking) = (None, false);
        let expired = || {
            Error::other("the issuer gave a credential that has already expired")
                .hint("check both clocks")
        };
        let outcome = outcome.and_then(|unstored| {
            let served = unstored.or_else(|| self.judge(want, &locked.entry).1);
            served.ok_or_else(|| Setback { error: expired(), binding: true })
        });
        match &outcome {
            Ok(_) => locked.entry.failure = None,
            Err(setback) => self.note_failure(want, locked, setback),
        }
        locked.save();
        outcome.map_err(|setback| setback.error)
    }

    /// Returns a credential only if it is not in the entry.
    fn advance(
        &self,
        want: &Want,
        locked: &mut Locked,
        step: Step,
    ) -> Result<Option<Served>, Setback> {
        let mut was_rejected = locked
            .entry
            .failure
            .as_ref()
            .is_some_and(|failure| failure.error.kind == Kind::Rejected);
        if step != Step::Obtain {
            match self.prolong(want, locked, step) {
                // It, or its token, may have run out while the issuer was asked.
                Ok(true) if self.judge(want, &locked.entry).1.is_some() => return Ok(None),
                Ok(_) => {}
                Err(setback) if setback.error.kind == Kind::Rejected => was_rejected = true,
                Err(setback) => return Err(setback),
            }
        }
        let (grant, ancestors) = self.obtain(want, Some(locked))?;
        let unstored = self.accept(want, locked, grant, ancestors)?;
        let Some(fresh) = locked.entry.held.as_ref().filter(|_| unstored.is_none()) else {
            return Ok(unstored);
        };
        let is_short = fresh.renewable && fresh.term <= want.demand.min_ttl;
        // Without this check, an issuer that rejects everything would get a mint from every caller.
        if is_short || (was_rejected && fresh.checkable) {
            locked.save();
            let step = if is_short { Step::Extend } else { Step::Check };
            match self.prolong(want, locked, step) {
                Err(setback) if is_short || setback.error.kind == Kind::Rejected => {
                    return Err(setback);
                }
                _ => {}
            }
        }
        Ok(None)
    }

    /// Checks or renews the entry's credential. Returns whether it will do.
    fn prolong(&self, want: &Want, locked: &mut Locked, step: Step) -> Result<bool, Setback> {
        let Some(mut held) = locked.entry.held.clone() else { return Ok(false) };
        // Renewing a lease gains nothing once its token is no longer renewed.
        let is_own_end = self
            .standing(&held, &want.definition.policy)
            .is_some_and(|standing| !standing.is_stranded);
        let renews = held.renewable
            && held.expires_at.is_some()
            && is_own_end
            && (step != Step::Check || want.demand.verify);
        if !renews && step != Step::Check {
            return Ok(false);
        }
        let known_expiry = held.expires_at;
        let will_do = match if renews {
            self.renew(&want.definition, want.demand, locked, &mut held)
        } else {
            self.check(want, &mut held).map(|()| true)
        } {
            Ok(will_do) => will_do,
            Err(setback) if setback.error.kind == Kind::Rejected => {
                debug!("`{}` is dead: {}", want.definition.name, setback.error.message);
                locked.entry.bury(&held.id);
                locked.save();
                return Err(setback);
            }
            Err(setback) if setback.error.kind != Kind::Refused || !setback.binding => {
                return Err(setback);
            }
            // It may not ask about itself, which says nothing of whether it works.
            Err(setback) => {
                debug!(
                    "`{}` cannot be renewed or checked: {}",
                    want.definition.name, setback.error.message
                );
                held.renewable &= !renews;
                step == Step::Check
            }
        };
        held.checked_at = self.now();
        if held.expires_at != known_expiry {
            locked.note_expiry(&held.id, held.expires_at);
        }
        locked.entry.held = Some(held);
        Ok(will_do)
    }

    /// Returns whether the renewal gained enough.
    pub(super) fn renew(
        &self,
        definition: &Arc<Definition>,
        demand: Demand,
        locked: &mut Locked,
        held: &mut CachedCredential,
    ) -> Result<bool, Setback> {
        let min_ttl = demand.min_ttl;
        // Never less than it has: a renewal can shorten a life that somebody was promised.
        let left = held.expires_at.map(|expiry| expiry.since(self.now())).unwrap_or_default();
        let ask = held.term.max(left).max(if min_ttl.is_zero() {
            min_ttl
        } else {
            min_ttl + min_ttl / 10 + Duration::from_secs(2)
        });
        // First, or a lost reply would let the record expire before the credential does.
        locked.extend_record(&held.id, self.now() + ask);
        let expiry =
            self.ask_source(definition, demand, None, |cx| definition.source.renew(cx, held, ask))?;
        let life = expiry.since(self.now());
        debug!("renewed `{}` for {}", definition.name, duration::format(life));
        held.expires_at = Some(expiry);
        if life <= min_ttl {
            held.ceiling = Some(if held.obtained_at < self.started {
                expiry.since(held.obtained_at)
            } else {
                life
            });
        }
        if !policy::is_useful_renewal(life, held.term) {
            held.renewable = false;
            return Ok(false);
        }
        held.issued_at = self.now();
        Ok(life > min_ttl || held.ceiling.is_some_and(|most| most <= min_ttl))
    }

    fn check(&self, want: &Want, held: &mut CachedCredential) -> Result<(), Setback> {
        let expiry = self.ask_source(&want.definition, want.demand, None, |cx| {
            want.definition.source.check(cx, held)
        })?;
        debug!("the issuer confirms `{}`", want.definition.name);
        // The issuer rounds, so only a real difference counts: somebody else has renewed it.
        let differs = |old: Timestamp, new: Timestamp| {
            old.since(new).max(new.since(old)) > Duration::from_secs(2)
        };
        if expiry.is_some_and(|new| held.expires_at.is_none_or(|old| differs(old, new))) {
            (held.issued_at, held.expires_at, held.last) = (self.now(), expiry, false);
            held.term = held.term.max(expiry.unwrap_or_default().since(self.now()));
        }
        Ok(())
    }

    fn obtain(
        &self,
        want: &Want,
        locked: Option<&mut Locked>,
    ) -> Result<(Grant, Vec<Link>), Setback> {
        debug!("obtaining `{}`", want.definition.name);
        self.ask_source(&want.definition, want.demand, locked, |cx| {
            Ok((want.definition.source.obtain(cx)?, cx.ancestors()))
        })
    }

    /// Stores a new credential: its record first, so that nothing is served that cannot be revoked.
    pub(super) fn accept(
        &self,
        want: &Want,
        locked: &mut Locked,
        grant: Grant,
        ancestors: Vec<Link>,
    ) -> Result<Option<Served>, Setback> {
        locked.entry.volatile = grant.life == Life::Once;
        if locked.entry.volatile {
            locked.entry.retire(self.now());
            return Ok(Some(self.unstored(want, grant, ancestors)));
        }
        let (subject, revocation) = (grant.subject.clone(), grant.revocation.clone());
        let mut held = CachedCredential {
            jitter: self.engine.host.random() as u16,
            inputs: want.identity.inputs.clone(),
            ..self.hold(grant, ancestors)
        };
        if !held.renewable && held.term <= want.demand.min_ttl {
            held.ceiling = Some(held.term);
        }
        if let Some(revocation) = revocation {
            let expires_at = locked.at_the_latest(held.expires_at);
            locked.save_record(&Record {
                id: held.id.clone(),
                name: want.definition.cache_name(),
                revocation,
                expires_at,
                renewable: held.renewable,
                ancestors: held.ancestors.clone(),
                dies_with: held.dies_with.clone(),
                doomed: false,
            });
        }
        let entry = &mut locked.entry;
        // Whoever replaced an input has probably revoked the old one.
        if entry.holds(&held.id) || want.definition.source.storing() == Storing::Input {
            entry.held = None;
        }
        entry.retire(self.now());
        let is_anybody = want.definition.source.storing().is_borrowed();
        entry.switches |= is_anybody || (entry.subject.is_some() && entry.subject != subject);
        (entry.subject, entry.held) = (subject, Some(held));
        self.tidy_beside(locked);
        Ok(None)
    }

    fn unstored(&self, want: &Want, grant: Grant, ancestors: Vec<Link>) -> Served {
        let held = self.hold(grant, ancestors);
        Served {
            definition: Arc::clone(&want.definition),
            link: None,
            expires_at: None,
            refresh_at: None,
            held,
        }
    }

    pub(super) fn hold(&self, grant: Grant, ancestors: Vec<Link>) -> CachedCredential {
        let Grant {
            fields,
            life,
            handle,
            renewable,
            checkable,
            is_new,
            subject: _,
            display_name,
            login_by,
            dies_with,
            revocation,
        } = grant;
        let now = self.now();
        let expires_at = match life {
            Life::Until(expiry) => Some(expiry),
            Life::Kept(span) => Some(now + span),
            Life::Forever | Life::Once => None,
        };
        let term = expires_at.map(|expiry| expiry.since(now)).unwrap_or_default();
        let mut id = Hasher::default();
        fields.iter().chain(handle.iter()).for_each(|(_, value)| id.add(value.expose()));
        CachedCredential {
            id: id.finish(),
            fields,
            handle,
            display_name,
            login_by,
            obtained_at: now,
            issued_at: now,
            checked_at: now,
            expires_at,
            unstated: matches!(life, Life::Kept(_)),
            term,
            ceiling: (is_new && !renewable).then_some(term),
            renewable,
            checkable,
            revocable: revocation.is_some(),
            ancestors,
            dies_with: dies_with.and_then(|token| token.link),
            ..CachedCredential::default()
        }
    }
}
