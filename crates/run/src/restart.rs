//! The command's variables at each start. A running command's cannot be changed, so one that is out
//! of date needs a restart.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use freshcred_core::engine::{Engine, OutputContext, Served};
use freshcred_core::{Demand, Digest, Force, Part, Result, Secret, Value, mutex};
use freshcred_protocols::env::Variable;

use crate::alarm::{Alarm, earliest_expiry};
use crate::frontend::Environment;
use crate::holdings::{Restarter, with_renewable_leases};
use crate::lifecycle::Event;
use crate::logins::LoginWait;
use crate::refresher::{Refresher, Sink};
use crate::scheduler::Task;
use crate::shared::{Message, Run};
use crate::variables::{self, Filled, Resolved, Variables, sources_of};

/// The name under which the run holds the variables' credentials.
const HOLDER: &str = "variables";

pub(crate) struct Starts {
    run: Arc<Run>,
    pub(crate) values: Variables,
    pub(crate) engine: Engine,
    /// What is asked of the credentials at a restart.
    demand: Demand,
    /// `--restart`.
    pub(crate) restarts: bool,
    /// The variables that are the same at each start, such as the paths of files. They win
    /// over the sets' own.
    pub(crate) fixed: OnceLock<Environment>,
    /// Those of the last start, if a borrower is to fetch them.
    pub(crate) lent: Mutex<Vec<Variable>>,
    /// The fields that `from` has last made variables of, each after its credential's name.
    exported: Mutex<BTreeSet<(String, String)>>,
    /// Goes up when the command stops and when it starts. A task for an earlier one is finished.
    generation: AtomicU64,
}

/// The task that obtains variables for a restart, and tries until it has them.
struct Replacement {
    starts: Arc<Starts>,
    step: Step,
    generation: u64,
    alarm: Alarm,
    login_wait: LoginWait,
    has_warned: bool,
}

enum Step {
    /// The command still runs. Check that there are variables for a new start before it is stopped.
    /// If there is an id, they must not use the credential with that id.
    Check(Option<Digest>),
    /// The command has ended. Stopping can take long, so the variables are obtained again.
    Provide,
    Done,
}

/// A variable with a secret that states no expiry, and so is read again now and then.
struct Watched {
    starts: Arc<Starts>,
    generation: u64,
    name: String,
    value: Value,
    /// What the command has. `None` once a restart has been asked for.
    text: Option<Secret>,
}

impl Starts {
    pub(crate) fn new(
        run: &Arc<Run>,
        values: Variables,
        demand: Demand,
        restarts: bool,
    ) -> Arc<Self> {
        Arc::new(Self {
            engine: run.registration.engine_for(HOLDER),
            run: Arc::clone(run),
            demand: Demand { force: Force::No, ..demand },
            fixed: OnceLock::new(),
            lent: Mutex::default(),
            exported: Mutex::default(),
            generation: AtomicU64::new(0),
            values,
            restarts,
        })
    }

    pub(crate) fn resolve(&self, cx: &mut OutputContext) -> Result<Resolved> {
        let resolved = self.values.resolve(cx)?;
        let secrets = resolved.iter().flat_map(|filled| &filled.variable.secrets);
        self.run.frontend.mask(&Vec::from_iter(secrets.cloned()))?;
        let field = |filled: &Filled| match &filled.value {
            Value::Credential { definition, part: Part::All(_) } => {
                Some((definition.name.clone(), filled.variable.name.clone()))
            }
            _ => None,
        };
        *mutex::lock(&self.exported) = resolved.iter().filter_map(field).collect();
        Ok(resolved)
    }

    pub(crate) fn is_exported_by_from(&self, credential: &str, field: &str) -> bool {
        mutex::lock(&self.exported).contains(&(credential.to_owned(), field.to_owned()))
    }

    /// Resolves the variables by themselves.
    pub(crate) fn obtain(&self) -> Result<Resolved> {
        let resolve = |cx: &mut OutputContext| {
            cx.prepare(self.values.values());
            self.resolve(cx)
        };
        with_renewable_leases(self.demand, |demand| self.engine.output(demand, resolve), sources_of)
    }

    /// Has the supervisor start the command with these variables, and keeps their credentials alive.
    pub(crate) fn provide(self: &Arc<Self>, resolved: Resolved) -> Result<()> {
        let (run, sources) = (&self.run, sources_of(&resolved));
        run.people.ensure_same(&sources)?;
        run.registration.hold_only(HOLDER, &sources);
        // Refreshing a session may end its token, which must wait unless a restart follows at once.
        let in_sessions =
            sources.iter().filter(|served| !self.restarts && !served.credential.renewable);
        let links = in_sessions.filter_map(|served| served.link.as_ref());
        run.registration.update(|note| note.exported = links.map(|link| link.id.clone()).collect());

        let mut environment = Environment::new();
        if run.record.get().is_some() {
            *mutex::lock(&self.lent) =
                resolved.iter().map(|filled| filled.variable.clone()).collect();
        } else {
            environment.extend(variables::texts(&resolved));
            environment.extend(self.fixed.get().cloned().unwrap_or_default());
        }
        let generation = self.generation.fetch_add(1, Ordering::SeqCst) + 1;
        run.host.stop_asking();
        if self.restarts {
            // First, so that the supervisor is running the command when a task asks for a restart.
            run.messages.post(Message::Prepared(Ok(environment)));
            return self.keep_until_restart(resolved, generation);
        }
        for Filled { variable, sources, .. } in resolved {
            sources
                .into_iter()
                .for_each(|served| run.holdings.keep_for(&variable.name, served, None));
        }
        // Whoever passes `--min-ttl` has said how long the run takes.
        if self.demand.min_ttl.is_zero() {
            run.holdings.warn_of_short_lives();
        }
        run.messages.post(Message::Prepared(Ok(environment)));
        Ok(())
    }

    /// Resolves the variables for one more borrower, and keeps their credentials alive.
    pub(crate) fn obtain_for_borrower(&self) -> Result<Vec<Variable>> {
        let resolved = self.obtain()?;
        self.run.people.ensure_same(&sources_of(&resolved))?;
        let keep = |Filled { variable, sources, .. }| {
            sources
                .into_iter()
                .for_each(|served| self.run.holdings.keep_for(&variable.name, served, None));
            variable
        };
        Ok(resolved.into_iter().map(keep).collect())
    }

    /// Asks for a restart once there are variables for one that do not use the credential whose
    /// id is `ending`.
    pub(crate) fn ask_for_restart(self: &Arc<Self>, ending: Option<Digest>) {
        self.add(Step::Check(ending));
    }

    /// Provides new variables, now that the command has stopped.
    pub(crate) fn provide_again(self: &Arc<Self>) {
        self.generation.fetch_add(1, Ordering::SeqCst);
        self.add(Step::Provide);
    }

    fn keep_until_restart(self: &Arc<Self>, resolved: Resolved, generation: u64) -> Result<()> {
        let starts = Arc::downgrade(self);
        let restarter: Restarter = Arc::new(move |id| {
            if let Some(starts) = starts.upgrade().filter(|starts| starts.is_at(generation)) {
                starts.ask_for_restart(Some(id));
            }
        });
        for Filled { variable, value, whole, sources } in resolved {
            for served in &sources {
                self.run.holdings.keep_for(&variable.name, served.clone(), Some(&restarter));
            }
            let may_change =
                |served: &Served| served.link.is_some() && served.credential.is_expiry_unstated;
            if sources.iter().any(may_change) {
                let (name, text) = (variable.name, Some(whole.clone()));
                let watched = Watched { starts: Arc::clone(self), generation, name, value, text };
                Refresher::new(&self.run, watched).start((whole, sources))?;
            }
        }
        Ok(())
    }

    fn is_at(&self, generation: u64) -> bool {
        self.generation.load(Ordering::SeqCst) == generation
    }

    fn add(self: &Arc<Self>, step: Step) {
        let mut alarm = Alarm::new(self.engine.host.clone());
        alarm.set_within(Duration::ZERO);
        let (starts, generation) = (Arc::clone(self), self.generation.load(Ordering::SeqCst));
        let login_wait = LoginWait::behind(self.values.values());
        self.run.scheduler.add(Replacement {
            starts,
            step,
            generation,
            alarm,
            login_wait,
            has_warned: false,
        });
    }
}

impl Replacement {
    fn try_once(&mut self) -> Result<()> {
        let (starts, run) = (Arc::clone(&self.starts), Arc::clone(&self.starts.run));
        let resolved = starts.obtain()?;
        let sources = sources_of(&resolved);
        run.people.ensure_same(&sources)?;
        if let Step::Check(Some(id)) = &self.step
            && sources.iter().any(|served| {
                let token = served.credential.dies_with.as_ref();
                served.credential.id == *id || token.is_some_and(|token| token.id == *id)
            })
        {
            let end = earliest_expiry(&sources).filter(|end| *end > starts.engine.now());
            self.alarm.retry(end);
            if end.is_none() {
                self.warn_once(
                    "a source gives the same credential again; check its input or its issuer",
                );
            }
            return Ok(());
        }
        match std::mem::replace(&mut self.step, Step::Done) {
            Step::Provide => {
                run.holdings.drop_variables();
                starts.provide(resolved)?;
            }
            _ if starts.is_at(self.generation) => {
                run.messages.post(Message::Event(Event::RestartWanted))
            }
            _ => {}
        }
        Ok(())
    }

    fn warn_once(&mut self, cause: impl std::fmt::Display) {
        let run = &self.starts.run;
        if !run.engine.host.is_cancelled() && !std::mem::replace(&mut self.has_warned, true) {
            run.warn(format_args!("the restart waits for new variables: {cause}"));
        }
    }
}

impl Task for Replacement {
    fn alarm(&self) -> &Alarm {
        &self.alarm
    }

    fn is_due(&self) -> bool {
        self.alarm.is_due() || self.login_wait.is_over(&self.starts.engine)
    }

    fn is_finished(&self) -> bool {
        matches!(self.step, Step::Done) || !self.starts.is_at(self.generation)
    }

    fn work(&mut self) {
        self.login_wait.begin_attempt(&self.starts.engine);
        let failure = self.try_once().err();
        self.login_wait.end_attempt(failure.as_ref());
        if let Some(error) = failure {
            self.alarm.retry(None);
            self.warn_once(format_args!("{error:#}"));
        }
    }
}

impl Sink for Watched {
    type Content = Secret;

    fn subject(&self) -> String {
        self.name.clone()
    }

    fn values(&self) -> Vec<Value> {
        vec![self.value.clone()]
    }

    fn resolve(&self, cx: &mut OutputContext) -> Result<Secret> {
        cx.value(&self.value)
    }

    fn deliver(&mut self, text: Secret, _: &[Served]) -> Result<()> {
        if !self.is_finished() && self.text.take_if(|given| *given != text).is_some() {
            self.starts.ask_for_restart(None);
        }
        Ok(())
    }

    fn is_finished(&self) -> bool {
        self.text.is_none() || !self.starts.is_at(self.generation)
    }
}
