//! Decides who does the work: nobody, a worker while the caller waits briefly, or the caller.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::locking::Locked;
use super::plan::{Step, Want};
use super::{Demand, Force, Job, Request, Served, earliest};
use crate::cache::{CachedCredential, Entry};
use crate::policy::PATIENCE;
use crate::{Definition, Error, Result, Storing, debug};

const POLL: Duration = Duration::from_millis(10);

impl Request {
    /// The best that can be had of a stored credential. It may fall short of `min_ttl`.
    pub(super) fn serve(&self, definition: &Arc<Definition>, demand: Demand) -> Result<Served> {
        let want = self.want(definition, demand)?;
        self.tend_token(&want)?;
        let (mut step, mut served) = self.judge(&want, &self.read(&want.identity.slot));
        if matches!(step, Step::Check | Step::Refresh) {
            debug!("`{}` is valid and due for a {step:?}", definition.name);
            self.in_background(&want);
            (step, served) = self.judge(&want, &self.read(&want.identity.slot));
        }
        let mut served = match served {
            Some(served) if !step.blocks() => {
                debug!("`{}` comes from the cache", definition.name);
                served
            }
            _ => self.in_foreground(&want, step)?,
        };
        if let Some((token, entry)) = self.token_of(definition, &served.held) {
            let standing = entry.held.as_ref().and_then(|held| self.standing(held, &token.policy));
            served.refresh_at =
                earliest(served.refresh_at, standing.and_then(|standing| standing.refresh_at));
        }
        Ok(served)
    }

    /// The worker's side of [`Self::delegate`].
    pub(super) fn work(&self, definition: &Arc<Definition>, demand: Demand) -> Result<()> {
        let want = self.want(definition, demand)?;
        self.producing.borrow_mut().push(definition.settings.clone());
        let mut locked = self.lock_entry(&want)?;
        // Another worker has been here, or the credential was forgotten or revoked meanwhile.
        if locked.entry.claimed_at.is_none() {
            return Ok(());
        }
        let (step, _) = self.judge(&want, &locked.entry);
        if step == Step::Serve || self.backing_off(&want, &locked.entry, step).is_some() {
            locked.entry.claimed_at = None;
            locked.save();
            return Ok(());
        }
        self.refresh(&want, &mut locked, step).map(drop)
    }

    pub(super) fn want(&self, definition: &Arc<Definition>, demand: Demand) -> Result<Want> {
        let demand = Demand { min_ttl: demand.min_ttl.max(definition.policy.min_ttl), ..demand };
        Ok(Want {
            definition: Arc::clone(definition),
            identity: self.identify(definition)?,
            demand,
        })
    }

    /// Keeps alive the token that a lease dies with.
    fn tend_token(&self, want: &Want) -> Result<()> {
        let entry = self.read(&want.identity.slot);
        let lease = entry.held.as_ref().filter(|held| {
            held.dies_with.is_some() && self.standing(held, &want.definition.policy).is_some()
        });
        let Some((token, _)) = lease.and_then(|lease| self.token_of(&want.definition, lease))
        else {
            return Ok(());
        };
        let demand = Demand { force: want.demand.force.min(Force::Retry), ..want.demand };
        match self.serve(token, demand) {
            // Otherwise the lease is fine as it is, or obtaining another meets the same error.
            Err(error) if !demand.min_ttl.is_zero() => Err(error.about(&token.name)),
            _ => Ok(()),
        }
    }

    /// The parent that a lease dies with, unless it has moved on to another token.
    pub(super) fn token_of<'d>(
        &self,
        definition: &'d Definition,
        lease: &CachedCredential,
    ) -> Option<(&'d Arc<Definition>, Rc<Entry>)> {
        let link = lease.dies_with.as_ref()?;
        let entry = Some(self.read(&link.slot)).filter(|entry| entry.holds(&link.id))?;
        Some((definition.parents().find(|parent| parent.cache_name() == link.name)?, entry))
    }

    /// Has one worker sent, among all callers. Whatever goes wrong, the valid credential remains.
    fn in_background(&self, want: &Want) {
        let is_wanted = |entry: &Entry| {
            let (step, _) = self.judge(want, entry);
            matches!(step, Step::Check | Step::Refresh)
                && self.backing_off(want, entry, step).is_none()
        };
        loop {
            let entry = self.read(&want.identity.slot);
            if !is_wanted(&entry) {
                return;
            }
            if !self.is_claimed(&entry) {
                match self.try_lock(&want.identity.slot) {
                    Some(locked) if !is_wanted(&locked.entry) => return,
                    Some(mut locked) if self.is_out_of_reach(&locked.entry) => {
                        let (step, _) = self.judge(want, &locked.entry);
                        let _ = self.refresh(want, &mut locked, step);
                        return;
                    }
                    Some(locked) if !self.is_claimed(&locked.entry) => {
                        self.delegate(want, locked, self.patience.since(self.now()));
                        return;
                    }
                    // The worker that holds the lock is overdue, so the issuer hangs.
                    None if self.is_overdue(&self.read(&want.identity.slot)) => return,
                    _ => {}
                }
            }
            // Somebody else is at it. Only a caller that must know waits for the answer.
            if !(want.demand.verify || want.demand.doubt || self.is_worker)
                || self.now() >= self.patience
            {
                return;
            }
            self.sleep(POLL);
        }
    }

    fn in_foreground(&self, want: &Want, step: Step) -> Result<Served> {
        let entry = self.read(&want.identity.slot);
        if let Some(error) = self.backing_off(want, &entry, step) {
            return Err(error);
        }
        self.refuse_reentry(&want.definition)?;
        if entry.volatile {
            return self.obtain_unqueued(want);
        }
        // A new login spends nothing, and a worker could not ask for it.
        let logs_in = want.definition.source.storing() == Storing::Personal
            && self.wants_new_login(want.demand);
        let mut may_delegate = !self.is_worker && !logs_in;
        loop {
            let mut locked = self.lock_entry(want)?;
            let (step, served) = self.judge(want, &locked.entry);
            if let Some(served) = served.filter(|_| !step.blocks()) {
                debug!("`{}` was obtained by another process", want.definition.name);
                return Ok(served);
            }
            if let Some(error) = self.backing_off(want, &locked.entry, step) {
                return Err(error);
            }
            if locked.entry.volatile {
                drop(locked);
                return self.obtain_unqueued(want);
            }
            if !(may_delegate && want.definition.source.spends(&locked.entry.kept)) {
                return self.refresh(want, &mut locked, step);
            }
            if self.is_claimed(&locked.entry) {
                drop(locked);
                self.sleep(POLL);
            } else {
                self.delegate(want, locked, self.engine.timeout());
                may_delegate = false;
            }
        }
    }

    /// Marks the entry, so that no second worker is sent before this one has the lock.
    fn delegate(&self, want: &Want, mut locked: Locked, wait: Duration) {
        locked.entry.claimed_at = Some(self.now());
        // A worker has no other way to hand its result over.
        if !locked.save() {
            return;
        }
        drop(locked);
        let job =
            Job { scope: self.engine.scope.clone(), demand: want.demand, started: self.started };
        if let Err(error) = self.engine.host.detach(&want.definition, &job, wait) {
            self.engine.host.say(&format!(
                "warning: cannot start a process to refresh `{}`: {error}",
                want.definition.name
            ));
        }
    }

    /// Whether no worker can see it, as an earlier request of this same process has found. So only
    /// a process that stays, such as a watcher, waits for the issuer while its credential is valid.
    fn is_out_of_reach(&self, entry: &Entry) -> bool {
        entry.written.wall < self.started && self.engine.cache.is_unsaved(&entry.slot.entry())
    }

    /// A claim older than a few timeouts was left by a worker that died.
    fn is_overdue(&self, entry: &Entry) -> bool {
        let age = entry.claimed_at.map(|claimed| self.now().since(claimed));
        age.is_some_and(|age| (PATIENCE..self.engine.timeout().saturating_mul(4)).contains(&age))
    }

    fn is_claimed(&self, entry: &Entry) -> bool {
        entry.claimed_at.is_some_and(|claimed| self.now() < claimed + PATIENCE)
    }

    /// A command that asks for the credential that it is producing would wait for its own caller.
    pub(super) fn refuse_reentry(&self, definition: &Definition) -> Result<()> {
        if !self
            .engine
            .host
            .var(super::context::PRODUCING)
            .is_some_and(|chain| chain.contains(definition.settings.as_str()))
        {
            return Ok(());
        }
        let error = Error::config("its own command calls back into it").about(&definition.name);
        Err(error.hint("have the command use another credential, or none"))
    }
}
