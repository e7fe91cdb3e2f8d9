//! git. It is wired host by host, so every other host keeps its helper.

mod doctor;
mod github;
pub mod helper;
mod other_helpers;
mod settings;

use std::collections::BTreeSet;
use std::path::PathBuf;

use clap::{Args, Command, CommandFactory as _};
use freshcred_core::config::{Catalog, Key, Shape};
use freshcred_core::shell;
use freshcred_core::{Error, Result, os};
use freshcred_dotfile::{Dotfile, Edit, KeyPath};
use freshcred_sources::homes;
use serde_json::json;

use self::settings::HelperSettings;
use crate::app::App;
use crate::app::config::host_of;
use crate::consumers::consumer::Consumer;
use crate::consumers::host_login::{self, HostLogin, LOGIN_KEYS};
use crate::consumers::section;
use crate::install::{Findings, Purpose, SetupContext, UndoRules, arguments, paths};

const GIT_KEYS: &[Key] = &[
    Key::new(
        "bearer",
        Shape::Value,
        "A bearer token, in place of `username` and `password`. Needs git 2.46.",
    ),
    Key::new(
        "allow_http",
        Shape::Flag,
        "Also send the login over plain http. A loopback host does not need this.",
    ),
];

/// Make freshcred git's credential helper for the hosts of [helpers.git]
#[derive(Args, Default)]
#[command(after_help = "\
Examples:
  freshcred setup git
  freshcred setup git --undo")]
pub(crate) struct Git {}

/// The files that git may read its settings from here, without their includes. `None` if only git
/// can tell.
pub(super) fn settings_files() -> Option<Vec<PathBuf>> {
    let mut files = other_helpers::repository_files()?;
    files.extend(settings::global_path().ok());
    files.extend(paths::home_of(homes::git).map(|home| home.join(".config/git/config")));
    files.push("/etc/gitconfig".into());
    let program = os::find_program("git".as_ref());
    files.extend(program.map(|program| program.with_file_name("../etc/gitconfig")));
    Some(files)
}

impl Consumer for Git {
    const NAME: &str = "git";
    const CONFIG_KEYS: &[Key] = &[Key::new(
        "git",
        Shape::Map(&Shape::Table(&[LOGIN_KEYS, GIT_KEYS])),
        "For each host, `password` and perhaps `username`, or `bearer`.",
    )];
    const CONFIG_FINDINGS: &[&str] = &[];
    const HELPER: Option<fn() -> Command> = Some(helper::GitHelper::command);
    const DOCTOR: fn(&App, &mut Findings) -> Result<()> = doctor::check;
    const DIFFERENCE: Option<fn(&Edit) -> Option<String>> =
        Some(|Edit { place, before, after }| {
            let has_left =
                settings::is_ours(&before.to_string()) && !settings::is_ours(&after.to_string());
            has_left
                .then(|| format!("[{}] asks freshcred, which has no login for it", place.keys()[0]))
        });

    fn for_all(_: &Catalog) -> Result<Option<Self>> {
        Ok(Some(Self {}))
    }

    fn check_config(catalog: &Catalog) -> Result<()> {
        logins(catalog).map(drop)
    }

    fn setup(&self, setup: &mut SetupContext) -> Result<Vec<Dotfile>> {
        let logins = logins(&setup.app.catalog)?;
        let mut file = settings::global_file()?;
        if !drop_other_hosts(setup, &mut file, &logins)? && setup.purpose == Purpose::One {
            host_login::require_any(setup.app, Self::NAME, &logins)?;
        }
        if logins.is_empty() || setup.purpose == Purpose::Check {
            return Ok(vec![file]);
        }
        let words = [&[paths::program(settings::PROGRAM)?], &setup.flags[..]].concat();
        let words: Vec<_> = words.iter().map(|word| shell::posix_word(word)).collect();
        let known = outside_a_repository(setup, &file)?;
        for url in logins.iter().flat_map(urls) {
            let place = KeyPath::of(&[&format!("credential {url}"), "helper"]);
            let mut helpers =
                file.get(&place).as_array().into_iter().flatten().flat_map(|v| v.as_str());
            if helpers.any(|helper| !helper.is_empty() && !settings::is_ours(helper)) {
                setup.require_force(&file, format_args!("{url} has another helper"))?;
            }
            // This is checked only the first time. Later runs leave the host's lines where they
            // are, so they override no further helper.
            if let Some(known) = &known
                && known.wired_in(&url).is_none()
                && !setup.force
                && let Some(conflict) = known.conflict(&url)
            {
                return Err(Error::config(format!("{}: {url} has another helper", conflict.file))
                    .hint("nothing was changed; --force overrides it, and --undo brings it back"));
            }
            // The empty value clears git's list of helpers. Otherwise a general helper would store
            // each token, and give it out after it has expired.
            file.stage(&place, json!(["", format!("!{}", words.join(" "))]));
        }
        for url in logins.iter().filter(|login| github::needs_path(login)).flat_map(urls) {
            let place = KeyPath::of(&[&format!("credential {url}"), settings::USE_HTTP_PATH]);
            file.stage(&place, json!(["true"]));
        }
        Ok(vec![file])
    }
}

impl UndoRules for Git {}

/// Gives the hosts that have left the config their earlier helpers. Returns whether there was one.
fn drop_other_hosts(
    setup: &SetupContext,
    file: &mut Dotfile,
    logins: &[HostLogin],
) -> Result<bool> {
    let mut sections = BTreeSet::new();
    for (section, keys) in file.value().as_object().into_iter().flatten() {
        let lines =
            keys["helper"].as_array().into_iter().flatten().filter_map(|line| line.as_str());
        let mut own = lines.filter(|line| settings::is_ours(line));
        if own.any(|line| setup.has_same_config(&arguments::split(line))) {
            sections.insert(section.clone());
        }
    }
    logins.iter().flat_map(urls).for_each(|url| _ = sections.remove(&format!("credential {url}")));
    setup.drop_unwanted(Git::NAME, None, file, |place| sections.contains(place.keys()[0]))
}

fn logins(catalog: &Catalog) -> Result<Vec<HostLogin>> {
    let hosts = section::hosts(catalog, Git::NAME)?.into_iter();
    hosts.map(|(host, item)| HostLogin::read(host, &item, GIT_KEYS)).collect()
}

fn login_for(catalog: &Catalog, host: &str) -> Result<Option<HostLogin>> {
    let Some(item) = section::host(catalog, Git::NAME, host)? else { return Ok(None) };
    HostLogin::read(host_of(&item)?, &item, GIT_KEYS).map(Some)
}

/// Where git may send a login.
fn urls(login: &HostLogin) -> Vec<String> {
    let schemes = if login.allows_http { &["https", "http"][..] } else { &["https"] };
    schemes.iter().map(|scheme| format!("{scheme}://{}", login.host)).collect()
}

/// git's helpers as they are outside any repository, or `None` if git is not installed. A
/// repository's own helpers are read last, so `setup` overrides none of them.
fn outside_a_repository(setup: &SetupContext, file: &Dotfile) -> Result<Option<HelperSettings>> {
    let nowhere = format!("--git-dir={}", file.path.with_file_name(".freshcred-none").display());
    if os::find_program("git".as_ref()).is_none() {
        return Ok(None);
    }
    HelperSettings::read(&[&nowhere], setup.app.engine.timeout()).map(Some)
}
