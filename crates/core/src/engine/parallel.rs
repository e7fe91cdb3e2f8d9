//! Gets the credentials of one output ready side by side.
//!
//! Those that are valid and due go to one worker, and those that are missing are obtained on
//! threads of the caller. If all are fresh, nothing is started.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::context::Context;
use super::plan::{Phase, Plan, Progress};
use super::request::Request;
use super::serve::{self, POLL};
use super::target::Target;
use super::{confirm, worker};
use crate::cache::{Entry, EntryLock};
use crate::{Definition, Demand, Fields, Kind, Storing, Value, mutex};

/// Does the work that `values` need, and keeps the results in `cx` for later calls.
pub(super) fn prepare<'v>(cx: &mut Context, values: impl IntoIterator<Item = &'v Value>) {
    let named = Vec::from_iter(values.into_iter().flat_map(Value::credentials));
    // Only this thread can ask, and a parent that several share must wait for the answer too.
    if named.iter().all(|one| confirm::require(cx.request, one).is_ok()) {
        let definitions = refresh_due(cx, &mut named.into_iter());
        obtain_missing(cx, &definitions);
    }
}

/// Checks and renews the stored credentials behind `named`, and returns them, if there are several.
pub(super) fn refresh_due<'d>(
    cx: &Context,
    named: &mut dyn Iterator<Item = &'d Arc<Definition>>,
) -> Vec<&'d Arc<Definition>> {
    let (request, mut definitions) = (cx.request, Vec::new());
    collect_stored(named, &mut BTreeSet::new(), &mut definitions);
    definitions.retain(|definition| {
        !request.engine.is_from_outer_run(definition) && confirm::is_approved(request, definition)
    });
    if definitions.len() < 2 || request.engine.host.is_cancelled() {
        return Vec::new();
    }
    refresh_in_one_worker(request, &targets(request, &definitions, cx.demand));
    definitions
}

/// Finds the stored credentials behind `definitions`, once each. It does not look into a
/// `first-of`, since that needs only some of its members.
fn collect_stored<'d>(
    definitions: &mut dyn Iterator<Item = &'d Arc<Definition>>,
    seen: &mut BTreeSet<&'d str>,
    stored: &mut Vec<&'d Arc<Definition>>,
) {
    for definition in definitions {
        if !seen.insert(&definition.name) {
            continue;
        }
        match definition.source.storing() {
            Storing::Never if definition.policy.min_ttl.is_zero() => {
                collect_stored(&mut definition.parents(), seen, stored);
            }
            Storing::Never | Storing::Choice => {}
            _ => stored.push(definition),
        }
    }
}

/// The targets of the definitions, after those of the tokens that they die with. One whose key
/// cannot be computed is left for the output to report.
fn targets<'r>(
    request: &'r Request,
    definitions: &[&'r Arc<Definition>],
    demand: Demand,
) -> Vec<Target<'r>> {
    let target = |definition, demand| Target::new(request, definition, demand, &[]).ok();
    let own: Vec<Target> = definitions.iter().filter_map(|one| target(one, demand)).collect();
    let tokens = own
        .iter()
        .filter_map(|lease| target(serve::token_to_keep_alive(lease)?, demand.for_parent()));
    let mut all: Vec<Target> = tokens.collect();
    all.extend(own);
    let mut seen = BTreeSet::new();
    all.retain(|target| seen.insert(target.identity.slot.clone()));
    all
}

/// Sends one worker for all targets that are valid and due, and waits for it. A caller that must
/// verify them also waits for those that another caller's worker has.
fn refresh_in_one_worker(request: &Request, targets: &[Target]) {
    let entry = |target: &Target| request.view.read(&target.identity.slot);
    let is_due = |target: &&Target| {
        let phase = target.situation(&entry(target), Progress::default()).phase();
        matches!(phase, Phase::CheckDue | Phase::RefreshDue)
    };
    let due: Vec<&Target> = targets.iter().filter(is_due).collect();
    if due.len() < 2 {
        return;
    }
    let is_for_worker = |target: &Target, entry: &Entry| {
        let situation = target.situation(entry, Progress::default());
        situation.phase().is_usable() && matches!(situation.plan(), Plan::SendWorker(_))
    };
    let mut own = due.clone();
    own.retain(|target| is_for_worker(target, &entry(target)));
    own.retain(|target| match EntryLock::try_take(&request.view, &target.identity.slot) {
        Some(lock) if is_for_worker(target, &lock.entry) => worker::claim(request, lock),
        _ => false,
    });
    mutex::lock(&request.tried_early).extend(own.iter().map(|one| one.identity.slot.clone()));
    request.restart_wait();
    let wait = request.wait_deadline().since(request.now());
    if !own.is_empty() && !worker::start(&own, wait) {
        return;
    }

    let verify = due[0].demand.verify;
    let mut awaited = if verify { due } else { own };
    loop {
        request.view.drop_snapshot();
        let count = awaited.len();
        awaited.retain(|target| entry(target).claimed_at.is_some());
        // Each answer restarts the wait, so it runs out only when the issuers stop answering.
        if verify && awaited.len() < count {
            request.restart_wait();
        }
        if awaited.is_empty() || request.engine.host.is_cancelled() {
            return;
        }
        if request.now() >= request.wait_deadline() {
            return request.stop_waiting();
        }
        request.view.sleep(POLL);
    }
}

/// Obtains on threads those of `definitions` that have nothing to serve. A parent that several of
/// them need comes first.
fn obtain_missing(cx: &mut Context, definitions: &[&Arc<Definition>]) {
    let (request, demand) = (cx.request, cx.demand);
    let phase = |definition| {
        let target = Target::new(request, definition, demand, &[]).ok()?;
        Some(
            target
                .situation(&request.view.read(&target.identity.slot), Progress::default())
                .phase(),
        )
    };
    let mut missing = definitions.to_vec();
    missing
        .retain(|definition| matches!(phase(definition), Some(Phase::Missing | Phase::TooShort)));
    if missing.is_empty() {
        return;
    }
    let parents = shared_parents(&missing);
    let parent_demand = Demand { force: demand.force, ..Demand::default() }.for_parent();
    obtain_missing(&mut Context::for_output(request, parent_demand), &parents);

    // If a parent works only a few times, one thread could use it up while another still needs it.
    let has_limited_parent = parents.iter().any(|parent| {
        let Ok(target) = Target::new(request, parent, parent_demand, &[]) else { return false };
        let entry = request.view.read(&target.identity.slot);
        entry.credential.as_ref().is_some_and(|own| own.is_for_children_only)
    });
    let all_in_turn = missing.len() == 1 || has_limited_parent;
    // Only the calling thread may use the terminal, and any command may want it.
    let needs_terminal = |one: &Definition| request.has_person() && runs_command(one);
    // These share their parent's session, and would only queue for it in workers that nobody can stop.
    let shares_session = |one: &Definition| one.source.spends(&Fields::default());
    let (mut in_turn, together): (Vec<&Arc<Definition>>, Vec<_>) =
        missing.iter().partition(|one| all_in_turn || needs_terminal(one) || shares_session(one));
    let outcomes = request.side_by_side(&together, |definition| {
        Context::for_output(request, demand).shared_credential(definition)
    });
    for (definition, outcome) in together.into_iter().zip(outcomes) {
        match outcome {
            Err(error) if error.kind == Kind::LoginNeeded => in_turn.push(definition),
            outcome => cx.remember(definition, &outcome),
        }
    }
    // `cx` remembers the error, and reports it when the output uses that credential. The rest are
    // then not needed.
    let _ =
        in_turn.into_iter().try_for_each(|definition| cx.shared_credential(definition).map(drop));
}

/// The stored credentials that more than one of `children` is made from.
fn shared_parents<'d>(children: &[&'d Arc<Definition>]) -> Vec<&'d Arc<Definition>> {
    let (mut once, mut twice, mut shared) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
    for child in children {
        let mut parents = Vec::new();
        collect_stored(&mut child.parents(), &mut BTreeSet::new(), &mut parents);
        for parent in parents {
            if !once.insert(&parent.name) && twice.insert(&parent.name) {
                shared.push(parent);
            }
        }
    }
    shared
}

/// Whether a credential, or one of its ancestors, has a command among its values.
fn runs_command(definition: &Definition) -> bool {
    let mut values = definition.with_ancestors().into_iter().flat_map(|one| &one.values);
    values.any(|value| matches!(value, Value::Command { .. }))
}
