//! `freshcred shell`: `exec`, with the person's shell as the command.

use clap::Args;
use freshcred_core::{Result, os};

use super::Exec;
use crate::app::{Common, Output, Serving};

/// Start your shell with sets of variables, and renew their credentials until you leave it
#[derive(Args)]
#[command(after_help = "\
It first leaves all active sets. Your start-up files run, but do not override the sets.

Examples:
  freshcred shell staging
  freshcred shell prod --revoke
  freshcred shell agent --confine")]
pub(crate) struct Shell {
    /// Env sets or credentials of the config; a later one overrides an earlier
    #[arg(required = true, value_name = "SET")]
    sets: Vec<String>,
    /// Obtain credentials for this shell alone, and revoke them when you leave it
    #[arg(long)]
    revoke: bool,
    /// Run the shell in a sandbox, where it gets these sets and nothing else; implies --revoke
    #[arg(long)]
    confine: bool,
    #[command(flatten)]
    serving: Serving,
}

impl Shell {
    pub(crate) fn run(self, common: Common) -> Result<Output> {
        let Self { sets, revoke, confine, serving } = self;
        let command = vec![os::persons_shell().into()];
        Exec { sets, revoke, confine, serving, command, is_shell: true, ..Exec::default() }
            .run(common)
    }
}
