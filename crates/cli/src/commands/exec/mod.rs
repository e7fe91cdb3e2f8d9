//! `freshcred exec`. The main thread looks after the command and its signals, so that nothing
//! that waits for an issuer can hold those up; a second thread looks after the credentials.

mod keeper;
mod loan;

use std::ffi::OsString;
use std::io::ErrorKind;
use std::process::{Command, ExitStatus};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use clap::Args;
use freshcred_core::engine::Engine;
use freshcred_core::os::{self, Caught, Process, Signal, Witness};
use freshcred_core::{Error, Result, log, text};

use self::keeper::{Environment, Keeper, SharedRun};
use super::revoke;
use crate::app::{self, App, Inputs};
use crate::envset::EnvSet;
use crate::options::{Common, Serving};
use crate::outcome::Reply;

/// As the only argument, makes `freshcred` a [`Witness`].
pub(crate) const WITNESS_FLAG: &str = "--signal-witness";

/// The codes of `env`: freshcred failed; the command cannot be run; it does not exist.
pub(crate) const FAILED: u8 = 125;
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

/// How long an interrupted set-up gets to finish a mint, so that it can be revoked.
const LAST_CALL: Duration = Duration::from_secs(2);

/// Run a command with sets of variables, and keep them alive until it ends
#[derive(Args)]
#[command(after_help = "\
Examples:
  freshcred exec deploy --revoke -- terraform apply
  freshcred exec deploy --min-ttl 30m --unset 'VAULT_SECRET_*' -- ./release.sh")]
pub(crate) struct Exec {
    /// Env sets of the config; a later one overrides an earlier
    #[arg(value_name = "SET")]
    sets: Vec<String>,
    /// Use a private scope, and revoke everything in it at the end
    #[arg(long)]
    revoke: bool,
    /// Keep inherited variables from the command; * is a wildcard
    #[arg(long, value_name = "GLOB")]
    unset: Vec<String>,
    #[command(flatten)]
    serving: Serving,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

enum Event {
    Prepared(Result<Environment>),
    Caught(Caught),
    Ended(std::io::Result<ExitStatus>),
}

enum Ending {
    Exited(ExitStatus),
    /// Before the command started.
    Interrupted(Signal),
    Failed(u8),
}

impl Exec {
    pub(crate) fn run(self, common: Common) -> Result<Reply> {
        let no_signals = |error| Error::other(format!("cannot watch for signals: {error}"));
        let mut witness = Witness::start(WITNESS_FLAG).map_err(no_signals)?;
        let inputs = Inputs::load(common)?;
        let app = inputs.open(self.serving.interactive()?)?;
        let set = EnvSet::read(&app.catalog, &self.sets)?;
        let (run, engine) = app.engine.begin_run(self.revoke)?;
        let mut command = self.command(&inputs, &set, &engine)?;

        let (sender, events) = mpsc::channel();
        let signals = sender.clone();
        witness
            .catch(move |caught| drop(signals.send(Event::Caught(caught))))
            .map_err(no_signals)?;
        let run: SharedRun = Arc::new(Mutex::new(Some(run)));
        let keeper = Keeper::new(engine.clone(), set, Arc::clone(&run))
            .start(self.serving.verified_demand(), sender.clone());

        let ending = supervise(&mut command, &run, &sender, &events);
        let is_interrupted = matches!(ending, Ending::Interrupted(_));
        let has_stopped = keeper.stop(if !self.revoke {
            Duration::ZERO
        } else if is_interrupted {
            LAST_CALL
        } else {
            engine.timeout()
        });
        keeper::with_run(&run, Option::take);
        if self.revoke {
            // Revocation can take long in an outage, and `prune` can finish it.
            thread::spawn(move || give_up_on_signal(&events));
            // The keeper may be waiting for a person, with a lock that it will never free.
            let timeout = if has_stopped { engine.timeout } else { Some(LAST_CALL) };
            revoke_run(&App { engine: Engine { timeout, ..engine }, ..app });
        }
        drop(witness);
        let code = match ending {
            Ending::Exited(status) => os::exit_code(status),
            Ending::Interrupted(signal) => signal.exit_code(),
            Ending::Failed(code) => code,
        };
        Ok(Reply { code, ..Reply::default() })
    }

    /// The command, with all of its environment but the sets' variables.
    fn command(&self, inputs: &Inputs, set: &EnvSet, engine: &Engine) -> Result<Command> {
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        for (name, _) in os::vars() {
            if self
                .unset
                .iter()
                .chain(&set.unset)
                .any(|pattern| text::glob(pattern, &name.to_string_lossy()))
            {
                command.env_remove(name);
            }
        }
        // So that kubectl and vault inside the run use the same config, cache and scope.
        let options = &inputs.options;
        for (name, path) in
            [("FRESHCRED_CONFIG", &options.config), ("FRESHCRED_CACHE_DIR", &options.cache_dir)]
        {
            command.envs(path.as_deref().map(app::from_user).transpose()?.map(|path| (name, path)));
        }
        let scope = if self.revoke { Some(engine.scope.path()) } else { options.scope.as_deref() };
        command.envs(scope.map(|scope| ("FRESHCRED_SCOPE", scope)));
        Ok(command)
    }
}

fn supervise(
    command: &mut Command,
    run: &SharedRun,
    sender: &Sender<Event>,
    events: &Receiver<Event>,
) -> Ending {
    let failed = |error: Error, code| {
        log::error(&error);
        Ending::Failed(code)
    };
    let mut pid = None;
    loop {
        match events.recv().expect("the caller has a sender") {
            Event::Prepared(Err(error)) => return failed(error, FAILED),
            Event::Prepared(Ok(environment)) => {
                let mut child = match command
                    .envs(environment.iter().map(|(name, value)| (name, value.expose())))
                    .spawn()
                {
                    Ok(child) => child,
                    Err(error) => {
                        let code = if error.kind() == ErrorKind::NotFound {
                            NOT_FOUND
                        } else {
                            CANNOT_RUN
                        };
                        return failed(
                            Error::io("run", command.get_program().as_ref(), &error)
                                .hint("check the command after `--`"),
                            code,
                        );
                    }
                };
                pid = Some(child.id());
                keeper::with_run(run, |run| {
                    run.iter_mut()
                        .for_each(|run| run.update(|note| note.command = Process::find(child.id())))
                });
                let sender = sender.clone();
                thread::spawn(move || sender.send(Event::Ended(child.wait())));
            }
            Event::Caught(caught) => match pid {
                Some(pid) => caught.pass_on(pid),
                None => return Ending::Interrupted(caught.signal),
            },
            Event::Ended(Ok(status)) => return Ending::Exited(status),
            Event::Ended(Err(error)) => {
                return failed(
                    Error::other(format!("cannot wait for the command: {error}")),
                    FAILED,
                );
            }
        }
    }
}

/// The signal that ended the command may still be on its way here, so only a later one counts.
fn give_up_on_signal(events: &Receiver<Event>) {
    thread::sleep(LAST_CALL);
    events.try_iter().for_each(drop);
    if let Some(caught) = events
        .iter()
        .find_map(|event| if let Event::Caught(caught) = event { Some(caught) } else { None })
    {
        log::warn("revocation was interrupted; `freshcred prune` finishes it");
        std::process::exit(caught.signal.exit_code().into());
    }
}

/// This run has ended, so it is one of those that this revokes.
fn revoke_run(app: &App) {
    let mut remains = app.engine.revoke_ended_runs(&revoke::revoker(app));
    remains.unrevocable.retain(|remainder| !remainder.is_parent);
    revoke::report(app, &remains);
}
