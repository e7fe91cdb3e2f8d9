//! What sources note for all scopes and all credentials: refused passwords, attempts that
//! must be rare, and results that can be had only once.

use super::{Context, Force};
use crate::cache::{Failure, Scope};
use crate::{Digest, Fields, Kind, Result, duration, policy};

impl Context<'_> {
    /// Sends a password or the like, unless the issuer has already refused it: a few more
    /// attempts would lock the account. `login` is the server, the account and the secret.
    pub fn guard_account<T>(
        &mut self,
        login: &[&str],
        send: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let request = self.request;
        let mut note =
            request.lock(&Scope::shared().slot("refused", &Digest::of(login)), self.name())?;
        let is_overruled =
            |failure: &Failure| self.demand.force != Force::No && failure.at < request.started;
        let was_refused = note.entry.failure.is_some();
        let outcome = match note.entry.failure.take().filter(|failure| !is_overruled(failure)) {
            Some(failure) => Err(failure.error),
            None => {
                let outcome = send(self).map_err(|error| request.scrub(error));
                match &outcome {
                    Err(error) if error.kind == Kind::Refused && error.credential.is_none() => {
                        let (at, inputs) = (request.now(), Digest::default());
                        note.entry.failure = Some(Failure {
                            error: error.clone(),
                            count: 1,
                            at,
                            retry_at: at,
                            inputs,
                            binding: true,
                        });
                        note.save();
                    }
                    Err(_) if was_refused => return outcome,
                    Err(_) => {
                        // The lock's name is a digest of what may be the right password.
                        request.discard(&note);
                        return outcome;
                    }
                    Ok(_) if was_refused => request.discard(&note),
                    // As little as can be: a kill before the record is written orphans the token.
                    Ok(_) => drop(request.engine.cache.remove(&note.entry.slot.lock())),
                }
                outcome
            }
        };
        self.has_noted_refusal = outcome.is_err();
        let hint = format!(
            "it is not sent again, lest the account be locked: correct it, or run `freshcred login {}`",
            self.name()
        );
        outcome.map_err(|error| error.hint(hint))
    }

    /// Makes an attempt whose failure is costly, unless one for the same `purpose` and credential
    /// has failed lately. The pauses are those of a refusal.
    pub fn sparingly<T>(
        &mut self,
        purpose: &str,
        attempt: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let request = self.request;
        let slot = Scope::shared().slot("paused", &Digest::of(&[purpose, self.name()]));
        let mut note = request.lock(&slot, self.name())?;
        let last = note.entry.failure.take();
        if let Some(last) = last.as_ref().filter(|last| request.now() < last.retry_at) {
            let pause = duration::format(last.retry_at.since(request.now()));
            return Err(last.error.clone().hint(format!("the next attempt is in {pause}")));
        }
        let outcome = attempt(self).map_err(|error| request.scrub(error));
        match &outcome {
            // Nothing was sent.
            Err(error) if matches!(error.kind, Kind::Config | Kind::Absent | Kind::LoginNeeded) => {
            }
            Err(error) => {
                let (at, count) =
                    (request.now(), last.map_or(1, |last| last.count.saturating_add(1)));
                let jitter = request.engine.host.random() as u16;
                note.entry.failure = Some(Failure {
                    error: error.clone(),
                    count,
                    at,
                    retry_at: at + policy::backoff(Kind::Refused, count, jitter),
                    inputs: Digest::default(),
                    binding: true,
                });
                note.save();
            }
            Ok(_) => request.discard(&note),
        }
        outcome
    }

    /// What `make` returned the first time that anybody asked for `subject`.
    pub fn remember(
        &mut self,
        subject: &[&str],
        make: impl FnOnce(&mut Self) -> Result<Fields>,
    ) -> Result<Fields> {
        let request = self.request;
        let mut note =
            request.lock(&Scope::shared().slot("remembered", &Digest::of(subject)), self.name())?;
        if note.entry.kept.is_empty() {
            note.entry.kept = make(self)?;
            note.save();
        }
        note.entry.kept.iter().for_each(|(_, secret)| self.conceal(secret));
        Ok(note.entry.kept.clone())
    }
}
