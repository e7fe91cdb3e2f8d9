//! Keeps a refused password from being sent again and again, which would lock its account.
//!
//! Two notes are involved. One, named by the account and the secret, holds a refusal and
//! its pause. The other, named by the account alone, says which secret last worked.

use super::context::Context;
use crate::cache::{Failure, NoteLock, Slot, Topic};
use crate::shell;
use crate::{Digest, Error, Force, Kind, Result, Secret, duration, policy};

impl Context<'_> {
    /// Sends a password or the like, unless it was refused a short while ago. `account` is whatever
    /// names the server and the user.
    ///
    /// Callers take turns until the secret is known to work, so that a wrong one is sent only once.
    pub fn guard_account<T>(
        &mut self,
        account: &[&str],
        secret: &Secret,
        send: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let request = self.request;
        let login = [account, &[secret.expose()]].concat();
        let refused = Topic::Refusal.slot(&login);
        let accepted = Topic::Accepted.slot(account);
        // Four digits are enough to tell this secret from the last one, and too few to help guess
        // it.
        let fingerprint = Some(Digest::of(&login).as_str()[..4].to_owned());
        let has_worked = || request.view.note(&accepted).accepted == fingerprint;

        let mut lock = None;
        if !has_worked() || request.view.note(&refused).pause.is_some() {
            let mut taken = self.lock_note(&refused)?;
            self.respect_pause(&mut taken)?;
            if taken.pause.is_none() && has_worked() {
                taken.delete();
            } else {
                lock = Some(taken);
            }
        }

        // A server may count every attempt against a person's account, even one that it throttles.
        let is_made = self.maker_of(secret).is_some();
        let outcome = send(self).map_err(|error| {
            request.scrub(Error { passing: error.passing.filter(|_| is_made), ..error })
        });
        if let Err(error) = &outcome
            && self.is_refusal(error)
        {
            let had_worked = has_worked();
            let lock = lock.map_or_else(|| self.lock_note(&refused), Ok)?;
            let error = self.note_refusal(lock, error, had_worked);
            if had_worked {
                self.set_accepted(&accepted, None);
            }
            return Err(error);
        }
        if let Some(lock) = lock {
            if outcome.is_ok() {
                self.set_accepted(&accepted, fingerprint);
            }
            // The file's name is a digest of the password, which may be the right one. So the file
            // is deleted unless it holds a refusal.
            if outcome.is_ok() || lock.pause.is_none() {
                lock.delete();
            }
        }
        outcome
    }

    /// Fails with the stored refusal while its pause lasts.
    fn respect_pause(&mut self, lock: &mut NoteLock) -> Result<()> {
        let (request, now) = (self.request, self.request.now());
        let Some(refusal) = &mut lock.pause else { return Ok(()) };
        // An older note gives a refusal no end. Its pause begins when it is first seen.
        let has_no_end = refusal.retry_at == refusal.at;
        if has_no_end {
            refusal.retry_at = now + policy::refusal_pause(refusal.count);
        }
        let refusal = refusal.clone();
        if has_no_end {
            lock.save();
        }
        let is_overruled = self.demand.force != Force::No && refusal.at < request.started;
        if is_overruled || now >= refusal.retry_at { Ok(()) } else { Err(self.paused(&refusal)) }
    }

    /// Whether the account may have been charged with a failed login. A gateway can put its own
    /// page on the issuer's refusal, so any 4xx but 429 counts, whoever sent it.
    fn is_refusal(&self, error: &Error) -> bool {
        // A parent's own failure does not count. Nor does a gateway's first rejection of a parent,
        // since the request is then sent once more with a new one.
        if error.credential.is_some() || (error.parent.is_some() && !self.has_new_parent) {
            return false;
        }
        let status = error.status.or(error.foreign_status).unwrap_or_default();
        error.kind == Kind::Refused || ((400..500).contains(&status) && status != 429)
    }

    fn note_refusal(&mut self, mut lock: NoteLock, error: &Error, had_worked: bool) -> Error {
        let now = self.request.now();
        let count = match &lock.pause {
            // Another caller, which sent it at the same time, has started the pause.
            Some(last) if now < last.retry_at && self.demand.force == Force::No => {
                return Error { is_from_cache: false, ..self.paused(last) };
            }
            Some(last) => last.count.saturating_add(1),
            None if had_worked => 0,
            None => 1,
        };
        let error = Error { parent: None, ..error.clone().kind(Kind::Refused) };
        let refusal = Failure::new(error, count, now, policy::refusal_pause(count));
        let error = self.paused(&refusal);
        lock.pause = Some(refusal);
        lock.save();
        error
    }

    fn paused(&mut self, refusal: &Failure) -> Error {
        self.has_guarded_failure = true;
        let (name, left) = (self.name(), duration::format(refusal.retry_at.since(self.now())));
        refusal.error.clone().hint(format!(
            "to avoid a lockout it is not sent again for {left}: correct it, or run `freshcred login {}`", shell::last_word(name)
        ))
    }

    fn set_accepted(&self, slot: &Slot, fingerprint: Option<String>) {
        if let Some(mut lock) = NoteLock::try_take(&self.request.view, slot) {
            lock.accepted = fingerprint;
            lock.is_kept_long = true;
            lock.save();
        }
    }
}
