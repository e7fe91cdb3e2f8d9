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

pub(super) fn change(setup: &mut SetupContext) -> Result<Vec<Dotfile>> {
    let (catalog, mut files) = (&setup.app.catalog, Files::read(&os::System)?);
    // A broken `for_each` has no members, so their profiles would be removed.
    catalog.check_names()?;
    let (mut of_profiles, mut others) = (BTreeMap::new(), Vec::new());
    for name in catalog.names("credential") {
        let table = catalog.named("credential", name, "credential")?;
        if table.get("source").and_then(|item| item.as_str()) != Some("aws") {
            continue;
        }
        // With either of these it is another identity than its profile.
        let is_same = !table.has("role_arn") && !table.has("mfa_serial");
        match table.get("profile").and_then(|item| item.as_str()).filter(|_| is_same) {
            Some(profile) => _ = of_profiles.entry(profile).or_insert(name),
            None => others.push(name),
        }
    }

    let mut wanted = BTreeSet::new();
    for (profile, name) in of_profiles {
        let section = files.section_name(profile);
        take_over(setup, &mut files, &section, name)?;
        wanted.insert(section);
    }
    for name in others.into_iter().filter(|name| is_fit_name(name)) {
        let section = files.section_name(name);
        if wanted.insert(section.clone()) {
            add(setup, &mut files, &section, name)?;
        }
    }

    let mut file = files.config;
    let mut gone = BTreeSet::new();
    for (section, settings) in file.value().as_object().cloned().unwrap_or_default() {
        let line = settings[PROCESS].as_str().filter(|line| parse_process(line).is_some());
        let is_of_this_config =
            line.and_then(split).is_some_and(|words| setup.has_same_config(&words));
        if is_of_this_config && !wanted.contains(&section) && !give_back(&mut file, &section) {
            gone.insert(section);
        }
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
    } else if let Err(error) = setup.credential(Some(name)) {
        Some(error.message)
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

/// Undoes [`take_over`]. Returns false if the profile was not taken over.
fn give_back(file: &mut Dotfile, section: &str) -> bool {
    let (settings, mut was_taken) = (file.value()[section].clone(), false);
    for (key, value) in settings.as_object().into_iter().flatten() {
        let Some(plain) = key.strip_prefix(TAKEN_OVER) else { continue };
        if settings[plain].is_null() {
            file.stage(&KeyPath::of(&[section, plain]), value.clone());
        }
        file.stage(&KeyPath::of(&[section, key]), Value::Null);
        was_taken = true;
    }
    if was_taken {
        file.stage(&KeyPath::of(&[section, PROCESS]), Value::Null);
    }
    was_taken
}

/// Gives a credential that is made from no profile one with its own name.
fn add(setup: &mut SetupContext, files: &mut Files, section: &str, name: &str) -> Result<()> {
    let settings = files.config.value()[section].as_object().cloned().unwrap_or_default();
    let is_own_line = |line: &str| parse_process(line).is_some_and(|(_, served)| served == name);
    let is_anothers = |(key, value): (&String, &Value)| {
        key.starts_with(TAKEN_OVER)
            || (is_identity_key(key) && !value.as_str().is_some_and(is_own_line))
    };
    let obstacle = match setup.credential(Some(name)) {
        Err(error) => Some(error.message),
        Ok(_) if settings.iter().any(is_anothers) => Some("it is another identity's".to_owned()),
        Ok(_) => fixed_identity(files, section),
    };
    if let Some(obstacle) = obstacle {
        setup.notes.push(format!("`{name}` does not get [{section}]: {obstacle}"));
        return Ok(());
    }
    set_process(setup, &mut files.config, section, name)?;
    add_region(setup, files, section, name)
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
