//! The command, as a child process.

use std::io::ErrorKind;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use freshcred_core::os::{self, Caught, Exit, Notice, Process, Signal, Supervised, Witness};
use freshcred_core::{Error, VariableName, log};
use freshcred_run::{Environment, FAILED, Run};

use super::no_proxy::keep_loopback_from_proxies;
use super::startup::StartupHook;
use crate::app::outer_proxy::{Proxy, RECORD};
use crate::app::{EngineSettings, WORKER_FLAG, witness};
use crate::commands::active_sets::{ActiveSets, Incoming};

/// The exit codes that env(1) uses: the command cannot be run; it does not exist.
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

pub(super) struct Child {
    command: Command,
    role: Role,
    has_listener: bool,
    running: Option<Supervised>,
    /// The names of the variables of its last start.
    given: Vec<String>,
    watch: Watch,
    /// What to do if it cannot be run.
    pub(super) hint: &'static str,
}

pub(super) enum Role {
    /// It is given the sets. This has what changes its environment, until its first start.
    Given(Option<Box<FirstStart>>),
    /// It starts a borrower. If the run is killed, the loan is revoked without waiting for it.
    Ssh,
    Sandbox,
}

/// What changes the command's environment at its first start. It keeps those changes at a restart.
pub(super) struct FirstStart {
    pub(super) active: ActiveSets,
    pub(super) incoming: Incoming,
    pub(super) hook: Option<StartupHook>,
    pub(super) has_listener: bool,
}

/// Tells a run of its signals, and has a witness clean up if the run is killed.
pub(super) struct Watch {
    run: Weak<Run>,
    pub(super) witness: Witness,
    cache: witness::Message,
    /// The run has had Ctrl-C.
    was_interrupted: Arc<AtomicBool>,
}

impl Watch {
    pub(super) fn new(run: &Arc<Run>, settings: EngineSettings) -> Result<Self, Error> {
        let (run, was_interrupted) = (Arc::downgrade(run), Arc::<AtomicBool>::default());
        let (noticing, interrupted) = (run.clone(), Arc::clone(&was_interrupted));
        let witness = Witness::new(move |notice| {
            interrupted.fetch_or(matches!(notice, Notice::Signal(Signal::INT)), Ordering::SeqCst);
            noticing.upgrade().inspect(|run| run.notice(notice));
        });
        let (witness, cache) = (witness.map_err(cannot_watch)?, witness::Message::Cache(settings));
        // A suspended run could not revoke them when their time is over.
        let lender = run.clone();
        let end_approvals = move || {
            lender.upgrade().and_then(|run| run.loan()).inspect(|loan| loan.end_approvals());
        };
        let _ = os::BEFORE_SUSPEND.set(Box::new(end_approvals));
        Ok(Self { run, witness, cache, was_interrupted })
    }

    pub(super) fn start(&mut self) -> Result<(), Error> {
        self.witness.start(witness::FLAG).map_err(cannot_watch)?;
        self.cache.send(&mut self.witness);
        Ok(())
    }
}

impl Child {
    pub(super) fn new(command: Command, role: Role, watch: Watch) -> Self {
        let has_listener = matches!(&role, Role::Given(Some(first)) if first.has_listener);
        Self {
            command,
            role,
            has_listener,
            running: None,
            given: Vec::new(),
            watch,
            hint: "check the command after `--`",
        }
    }
}

fn cannot_watch(error: std::io::Error) -> Error {
    Error::other(format!("cannot watch for signals: {error}"))
}

impl FirstStart {
    fn apply(self, command: &mut Command, given: &Environment) -> Result<(), Error> {
        let Self { mut active, mut incoming, hook, has_listener } = self;
        let proxy = given.get(RECORD).and_then(|json| Proxy::parse(json.to_str()?));
        let of_proxy =
            proxy.into_iter().flat_map(|proxy| proxy.changed.into_keys().chain([RECORD.into()]));
        let of_proxy = of_proxy.map(VariableName::from);
        incoming.of_proxy = of_proxy.filter(|name| !incoming.values.contains_key(name)).collect();
        let texts = given
            .iter()
            .map(|(name, value)| (name.as_str().into(), value.to_str().map(str::to_owned)));
        incoming.values = texts.collect();
        active.enter(&incoming, false)?.apply_to(command);
        if let Some(hook) = hook {
            hook.install(command, incoming, given, has_listener);
        }
        Ok(())
    }
}

impl freshcred_run::Command for Child {
    fn get_ready(&mut self) -> Result<(), Error> {
        self.watch.start()
    }

    fn start(&mut self, variables: &Environment) -> Result<Option<Process>, u8> {
        // A secret may have lost a field since the last start.
        let last = std::mem::replace(&mut self.given, variables.keys().cloned().collect());
        last.iter().for_each(|name| _ = self.command.env_remove(name));
        let (command, run) = (self.command.envs(variables), self.watch.run.clone());
        if let Role::Given(first_start) = &mut self.role
            && let Some(first_start) = first_start.take()
        {
            first_start.apply(command, variables).inspect_err(log::error).map_err(|_| FAILED)?;
        }
        if self.has_listener {
            keep_loopback_from_proxies(command);
        }
        os::reserve_terminal();
        // A worker that the command has sent may be spending a refresh token.
        let is_worker =
            |arguments: &[String]| arguments.get(1).is_some_and(|word| word == WORKER_FLAG);
        let on_change = move || _ = run.upgrade().inspect(|run| run.notice(Notice::ChildChanged));
        let mut running = Supervised::spawn(command, is_worker, on_change).map_err(|error| {
            let failure = Error::io("run", command.get_program().as_ref(), &error);
            log::error(&failure.hint(self.hint));
            if error.kind() == ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN }
        })?;
        running.is_sandbox = matches!(self.role, Role::Sandbox);
        if running.is_sandbox {
            os::sandbox::ignore_terminal_stops();
        }
        let process =
            self.running.insert(running).process().filter(|_| matches!(self.role, Role::Given(_)));
        process
            .inspect(|process| witness::Message::Command(*process).send(&mut self.watch.witness));
        Ok(process)
    }

    fn signal(&mut self, signal: Signal) {
        self.running.iter().for_each(|running| running.signal(signal));
    }

    fn pass_on(&mut self, caught: Caught) {
        match &self.running {
            Some(running) => running.pass_on(caught),
            None if caught.is_outdated() => {}
            None if caught.signal == Signal::SUSPEND && os::terminal().is_some() => os::suspend(),
            None => {}
        }
    }

    fn stop(&mut self) {
        self.running.iter_mut().for_each(Supervised::stop);
    }

    fn signal_tree(&mut self, signal: Signal) {
        self.running.iter_mut().for_each(|running| running.signal_tree(signal));
    }

    fn leave_cleanup(&mut self) {
        self.watch.witness.leave();
    }

    fn poll(&mut self) -> Option<Exit> {
        let exit = self.running.as_mut()?.poll().unwrap_or_else(|error| {
            log::error(&Error::other(format!("cannot wait for the command: {error}")));
            Some(Exit::Code(FAILED))
        });
        let exit = exit.inspect(|_| self.running = None)?;
        if !matches!(self.role, Role::Sandbox) {
            return Some(exit);
        }
        os::sandbox::take_terminal_back();
        // bubblewrap turns a signal into a code, and a script stops only if its command died of Ctrl-C.
        let is_ctrl_c =
            exit == Exit::Code(130) && self.watch.was_interrupted.load(Ordering::SeqCst);
        Some(if is_ctrl_c { Exit::Signal(Signal::INT) } else { exit })
    }
}
