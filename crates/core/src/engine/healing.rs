//! Replaces a credential that its consumer seems to have had rejected.
//!
//! kubectl never says that it met a 401: it only asks again. Good credentials get repeats too, so
//! a repeat leads to a question, and only a definite answer to a replacement.

use std::time::Duration;

use super::{Context, Demand, Engine, Request, Served};
use crate::cache::{CachedCredential, Entry, Link};
use crate::os::Process;
use crate::policy::{self, PATIENCE};
use crate::{Definition, Kind, Result, Secret, Timestamp, debug};

/// The least time between two questions about one credential.
const QUESTION_PAUSE: Duration = Duration::from_secs(10);

/// A younger token may not have reached the cluster yet.
const LEAST_AGE: Duration = Duration::from_secs(60);

/// Callers are noted in a table of fixed size, by process id. A collision only loses a hint.
const CALLER_ROWS: u32 = 128;

/// Asks the consumer's own server. `Ok(false)` is a definite rejection.
pub type Probe<'a> = &'a dyn Fn(&mut Context, &Served) -> Result<bool>;

/// What a consumer says that its server made of a credential.
#[derive(Clone, Copy)]
pub enum Verdict {
    Accepted,
    Rejected,
}

impl Engine {
    /// Notes that `caller` gets this credential, and returns whether it already had it and came
    /// back before it was `told` to. One read and one write in place: no lock and no sync.
    pub fn is_early_repeat(
        &self,
        caller: Process,
        served: &Served,
        told: Option<Timestamp>,
    ) -> bool {
        let Some(link) =
            served.link.as_ref().filter(|_| served.definition.policy.check_every.is_some())
        else {
            return false;
        };
        let who = [
            &caller.id.to_le_bytes()[..],
            &caller.started.to_le_bytes(),
            link.id.as_str().as_bytes(),
        ]
        .concat();
        let row = [&who[..], &told.map_or(i64::MAX, |time| time.0).to_le_bytes()].concat();
        let offset = u64::from(caller.id % CALLER_ROWS) * row.len() as u64;
        let last =
            self.cache.storage().exchange(&link.slot.callers(), offset, &row).unwrap_or_default();
        let was_told = last
            .strip_prefix(&who[..])
            .and_then(|time| time.try_into().ok())
            .map(i64::from_le_bytes);
        was_told.is_some_and(|time| self.now().0 < time)
    }

    /// Asks the consumer's server, or else the issuer, and replaces the credential if it is dead.
    /// Returns false if nobody was asked.
    pub fn question(&self, served: &Served, probe: Option<Probe>) -> Result<bool> {
        let is_recent = |time: Timestamp| self.now() < time + QUESTION_PAUSE;
        let probe = probe.filter(|_| self.now() >= served.held.obtained_at + LEAST_AGE);
        let is_worthwhile =
            (probe.is_some() || served.held.checkable) && !is_recent(served.held.questioned_at);
        let Some(link) = served.link.as_ref().filter(|_| is_worthwhile) else { return Ok(false) };
        // A question spends nothing, so it may be cut off.
        let request =
            Request::new(&Self { timeout: Some(PATIENCE.min(self.timeout())), ..self.clone() });
        let is_first = request.amend(link, |entry| {
            let held = entry.held.as_mut().filter(|held| !is_recent(held.questioned_at));
            held.map(|held| held.questioned_at = request.now()).is_some()
        });
        let Some(probe) = probe.filter(|_| is_first) else {
            return self
                .get(&served.definition, Demand { doubt: is_first, ..Demand::default() })
                .map(|_| true);
        };

        let is_accepted = |served: &Served| {
            let answer = probe(&mut Context::for_output(&request, Demand::default()), served)
                .inspect_err(|error| debug!("the cluster gives no verdict: {error}"))
                .ok()?;
            if let Some(link) = served.link.as_ref().filter(|_| answer) {
                request.amend(link, |entry| (entry.strikes, entry.heal_at) = (0, None));
            }
            Some(answer)
        };
        if is_accepted(served) == Some(false)
            && request.amend(link, |entry| request.strike(entry, link))
        {
            debug!("the cluster rejects `{}`", link.name);
            match self.get(&served.definition, Demand::default()) {
                Ok(replacement) => _ = is_accepted(&replacement),
                // Both may suffer from one fault, as behind Rancher, and the old one will outlast it.
                Err(error) => {
                    self.host.say(&format!(
                        "warning: the cluster rejects it, but there is no other: {error}"
                    ));
                    if let Some(mut locked) = request.try_lock(&link.slot) {
                        locked.entry.held.get_or_insert_with(|| CachedCredential {
                            questioned_at: request.now(),
                            ..served.held.clone()
                        });
                        locked.save();
                    }
                }
            }
        }
        Ok(true)
    }

    /// Takes a consumer's word on `presented`. Only an entry whose `field` is part of it is
    /// concerned, so a late report cannot drop the replacement. Obtains nothing.
    pub fn take_verdict(
        &self,
        definition: &Definition,
        field: &str,
        presented: &Secret,
        verdict: Verdict,
    ) {
        let request = Request::new(self);
        for files in self.cache.slots(&self.scope, Some(&definition.cache_name())) {
            let Entry { name, slot, held, strikes, .. } = request.entry(&files.slot);
            let is_presented = |held: &CachedCredential| {
                let own = held.fields.expose(field).trim();
                !own.is_empty() && presented.expose().contains(own)
            };
            let Some(held) = held.filter(is_presented) else { continue };
            let link = Link { name, slot, id: held.id, subject: None };
            match verdict {
                Verdict::Rejected => _ = request.amend(&link, |entry| request.strike(entry, &link)),
                Verdict::Accepted if strikes == 0 => {}
                Verdict::Accepted => {
                    request.amend(&link, |entry| (entry.strikes, entry.heal_at) = (0, None));
                }
            }
        }
    }
}

impl Request {
    /// Returns whether the credential is dropped. If the last replacement was no better, the
    /// fault is probably elsewhere, and the next waits as after a refusal.
    fn strike(&self, entry: &mut Entry, link: &Link) -> bool {
        let pause =
            || policy::backoff(Kind::Refused, entry.strikes, self.engine.host.random() as u16);
        let heal_at = entry
            .heal_at
            .unwrap_or_else(|| if entry.strikes == 0 { self.now() } else { self.now() + pause() });
        if self.now() < heal_at {
            entry.heal_at = Some(heal_at);
            return false;
        }
        (entry.strikes, entry.heal_at) = (entry.strikes.saturating_add(1), None);
        entry.bury(&link.id);
        true
    }

    /// Changes an entry if it still holds that credential and nobody is working on it.
    fn amend<T: Default>(&self, link: &Link, change: impl FnOnce(&mut Entry) -> T) -> T {
        let Some(mut locked) =
            self.try_lock(&link.slot).filter(|locked| locked.entry.holds(&link.id))
        else {
            return T::default();
        };
        let outcome = change(&mut locked.entry);
        locked.save();
        outcome
    }
}
