//! The tools that ask for credentials. Each has one folder. One that `setup` can wire implements
//! [`Consumer`], and has a line in `consumers!`. One that can fetch from a run declares its
//! [`refreshing::Clients`], and has a line in `refreshing!`. Any other HTTPS client is served by
//! [`hosts`].

pub(crate) mod aws;
mod azure;
pub mod docker;
pub mod git;
mod google;
pub(crate) mod hosts;
pub mod kube;
pub mod terraform;
pub mod vault;

mod all;
mod consumer;
mod host_login;
mod host_request;
mod last_error;
pub(crate) mod refreshing;
mod section;

use clap::{Command, Subcommand};
use freshcred_core::Result;
use freshcred_core::config::{Catalog, Key};

use self::consumer::Consumer as _;
pub(crate) use self::consumer::SetupFlags;
use crate::app::{App, Common, Inputs, Interactive, Output};
use crate::install::Findings;

/// Generates the items that need the list of all consumers.
macro_rules! consumers {
    ($($module:ident::$name:ident,)*) => {
        /// The keys of the config's `[helpers]`.
        pub(crate) const HELPERS_KEYS: &[&[Key]] = &[$($module::$name::CONFIG_KEYS),*];

        #[derive(Subcommand)]
        pub(crate) enum SetupTarget {
            $($name(Box<$module::$name>),)*
        }

        pub(crate) fn setup(target: SetupTarget, flags: SetupFlags, common: Common) -> Result<Output> {
            match target {
                $(SetupTarget::$name(own) => consumer::setup(&*own, flags, common),)*
            }
        }

        /// `setup --all`, which with `--undo` needs no config.
        pub(crate) fn setup_all(flags: SetupFlags, common: &Common) -> Result<Output> {
            let mut outcome = all::Outcome::default();
            if flags.undo {
                $(outcome.undo::<$module::$name>(flags);)*
            } else {
                let inputs = Inputs::load(common.clone())?;
                inputs.ensure_config_exists()?;
                let app = inputs.open(Interactive::Auto)?.for_one_job();
                $(outcome.setup::<$module::$name>(&app, flags, common);)*
            }
            Ok(outcome.finish(flags))
        }

        /// `flags` are those that `setup` would give each helper.
        pub(crate) fn doctor(app: &App, has_config: bool, flags: &[String], findings: &mut Findings) {
            $(consumer::doctor::<$module::$name>(app, has_config, flags, findings);)*
        }

        pub(crate) fn check_config(catalog: &Catalog) -> Result<()> {
            $($module::$name::check_config(catalog)?;)*
            Ok(())
        }

        pub(crate) fn helper_commands() -> impl Iterator<Item = Command> {
            [$($module::$name::HELPER),*].into_iter().flatten().map(|command| command())
        }
    };
}

consumers! {
    kube::Kube,
    vault::Vault,
    terraform::Terraform,
    git::Git,
    docker::Docker,
    aws::Aws,
}

/// Generates the items that need the list of all keys under `refreshing`.
macro_rules! refreshing {
    ($($clients:path,)*) => {
        pub(crate) const REFRESHING_KEYS: &[Key] = &[$($clients.key,)* hosts::KEY];

        pub(crate) const CLIENTS: &[&refreshing::Clients] = &[$(&$clients),*];
    };
}

refreshing! {
    aws::refreshing::CLIENTS,
    kube::refreshing::CLIENTS,
    vault::refreshing::CLIENTS,
    google::CLIENTS,
    azure::CLIENTS,
}

/// The function that follows a lender's directions for one key under `refreshing`.
pub(crate) fn follower(key: &str) -> Option<freshcred_run::Follow> {
    let of_clients = CLIENTS.iter().find(|clients| clients.key.name == key);
    of_clients
        .map(|clients| clients.follow)
        .or((key == hosts::KEY.name).then_some(hosts::borrowed::follow))
}
