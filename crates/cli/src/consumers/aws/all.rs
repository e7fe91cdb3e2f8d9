//! `setup aws --all`: every AWS program gets its keys from freshcred, under the profile names that
//! people already type.
//!
//! Those programs would prefer a profile's role or login to its `credential_process`. So such settings
//! get a prefix, with which only freshcred reads them.

use std::collections::{BTreeMap, BTreeSet};

use freshcred_core::{Result, os};
use freshcred_dotfile::{Dotfile, KeyPath};
use freshcred_sources::aws::process_line::split;
use freshcred_sources::aws::{Files, TAKEN_OVER, region_of};
use serde_json::Value;

use super::{Aws, PROCESS, is_fit_name, is_identity_key, parse_process, process_for};
use crate::consumers::consumer::Consumer as _;
use crate::install::SetupContext;

/// Names these changes in the journal.
pub(super) const SUBJECT: &str = "--all";

const ANOTHER_CONFIG: &str = "it gets its keys from another config, and --force replaces that";

pub(super) fn change(setup: &mut SetupContext) -> Result<Vec<Dotfile>> {
    let (catalog, mut files) = (&setup.app.catalog, Files::read(&os::System)?);
    // A broken `for_each` has no members, so their profiles would be removed.
    catalog.check_names()?;
    let served = |files: &Files, section: &str| {
        Some(parse_process(files.config.value()[section][PROCESS].as_str()?)?.1)
    };
    let (mut of_profiles, mut others) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for name in catalog.names("credential") {
        let table = catalog.named("credential", name, "credential")?;
        if table.get("source").and_then(|item| item.as_str()) != Some("aws") {
            continue;
        }
        // One with a mistake must not be taken for one that has left the config.
        setup.credential(Some(name))?;
        // With either of these it is another identity than its profile.
        let is_same = !table.has("role_arn") && !table.has("mfa_serial");
        match table.get("profile").and_then(|item| item.as_str()).filter(|_| is_same) {
            Some(profile) => of_profiles.entry(profile).or_default().push(name),
            None => others.push(name),
        }
    }

    let mut wanted = BTreeSet::new();
    for (profile, names) in of_profiles {
        let section = files.section_name(profile);
        // The profile stays with the credential that it has, which may be guarded by `confirm`.
        let now = served(&files, &section);
        let name = names.iter().find(|name| now.as_deref() == Some(name)).unwrap_or(&names[0]);
        take_over(setup, &mut files, &section, name)?;
        wanted.insert(section);
    }
    let written = setup.still_written(Aws::NAME, Some(SUBJECT), &files.config)?;
    // `[default]` would replace the identity of every program that names no profile.
    for name in others.into_iter().filter(|name| is_fit_name(name) && *name != "default") {
        let section = files.section_name(name);
        if !wanted.contains(&section) && add(setup, &mut files, &section, name)? {
            let region = KeyPath::of(&[&section, "region"]);
            if written.contains_key(&region) {
                files.config.stage(&region, Value::Null);
            }
            add_region(setup, &mut files, &section, name)?;
            wanted.insert(section);
        }
    }

    let mut file = files.config;
    let mut gone = BTreeSet::new();
    for (section, settings) in file.value().as_object().cloned().unwrap_or_default() {
        let line = settings[PROCESS].as_str().filter(|line| parse_process(line).is_some());
        let is_of_this_config =
            line.and_then(split).is_some_and(|words| setup.has_same_config(&words));
        if !is_of_this_config || wanted.contains(&section) {
            continue;
        }
        if let Some((_, name)) = line.and_then(parse_process).filter(|(_, name)| catalog.has(name))
        {
            catalog.credential(&name)?;
        }
        let changes = giving_back(&file, &section);
        if changes.is_empty() {
            gone.insert(section);
        }
        changes.into_iter().for_each(|(place, value)| file.stage(&place, value));
    }
    setup.drop_unwanted(Aws::NAME, Some(SUBJECT), &mut file, |place| {
        gone.contains(place.keys()[0])
    })?;
    Ok(vec![file])
}

/// Makes a profile that has a role or a login ask the credential which is made from that profile.
fn take_over(setup: &mut SetupContext, files: &mut Files, section: &str, name: &str) -> Result<()> {
    let settings = files.config.value()[section].as_object().cloned().unwrap_or_default();
    let has = |key: &str| {
        settings.contains_key(key) || settings.contains_key(&format!("{TAKEN_OVER}{key}"))
    };
    if !has("role_arn") && !has("sso_account_id") {
        return Ok(());
    }
    let old = settings.get(PROCESS).and_then(Value::as_str);
    let obstacle = if old.is_some_and(|line| parse_process(line).is_none()) {
        Some("it has another credential_process".to_owned())
    } else if is_of_another_config(setup, old) {
        Some(ANOTHER_CONFIG.to_owned())
    } else {
        fixed_identity(files, section)
    };
    if let Some(obstacle) = obstacle {
        setup.notes.push(format!("[{section}] is left alone: {obstacle}"));
        return Ok(());
    }
    let file = &mut files.config;
    set_process(setup, file, section, name)?;
    for (key, value) in settings.iter().filter(|(key, _)| is_identity_key(key) && *key != PROCESS) {
        file.stage(&KeyPath::of(&[section, &format!("{TAKEN_OVER}{key}")]), value.clone());
        file.stage(&KeyPath::of(&[section, key]), Value::Null);
    }
    Ok(())
}

/// The changes that undo [`take_over`], with the profile's settings as they are now.
pub(super) fn giving_back(file: &Dotfile, section: &str) -> Vec<(KeyPath, Value)> {
    let (settings, mut changes) = (&file.value()[section], Vec::new());
    for (key, value) in settings.as_object().into_iter().flatten() {
        let Some(plain) = key.strip_prefix(TAKEN_OVER) else { continue };
        if settings[plain].is_null() {
            changes.push((KeyPath::of(&[section, plain]), value.clone()));
        }
        changes.push((KeyPath::of(&[section, key]), Value::Null));
    }
    if !changes.is_empty() && settings[PROCESS].as_str().and_then(parse_process).is_some() {
        changes.push((KeyPath::of(&[section, PROCESS]), Value::Null));
    }
    changes
}

fn is_of_another_config(setup: &SetupContext, line: Option<&str>) -> bool {
    !setup.force && line.and_then(split).is_some_and(|words| !setup.has_same_config(&words))
}

/// Gives a credential that is made from no profile one with its own name. Returns false if that name
/// is taken.
fn add(setup: &mut SetupContext, files: &mut Files, section: &str, name: &str) -> Result<bool> {
    let settings = files.config.value()[section].as_object().cloned().unwrap_or_default();
    let is_own_line = |line: &str| parse_process(line).is_some_and(|(_, served)| served == name);
    let is_anothers = |(key, value): (&String, &Value)| {
        key.starts_with(TAKEN_OVER)
            || (is_identity_key(key) && !value.as_str().is_some_and(is_own_line))
    };
    let obstacle = if settings.iter().any(is_anothers) {
        Some("it is another identity's".to_owned())
    } else if is_of_another_config(setup, settings.get(PROCESS).and_then(Value::as_str)) {
        Some(ANOTHER_CONFIG.to_owned())
    } else {
        fixed_identity(files, section)
    };
    if let Some(obstacle) = obstacle {
        setup.notes.push(format!("`{name}` does not get [{section}]: {obstacle}"));
        return Ok(false);
    }
    set_process(setup, &mut files.config, section, name).map(|()| true)
}

/// Gives a profile that has no region that of its credential.
pub(super) fn add_region(
    setup: &SetupContext,
    files: &mut Files,
    section: &str,
    name: &str,
) -> Result<()> {
    let definition = setup.app.catalog.credential(name)?;
    let profile = section.strip_prefix("profile ").unwrap_or(section);
    if let Some(region) = region_of(&definition)
        && !files.settings_of(profile).contains_key("region")
    {
        files.config.stage(&KeyPath::of(&[section, "region"]), region);
    }
    Ok(())
}

/// A line that works is kept, since it may have been tuned by hand.
fn set_process(setup: &SetupContext, file: &mut Dotfile, section: &str, name: &str) -> Result<()> {
    let place = KeyPath::of(&[section, PROCESS]);
    let works = |line: &str| {
        parse_process(line).is_some_and(|(program, served)| {
            served == name && os::find_program(program.as_ref()).is_some()
        }) && split(line).is_some_and(|words| setup.names_this_config(&words))
    };
    if !file.get(&place).as_str().is_some_and(works) {
        file.stage(&place, process_for(setup, name)?);
    }
    Ok(())
}

/// A setting that AWS programs would use before the profile's `credential_process`, and that cannot
/// be given the prefix.
fn fixed_identity(Files { config, credentials }: &Files, section: &str) -> Option<String> {
    let profile = section.strip_prefix("profile ").unwrap_or(section);
    let find = |file: &Dotfile, section: &str, is_fixed: fn(&str) -> bool| {
        let key = file.value()[section].as_object()?.keys().find(|key| is_fixed(key))?;
        Some(format!("`{key}` of [{section}] in {} would win", file.path.display()))
    };
    let mut in_credentials =
        credentials.iter().flat_map(|file| [(file, profile), (file, "DEFAULT")]);
    find(config, section, |key| matches!(key, "aws_access_key_id" | "login_session"))
        .or_else(|| find(config, "DEFAULT", is_identity_key))
        .or_else(|| in_credentials.find_map(|(file, section)| find(file, section, is_identity_key)))
}
