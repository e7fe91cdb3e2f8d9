//! docker and its relatives. They are wired host by host, so every other host keeps its helper.

mod doctor;
pub mod helper;

use std::collections::BTreeSet;

use clap::{Args, Command, CommandFactory as _};
use freshcred_core::config::{Catalog, Item, Key, Shape};
use freshcred_core::{Result, os};
use freshcred_dotfile::{Dotfile, FileFormat, KeyPath};
use freshcred_protocols::docker;
use freshcred_sources::aws::ecr;

use crate::app::App;
use crate::consumers::consumer::Consumer;
use crate::consumers::host_login::{self, HostLogin, LOGIN_KEYS};
use crate::consumers::section;
use crate::install::paths::path_from_variable;
use crate::install::{Findings, Purpose, SetupContext, UndoRules};

/// Make freshcred docker's credential helper for the registries of [helpers.docker]
#[derive(Args, Default)]
#[command(after_help = "\
Examples:
  freshcred setup docker
  freshcred setup docker --dry-run")]
pub(crate) struct Docker {}

impl Consumer for Docker {
    const NAME: &str = "docker";
    const CONFIG_KEYS: &[Key] = &[Key::new(
        "docker",
        Shape::Map(&Shape::Table(&[LOGIN_KEYS])),
        "For each registry, `username` and `password`.",
    )];
    const CONFIG_FINDINGS: &[&str] = &["no-login"];
    const HELPER: Option<fn() -> Command> = Some(helper::DockerHelper::command);
    const DOCTOR: fn(&App, &mut Findings) -> Result<()> = doctor::check;

    fn for_all(_: &Catalog) -> Result<Option<Self>> {
        Ok(Some(Self {}))
    }

    fn check_config(catalog: &Catalog) -> Result<()> {
        logins(catalog)?.iter().try_for_each(ensure_right_region)
    }

    fn setup(&self, setup: &mut SetupContext) -> Result<Vec<Dotfile>> {
        let logins = logins(&setup.app.catalog)?;
        let (mut file, wanted) =
            (settings_file()?, BTreeSet::from_iter(logins.iter().flat_map(servers)));
        // docker passes no --config, so only the usual config says which hosts have left.
        let is_usual = setup.names_this_config(&[]);
        let has_left = |place: &KeyPath| {
            is_usual && place.keys().last().is_some_and(|server| !wanted.contains(*server))
        };
        if !setup.drop_unwanted(Self::NAME, None, &mut file, has_left)?
            && setup.purpose == Purpose::One
        {
            host_login::require_any(setup.app, Self::NAME, &logins)?;
        }
        setup.note_no_arguments("docker");
        for server in logins.iter().flat_map(servers) {
            let place = KeyPath::of(&[spelled(&file, "credHelpers"), &server]);
            if let Some(other) = file.get(&place).as_str()
                && !matches!(other, "" | "freshcred")
            {
                let conflict = format!("{server} has another helper, `{other}`");
                setup.require_force(&file, conflict)?;
            }
            file.stage(&place, "freshcred");
        }
        Ok(vec![file])
    }
}

impl UndoRules for Docker {}

fn logins(catalog: &Catalog) -> Result<Vec<HostLogin>> {
    registries(catalog)?.map(|(host, item)| read_login(host, &item)).collect()
}

fn login_for(catalog: &Catalog, server: &str) -> Result<Option<HostLogin>> {
    let wanted = docker::host(server);
    let found = registries(catalog)?.find(|(host, _)| Some(host) == wanted.as_ref());
    found.map(|(host, item)| read_login(host, &item)).transpose()
}

fn read_login(host: String, item: &Item) -> Result<HostLogin> {
    let login = HostLogin::read(host, item, &[])?;
    item.table()?.require("username")?;
    Ok(login)
}

fn ensure_right_region(login: &HostLogin) -> Result<()> {
    login
        .secret
        .credentials()
        .try_for_each(|credential| ecr::ensure_serves(credential, &login.host))
}

/// A registry's keys in `credHelpers`.
fn servers(login: &HostLogin) -> BTreeSet<String> {
    docker::servers(&login.host, &login.spelling)
}

/// A top-level key as the file spells it, since docker reads those in any case.
fn spelled<'a>(file: &'a Dotfile, key: &'a str) -> &'a str {
    let mut keys = file.value().as_object().into_iter().flat_map(|settings| settings.keys());
    keys.find(|own| own.eq_ignore_ascii_case(key)).map_or(key, String::as_str)
}

fn registries<'a>(catalog: &'a Catalog) -> Result<impl Iterator<Item = (String, Item<'a>)>> {
    let hosts = section::hosts(catalog, Docker::NAME)?.into_iter();
    Ok(hosts.map(|(host, item)| (docker::host(&host).unwrap_or(host), item)))
}

fn settings_file() -> Result<Dotfile> {
    let folder = path_from_variable("DOCKER_CONFIG", os::home(), ".docker")?;
    Dotfile::open(&folder.join("config.json"), FileFormat::Json)
}
