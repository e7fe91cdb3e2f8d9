//! `freshcred exec`. The main thread looks after the command and its signals, so that nothing
//! that waits for an issuer can hold those up; other threads look after the credentials.

mod as_file;
mod event;
mod exported;
mod provisioner;
mod refreshing;
mod shared_run;
mod shell;
mod supervisor;
mod variables;

use std::ffi::OsString;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use freshcred_core::engine::Engine;
use freshcred_core::maintenance::{self, Run};
use freshcred_core::os::{self, Witness};
use freshcred_core::{Demand, Error, Force, Result, log, text};

use self::as_file::AsFiles;
use self::provisioner::Provisioner;
use self::shared_run::{Environment, SharedRun};
pub(super) use self::shell::Shell;
use self::supervisor::{Ending, Supervisor};
use self::variables::Variables;
use super::{active_sets, revoke};
use crate::app::binary::{self, WITNESS_FLAG};
use crate::app::{App, Common, Inputs, Output, Serving, from_user};
use crate::keepalive::fileset::FileSet;
use crate::keepalive::{EnvSet, Scheduler};

/// The exit codes that env(1) uses: freshcred failed; the command cannot be run; it does not exist.
pub(crate) const FAILED: u8 = 125;
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

/// How long work on credentials gets to finish, before revocation begins.
const GRACE_PERIOD: Duration = Duration::from_secs(2);

/// Run a command with sets of variables and files, and renew their credentials until it ends
#[derive(Args, Default)]
#[command(after_help = "\
Examples:
  freshcred exec deploy --revoke -- terraform apply
  freshcred exec deploy --min-ttl 30m --unset 'VAULT_SECRET_*' -- ./release.sh
  freshcred exec database --restart -- ./app
  freshcred exec --files web -- nginx -g 'daemon off;'")]
pub(crate) struct Exec {
    /// Env sets of the config; a later one overrides an earlier
    #[arg(value_name = "SET")]
    sets: Vec<String>,
    /// A file set to write before the command starts, and to keep up to date while it runs
    #[arg(long, value_name = "SET")]
    files: Vec<String>,
    /// Obtain credentials for this run alone, and revoke them when it ends
    #[arg(long)]
    revoke: bool,
    /// Restart the command with new variables when a credential cannot be renewed any longer
    #[arg(long)]
    restart: bool,
    /// Remove these inherited variables from the command's environment; * is a wildcard
    #[arg(long, value_name = "GLOB")]
    unset: Vec<String>,
    #[command(flatten)]
    serving: Serving,
    /// The program and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Exec {
    pub(crate) fn run(self, common: Common) -> Result<Output> {
        if !self.files.is_empty() {
            os::require(os::Feature::FileSets)?;
        }
        if let Some(output) = binary::run_as_init()? {
            return Ok(output);
        }
        log::never_block();
        let no_signals = |error| Error::other(format!("cannot watch for signals: {error}"));
        let mut witness = Witness::start(WITNESS_FLAG).map_err(no_signals)?;
        let inputs = Inputs::load(common)?;
        let app = inputs.open(self.serving.interactive()?)?;
        let mut set = EnvSet::read(&app.catalog, &self.sets)?;
        let refreshing = refreshing::Plan::take(&app.catalog, &mut set)?;
        let file_sets = FileSet::read_all(&app.catalog, &self.files)?;
        let run = Run::begin(&app.engine, self.revoke)?;
        let engine = Engine { scope: run.note().scope, ..app.engine.clone() };
        let mut command = self.command(&inputs, &set, &engine)?;

        let (has_sets, has_listener) = (!self.sets.is_empty(), refreshing.has_listener());
        let complete = move |command: &mut Command, given: &Environment| {
            if has_sets {
                let outer = active_sets::words_of(active_sets::EXPORTED);
                command.env(active_sets::EXPORTED, active_sets::list(given.keys().chain(&outer)));
            }
            if has_listener {
                refreshing::keep_loopback_from_proxies(command);
            }
        };
        let supervisor = Supervisor::new(&mut witness, Box::new(complete)).map_err(no_signals)?;
        let (run, demand) = (SharedRun::new(run), self.serving.verified_demand());
        let scheduler = Scheduler::new();
        let variables = Arc::new(Variables {
            values: set.variables,
            engine: run.engine_for(Variables::HOLDER)?,
            demand: Demand { force: Force::No, ..demand },
            restarts: self.restart,
            run: run.clone(),
            tasks: scheduler.tasks(),
            events: supervisor.sender(),
            start: Default::default(),
        });
        let as_files = AsFiles::new(run.engine_for(AsFiles::HOLDER)?, set.files, run.clone());
        let provisioner = Provisioner {
            variables: Arc::clone(&variables),
            as_files,
            file_sets,
            refreshing,
            demand,
        };
        let scheduler = scheduler.start(move || provisioner.run())?;
        let ending = supervisor.run(&mut command, &variables);
        run.end_command();

        if self.revoke {
            supervisor.exit_on_next_signal();
            // An interrupted set-up may be waiting for a person, with a lock that it will never free.
            let is_stuck = !scheduler.end(GRACE_PERIOD) && matches!(ending, Ending::Interrupted(_));
            let timeout = if is_stuck { Some(GRACE_PERIOD) } else { engine.timeout };
            revoke_run(&App { engine: Engine { timeout, ..engine }, ..app }, run.take());
        }
        drop(run.take());
        drop(witness);
        Ok(Output::exit(ending.exit_code()))
    }

    /// The command, with all of its environment but the sets' variables.
    fn command(&self, inputs: &Inputs, set: &EnvSet, engine: &Engine) -> Result<Command> {
        for name in ["FRESHCRED_SCOPE", "FRESHCRED_CACHE_DIR"] {
            if self.revoke && set.variables.contains_key(name) {
                let cause = format!(
                    "a set changes {name}, so --revoke would miss the credentials that the command obtains"
                );
                return Err(Error::config(cause).hint("remove it from the set"));
            }
        }
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        for (name, _) in std::env::vars_os() {
            let mut patterns = self.unset.iter().chain(&set.unset);
            if patterns.any(|pattern| text::glob(pattern, &name.to_string_lossy())) {
                command.env_remove(name);
            }
        }
        if !self.sets.is_empty() {
            command.env(active_sets::SETS, self.sets.join(" "));
        }
        // So that kubectl and vault inside the run use the same config, cache and scope.
        let options = &inputs.options;
        for (name, path) in
            [("FRESHCRED_CONFIG", &options.config), ("FRESHCRED_CACHE_DIR", &options.cache_dir)]
        {
            if let Some(path) = path {
                command.env(name, from_user(path)?);
            }
        }
        let scope = if self.revoke { Some(engine.scope.path()) } else { options.scope.as_deref() };
        command.envs(scope.map(|scope| ("FRESHCRED_SCOPE", scope)));
        Ok(command)
    }
}

/// Ends the run, and revokes its scope and those that killed runs have left.
fn revoke_run(app: &App, run: Option<Run>) {
    let Some(run) = run else { return };
    let mut outcome = maintenance::revoke_run(&app.engine, run, &|name| app.definition(name));
    outcome.omit_unrevocable_parents();
    revoke::report(app, &outcome);
}
