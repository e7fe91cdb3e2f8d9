//! `terraform-credentials-freshcred`: the credentials helper of Terraform and OpenTofu.

use clap::{Parser, ValueEnum};
use freshcred_core::config::Catalog;
use freshcred_core::{Error, Result, Value, log};
use freshcred_protocols::terraform;

use crate::app::binary::read_stdin;
use crate::app::config::named_or_value;
use crate::app::{App, Binary, HelperOptions, Output};
use crate::consumers::host_request::{self, HostAnswer};
use crate::consumers::{host_login, last_error, section};

/// Give Terraform and OpenTofu the tokens in the config's [helpers.terraform]
#[derive(Parser)]
#[command(name = Self::NAME, version, after_help = "\
Example, in ~/.terraformrc, with this program linked into ~/.terraform.d/plugins:
  credentials_helper \"freshcred\" {}")]
pub struct TerraformHelper {
    /// What Terraform asks for
    verb: TerraformVerb,
    /// The host, as in [helpers.terraform]
    host: String,
    #[command(flatten)]
    pub(super) options: HelperOptions,
}

#[derive(ValueEnum, Clone, Copy)]
enum TerraformVerb {
    /// Print the host's token
    Get,
    /// Always fails, since tokens come from the config
    Store,
    /// Stop serving the host's cached token
    Forget,
}

impl Binary for TerraformHelper {
    const NAME: &str = super::cli_config::HELPER;

    fn run(self) -> Result<Output> {
        match self.verb {
            TerraformVerb::Get => {
                let demand = self.options.serving.verified_demand();
                let answer =
                    self.answer(|app, value| app.engine.output(demand, |cx| cx.value(&value)));
                last_error::record("terraform", &self.host, &answer);
                // Terraform asks about every host, and gives up on a public registry after a failure.
                if let HostAnswer::Broken(error) = &answer {
                    log::error(error);
                    return Ok(terraform::reply(None)?.into());
                }
                Ok(terraform::reply(answer.for_own_host()?.as_ref())?.into())
            }
            TerraformVerb::Store => {
                // The protocol has a helper read all of its input before it refuses.
                read_stdin()?;
                let error = Error::config(format!(
                    "freshcred does not keep what `terraform login` gets for {}",
                    self.host
                ));
                Err(error
                    .hint("add the host to [helpers.terraform], or log in without this helper"))
            }
            TerraformVerb::Forget => {
                self.answer(|app, value| host_login::forget(app, &value)).for_own_host()?;
                Ok(Output::default())
            }
        }
    }
}

impl TerraformHelper {
    fn answer<T>(&self, serve: impl FnOnce(&App, Value) -> Result<T>) -> HostAnswer<T> {
        let find = |catalog: &Catalog| {
            section::host(catalog, "terraform", &self.host)?
                .as_ref()
                .map(named_or_value)
                .transpose()
        };
        host_request::answer(&self.options, find, serve)
    }
}
