//! `terraform-credentials-freshcred`: the credentials helper of Terraform and OpenTofu.

use clap::{Parser, ValueEnum};
use freshcred_core::{Error, Result};
use freshcred_protocols::terraform;

use crate::app::binary::read_stdin;
use crate::app::config::named_or_value;
use crate::app::{Binary, HelperOptions, Inputs, Output};
use crate::consumers::last_error::ErrorRecorder;
use crate::consumers::{host_login, section};

/// Serve [helpers.terraform] to Terraform and OpenTofu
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
    /// Refused: tokens come from the config
    Store,
    /// Stop serving the host's cached token
    Forget,
}

impl Binary for TerraformHelper {
    const NAME: &str = super::cli_config::HELPER;

    fn run(self) -> Result<Output> {
        match self.verb {
            TerraformVerb::Get => ErrorRecorder::run("terraform", |recorder| self.serve(recorder)),
            _ => self.serve(&mut ErrorRecorder::default()),
        }
    }
}

impl TerraformHelper {
    fn serve(self, recorder: &mut ErrorRecorder) -> Result<Output> {
        let inputs = Inputs::load(self.options.common)?;
        let app = inputs.open(self.options.serving.interactive()?)?;
        let item = section::host(&app.catalog, "terraform", &self.host)?;
        let value = item.as_ref().map(named_or_value).transpose()?;
        recorder.host = value.is_some().then(|| self.host.clone());
        match self.verb {
            TerraformVerb::Get => {
                let token = value.map(|value| {
                    app.engine.output(self.options.serving.verified_demand(), |cx| cx.value(&value))
                });
                Ok(terraform::reply(token.transpose()?.as_ref())?.into())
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
                if let Some(value) = &value {
                    host_login::forget(&app, value)?;
                }
                Ok(Output::default())
            }
        }
    }
}
