//! Requests for a person's approval, and their answers. They are notes in the cache, which no
//! borrower can reach.

use std::time::Duration;

use super::handle::Engine;
use crate::cache::{Approval, NoteLock, Scope, Slot, Topic};
use crate::history::{self, Event, Refusal};
use crate::{Error, Result};

/// A request that nobody has answered, or a yes that still holds.
pub struct Open {
    pub approval: Approval,
    pub is_waiting: bool,
    slot: Slot,
}

/// A lender's request on behalf of its borrower. Dropping this withdraws it.
pub struct Asking {
    engine: Engine,
    slot: Slot,
}

/// Those of every scope.
pub fn open(engine: &Engine) -> Vec<Open> {
    let (view, mut all) = (engine.view(), Vec::new());
    for files in engine.cache.slots(&Scope::shared(), Some(Topic::Approval.folder())) {
        if let Some((approval, _)) = view.note(&files.slot).approval_at(view.now())
            && approval.is_approved != Some(false)
            && approval.has_asker(&engine.cache)
        {
            all.push(Open {
                is_waiting: approval.is_approved.is_none(),
                approval: approval.clone(),
                slot: files.slot,
            });
        }
    }
    all
}

impl Open {
    /// Records the person's answer.
    pub fn answer(&self, engine: &Engine, is_approved: bool) -> Result<()> {
        let name = &self.approval.name;
        let mut note = NoteLock::take(&engine.view(), &self.slot, name)?;
        if note.approval.is_none() {
            note.delete();
            let error = Error::other("the request has been withdrawn").about(name);
            return Err(error.hint("have the borrower ask again, with a longer --timeout"));
        }
        record_answer(engine, &mut note, is_approved)
    }
}

impl Asking {
    /// Asks that the run of the engine's scope may lend `name` for `span`.
    pub fn begin(engine: &Engine, name: &str, asker: &str, span: Duration) -> Result<Self> {
        // Each request has a note of its own, so that no answer can count for a later one.
        let slot = Topic::Approval.slot(&[engine.scope.path(), &engine.host.random().to_string()]);
        let mut note = NoteLock::take(&engine.view(), &slot, name)?;
        note.approval = Some(Approval {
            name: name.to_owned(),
            asker: asker.to_owned(),
            lender: Some(engine.scope.clone()),
            span,
            is_approved: None,
            lasts: Duration::from_secs(86_400),
        });
        note.save_or_fail()?;
        Ok(Self { engine: engine.clone(), slot })
    }

    /// Once the person has answered: for how much longer the credential may be lent. That is no
    /// time after a no.
    pub fn answer(&self) -> Option<Duration> {
        let view = self.engine.view();
        let (note, now) = (view.note(&self.slot), view.now());
        let is_approved = note.approval.as_ref()?.is_approved?;
        let end = note.approval_at(now).filter(|_| is_approved).map(|(_, end)| end);
        Some(end.unwrap_or_default().since(now))
    }
}

impl Drop for Asking {
    fn drop(&mut self) {
        if let Some(note) = NoteLock::try_take(&self.engine.view(), &self.slot) {
            note.delete();
        } else {
            let _ = self.engine.cache.remove(&self.slot.entry());
        }
    }
}

/// Writes the answer to the request in `note`, and adds it to the history.
pub(super) fn record_answer(engine: &Engine, note: &mut NoteLock, is_approved: bool) -> Result<()> {
    let approval = note.approval.as_mut().expect("the note has a request");
    (approval.is_approved, approval.lasts) = (Some(is_approved), approval.span);
    let Approval { name, lender, span, .. } = approval.clone();
    note.save_or_fail()?;
    let event = match is_approved {
        true => Event::approval(engine.now() + span),
        false => Event::refusal(Refusal::Denied),
    };
    let scope = lender.unwrap_or_else(|| engine.scope.clone());
    history::add(&Engine { scope, ..engine.clone() }, &name, event);
    Ok(())
}
