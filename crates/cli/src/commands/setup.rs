use clap::Args;
use freshcred_core::{Error, Result};

use crate::app::{Common, Output};
use crate::consumers::{self, SetupFlags, SetupTarget};

/// Set up kubectl, Vault, Terraform, git, docker or AWS to use freshcred
#[derive(Args)]
#[command(
    arg_required_else_help = true,
    after_help = "\
It shows each change, keeps everything else in the file, and is safe to run again.

Examples:
  freshcred setup --all
  freshcred setup kube --wrap
  freshcred setup vault --dry-run
  freshcred setup terraform --undo"
)]
pub(crate) struct SetupCommand {
    #[command(subcommand)]
    pub(super) target: Option<SetupTarget>,
    /// Bring every tool in line with the config: add, change and remove
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    pub(super) flags: SetupFlags,
}

impl SetupCommand {
    pub(crate) fn run(self, common: Common) -> Result<Output> {
        match (self.target, self.all) {
            (Some(target), false) => consumers::setup(target, self.flags, common),
            (None, true) => consumers::setup_all(self.flags, &common),
            _ => Err(Error::usage("`setup` needs either a tool or --all")
                .hint("see `freshcred setup --help`")),
        }
    }
}
