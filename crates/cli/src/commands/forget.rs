use clap::Args;
use freshcred_core::Result;
use freshcred_core::maintenance;

use crate::app::{Common, Inputs, Interactive, Output};
use crate::commands::names;

/// Drop credentials from the cache, so that the next call obtains new ones; revokes nothing
#[derive(Args)]
#[command(after_help = "\
Examples:
  freshcred forget prod
  freshcred forget aws     # a wrapped plugin is named after its program")]
pub(crate) struct Forget {
    /// Credentials, or wrapped plugins; * is a wildcard
    #[arg(required_unless_present = "all", value_name = "NAME")]
    names: Vec<String>,
    /// Everything in the scope
    #[arg(long, conflicts_with = "names")]
    all: bool,
}

impl Forget {
    pub(crate) fn run(self, common: Common) -> Result<Output> {
        let inputs = Inputs::load(common)?;
        let app = inputs.open(Interactive::Never)?;
        let names = names::expand(&self.names, || names::of_config_and_cache(&app))?;
        let cache_names =
            names.iter().map(|name| app.cache_name(name)).collect::<Result<Vec<_>>>()?;
        for (name, cache_name) in names.iter().zip(&cache_names) {
            maintenance::forget(&app.engine_for(name), Some(cache_name))?;
        }
        if self.all {
            maintenance::forget(&app.engine, None)?;
        }
        Ok(Output::default())
    }
}
