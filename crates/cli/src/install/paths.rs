//! Where each consumer keeps its settings: what `setup` writes and `doctor` reads.

pub(crate) mod arguments;
pub(crate) mod git;
pub(crate) mod kube;
pub(crate) mod terraform;

use std::path::{Path, PathBuf};

use freshcred_core::{Error, Result, os};
use serde::{Deserialize, Serialize};

use crate::app::from_user;
use crate::dotfile::{Dotfile, Format};

pub(crate) const VAULT_HELPER: &str = "freshcred-vault";
pub(crate) const GIT_HELPER: &str = "git-credential-freshcred";
pub(crate) const DOCKER_HELPER: &str = "docker-credential-freshcred";

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Consumer {
    Kube,
    Vault,
    Terraform,
    Git,
    Docker,
    Aws,
}

impl Consumer {
    pub(crate) const ALL: [Self; 6] =
        [Self::Kube, Self::Vault, Self::Terraform, Self::Git, Self::Docker, Self::Aws];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Kube => "kube",
            Self::Vault => "vault",
            Self::Terraform => "terraform",
            Self::Git => "git",
            Self::Docker => "docker",
            Self::Aws => "aws",
        }
    }
}

pub(crate) fn vault_file(is_bao: bool) -> Result<Dotfile> {
    let (variable, usual) =
        if is_bao { ("BAO_CONFIG_PATH", ".bao") } else { ("VAULT_CONFIG_PATH", ".vault") };
    let path = located(variable, usual)?;
    if path.is_dir() {
        return Err(Error::config(format!("{} is a folder, where a file is read", path.display()))
            .hint(format!("move it away, or export {variable} with a file's path")));
    }
    Dotfile::open(&path, Format::Hcl)
}

/// The one that `git config --global` writes.
pub(crate) fn git_file() -> Result<Dotfile> {
    let usual = located("GIT_CONFIG_GLOBAL", ".gitconfig")?;
    let other = || Some(os::config_home()?.join("git/config")).filter(|path| path.exists());
    let is_chosen = usual.exists() || os::var("GIT_CONFIG_GLOBAL").is_some();
    Dotfile::open(&other().filter(|_| !is_chosen).unwrap_or(usual), Format::Git)
}

pub(crate) fn docker_file() -> Result<Dotfile> {
    Dotfile::open(&located("DOCKER_CONFIG", ".docker")?.join("config.json"), Format::Json)
}

pub(crate) fn aws_file() -> Result<Dotfile> {
    Dotfile::open(&located("AWS_CONFIG_FILE", ".aws/config")?, Format::Aws)
}

/// The setting that AWS programs would use before a profile's `credential_process`.
pub(crate) fn aws_rival(config: &Dotfile, section: &str) -> Result<Option<String>> {
    let path = located("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials")?;
    let keys = Dotfile::open(&path, Format::Aws)?;
    let profile = section.strip_prefix("profile ").unwrap_or(section);
    let has = |file: &Dotfile, section: &str, key: &str| {
        let is_set = !file.value()[section][key].is_null();
        is_set.then(|| format!("`{key}` of [{section}] in {}", file.path.display()))
    };
    // botocore lays the credentials file's profile over the config's.
    let others = ["role_arn", "sso_session", "sso_start_url"];
    let mut overlaid = ["aws_access_key_id", "credential_process"].iter().chain(&others);
    Ok(overlaid
        .find_map(|key| has(&keys, profile, key))
        .or_else(|| others.iter().find_map(|key| has(config, section, key))))
}

/// A variable's path, or else one below the home folder.
pub(crate) fn located(variable: &str, usual: &str) -> Result<PathBuf> {
    match std::env::var_os(variable).filter(|path| !path.is_empty()) {
        Some(path) => from_user(Path::new(&path)),
        None => Ok(os::home().ok_or_else(no_home)?.join(usual)),
    }
}

pub(crate) fn no_home() -> Error {
    Error::config("there is no home folder").hint("set HOME")
}

/// The absolute path of one of the binaries. A link to it on `PATH` is preferred, since a package
/// manager keeps that the same across upgrades.
pub(crate) fn program(name: &str) -> Result<String> {
    let real = |path: &Path| path.canonicalize().ok();
    let own = std::env::current_exe().ok();
    let beside = own.and_then(|own| os::find_program(&own.with_file_name(name)));
    let is_same = |found: &PathBuf| beside.as_ref().is_none_or(|own| real(own) == real(found));
    let found = os::find_program(Path::new(name)).filter(is_same).or(beside).ok_or_else(|| {
        Error::config(format!("{name} is neither beside this program nor on PATH"))
            .hint("install all of freshcred's binaries in one folder")
    })?;
    path_text(&found)
}

pub(crate) fn path_text(path: &Path) -> Result<String> {
    let text = path.to_str().filter(|text| !text.contains(char::is_control));
    text.map(str::to_owned).ok_or_else(|| {
        Error::config(format!("the path {} cannot be written in a settings file", path.display()))
            .hint("use one in UTF-8, with no control characters")
    })
}

/// Whether a path names this program.
pub(crate) fn is_program(path: &str, name: &str) -> bool {
    Path::new(path).file_stem().is_some_and(|stem| stem == name)
}

/// Whether a value of git's `credential.helper` is this project's.
pub(crate) fn is_git_helper(value: &str) -> bool {
    value.contains(GIT_HELPER) || value.split_whitespace().next() == Some("freshcred")
}

/// The program and the credential of a `credential_process` that is `freshcred get`.
pub(crate) fn aws_call(line: &str) -> Option<(String, String)> {
    let words = words(line);
    let program = words.first().filter(|program| is_program(program, "freshcred"))?;
    // Of the flags that matter here, each takes a value.
    let is_name = |pair: &&[String]| {
        !pair[1].starts_with('-')
            && pair[1] != "get"
            && (!pair[0].starts_with("--") || pair[0].contains('='))
    };
    Some((program.clone(), words.windows(2).find(is_name)?[1].clone()))
}

pub(crate) fn upsets_a_shell(path: &str) -> bool {
    path.contains(|c: char| c.is_whitespace() || "'\"`$&;|<>()*?[]#".contains(c))
}

/// The words of a command line, as a POSIX shell splits it.
pub(crate) fn words(line: &str) -> Vec<String> {
    shlex::split(line).unwrap_or_default()
}
