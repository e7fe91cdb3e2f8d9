//! Guards requests that must be rare. Each guard has a note that all scopes share.

use std::time::Duration;

use super::context::Context;
use crate::cache::{Failure, NoteLock, Scope, Slot, Topic, WaitReason, cleanup};
use crate::{Digest, Error, Fields, Kind, Result, Secret, Storing, Value, duration, mutex, policy};

/// How long [`Context::once`] keeps a result.
#[derive(Clone, Copy)]
pub enum Retention<'v> {
    /// For good, in the state folder.
    Always,
    /// Until every scope that has used it has been revoked as a whole. If its input is a file, the
    /// result is also kept for as long as that file is unchanged.
    WhileUsed(&'v Value),
}

impl Context<'_> {
    /// Makes an attempt whose failure is costly, unless one for the same `purpose` and credential
    /// has failed lately. The pauses are those of a refusal.
    pub fn with_backoff<T>(
        &mut self,
        purpose: &str,
        attempt: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let request = self.request;
        let mut note = self.lock_note(&Topic::Backoff.slot(&[purpose, self.name()]))?;
        let mut count = 1;
        if let Some(last) = note.pause.take() {
            if request.now() < last.retry_at {
                let pause = duration::format(last.retry_at.since(request.now()));
                return Err(last.error.hint(format!("the next attempt is in {pause}")));
            }
            count = last.count.saturating_add(1);
        }
        let outcome = attempt(self).map_err(|error| request.scrub(error));
        match &outcome {
            // Nothing was sent.
            Err(Error { kind: Kind::Config | Kind::Absent | Kind::LoginNeeded, .. }) => {}
            Err(error) => {
                let pause = policy::backoff(Kind::Refused, count, request.jitter());
                note.pause = Some(Failure::new(error.clone(), count, request.now(), pause));
                note.save();
            }
            Ok(_) => note.delete(),
        }
        outcome
    }

    /// Returns what `make` returned the first time that any scope asked for `subject`.
    pub fn once(
        &mut self,
        subject: &[&str],
        retention: Retention,
        make: impl FnOnce(&mut Self) -> Result<Fields>,
    ) -> Result<Fields> {
        let mut note = self.lock_note(&Topic::Remembered.slot(subject))?;
        let is_new = note.kept.secret.is_empty();
        if is_new && !note.files().undecryptable.is_empty() {
            self.request.engine.host.say(&format!(
                "warning: the secret that was kept for `{}` is encrypted with a key that is out of reach; run `freshcred doctor`",
                self.name()
            ));
        }
        let scope = &self.request.engine.scope;
        if is_new {
            note.kept.secret = make(self)?;
        }
        if is_new && let Retention::WhileUsed(Value::File { path, .. }) = retention {
            note.input_file = cleanup::digest_of_file(path).map(|digest| (path.clone(), digest));
        }
        let is_new_user =
            matches!(retention, Retention::WhileUsed(_)) && !note.used_by.contains(scope);
        if is_new_user {
            // An older note has no scopes, and the default one may still need what it stored.
            let is_old = !is_new && note.used_by.is_empty() && note.input_file.is_none();
            if is_old && *scope != Scope::default() {
                note.used_by.push(Scope::default());
            }
            note.used_by.push(scope.clone());
        }
        if is_new || is_new_user {
            note.save();
        }
        let input = if let Retention::WhileUsed(input) = retention { Some(input) } else { None };
        for (_, secret) in note.kept.secret.iter() {
            self.guard_value(secret, input);
        }
        Ok(note.kept.secret.clone())
    }

    /// Calls `read` until it gives a one-time code that has not been sent yet, and notes that code as
    /// sent. `value` is where `read` gets it, or `None` for a person. Returns `None` if no new code comes.
    pub fn unused_code(
        &mut self,
        device: &str,
        value: Option<&Value>,
        read: impl Fn(&mut Self) -> Result<Secret>,
    ) -> Result<Option<Secret>> {
        let (mut last, mut pause, mut deadline) = (None, Duration::ZERO, self.now());
        loop {
            let code = read(self)?;
            if self.spend_code(device, &code)? {
                return Ok(Some(code));
            }
            let is_changed = last.replace(code.clone()) != Some(code);
            let host = &self.request.engine.host;
            match value {
                None if is_changed => {
                    host.say("that code has been sent already: wait for the next")
                }
                Some(Value::Command { program, .. }) if is_changed || self.now() < deadline => {
                    if pause.is_zero() {
                        host.say(&format!("waiting for the next code, for `{}`", self.name()));
                    }
                    // Another credential has taken this code, so the wait starts again.
                    if is_changed {
                        (pause, deadline) = (Duration::from_secs(1), self.now() + self.timeout());
                    }
                    self.request.view.set_wait_reason(Some(WaitReason::Turn));
                    // A device's period is the default timeout, so the last look is just after that.
                    let last_look = deadline + Duration::from_secs(1);
                    self.request.sleep_until(last_look.min(self.now() + pause));
                    self.request.view.set_wait_reason(None);
                    self.ensure_wanted()?;
                    self.forget_output(program);
                    // The command may want a touch of a key, so it is run only a few times.
                    pause *= 2;
                }
                _ => return Ok(None),
            }
        }
    }

    /// Notes that a code is about to be sent. Returns false if it is among the last that were sent,
    /// from any scope: it would be refused, and count against the account.
    fn spend_code(&mut self, device: &str, code: &Secret) -> Result<bool> {
        // A device shows fewer codes than this in the time for which an issuer accepts one.
        const KEPT: usize = 4;
        let mut note = self.lock_note(&Topic::Codes.slot(&[device]))?;
        // Only four digits of the digest are stored, so that many codes have the same fingerprint.
        let fingerprint = format!("{:.4}", Digest::of(&[device, code.expose()]).as_str());
        let mut sent: Vec<_> = note.kept.codes.split_whitespace().collect();
        if sent.contains(&fingerprint.as_str()) {
            return Ok(false);
        }
        sent.insert(0, &fingerprint);
        sent.truncate(KEPT);
        note.kept.codes = sent.join(" ");
        note.save();
        self.must_not_repeat = true;
        Ok(true)
    }

    /// As [`Self::token`], for a token that its receiver accepts only once. A minted one is taken
    /// out of the cache, so that the next use gets another.
    pub fn single_use(&mut self, value: &Value) -> Result<Secret> {
        let Value::Credential { definition, .. } = value else { return self.token(value) };
        if definition.source.storing() != Storing::Minted {
            return self.token(value);
        }
        // Another process may take it first, so this can need several attempts.
        for _ in 0..8 {
            self.resolved.remove(&definition.name);
            mutex::lock(&self.request.unstored).remove(&definition.name);
            self.used.retain(|served| served.definition.name != definition.name);
            let Some(link) = self.credential(definition)?.link else { break };
            let mut parent = self.request.lock(&link.slot, &link.name)?;
            if parent.entry.holds(&link.id) {
                parent.entry.supersede(self.now());
                parent.save();
                break;
            }
        }
        self.token(value)
    }

    pub(super) fn lock_note(&self, slot: &Slot) -> Result<NoteLock> {
        NoteLock::take(&self.request.view, slot, self.name())
    }
}
