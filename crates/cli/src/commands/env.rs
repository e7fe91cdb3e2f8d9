use std::fs::File;
use std::io::Write as _;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser as _};
use freshcred_core::engine::OutputContext;
use freshcred_core::{Error, Result, os};
use freshcred_protocols::env::{Format, Variable, github_masks};

use super::active_sets::{self, EXPORTED, NEVER_REMOVED, SETS};
use crate::app::binary::write_stdout;
use crate::app::{Common, Inputs, Output, Serving};
use crate::keepalive::{EnvSet, TotalSize, envset};

/// Print sets of environment variables
#[derive(Args)]
#[command(after_help = "\
Examples:
  eval \"$(freshcred-env deploy || echo false)\"
  eval \"$(freshcred-env --switch staging || echo false)\"
  freshcred-env deploy --format fish | source
  freshcred-env deploy --format github --min-ttl 30m")]
pub(crate) struct Env {
    /// Env sets of the config; a later one overrides an earlier
    #[arg(required_unless_present = "switch", value_name = "SET")]
    sets: Vec<String>,
    /// First unset what an earlier --switch exported; with no set, do only that
    #[arg(long)]
    switch: bool,
    /// The shell or CI system that reads them
    #[arg(long, default_value = "sh", value_parser = PossibleValuesParser::new(Format::NAMES.map(|(name, _)| name)).map(|name| named(&name)))]
    format: Format,
    #[command(flatten)]
    serving: Serving,
}

impl Env {
    pub(crate) fn run(self, common: Common) -> Result<Output> {
        let mut text = String::new();
        if self.switch {
            text = unset_script(self.format).ok_or_else(|| {
                Error::usage("--switch works only with a shell's format")
                    .hint("use --format sh, fish or powershell")
            })?;
            if self.sets.is_empty() {
                return Ok(text.into());
            }
            active_sets::leave_earlier_sets()?;
        }
        let inputs = Inputs::load(common)?;
        let app = inputs.open(self.serving.interactive()?)?;
        let set = EnvSet::read(&app.catalog, &self.sets)?;
        // Check the names and the output file before anything is minted.
        set.variables.keys().try_for_each(|name| self.format.check_name(name))?;
        if let Some(name) = set.files.keys().next() {
            let error = Error::config(format!(
                "`{name}` has `as_file`, and nothing would keep its file fresh or remove it"
            ));
            return Err(error.hint("use this set with `freshcred exec`"));
        }
        if let Some(name) = NEVER_REMOVED.iter().find(|name| set.variables.contains_key(**name))
            && self.switch
        {
            return Err(Error::config(format!(
                "a set changes {name}, which a later --switch could not restore"
            ))
            .hint("use this set with `freshcred shell`"));
        }
        if !set.refreshing.is_empty() {
            return Err(Error::config(
                "a set has `refreshing`, and nothing would keep those credentials fresh",
            )
            .hint("use this set with `freshcred exec`"));
        }
        let github_env =
            if self.format == Format::GitHub { Some(open_github_env()?) } else { None };

        let resolve = |cx: &mut OutputContext| {
            cx.prepare(set.variables.values());
            let mut total = TotalSize::default();
            set.variables
                .iter()
                .map(|(name, value)| envset::resolve(cx, name, value, &mut total))
                .collect()
        };
        let mut variables: Vec<_> = app.engine.output(self.serving.verified_demand(), resolve)?;
        if self.switch {
            let names = active_sets::list(set.variables.keys());
            for (name, value) in [(SETS, self.sets.join(" ")), (EXPORTED, names)] {
                variables.push(Variable {
                    name: name.into(),
                    value: value.into(),
                    secrets: Vec::new(),
                });
            }
        }
        text += self.format.render(&variables)?.expose();
        let Some(mut file) = github_env else { return Ok(text.into()) };
        // Nothing may reach a later step that has not been masked.
        write_stdout(&github_masks(&variables))?;
        file.write_all(text.as_bytes())
            .map_err(|error| Error::other(format!("cannot write to GITHUB_ENV: {error}")))?;
        Ok(Output::default())
    }
}

/// The script that unsets what an earlier switch exported. `None` if the format is no shell's.
fn unset_script(format: Format) -> Option<String> {
    let mut names = active_sets::words_of(EXPORTED);
    names.push(EXPORTED.into());
    format.unset(&names)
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
    // If a switch fails, the earlier set is still unset, so that nobody keeps using `prod` by
    // mistake.
    let unloaded =
        if line.iter().any(|word| word == "--switch") { unset_script(format) } else { None };
    Output { stdout: (unloaded.unwrap_or_default() + &format.failure(code)).into(), code }
}

fn named(name: &str) -> Format {
    let found = Format::NAMES.into_iter().find(|(known, _)| *known == name);
    found.map_or(Format::Sh, |(_, format)| format)
}
