//! `freshcred console`.

use clap::Args;
use freshcred_core::{Error, Result, Secret, os};
use freshcred_net::{browser, forward};
use freshcred_sources::aws::console;

use super::job_log;
use crate::app::{Common, Inputs, Output, Serving};

/// Open the AWS console in your browser, signed in as a credential
#[derive(Args)]
#[command(after_help = "\
The session has the rights of the credential's keys. AWS may ask you to sign out of another one first.

Examples:
  freshcred console aws-prod
  freshcred console aws-prod --print")]
pub(crate) struct Console {
    /// A credential with AWS keys
    name: String,
    /// Print the link, with which anybody can sign in for 15 minutes
    #[arg(long)]
    print: bool,
    #[command(flatten)]
    serving: Serving,
}

impl Console {
    pub(crate) fn run(self, common: Common) -> Result<Output> {
        let inputs = Inputs::load(common)?;
        let app = inputs.open(self.serving.interactive()?)?;
        let definition = app.catalog.credential(&self.name)?;
        if !self.print && !browser::is_available(&os::System) {
            return Err(Error::config("there is no browser here")
                .hint("add --print, and open the link on another machine; or set BROWSER"));
        }
        let link = app.engine.output(self.serving.demand(), |cx| console::link(cx, &definition))?;
        if self.print {
            job_log::mask([&Secret::from(link.as_str())])?;
            return Ok(format!("{link}\n").into());
        }
        forward::open_privately(&os::System, &link).map(|()| Output::default())
    }
}
