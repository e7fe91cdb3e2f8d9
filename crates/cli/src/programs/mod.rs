//! The binaries' entry points.

mod docker;
mod freshcred;
mod git;
pub(crate) mod kube;
pub(crate) mod terraform;
mod vault;

use std::io::IsTerminal as _;
use std::process::ExitCode;

use clap::CommandFactory as _;
use freshcred_core::{Error, Result, SIZE_LIMIT, Secret, os, text};

use crate::outcome::main;

pub fn freshcred() -> ExitCode {
    main::<freshcred::Freshcred>()
}

pub fn env() -> ExitCode {
    main::<freshcred::FreshcredEnv>()
}

pub fn kube() -> ExitCode {
    main::<kube::Kube>()
}

pub fn vault() -> ExitCode {
    main::<vault::Vault>()
}

pub fn terraform() -> ExitCode {
    main::<terraform::Terraform>()
}

pub fn git() -> ExitCode {
    main::<git::Git>()
}

pub fn docker() -> ExitCode {
    main::<docker::Docker>()
}

/// Every binary's command line, for completions and man pages.
pub(crate) fn all() -> Vec<clap::Command> {
    vec![
        freshcred::Freshcred::command(),
        freshcred::FreshcredEnv::command(),
        kube::Kube::command(),
        vault::Vault::command(),
        terraform::Terraform::command(),
        git::Git::command(),
        docker::Docker::command(),
    ]
}

/// What a consumer sends its helper.
pub(crate) fn read_stdin() -> Result<Secret> {
    let stdin = std::io::stdin().lock();
    if stdin.is_terminal() {
        return Err(Error::usage("this reads its request from stdin, which is a terminal")
            .hint("it is meant to be run by its tool"));
    }
    let unreadable =
        |cause: &dyn std::fmt::Display| Error::other(format!("cannot read stdin: {cause}"));
    let bytes = os::read_limited(stdin, SIZE_LIMIT, 0).map_err(|error| unreadable(&error))?;
    text::decode(bytes).map(Secret::from).map_err(|cause| unreadable(&cause))
}
