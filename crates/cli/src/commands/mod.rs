//! `freshcred`, and `freshcred-env`, which is one of its commands.

use clap::{CommandFactory as _, Parser, Subcommand};
use freshcred_core::Result;

use crate::commands::{
    completions, doctor, env, exec, forget, get, login, man, rancher, revoke, schema, setup,
    status, sync,
};
use crate::options::Common;
use crate::outcome::{Program, Reply};

/// Short-lived credentials for kubectl, Vault, Terraform and CI, from one locked cache
#[derive(Parser)]
#[command(name = Self::NAME, version, after_help = "\
Examples:
  freshcred status                                   what there is, and how long it lasts
  freshcred get vault                                print a token
  freshcred exec deploy --revoke -- terraform apply  renewed while it runs, revoked when it ends")]
pub(crate) struct Freshcred {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: Common,
}

#[derive(Subcommand)]
enum Command {
    Setup(setup::Setup),
    Doctor(doctor::Doctor),
    Get(get::Get),
    Env(env::Env),
    Exec(exec::Exec),
    Sync(sync::SyncFiles),
    Login(login::Login),
    Status(status::Status),
    Forget(forget::Forget),
    Revoke(revoke::Revoke),
    Prune(revoke::Prune),
    #[command(subcommand)]
    Rancher(rancher::Rancher),
    Completions(completions::Completions),
    Man(man::Man),
    Schema(schema::Schema),
}

/// Print sets of environment variables, for eval "$(freshcred-env SET)"
#[derive(Parser)]
#[command(name = Self::NAME, version)]
pub(crate) struct FreshcredEnv {
    #[command(flatten)]
    env: env::Env,
    #[command(flatten)]
    common: Common,
}

impl Program for Freshcred {
    const NAME: &str = "freshcred";

    fn from_words(words: &[&str]) -> Option<Self> {
        let ["get", name] = words else { return None };
        Some(Self { command: Command::Get(get::Get::token_of(name)), common: Common::default() })
    }

    fn run(self) -> Result<Reply> {
        match self.command {
            Command::Setup(command) => command.run(self.common),
            Command::Doctor(command) => command.run(self.common),
            Command::Get(command) => command.run(self.common),
            Command::Env(command) => command.run(self.common),
            Command::Exec(command) => command.run(self.common),
            Command::Sync(command) => command.run(self.common),
            Command::Revoke(command) => command.run(self.common),
            Command::Prune(command) => command.run(self.common),
            Command::Rancher(command) => command.run(self.common),
            Command::Login(command) => command.run(self.common),
            Command::Status(command) => command.run(self.common),
            Command::Forget(command) => command.run(self.common),
            Command::Completions(command) => command.run(self.common),
            Command::Man(command) => command.run(),
            Command::Schema(command) => Ok(command.run()),
        }
    }

    /// The arguments may be what is wrong, so they are read loosely here.
    fn on_failure(code: u8) -> Reply {
        let parser = Self::command();
        match std::env::args_os()
            .skip(1)
            .find_map(|word| parser.find_subcommand(word))
            .map(clap::Command::get_name)
        {
            Some("exec") => Reply { code: exec::FAILED, ..Reply::default() },
            Some("env") => env::on_failure(code),
            _ => Reply { code, ..Reply::default() },
        }
    }
}

impl Program for FreshcredEnv {
    const NAME: &str = "freshcred-env";

    fn run(self) -> Result<Reply> {
        self.env.run(self.common)
    }

    fn on_failure(code: u8) -> Reply {
        env::on_failure(code)
    }
}
