use std::fs::File;
use std::io::Write as _;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser as _};
use freshcred_core::engine::OutputContext;
use freshcred_core::{Error, Result, log, mark_variable_hidden, os, shell};
use freshcred_protocols::env::{Format, github_masks};

use super::active_sets::{ActiveSets, Changes, Incoming, leave_proxy_if};
use super::{exec, job_log};
use crate::app::binary::write_stdout;
use crate::app::outer_proxy::RECORD;
use crate::app::{Common, Inputs, Output, Serving, config};
use crate::install::paths;
use crate::sets::EnvSet;

/// Print sets of environment variables
#[derive(Args)]
#[command(after_help = "\
Examples:
  eval \"$(freshcred-env deploy || echo false)\"
  eval \"$(freshcred-env --switch staging || echo false)\"
  freshcred-env deploy --format fish | source
  freshcred-env app --format dotenv
  freshcred-env deploy --format github --min-ttl 30m")]
pub(crate) struct Env {
    /// Env sets or credentials of the config; a later one overrides an earlier
    #[arg(required_unless_present_any = ["switch", "after_startup"], value_name = "SET")]
    sets: Vec<String>,
    /// First leave all active sets; with no set, do only that
    #[arg(long)]
    switch: bool,
    /// What the shell of `freshcred shell` runs after its start-up files.
    #[arg(long, hide = true)]
    after_startup: bool,
    /// The variables that the shell was to restore before this call.
    #[arg(long, hide = true)]
    restored: Vec<String>,
    /// The shell or CI system that reads them
    #[arg(long, default_value = "sh", value_parser = PossibleValuesParser::new(Format::NAMES.map(|(name, _)| name)).map(|name| named(&name)))]
    format: Format,
    #[command(flatten)]
    serving: Serving,
}

impl Env {
    pub(crate) fn run(self, common: Common) -> Result<Output> {
        if self.after_startup {
            return exec::after_startup(self.format).map(Output::from);
        }
        if self.switch && !self.format.is_shell() {
            return Err(Error::usage("--switch works only with a shell's format")
                .hint("use --format sh, fish or powershell"));
        }
        self.restored.iter().for_each(|name| mark_variable_hidden(name));
        let mut active = ActiveSets::read();
        let (left, inputs) = if self.switch {
            (active.leave(|_| true), None)
        } else {
            let inputs = Inputs::load(common.clone())?;
            (self.leave_overridden(&mut active, &inputs)?, Some(inputs))
        };
        for run in active.runs_with_hosts().iter().filter(|_| left.removes(RECORD)) {
            let sets = run.sets.join(" ");
            log::warn(format_args!(
                "the hosts of `{sets}` no longer get their credentials, since this change undoes the run's proxy; `freshcred shell {sets}` has them"
            ));
        }
        let mut text = String::new();
        if self.switch || !left.variables.is_empty() {
            text = leaving_script(&left, &active, self.format);
        }
        if self.sets.is_empty() {
            return Ok(text.into());
        }
        if !left.hidden().is_empty() && self.format.is_shell() {
            // The new sets may need a value that the shell is about to restore.
            return Ok(
                (text + &self.format.load_output_of(&own_command_line(&left.hidden())?)).into()
            );
        }
        left.apply_to_this_process();
        let inputs = inputs.map_or_else(|| Inputs::load(common), Ok)?;
        let app = inputs.open(self.serving.interactive()?)?;
        let mut set = EnvSet::read(&app.catalog, &self.sets)?;
        // Check the names and the output file before anything is minted.
        set.variables.keys().try_for_each(|name| self.format.check_name(name))?;
        if let Some(name) = set.files.keys().next() {
            let error = Error::config(format!(
                "`{name}` has `as_file`, and nothing would keep its file fresh or remove it"
            ));
            return Err(error.hint("use this set with `freshcred exec` or `freshcred shell`"));
        }
        if !set.refreshing.is_empty() {
            let sets =
                Vec::from_iter(self.sets.iter().map(|set| shell::native_word(set))).join(" ");
            return Err(Error::config(
                "a cluster, a cloud's keys, a Vault login or `refreshing` needs a process to keep it fresh",
            )
            .hint(format!("use `freshcred exec` or `freshcred shell {sets}`, or a set that has only variables")));
        }
        if set.confine.is_some() {
            return Err(Error::config("a set has `confine`, and this shell is in no sandbox")
                .hint("use this set with `freshcred exec` or `freshcred shell`"));
        }
        let github_env =
            if self.format == Format::GitHub { Some(open_github_env()?) } else { None };

        let mut incoming = Incoming::new(&self.sets, &set);
        let values = set.take_variables();
        let resolve = |cx: &mut OutputContext| {
            cx.prepare(values.values());
            values.resolve(cx)
        };
        let resolved = app.engine.output(self.serving.verified_demand(), resolve)?;
        let variables: Vec<_> = resolved.into_iter().map(|filled| filled.variable).collect();
        incoming.values.extend(
            variables
                .iter()
                .map(|one| (one.name.as_str().into(), Some(one.value.expose().to_owned()))),
        );
        let entered = active.enter(&incoming, self.format.is_shell())?;
        if self.format.changes_environment() && !self.format.is_shell() {
            ensure_profile_stays(&[&left, &entered], &incoming)?;
        }
        text += self.format.render(entered.script(self.format), &variables)?.expose();
        let secrets = variables.iter().flat_map(|variable| &variable.secrets);
        let is_masked = job_log::mask(secrets.clone());
        let Some(mut file) = github_env else { return is_masked.map(|_| text.into()) };
        // Nothing may reach a later step that has not been masked.
        if is_masked != Ok(true) {
            write_stdout(&github_masks(secrets))?;
        }
        file.write_all(text.as_bytes())
            .map_err(|error| Error::other(format!("cannot write to GITHUB_ENV: {error}")))?;
        Ok(Output::default())
    }

    fn leave_overridden(&self, active: &mut ActiveSets, inputs: &Inputs) -> Result<Changes> {
        if active.is_empty() {
            return Ok(Changes::default());
        }
        let set = EnvSet::read(&config::parse(&inputs.document)?, &self.sets)?;
        let incoming = Incoming::new(&self.sets, &set);
        let mut changes = leave_proxy_if(|proxy| {
            proxy.sets_any(incoming.values.keys())
                || proxy.changed.keys().any(|name| incoming.unsets(name))
        });
        changes.variables.extend(active.leave(|load| incoming.overrides(load)).variables);
        Ok(changes)
    }
}

/// Fails if a CI system would have to remove an AWS profile. It can only make the variable empty,
/// and the AWS CLI refuses that.
fn ensure_profile_stays(changes: &[&Changes], incoming: &Incoming) -> Result<()> {
    for name in ["AWS_PROFILE", "AWS_DEFAULT_PROFILE"] {
        if changes.iter().any(|one| one.removes(name))
            && !incoming.values.contains_key(&name.into())
        {
            let cause = format!(
                "{name} could select another identity, and this CI system cannot remove a variable"
            );
            return Err(Error::config(cause).hint(format!(
                "set {name} only in the steps that need it, or run the later steps with `freshcred exec`"
            )));
        }
    }
    Ok(())
}

/// The script that makes the changes of leaving, and records that only `active` remain.
fn leaving_script(left: &Changes, active: &ActiveSets, format: Format) -> String {
    left.script(format) + &active.record().script(format)
}

/// This call's command line, with the variables that are `restored` first.
fn own_command_line(restored: &[&str]) -> Result<Vec<String>> {
    let program = std::env::current_exe()
        .map_err(|error| Error::other(format!("cannot find this program's file: {error}")))?;
    let arguments = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    let mut line = Vec::from_iter(std::iter::once(paths::path_text(&program)?).chain(arguments));
    let end = line.iter().position(|word| word == "--").unwrap_or(line.len());
    line.splice(end..end, restored.iter().map(|name| format!("--restored={name}")));
    Ok(line)
}

fn open_github_env() -> Result<File> {
    let unset = || {
        Error::config("GITHUB_ENV is not set")
            .hint("use --format github only in a step of GitHub Actions")
    };
    let path = os::path_var("GITHUB_ENV").ok_or_else(unset)?;
    os::private_file()
        .append(true)
        .create(true)
        .open(&path)
        .map_err(|error| Error::io("open", &path, &error))
}

/// The line that makes the caller's `eval` fail. The arguments may not parse, so this searches them
/// for `--format` by itself.
pub(crate) fn on_failure(code: u8) -> Output {
    let line: Vec<_> =
        std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    let mut words =
        line.iter().flat_map(|word| word.splitn(2, '=')).skip_while(|word| *word != "--format");
    let format = named(words.nth(1).unwrap_or_default());
    // If a switch fails, the earlier set is still left, so that nobody keeps using `prod` by
    // mistake.
    let unloaded = if format.is_shell() && line.iter().any(|word| word == "--switch") {
        let mut active = ActiveSets::read();
        let left = active.leave(|_| true);
        leaving_script(&left, &active, format)
    } else {
        String::new()
    };
    Output { stdout: (unloaded + &format.failure(code)).into(), code }
}

fn named(name: &str) -> Format {
    let found = Format::NAMES.into_iter().find(|(known, _)| *known == name);
    found.map_or(Format::Sh, |(_, format)| format)
}
