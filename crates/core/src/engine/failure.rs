//! What is made of a source's errors: a dead parent is replaced, and the rest set a pause.

use std::sync::Arc;
use std::time::Duration;

use super::locking::Locked;
use super::plan::Want;
use super::{Context, Demand, Request};
use crate::cache::Failure;
use crate::{Definition, Error, Kind, Result, Timestamp, debug, policy};

/// The longest `Retry-After` that is honoured.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

/// An error, and whether asking again would burden the issuer or a person.
pub(super) struct Setback {
    pub(super) error: Error,
    pub(super) binding: bool,
}

impl Request {
    /// Asks the source, and once more if the issuer calls a parent invalid. An error of kind
    /// `Rejected` from here is always about the credential itself.
    pub(super) fn ask_source<T>(
        &self,
        definition: &Arc<Definition>,
        demand: Demand,
        mut locked: Option<&mut Locked>,
        ask: impl Fn(&mut Context) -> Result<T>,
    ) -> Result<T, Setback> {
        let mut may_retry = true;
        loop {
            let mut cx = Context::for_source(
                self,
                definition,
                demand,
                locked.as_mut().map(|locked| &mut ***locked),
            );
            let mut error = match ask(&mut cx) {
                Ok(answer) => return Ok(answer),
                Err(error) => self.scrub(error).about(&definition.name),
            };
            let is_own = error.credential.as_ref() == Some(&definition.name);
            if let Some(link) = error.parent.as_ref().and_then(|name| cx.stored(name)?.link.clone())
            {
                debug!("the issuer rejects `{}`: {}", link.name, error.message);
                let mut parent = self
                    .lock(&link.slot, &link.name)
                    .map_err(|error| Setback { error, binding: false })?;
                parent.entry.bury(&link.id);
                parent.save();
                if std::mem::take(&mut may_retry) {
                    continue;
                }
            }
            if error.parent.take().is_some() || (error.kind == Kind::Rejected && !is_own) {
                error.kind = Kind::Refused;
            }
            let binding = match error.kind {
                Kind::Usage | Kind::Config | Kind::Absent => false,
                Kind::LoginNeeded => cx.has_asked,
                _ => is_own && !cx.has_noted_refusal,
            };
            return Err(Setback { error, binding });
        }
    }

    pub(super) fn note_failure(
        &self,
        want: &Want,
        locked: &mut Locked,
        Setback { error, binding }: &Setback,
    ) {
        let (now, entry) = (self.now(), &mut locked.entry);
        let continues = |last: &&Failure| {
            last.error.kind == error.kind
                && last.binding == *binding
                && now < last.retry_at + Duration::from_secs(900)
        };
        let count =
            entry.failure.as_ref().filter(continues).map_or(1, |last| last.count.saturating_add(1));
        let kind = if *binding { error.kind } else { Kind::Unavailable };
        let mut retry_at = now + policy::backoff(kind, count, self.engine.host.random() as u16);
        if let Some(held) = &mut entry.held {
            held.last |= error.kind == Kind::LoginNeeded && self.is_worker;
            let is_usable = |end: &Timestamp| now < policy::usable_until(held.issued_at, *end);
            if let Some(end) = held.expires_at.filter(is_usable) {
                retry_at = retry_at.min(policy::pause_limit(held.issued_at, end, held.jitter));
            }
        }
        retry_at = retry_at.max(now + error.retry_after.unwrap_or_default().min(LONGEST_PAUSE));
        let inputs = want.identity.inputs.clone();
        entry.failure = Some(Failure {
            error: error.clone(),
            count,
            at: now,
            retry_at,
            inputs,
            binding: *binding,
        });
    }
}
