//! `on_approval`. Each approval begins another run in this process, with a scope of its own. That run
//! lends the one credential for the approved time, and then revokes all that it has obtained.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use freshcred_core::engine::Engine;
use freshcred_core::engine::approvals::Asking;
use freshcred_core::history::Refusal;
use freshcred_core::shell;
use freshcred_core::{Definition, Error, Result, Timestamp, mutex};

use super::{Borrower, Loan, Terms};
use crate::lifecycle::Event;
use crate::no_command::NoCommand;
use crate::shared::{Message, Run};
use crate::supervisor::supervise;
use crate::wiring::Wiring;

/// For how long a credential with no `confirm` is lent.
const USUAL_SPAN: Duration = Duration::from_secs(900);

const LONGEST_WAIT: Duration = Duration::from_secs(3600);
const POLL: Duration = Duration::from_millis(50);

/// Clients try a failed helper again at once. After a no, they are refused with no new question.
const PAUSE_AFTER_NO: Duration = Duration::from_secs(10);

pub(super) struct Grants {
    by_name: BTreeMap<String, (Arc<Definition>, Mutex<Latest>)>,
    /// Each borrower's wait and each approved run has a clone.
    at_work: Arc<()>,
}

#[derive(Default)]
struct Latest {
    request: Weak<Request>,
    is_denied_until: Timestamp,
}

/// One question to the person, and the run that follows a yes. All borrowers that wait share it, and
/// it is withdrawn when the last of them gives up.
#[derive(Default)]
struct Request {
    asking: OnceLock<Result<Arc<Asking>>>,
    is_taken_up: AtomicBool,
    run: OnceLock<Arc<Run>>,
    /// Its run has been ready to lend, or has failed.
    has_started: AtomicBool,
}

impl Grants {
    pub(super) fn new(definitions: &[Arc<Definition>]) -> Self {
        let mut by_name = BTreeMap::new();
        by_name.extend(
            definitions.iter().map(|one| (one.name.clone(), (Arc::clone(one), Mutex::default()))),
        );
        Self { by_name, at_work: Arc::default() }
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    pub(super) fn current(&self, name: &str) -> Option<Arc<Loan>> {
        let request = mutex::lock(&self.by_name.get(name)?.1).request.upgrade();
        request?.loan()
    }

    pub(super) fn all_current(&self) -> impl Iterator<Item = Arc<Loan>> {
        self.by_name.keys().filter_map(|name| self.current(name))
    }

    /// Asks the person, unless they have approved `name` already.
    pub(super) fn wait_for(
        outer: &Arc<Loan>,
        name: &str,
        timeout: Option<Duration>,
        is_wanted: &dyn Fn() -> bool,
    ) -> Result<Arc<Loan>> {
        let (grants, engine) = (&outer.lending.grants, &outer.run.engine);
        let ((definition, latest), _at_work) = (&grants.by_name[name], Arc::clone(&grants.at_work));
        let denied = || {
            outer.record.note_refusal(name, Refusal::Denied);
            Error::refused("its owner has denied the request")
                .hint("go on without it, or ask them why")
        };
        if engine.now() < mutex::lock(latest).is_denied_until {
            return Err(denied());
        }
        outer.ensure_open()?;
        let (request, began) = (join_or_ask(outer, definition, latest), engine.host.now());
        let timeout = timeout.unwrap_or(Engine::DEFAULT_TIMEOUT).min(LONGEST_WAIT);
        loop {
            outer.ensure_open()?;
            if request.has_started.load(Ordering::SeqCst) {
                let failure = || outer.run.for_command(Error::unavailable(""));
                return request.loan().ok_or_else(failure);
            }
            let asking = request.asking.get().map(Result::as_ref).transpose();
            match asking
                .map_err(|error| outer.hide(error.clone()))?
                .and_then(|asking| asking.answer())
            {
                _ if request.is_taken_up.load(Ordering::SeqCst) => {}
                Some(Duration::ZERO) => {
                    mutex::lock(latest).is_denied_until = engine.now() + PAUSE_AFTER_NO;
                    return Err(denied());
                }
                Some(span) => start(outer, definition, &request, span),
                None if !is_wanted() || engine.host.elapsed(began) >= timeout => {
                    outer.record.note_refusal(name, Refusal::Unanswered);
                    return Err(Error::login_needed(name, "nobody has approved it in time").hint(format!(
                        "ask again with a longer --timeout, and have its owner run `freshcred approve {}` meanwhile", shell::last_word(name)
                    )));
                }
                None => {}
            }
            engine.host.sleep(POLL);
        }
    }

    pub(super) fn end_approved(&self, run: &Run) {
        for (_, latest) in self.by_name.values() {
            let latest = mutex::lock(latest).request.clone();
            let approved = || latest.upgrade().filter(|one| one.is_taken_up.load(Ordering::SeqCst));
            while let Some(inner) = approved().map(|request| request.run.get().cloned()) {
                inner.inspect(|inner| inner.messages.post(Message::Event(Event::TimeUp)));
                run.engine.host.sleep(POLL);
            }
        }
    }

    pub(super) fn end_all(&self, run: &Run) {
        while Arc::strong_count(&self.at_work) > 1 {
            self.end_approved(run);
            run.engine.host.sleep(POLL);
        }
    }
}

impl Request {
    fn loan(&self) -> Option<Arc<Loan>> {
        self.run.get()?.loan().filter(|loan| loan.ensure_open().is_ok())
    }
}

fn join_or_ask(outer: &Loan, definition: &Definition, latest: &Mutex<Latest>) -> Arc<Request> {
    let is_over =
        |request: &Request| request.has_started.load(Ordering::SeqCst) && request.loan().is_none();
    let mut latest = mutex::lock(latest);
    let known = latest.request.upgrade();
    if let Some(request) = known.as_ref().filter(|request| !is_over(request)) {
        return Arc::clone(request);
    }
    let request = Arc::<Request>::default();
    latest.request = Arc::downgrade(&request);
    drop(latest);

    let name = &definition.name;
    let span = definition.guards().filter_map(|guard| guard.policy.confirm).min();
    let asker = &outer.lending.terms.description;
    let _ = request.asking.set(
        Asking::begin(&outer.run.engine, name, asker, span.unwrap_or(USUAL_SPAN)).map(Arc::new),
    );
    outer.record.announce_request(name);
    request
}

/// Begins the run for an approved request, unless another borrower's wait has.
fn start(outer: &Arc<Loan>, definition: &Arc<Definition>, request: &Arc<Request>, span: Duration) {
    if request.is_taken_up.swap(true, Ordering::SeqCst) {
        return;
    }
    let (loan, definition, own) = (Arc::clone(outer), Arc::clone(definition), Arc::clone(request));
    let (at_work, began) = (Arc::clone(&outer.lending.grants.at_work), outer.run.engine.host.now());
    let started = outer.run.threads.start(Box::new(move || {
        let left = span.saturating_sub(loan.run.engine.host.elapsed(began));
        if let Err(error) = lend(&loan, &definition, &own, left) {
            loan.run.frontend.explain(&error);
        }
        own.has_started.store(true, Ordering::SeqCst);
        // The request's note goes before the outer run can end.
        drop(own);
        drop(at_work);
    }));
    if started.is_err() {
        request.has_started.store(true, Ordering::SeqCst);
    }
}

fn lend(
    outer: &Arc<Loan>,
    definition: &Arc<Definition>,
    request: &Request,
    span: Duration,
) -> Result<()> {
    let Run { engine, threads, frontend, .. } = &*outer.run;
    let (mut plan, own) = (frontend.plan_for(definition)?, Arc::clone(definition));
    let for_get = move |wiring: &mut Wiring| {
        if !wiring.on_socket.contains_key(&own.name) {
            let supply = wiring.supply(&own, None, |_, _| Ok(()))?;
            wiring.serve_on_socket(supply);
        }
        Ok(())
    };
    plan.refreshing.push((vec![Arc::clone(definition)], Box::new(for_get)));
    let approval = request.asking.get().and_then(|asking| asking.as_ref().ok());
    plan.lending = Some(Terms {
        sets: vec![definition.name.clone()],
        borrower: Borrower::OfLoan(
            Arc::clone(outer),
            approval.map(Arc::downgrade).unwrap_or_default(),
        ),
        limit: Some(span),
        ..Terms::default()
    });
    let run =
        Run::begin(&engine.without_confirm(), true, Arc::clone(threads), Arc::clone(frontend))?;
    let _ = run.record.set(Arc::clone(&outer.record));
    let _ = request.run.set(Arc::clone(&run));
    let on_start = || {
        request.has_started.store(true, Ordering::SeqCst);
        Ok(())
    };
    supervise(&run, plan, &mut NoCommand::new(&run, &on_start)).map(drop)
}
