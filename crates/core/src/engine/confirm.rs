//! `confirm`: a credential and its children are served only for a while after a person has agreed.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::approvals;
use super::handle::Engine;
use super::request::Request;
use super::served::Served;
use crate::cache::{Approval, NoteLock, Slot, Topic, View, WaitReason};
use crate::clock::earliest;
use crate::shell;
use crate::{Definition, Error, Result, Storing, Timestamp, duration};

/// For how long `approve` lists a call that had nobody to ask.
const LISTED_FOR: Duration = Duration::from_secs(600);

impl Engine {
    /// Until when this credential may be served, if it or an ancestor has `confirm`. That time has
    /// passed if there is no approval.
    pub fn approved_until(&self, served: &Served) -> Option<Timestamp> {
        if !is_checked(self, &served.definition) {
            return None;
        }
        let (view, guards) = (self.view(), guards_of(&served.definition, Some(served)));
        guards.into_iter().map(|guard| end_of_approval(&view, guard).unwrap_or_default()).min()
    }

    /// Fails if the approval of any of these has ended.
    pub fn ensure_approved(&self, served: &[Served]) -> Result<()> {
        let has_ended =
            |one: &&Served| self.approved_until(one).is_some_and(|end| end <= self.now());
        served
            .iter()
            .find(has_ended)
            .map_or(Ok(()), |one| Err(Error::approval_needed(&one.definition.name)))
    }

    /// When the first of the approvals that a credential needs ends, or `None` if it lacks one.
    pub fn end_of_approvals(&self, definition: &Definition) -> Option<Timestamp> {
        let view = self.view();
        definition.guards().map(|guard| end_of_approval(&view, guard)).min().flatten()
    }

    /// Records a person's answer for a credential with `confirm`. A no also ends an earlier approval.
    pub fn answer_for_own_use(&self, guard: &Definition, is_approved: bool) -> Result<()> {
        let mut note = NoteLock::take(&self.view(), &slot_of(guard), &guard.name)?;
        note.approval = Some(request_for(self, guard));
        approvals::record_answer(self, &mut note, is_approved)
    }
}

impl Definition {
    /// Those of it and its ancestors that have `confirm`.
    pub fn guards(&self) -> impl Iterator<Item = &Self> {
        self.with_ancestors().into_iter().filter(|one| one.policy.confirm.is_some())
    }
}

/// Calls `serve` only if the credential is approved, and has whoever keeps it come back when that ends.
pub(super) fn guard(
    request: &Request,
    definition: &Definition,
    serve: impl FnOnce() -> Result<Arc<Served>>,
) -> Result<Arc<Served>> {
    if !is_checked(&request.engine, definition) {
        return serve();
    }
    require(request, definition)?;
    let mut served = Arc::unwrap_or_clone(serve()?);
    for guard in guards_of(definition, Some(&served)) {
        served.refresh_at = earliest(served.refresh_at, Some(approve(request, guard)?));
    }
    Ok(Arc::new(served))
}

/// Fails unless each guard that the credential is sure to need is approved. It asks if it can.
pub(super) fn require(request: &Request, definition: &Definition) -> Result<()> {
    if !is_checked(&request.engine, definition) || request.engine.is_borrower() {
        return Ok(());
    }
    guards_of(definition, None).into_iter().try_for_each(|guard| approve(request, guard).map(drop))
}

/// Whether work on the credential can be done with no question.
pub(super) fn is_approved(request: &Request, definition: &Definition) -> bool {
    !is_checked(&request.engine, definition)
        || request.engine.end_of_approvals(definition).is_some()
}

fn is_checked(engine: &Engine, definition: &Definition) -> bool {
    definition.is_guarded && !engine.skips_confirm
}

/// The guards that went into `served`, or with `None` those that will whatever a `first-of` chooses.
fn guards_of<'d>(definition: &'d Definition, served: Option<&Served>) -> Vec<&'d Definition> {
    let was_used = |member: &Definition| {
        served.is_some_and(|served| match member.source.storing().is_stored() {
            true => served.links().any(|link| link.name == member.cache_name()),
            // It leaves no link, so a stored child may have come from it.
            false => served.link.is_some(),
        })
    };
    let (mut all, mut next) = (vec![definition], 0);
    while let Some(&child) = all.get(next) {
        for parent in child.parents().filter(|parent| parent.is_guarded) {
            let is_used = child.source.storing() != Storing::Choice || was_used(parent);
            if is_used && all.iter().all(|known| known.name != parent.name) {
                all.push(parent);
            }
        }
        next += 1;
    }
    all.retain(|one| one.policy.confirm.is_some());
    all
}

/// Returns when the approval ends.
fn approve(request: &Request, guard: &Definition) -> Result<Timestamp> {
    let (engine, view, name) = (&request.engine, &request.view, &guard.name);
    if let Some(end) = end_of_approval(view, guard) {
        return Ok(end);
    }
    let declined = || {
        Error::refused("its use was not approved").about(name).hint(format!(
            "try again and answer y, or run `freshcred approve {}`",
            shell::last_word(name)
        ))
    };
    if request.is_declined.load(Ordering::Relaxed) {
        return Err(declined());
    }
    // Callers that come together share one question.
    let mut note = NoteLock::take(view, &slot_of(guard), name)?;
    if let Some(end) = end_of_approval(view, guard) {
        return Ok(end);
    }
    let asking = request_for(engine, guard);
    let question =
        format!("{} wants `{name}`. Allow it for {}?", asking.asker, duration::format(asking.span));
    note.approval = Some(asking);
    let ask = || {
        view.set_wait_reason(Some(WaitReason::Person));
        let answer = engine.host.ask_to_agree(&question, &|| engine.host.is_cancelled());
        view.set_wait_reason(None);
        answer
    };
    let Some(is_approved) = request.has_person().then(ask).flatten() else {
        note.save();
        return Err(Error::approval_needed(name));
    };
    request.ensure_wanted()?;
    approvals::record_answer(engine, &mut note, is_approved)?;
    request.is_declined.store(!is_approved, Ordering::Relaxed);
    end_of_approval(view, guard).ok_or_else(declined)
}

fn end_of_approval(view: &View, guard: &Definition) -> Option<Timestamp> {
    let note = view.note(&slot_of(guard));
    let (approval, end) = note.approval_at(view.now())?;
    // `confirm` may have been shortened since.
    let end = end - approval.span.saturating_sub(guard.policy.confirm?);
    Some(end).filter(|end| approval.is_approved == Some(true) && view.now() < *end)
}

fn request_for(engine: &Engine, guard: &Definition) -> Approval {
    Approval {
        name: guard.name.clone(),
        asker: engine.host.calling_program().unwrap_or_else(|| "a program".to_owned()),
        lender: None,
        span: guard.policy.confirm.unwrap_or_default(),
        is_approved: None,
        lasts: LISTED_FOR,
    }
}

/// An approval does not hold for other settings under the same name.
fn slot_of(guard: &Definition) -> Slot {
    Topic::Approval.slot(&[guard.settings.as_str()])
}
