//! `freshcred` and its commands, one to a module, and `freshcred-env`, which is one of them.

mod active_sets;
mod approve;
mod completions;
mod config;
mod console;
mod doctor;
mod env;
mod exec;
mod forget;
mod get;
mod history;
mod init;
mod job_log;
mod login;
mod man;
mod names;
mod next_login;
mod prompt;
mod rancher;
mod revoke;
mod schema;
mod sections;
mod setup;
mod status;
mod sync;
mod uninstall;

use clap::{CommandFactory as _, Parser, Subcommand};
use freshcred_core::Result;

use crate::app::{Binary, Common, Output};
use crate::consumers;
use crate::consumers::kube::helper::{KubeHelper, SOCKET_FLAG};

/// Short-lived credentials for kubectl, Vault, Terraform and CI, from one locked cache
#[derive(Parser)]
#[command(name = Self::NAME, version, after_help = "\
Examples:
  freshcred init                                     write a first config
  freshcred status                                   list credentials and their time left
  freshcred get vault                                print a token
  freshcred exec deploy --revoke -- terraform apply  run a command, then revoke its credentials")]
pub struct Freshcred {
    #[command(subcommand)]
    command: Action,
    #[command(flatten)]
    common: Common,
}

#[derive(Subcommand)]
enum Action {
    Init(init::Init),
    Setup(setup::SetupCommand),
    Doctor(doctor::Doctor),
    Get(get::Get),
    Env(env::Env),
    Exec(exec::Exec),
    Shell(exec::Shell),
    Lend(exec::Lend),
    Borrow(exec::Borrow),
    Approve(approve::Approve),
    Prompt(prompt::Prompt),
    Sync(sync::SyncFiles),
    Login(login::LoginCommand),
    Console(console::Console),
    Status(status::Status),
    Config(config::ShowConfig),
    History(history::History),
    Forget(forget::Forget),
    Revoke(revoke::Revoke),
    Prune(revoke::Prune),
    Uninstall(uninstall::Uninstall),
    #[command(subcommand)]
    Rancher(rancher::RancherCommand),
    Completions(completions::Completions),
    Man(man::Man),
    Schema(schema::Schema),
    #[command(skip)]
    Kube(Box<KubeHelper>),
}

/// Print sets of environment variables, for eval "$(freshcred-env SET)"
#[derive(Parser)]
#[command(name = Self::NAME, version)]
pub struct FreshcredEnv {
    #[command(flatten)]
    env: env::Env,
    #[command(flatten)]
    common: Common,
}

/// Every binary's command line, for completions and man pages.
fn all_binaries() -> Vec<clap::Command> {
    let own = [Freshcred::command(), FreshcredEnv::command()];
    own.into_iter().chain(consumers::helper_commands()).collect()
}

impl Binary for Freshcred {
    const NAME: &str = "freshcred";

    fn parse_without_flags(words: &[&str]) -> Option<Self> {
        let command = match words {
            ["get", name] => Action::Get(get::Get::token_of(name)),
            ["prompt"] => Action::Prompt(prompt::Prompt {}),
            _ => return None,
        };
        Some(Self { command, common: Common::default() })
    }

    /// Parses only `get`, since building the full parser makes a cache hit about 20% slower. The
    /// calls that freshcred writes for other programs need no parser, and neither does a plain
    /// `exec`. A mistake or `--help` goes to the full parser.
    fn parse_with_usual_flags(words: &[&str]) -> Option<Self> {
        let of = |command| Some(Self { command, common: Common::default() });
        #[derive(Parser)]
        struct OnlyGet {
            #[command(flatten)]
            get: get::Get,
            #[command(flatten)]
            common: Common,
        }
        let (get, common) = match words {
            ["get", name, "--format", "aws"] if !name.starts_with('-') => {
                (get::Get::for_aws(name), Common::default())
            }
            ["get", "--format", "aws", "--socket", socket, "--", name] => {
                (get::Get::for_aws(name).asking_run(socket), Common::default())
            }
            [SOCKET_FLAG, _, _] => {
                return of(Action::Kube(KubeHelper::parse_with_usual_flags(words)?.into()));
            }
            ["exec", ..] => return of(Action::Exec(exec::Exec::parse_usual(&words[1..])?)),
            ["get", ..] => {
                let only = OnlyGet::try_parse_from(words).ok()?;
                (only.get, only.common)
            }
            _ => return None,
        };
        Some(Self { command: Action::Get(get), common })
    }

    fn run(self) -> Result<Output> {
        match self.command {
            Action::Init(command) => command.run(self.common),
            Action::Setup(command) => command.run(self.common),
            Action::Doctor(command) => command.run(self.common),
            Action::Get(command) => command.run(self.common),
            Action::Env(command) => command.run(self.common),
            Action::Exec(command) => command.run(self.common),
            Action::Shell(command) => command.run(self.common),
            Action::Lend(command) => command.run(self.common),
            Action::Borrow(command) => command.run(self.common),
            Action::Approve(command) => command.run(self.common),
            Action::Prompt(command) => Ok(command.run(self.common)),
            Action::Sync(command) => command.run(self.common),
            Action::Revoke(command) => command.run(self.common),
            Action::Prune(command) => command.run(self.common),
            Action::Uninstall(command) => command.run(self.common),
            Action::Rancher(command) => command.run(self.common),
            Action::Login(command) => command.run(self.common),
            Action::Console(command) => command.run(self.common),
            Action::Status(command) => command.run(self.common),
            Action::Config(command) => command.run(self.common),
            Action::History(command) => command.run(self.common),
            Action::Forget(command) => command.run(self.common),
            Action::Completions(command) => command.run(self.common, all_binaries()),
            Action::Man(command) => command.run(all_binaries()),
            Action::Kube(helper) => helper.run(),
            Action::Schema(command) => Ok(command.run()),
        }
    }

    fn on_failure(code: u8) -> Output {
        match Self::subcommand().as_deref() {
            Some("exec" | "shell" | "lend" | "borrow") => Output::exit(freshcred_run::FAILED),
            Some("env") => env::on_failure(code),
            _ => Output::exit(code),
        }
    }

    fn is_output_a_script() -> bool {
        Self::subcommand().as_deref() == Some("env")
            && std::env::args_os().nth(1) != Some("help".into())
    }
}

impl Freshcred {
    /// The arguments may be what is wrong, so they are read loosely here.
    fn subcommand() -> Option<String> {
        let parser = Self::command();
        let command = std::env::args_os().skip(1).find_map(|word| parser.find_subcommand(word));
        command.map(|command| command.get_name().to_owned())
    }
}

impl Binary for FreshcredEnv {
    const NAME: &str = "freshcred-env";

    fn run(self) -> Result<Output> {
        self.env.run(self.common)
    }

    fn on_failure(code: u8) -> Output {
        env::on_failure(code)
    }

    fn is_output_a_script() -> bool {
        true
    }
}
