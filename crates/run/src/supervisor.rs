//! Takes the steps that the [`Stage`] of a run decides. Its thread looks after the command and its
//! signals and never waits for an issuer, so that nothing can hold those up.

use std::sync::Arc;
use std::time::Duration;

use freshcred_core::os::{Exit, Notice, Signal};
use freshcred_core::{Clock as _, Host as _, Kind, Result, maintenance, mutex};

use crate::frontend::{Command, Environment};
use crate::lend::Record;
use crate::lifecycle::{Action, Event, FAILED, Stage};
use crate::prepare::{self, Plan};
use crate::restart::Starts;
use crate::scheduler::SchedulerHandle;
use crate::shared::{Message, Run};
use crate::threads;

/// How long work on credentials gets to finish at the end of a run.
const GRACE_PERIOD: Duration = Duration::from_secs(2);

/// How often the descendants of a command that is stopping are looked for.
const POLL: Duration = Duration::from_millis(50);

struct Supervisor<'a> {
    run: &'a Arc<Run>,
    command: &'a mut dyn Command,
    starts: Arc<Starts>,
    scheduler: Option<SchedulerHandle>,
    stage: Stage,
    /// The variables for the next start.
    environment: Environment,
}

/// Carries a run out, from its first credential to its revocation.
pub fn supervise(run: &Arc<Run>, plan: Plan, command: &mut dyn Command) -> Result<Exit> {
    if plan.lending.is_some() {
        run.record.get_or_init(|| Record::new(&run.engine));
    }
    let starts = Starts::new(run, plan.variables.clone(), plan.demand, plan.restarts);
    let (shared, first_start) = (Arc::clone(run), Arc::clone(&starts));
    let scheduler = run.scheduler.start(move || {
        let failure = prepare::prepare(&shared, plan, &first_start).err();
        failure.map(|error| shared.messages.post(Message::Prepared(Err(error)))).is_none()
    });
    let mut supervisor = Supervisor {
        scheduler: Some(scheduler.inspect_err(|_| run.registration.end())?),
        stage: Stage::Starting,
        environment: Environment::new(),
        run,
        command,
        starts,
    };
    if let Err(error) = supervisor.command.get_ready() {
        run.frontend.explain(&error);
        supervisor.step(Event::Failed(FAILED));
    }
    loop {
        if let Stage::Ended(exit) = supervisor.stage {
            run.registration.end();
            return Ok(exit);
        }
        if let Some(event) = supervisor.next_event() {
            supervisor.step(event);
        }
    }
}

impl Supervisor<'_> {
    fn next_event(&mut self) -> Option<Event> {
        let is_stopping = matches!(self.stage, Stage::Stopping { .. });
        let left = self.stage.deadline().map(|at| at.saturating_sub(self.now()));
        if left == Some(Duration::ZERO) {
            return Some(Event::Deadline);
        }
        let limit = if is_stopping { left.map(|left| left.min(POLL)) } else { left };
        match self.run.messages.take(limit) {
            Some(Message::Event(event)) => return Some(event),
            Some(Message::Notice(Notice::Signal(signal))) => return Some(Event::Signal(signal)),
            Some(Message::Prepared(Ok(environment))) => {
                self.environment = environment;
                return Some(Event::Prepared);
            }
            // Ctrl-C at a prompt comes as a key, and not as a signal.
            Some(Message::Prepared(Err(error)))
                if error.kind == Kind::Cancelled || self.run.host.is_cancelled() =>
            {
                return (self.stage == Stage::Starting).then_some(Event::Signal(Signal::INT));
            }
            Some(Message::Prepared(Err(error))) => {
                self.run.frontend.explain(&error);
                return Some(Event::Failed(FAILED));
            }
            Some(Message::Notice(Notice::Caught(caught))) => self.command.pass_on(caught),
            Some(Message::Notify(signal)) => self.command.signal(signal),
            Some(Message::Notice(Notice::ChildChanged)) | None => {
                return self.command.poll().map(Event::Exited);
            }
        }
        None
    }

    fn step(&mut self, event: Event) {
        let action;
        (self.stage, action) = self.stage.next(event, self.now());
        match action {
            Some(Action::Start) => match self.command.start(&self.environment) {
                Ok(process) => self.run.registration.update(|note| note.command = process),
                Err(code) => self.step(Event::Failed(code)),
            },
            Some(Action::Stop) => self.command.stop(),
            Some(Action::SignalTree(signal)) => self.command.signal_tree(signal),
            Some(Action::PrepareAgain) => self.starts.provide_again(),
            Some(Action::Finish) => self.finish(),
            Some(Action::GiveUp) => {
                self.run.warn("revocation was interrupted; `freshcred prune` finishes it");
                self.command.leave_cleanup();
            }
            Some(Action::Warn(warning)) => self.run.warn(warning),
            None => {}
        }
    }

    fn finish(&mut self) {
        let (run, scheduler) = (Arc::clone(self.run), self.scheduler.take());
        run.host.cancel();
        // Nothing that the command has left behind can use these.
        run.folder.close();
        mutex::lock(&run.listeners).clear();
        let loan = mutex::lock(&run.loan).take();
        let has_signal = matches!(self.stage, Stage::Ending { exit: Exit::Signal(_), .. });
        let may_take_long = run.scope().is_private() || run.host.is_minting();
        let work = move || {
            if !run.scope().is_private() && !has_signal {
                run.host.leave_checks_to_workers();
            }
            loan.iter().for_each(|loan| loan.end_grants());
            let mut has_revoked_all = end(&run, scheduler);
            if let Some(record) = run.record.get().filter(|record| record.is_of(&run)) {
                has_revoked_all &= record.finish(&*run.frontend);
            }
            run.messages.post(Message::Event(Event::Finished { has_revoked_all }));
        };
        if may_take_long { threads::start_or_do(&*self.run.threads, work) } else { work() }
    }

    fn now(&self) -> Duration {
        Duration::from_millis(self.run.host.now().boot.unsigned_abs())
    }
}

/// Waits for the work that could not be cancelled, and revokes. Returns false if the run was to
/// revoke its scope, and something in that is still valid.
fn end(run: &Run, scheduler: Option<SchedulerHandle>) -> bool {
    let has_all_records = run.host.wait_for_mints(GRACE_PERIOD);
    if !run.scope().is_private() {
        return true;
    }
    if !has_all_records {
        run.host.say("waiting for an issuer's answer, so that it can be revoked");
        // Each request has its own time limit.
        run.host.wait_for_mints(Duration::MAX);
    }
    scheduler.into_iter().for_each(|scheduler| scheduler.end(GRACE_PERIOD));
    let (engine, mut is_complete) = (run.host.engine_for_revocation(), true);
    run.frontend.with_config(&mut |lookup| {
        if let Some(mut outcome) = maintenance::end_run(&engine, &run.registration, lookup) {
            outcome.omit_unrevocable_parents();
            is_complete = outcome.is_complete();
            run.record.get().inspect(|record| record.note_revocation(&outcome));
            run.frontend.report(outcome, lookup);
        }
    });
    // It may have obtained something while the rest was being revoked.
    if is_complete && run.revokes && maintenance::has_run(&engine, run.scope()) {
        run.warn("a run inside this one is still going, and revokes the rest when it ends");
        return false;
    }
    is_complete || !run.revokes
}
