//! Starts the command, passes signals on, and waits for it.

use std::io::{self, ErrorKind};
use std::process::{Child, Command, ExitStatus};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use freshcred_core::os::{self, Caught, Process, Signal, Witness};
use freshcred_core::{Error, Result, log};

use super::shared_run::{Environment, SharedRun};
use super::{CANNOT_RUN, FAILED, NOT_FOUND};
use crate::keepalive::fileset::Notify;

/// How long a command that is being restarted gets to end by itself.
const STOP_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) enum Event {
    Prepared(Result<Environment>),
    Caught(Caught),
    /// A file set has new files.
    Changed(Notify),
    Ended(io::Result<ExitStatus>),
}

pub(super) enum Ending {
    Exited(ExitStatus),
    /// Before the command started.
    Interrupted(Signal),
    Failed(u8),
}

pub(super) struct Supervisor {
    sender: Sender<Event>,
    events: Receiver<Event>,
    /// The first fatal signal, known at once, whereas its event waits for the witness.
    interruption: Arc<OnceLock<Signal>>,
}

impl Supervisor {
    pub(super) fn new(witness: &mut Witness) -> io::Result<Self> {
        let (sender, events) = mpsc::channel();
        let signals = sender.clone();
        let interruption = witness.catch(move |caught| _ = signals.send(Event::Caught(caught)))?;
        Ok(Self { sender, events, interruption })
    }

    pub(super) fn sender(&self) -> Sender<Event> {
        self.sender.clone()
    }

    pub(super) fn run(&self, command: &mut Command, run: &SharedRun) -> Ending {
        if let Err(ending) = self.prepare(command) {
            return ending;
        }
        loop {
            match self.supervise(command, run) {
                Ok(Some(status)) => return Ending::Exited(status),
                Ok(None) => {}
                Err(ending) => return ending,
            }
        }
    }

    /// Lets a signal end the process during revocation, which can take long in an outage.
    pub(super) fn exit_on_next_signal(self) {
        let now = Instant::now();
        // Without the thread, the revocation runs to its end.
        let _ = os::start_thread(move || {
            // An impatient second Ctrl-C must not stop a revocation that is going well.
            thread::sleep(Duration::from_secs(1));
            for event in self.events {
                if let Event::Caught(caught) = event
                    && caught.signal.is_fatal()
                    && caught.at > now + os::SIGNAL_GRACE
                {
                    log::warn("revocation was interrupted; `freshcred prune` finishes it");
                    std::process::exit(caught.signal.exit_code().into());
                }
            }
        });
    }

    fn prepare(&self, command: &mut Command) -> Result<(), Ending> {
        let prepared = loop {
            let event = self.next();
            if let Some(signal) = self.interruption.get() {
                return Err(Ending::Interrupted(*signal));
            }
            // Any other event is a signal such as WINCH, with no command yet to get it.
            if let Event::Prepared(prepared) = event {
                break prepared;
            }
        };
        let environment = prepared.map_err(|error| failed(&error, FAILED))?;
        command.envs(environment);
        Ok(())
    }

    /// Runs the command once. `None` if it ended for a restart.
    fn supervise(
        &self,
        command: &mut Command,
        run: &SharedRun,
    ) -> Result<Option<ExitStatus>, Ending> {
        let (pid, started) = (self.start(command, run)?, Instant::now());
        let (mut kill_at, mut is_restarting, mut is_told_to_stop) = (None::<Instant>, false, false);
        loop {
            let event = match kill_at {
                Some(at) => {
                    self.events.recv_timeout(at.saturating_duration_since(Instant::now())).ok()
                }
                None => Some(self.next()),
            };
            match event {
                None => (kill_at, _) = (None, Signal::KILL.send(pid)),
                Some(Event::Caught(caught)) => {
                    is_told_to_stop |= caught.signal.means_stop();
                    // One that came before the command existed has not reached it.
                    Caught { is_shared: caught.is_shared && caught.at > started, ..caught }
                        .pass_on(pid);
                }
                Some(Event::Changed(Notify::Signal(signal))) => drop(signal.send(pid)),
                Some(Event::Changed(Notify::Restart)) if !is_restarting && !is_told_to_stop => {
                    (is_restarting, kill_at) = (true, Some(Instant::now() + STOP_TIMEOUT));
                    let _ = Signal::TERM.send(pid);
                }
                Some(Event::Ended(Ok(status))) => {
                    // A Ctrl-C may have ended it before its own event has come.
                    is_told_to_stop |=
                        self.interruption.get().is_some_and(|first| first.means_stop());
                    return Ok((!is_restarting || is_told_to_stop).then_some(status));
                }
                Some(Event::Ended(Err(error))) => {
                    let error = Error::other(format!("cannot wait for the command: {error}"));
                    return Err(failed(&error, FAILED));
                }
                Some(Event::Prepared(_) | Event::Changed(Notify::Restart)) => {}
            }
        }
    }

    fn start(&self, command: &mut Command, run: &SharedRun) -> Result<u32, Ending> {
        // The thread comes first, so that no command runs with nobody to wait for it.
        let ((started, children), sender) = (mpsc::channel::<Child>(), self.sender());
        os::start_thread(move || {
            if let Ok(mut child) = children.recv() {
                let _ = sender.send(Event::Ended(child.wait()));
            }
        })
        .map_err(|error| failed(&Error::other(error.to_string()), FAILED))?;
        let child = command.spawn().map_err(|error| {
            let code = if error.kind() == ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN };
            let error = Error::io("run", command.get_program().as_ref(), &error);
            failed(&error.hint("check the command after `--`"), code)
        })?;
        let pid = child.id();
        run.with(|run| run.update(|note| note.command = Process::find(pid)));
        let _ = started.send(child);
        Ok(pid)
    }

    fn next(&self) -> Event {
        self.events.recv().expect("this holds a sender")
    }
}

impl Ending {
    pub(super) fn exit_code(self) -> u8 {
        match self {
            Self::Exited(status) => os::exit_code(status),
            Self::Interrupted(signal) => signal.exit_code(),
            Self::Failed(code) => code,
        }
    }
}

fn failed(error: &Error, code: u8) -> Ending {
    log::error(error);
    Ending::Failed(code)
}
