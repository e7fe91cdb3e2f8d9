//! `freshcred doctor`. Each module looks at one area, and changes nothing.

mod config;
mod hosts;
mod online;
mod sandbox;
mod shell;

use clap::Args;
use freshcred_core::Result;

use crate::app::{Common, Inputs, Interactive, Output};
use crate::consumers;
use crate::install::{Findings, Level, helper_flags};

/// Check the config, the cache and each tool's settings, and say how to fix what is wrong
#[derive(Args)]
#[command(after_help = "\
It obtains no credential and prints no secret. It exits 1 if it finds a problem.
Run it in the shell and the folder where the problem occurs, since it checks their variables and files.

Examples:
  freshcred doctor
  freshcred doctor --online
  freshcred doctor --json")]
pub(crate) struct Doctor {
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
    /// Also connect to each issuer and host to check its address, TLS and clock; sends no credential
    #[arg(long)]
    online: bool,
}

impl Doctor {
    pub(crate) fn run(self, common: Common) -> Result<Output> {
        let common = common.completed()?;
        let mut findings = Findings::default();
        // The consumers are looked at even if the config is broken.
        let inputs = Inputs::load(common.clone());
        let flags = helper_flags(&common, false).unwrap_or_default();
        let empty = Inputs { options: common, document: Default::default() };
        let opened =
            inputs.as_ref().map_err(Clone::clone).and_then(|own| own.open(Interactive::Never));
        let has_config = opened.is_ok();
        let app = match opened {
            Ok(app) => {
                findings.area("config", |findings| config::check(&app, findings));
                findings.area("cache", |findings| config::check_cache(&app, findings));
                app
            }
            Err(error) => {
                findings.area("config", |_| Err(error));
                empty.open(Interactive::Never)?
            }
        };
        consumers::doctor(&app, has_config, &flags, &mut findings);
        findings.area("hosts", |findings| hosts::check(&app, findings));
        findings.area("sandbox", |findings| sandbox::check(&app, findings));
        findings.area("shell", |findings| shell::check(&app, findings));
        if self.online {
            findings.area("online", |findings| online::check(&app, findings));
        }

        let text = if self.json { findings.json() } else { findings.text(Level::Ok) };
        Ok(Output { stdout: text.into(), code: findings.has_problem().into() })
    }
}
