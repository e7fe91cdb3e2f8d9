//! `freshcred exec`: turns its arguments and the config into a plan, which `freshcred_run` carries out.

mod borrow;
mod child;
mod confine;
mod frontend;
mod lend;
mod no_proxy;
mod shell;
mod startup;
mod withheld;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::process::Command;
use std::sync::Arc;

use clap::Args;
use freshcred_core::{Error, Result, log, os};
use freshcred_run::fileset::FileSet;
use freshcred_run::lend::Terms;
use freshcred_run::socket::Socket;
use freshcred_run::{Plan, Run, SystemThreads};

pub(super) use self::borrow::Borrow;
use self::child::{Child, FirstStart, Role, Watch};
use self::confine::Confined;
use self::frontend::CommandLine;
pub(super) use self::lend::Lend;
pub(super) use self::shell::Shell;
use self::startup::StartupHook;
pub(super) use self::startup::after_startup;
use self::withheld::HostSecrets;
use super::active_sets::{ActiveSets, Incoming};
use crate::app::outer_proxy::Serving as OuterRun;
use crate::app::{App, Common, Inputs, Output, Serving, binary, config, from_user};
use crate::consumers::hosts;
use crate::sets::{EnvSet, by_spelling};

/// Run a command with sets of variables and files, and renew their credentials until it ends
#[derive(Args, Default)]
#[command(after_help = "\
Examples:
  freshcred exec deploy --revoke -- terraform apply
  freshcred exec deploy --min-ttl 30m --unset 'VAULT_SECRET_*' -- ./release.sh
  freshcred exec aws-prod -- terraform plan
  freshcred exec agent --confine -- npm install
  freshcred exec database --restart -- ./app
  freshcred exec --files web -- nginx -g 'daemon off;'")]
pub(crate) struct Exec {
    /// Env sets or credentials of the config; a later one overrides an earlier
    #[arg(value_name = "SET")]
    sets: Vec<String>,
    /// A file set to write before the command starts, and to keep up to date while it runs
    #[arg(long, value_name = "SET")]
    files: Vec<String>,
    /// Obtain credentials for this run alone, and revoke them when it ends
    #[arg(long)]
    revoke: bool,
    /// Run the command in a sandbox, where it gets these sets and nothing else; implies --revoke
    #[arg(long)]
    confine: bool,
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
    /// The command is the person's shell, for `freshcred shell`.
    #[arg(skip)]
    is_shell: bool,
}

impl Exec {
    /// Recognises `SET.. -- CMD..`, which has no flag.
    pub(crate) fn parse_usual(words: &[&str]) -> Option<Self> {
        let (sets, rest) = words.split_at(words.iter().position(|word| word.starts_with('-'))?);
        let ["--", command @ ..] = rest else { return None };
        let sets = sets.iter().map(|name| (*name).to_owned()).collect();
        let command: Vec<_> = command.iter().map(OsString::from).collect();
        (!command.is_empty()).then(|| Self { sets, command, ..Self::default() })
    }

    pub(crate) fn run(self, common: Common) -> Result<Output> {
        if !self.files.is_empty() {
            os::require(os::Feature::FileSets)?;
        }
        if let Some(lender) = Socket::of_lender() {
            return Borrow::by_name(self, lender, common);
        }
        if let Some(output) = binary::run_as_init()? {
            return Ok(output);
        }
        let (active, outer_runs, inputs) = self.load(common)?;
        let catalog = config::parse(&inputs.document)?;
        let set = EnvSet::read(&catalog, &self.sets)?;
        let is_confined = self.confine || set.confine.is_some();
        let confined =
            is_confined.then(|| Confined::plan(&self, &inputs, &catalog, &set)).transpose()?;
        log::never_block();
        let app = inputs.open_with(catalog, self.serving.interactive()?)?;
        if let Some(confined) = confined {
            let (plan, terms) = self.plan_loan(&app, set, &active, &outer_runs)?;
            return confined.run(&self, app, plan, terms);
        }

        let incoming = self.incoming(&set);
        let has_listener = set.refreshing.clients().any(|(clients, _)| clients.use_listener);
        let mut outer = active.runs_with_hosts();
        // These sets take the place of outer ones with the same names, which may be another config's.
        outer.retain(|run| run.sets != self.sets);
        let has_proxy = set.refreshing.hosts.is_some() || !outer.is_empty();
        let mut command = self.command(&inputs, &set)?;
        let (mut plan, secrets) =
            self.plan(&app, set, has_proxy.then_some(outer), &active, &outer_runs)?;
        let (run, watch) = begin(app, self.revoke)?;
        if self.revoke {
            command.env("FRESHCRED_SCOPE", run.scope().path());
        }
        if has_listener || has_proxy {
            os::raise_file_limit(Some(&mut command));
        }
        withheld::keep_from(&mut command, &mut plan, secrets, &incoming, &run);
        let hook = match self.is_shell {
            true => StartupHook::prepare(self.command[0].as_ref(), &run)?,
            false => None,
        };
        let first_start = FirstStart { active, incoming, hook, has_listener };
        let mut child = Child::new(command, Role::Given(Some(first_start.into())), watch);
        let exit = freshcred_run::supervise(&run, plan, &mut child)?;
        drop(child);
        Ok(Output::exit(exit.code()))
    }

    /// Returns the sets that stay active, the runs with hosts that this one is inside, and the config.
    fn load(&self, common: Common) -> Result<(ActiveSets, Vec<OuterRun>, Inputs)> {
        let mut active = ActiveSets::read();
        let outer_runs = active.runs_with_hosts();
        let inputs = self.leave_outer_sets(&mut active, common)?;
        os::reserve_stdin();
        Ok((active, outer_runs, inputs))
    }

    /// With `passed_on`, the command gets a proxy, which also leads to the hosts of those runs.
    fn plan(
        &self,
        app: &App,
        mut set: EnvSet,
        passed_on: Option<Vec<OuterRun>>,
        active: &ActiveSets,
        outer_runs: &[OuterRun],
    ) -> Result<(Plan, HostSecrets)> {
        let (mut refreshing, mut secrets) = (Vec::new(), HostSecrets::default());
        if let Some(mut outer) = passed_on {
            let mut hosts = set.refreshing.hosts.take().unwrap_or_default();
            secrets.possible = hosts::all_secret_variables(&hosts, &set.variables);
            outer.extend(hosts::leave_to_outer_runs(
                &app.engine,
                &self.sets,
                &set.variables,
                active.cannot_reload(&self.sets),
                &mut hosts,
                outer_runs,
            )?);
            secrets.own = hosts::secret_variables(&hosts);
            // It comes first, so that the other keys can send their clients round it.
            refreshing.push(hosts::plan(&self.sets, hosts, outer)?);
        }
        refreshing.extend(set.plan_refreshing(&app.catalog)?);
        set.from.iter_mut().for_each(|each| each.unset.extend_from_slice(&self.unset));
        let plan = Plan {
            refreshing,
            variables: set.take_variables(),
            files: by_spelling(set.files),
            file_sets: FileSet::read_all(&app.catalog, &self.files)?,
            cache_dir: app.settings.cache_dir.clone(),
            demand: self.serving.verified_demand(),
            restarts: self.restart,
            unset: [set.unset, self.unset.clone()].concat(),
            ..Plan::default()
        };
        Ok((plan, secrets))
    }

    /// A borrower gets no host of an outer run's, and always has a proxy.
    fn plan_loan(
        &self,
        app: &App,
        mut set: EnvSet,
        active: &ActiveSets,
        outer_runs: &[OuterRun],
    ) -> Result<(Plan, Terms)> {
        let on_approval = std::mem::take(&mut set.on_approval);
        let lent = BTreeSet::from_iter(set.credentials().map(|one| &one.name));
        if let Some(both) = on_approval.iter().find(|one| lent.contains(&one.name)) {
            let cause = "it is under `on_approval`, but the sets also lend it with no approval";
            return Err(Error::config(cause)
                .about(&both.name)
                .hint("take it out of one of the two"));
        }
        let (plan, _) = self.plan(app, set, Some(Vec::new()), active, outer_runs)?;
        let terms = Terms {
            sets: self.sets.clone(),
            unset: plan.unset.clone(),
            on_approval,
            ..Terms::default()
        };
        Ok((plan, terms))
    }

    /// Leaves the outer sets that these override, or for a shell all of them, and loads the config.
    fn leave_outer_sets(&self, active: &mut ActiveSets, common: Common) -> Result<Inputs> {
        if active.cannot_reload(&self.sets) {
            // The sets' own values then stand in for those that they hide.
            return Inputs::load(common);
        }
        if self.is_shell {
            active.leave(|_| true).apply_to_this_process();
        }
        let inputs = Inputs::load(common)?;
        if !active.is_empty() && !self.sets.is_empty() {
            let set = EnvSet::read(&config::parse(&inputs.document)?, &self.sets)?;
            let incoming = self.incoming(&set);
            active.leave(|load| incoming.overrides(load)).apply_to_this_process();
        }
        Ok(inputs)
    }

    fn incoming(&self, set: &EnvSet) -> Incoming {
        let mut incoming = Incoming::new(&self.sets, set);
        incoming.unset.extend_from_slice(&self.unset);
        incoming.replaced = set.replaced();
        incoming
    }

    /// The command, with the variables that do not depend on the sets.
    fn command(&self, inputs: &Inputs, set: &EnvSet) -> Result<Command> {
        for name in ["FRESHCRED_SCOPE", "FRESHCRED_CACHE_DIR"] {
            if self.revoke && set.variables.contains_key(&name.into()) {
                let cause = format!(
                    "a set changes {name}, so --revoke would miss the credentials that the command obtains"
                );
                return Err(Error::config(cause).hint("remove it from the set"));
            }
        }
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        // So that kubectl and vault inside the run use the same config, cache and scope.
        let options = &inputs.options;
        for (name, path) in
            [("FRESHCRED_CONFIG", &options.config), ("FRESHCRED_CACHE_DIR", &options.cache_dir)]
        {
            if let Some(path) = path {
                command.env(name, from_user(path)?);
            }
        }
        command.envs(options.scope.as_ref().map(|scope| ("FRESHCRED_SCOPE", scope)));
        Ok(command)
    }
}

/// Begins a run. From now on signals go to it.
fn begin(app: App, revokes: bool) -> Result<(Arc<Run>, Watch)> {
    let frontend = Arc::new(CommandLine(Arc::clone(app.catalog.document)));
    let run = Run::begin(&app.engine, revokes, Arc::new(SystemThreads), frontend)?;
    let watch = Watch::new(&run, app.settings)?;
    app.catalog.drop_before_exit();
    Ok((run, watch))
}
