use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser as _};
use freshcred_core::Result;
use freshcred_protocols::env::Format;

use crate::app::Inputs;
use crate::envset::EnvSet;
use crate::options::{Common, Serving};
use crate::outcome::Reply;

/// Print sets of environment variables
#[derive(Args)]
#[command(after_help = "\
Example:
  eval \"$(freshcred-env deploy || echo false)\"")]
pub(crate) struct Env {
    /// Env sets of the config; a later one overrides an earlier
    #[arg(required = true, value_name = "SET")]
    sets: Vec<String>,
    #[arg(long, default_value = "sh", value_parser = PossibleValuesParser::new(Format::NAMES.map(|(name, _)| name)).map(|name| named(&name)))]
    format: Format,
    #[command(flatten)]
    serving: Serving,
}

impl Env {
    pub(crate) fn run(self, common: Common) -> Result<Reply> {
        let inputs = Inputs::load(common)?;
        let app = inputs.open(self.serving.interactive()?)?;
        let set = EnvSet::read(&app.catalog, &self.sets)?;
        // Before anything is minted.
        set.names().try_for_each(|name| self.format.check_name(name))?;
        let variables = app.engine.output(self.serving.verified_demand(), |cx| set.resolve(cx))?;
        Ok(self.format.render(&variables)?.into())
    }
}

/// The line that makes the caller's `eval` fail. The arguments may be what is wrong, so the
/// format is looked for loosely.
pub(crate) fn on_failure(code: u8) -> Reply {
    let line: Vec<_> =
        std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    let mut words =
        line.iter().flat_map(|word| word.splitn(2, '=')).skip_while(|word| *word != "--format");
    Reply { stdout: named(words.nth(1).unwrap_or_default()).failure(code).into(), code }
}

fn named(name: &str) -> Format {
    Format::NAMES
        .into_iter()
        .find(|(known, _)| *known == name)
        .map_or(Format::Sh, |(_, format)| format)
}
