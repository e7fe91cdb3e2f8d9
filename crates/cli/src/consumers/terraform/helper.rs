//! `terraform-credentials-freshcred`: the credentials helper of Terraform and OpenTofu.

use clap::{Parser, ValueEnum};
use freshcred_core::{Error, Result};
use freshcred_protocols::terraform;

use crate::app::Inputs;
use crate::helpers::Helpers;
use crate::last_error::Watch;
use crate::options::{Common, Serving};
use crate::outcome::{Program, Reply};

/// Serve [helpers.terraform] to Terraform and OpenTofu
#[derive(Parser)]
#[command(name = Self::NAME, version, after_help = "\
Example, in ~/.terraformrc, with this program linked into ~/.terraform.d/plugins:
  credentials_helper \"freshcred\" {}")]
pub(crate) struct Terraform {
    /// What Terraform asks for
    verb: Verb,
    /// The host, as in [helpers.terraform]
    host: String,
    #[command(flatten)]
    serving: Serving,
    #[command(flatten)]
    pub(crate) common: Common,
}

#[derive(ValueEnum, Clone, Copy)]
enum Verb {
    /// Print the host's token
    Get,
    /// Refused: tokens come from the config
    Store,
    /// Stop serving the host's cached token
    Forget,
}

impl Program for Terraform {
    const NAME: &str = "terraform-credentials-freshcred";

    fn run(self) -> Result<Reply> {
        match self.verb {
            Verb::Get => Watch::over("terraform", |watch| self.serve(watch)),
            _ => self.serve(&mut Watch::default()),
        }
    }
}

impl Terraform {
    fn serve(self, watch: &mut Watch) -> Result<Reply> {
        let inputs = Inputs::load(self.common)?;
        let app = inputs.open(self.serving.interactive()?)?;
        let value = Helpers::read(&app.catalog)?.terraform(&self.host)?;
        watch.host = value.is_some().then(|| self.host.clone());
        match self.verb {
            Verb::Get => {
                let token = value.map(|value| {
                    app.engine.output(self.serving.verified_demand(), |cx| cx.value(&value))
                });
                Ok(terraform::reply(token.transpose()?.as_ref())?.into())
            }
            Verb::Store => {
                // The protocol has a helper read all of its input before it refuses.
                super::read_stdin()?;
                let error = Error::config(format!(
                    "freshcred does not keep what `terraform login` gets for {}",
                    self.host
                ));
                Err(error
                    .hint("add the host to [helpers.terraform], or log in without this helper"))
            }
            Verb::Forget => {
                let mut credentials = value.iter().flat_map(|value| value.credentials());
                credentials
                    .try_for_each(|definition| app.engine.forget(Some(&definition.shelf())))?;
                Ok(Reply::default())
            }
        }
    }
}
