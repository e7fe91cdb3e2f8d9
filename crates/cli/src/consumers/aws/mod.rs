//! AWS's CLI and SDKs, whose `credential_process` is `freshcred get`.

mod all;
mod copies;
mod doctor;
mod process_line;
pub(super) mod refreshing;

use std::borrow::Cow;

use clap::{Args, Command};
use freshcred_core::config::{Catalog, Key};
use freshcred_core::{Error, Result, os};
use freshcred_dotfile::{Dotfile, Edit, KeyPath};
use freshcred_sources::aws::process_line::split;
use freshcred_sources::aws::{Files, TAKEN_OVER};
use serde_json::Value;

pub(crate) use self::copies::refuse_copies;
use crate::app::App;
use crate::consumers::consumer::Consumer;
use crate::install::paths::is_program;
use crate::install::{
    Findings, JournalRecord, Selection, SetupContext, UndoPlan, UndoRules, report,
};

const PROCESS: &str = "credential_process";

/// The prefixes of a profile's settings that decide who you are.
const IDENTITY_KEYS: [&str; 10] = [
    "aws_",
    "role_",
    "sso_",
    "credential_",
    "source_profile",
    "web_identity_",
    "mfa_",
    "external_id",
    "duration_seconds",
    "login_session",
];

/// Make the AWS CLI and SDKs get the keys of a profile from freshcred
#[derive(Args, Default)]
#[command(after_help = "\
Examples:
  freshcred setup aws --all
  freshcred setup aws deploy
  freshcred setup aws deploy --profile default")]
pub(crate) struct Aws {
    /// A credential of the config
    name: Option<String>,
    /// Every `aws` credential: under the profile that it is made from, or else under its own name
    #[arg(long, conflicts_with_all = ["name", "profile"])]
    all: bool,
    /// The profile to add or change [default: NAME]
    #[arg(long)]
    profile: Option<String>,
}

impl Consumer for Aws {
    const NAME: &str = "aws";
    const CONFIG_KEYS: &[Key] = &[];
    const CONFIG_FINDINGS: &[&str] = &["credential"];
    const HELPER: Option<fn() -> Command> = None;
    const DOCTOR: fn(&App, &mut Findings) -> Result<()> = doctor::check;
    const DIFFERENCE: Option<fn(&Edit) -> Option<String>> =
        Some(|edit| Some(format!("[{}] does not follow the config", edit.place.keys()[0])));

    fn for_all(_: &Catalog) -> Result<Option<Self>> {
        Ok(Some(Self { all: true, ..Self::default() }))
    }

    fn check_config(_: &Catalog) -> Result<()> {
        Ok(())
    }

    fn setup(&self, setup: &mut SetupContext) -> Result<Vec<Dotfile>> {
        if self.all {
            return all::change(setup);
        }
        let name = setup.credential(self.name.as_deref())?;
        let profile = self.profile.as_deref().unwrap_or(name);
        if !is_fit_name(profile) {
            let cause = format!("some AWS programs cannot read the profile name `{profile}`");
            return Err(Error::usage(cause)
                .hint("give --profile a name of letters, digits, dashes and dots"));
        }
        let mut files = Files::read(&os::System)?;
        let section = files.section_name(profile);
        if let Some(conflict) = overriding_setting(&files, &section)
            && !setup.force
        {
            return Err(Error::config(format!("{conflict} would be used instead"))
                .hint("remove it, or choose another --profile"));
        }

        let (file, place) = (&mut files.config, KeyPath::of(&[&section, PROCESS]));
        match file.get(&place).as_str() {
            Some(old) if parse_process(old).is_some_and(|(_, own)| own == name) => {}
            Some(_) => setup
                .require_force(file, format_args!("[{section}] has another credential_process"))?,
            None if setup.force || file.value()[&section]["aws_access_key_id"].is_null() => {}
            None => {
                let path = file.path.display();
                return Err(Error::config(format!("{path}: [{section}] has keys of its own")).hint(
                    "remove them, or choose another --profile; --force adds credential_process beside them",
                ));
            }
        }
        file.stage(&place, process_for(setup, name)?);
        all::add_region(setup, &mut files, &section, name)?;
        if profile != "default" {
            setup.notes.push(format!("to use it, set AWS_PROFILE={profile}"));
        }
        Ok(vec![files.config])
    }
}

impl UndoRules for Aws {
    fn subject(&self) -> Option<String> {
        self.name.clone().or(self.all.then(|| all::SUBJECT.to_owned()))
    }

    fn narrow(&self, selection: &mut Selection) -> Result<()> {
        let sections = self.sections().into_iter().flatten();
        selection.settings.extend(sections.map(|section| KeyPath::of(&[&section, PROCESS])));
        Ok(())
    }

    fn split<'r>(&self, record: &'r JournalRecord) -> Vec<Cow<'r, JournalRecord>> {
        if self.profile.is_none() {
            return vec![Cow::Borrowed(record)];
        }
        let (own, others) =
            record.edits.iter().cloned().partition(|edit| self.covers(edit.place.keys()[0]));
        let parts = [others, own].into_iter().filter_map(|edits| record.clone().narrowed(edits));
        parts.map(Cow::Owned).collect()
    }

    /// Leaves a profile that was taken over to [`Self::finish`], since its role may have changed.
    fn revert(
        &self,
        file: &Dotfile,
        record: &JournalRecord,
        edits: &[Edit],
    ) -> Option<Vec<(KeyPath, Value)>> {
        let [section, key] = edits[0].place.keys()[..] else { return None };
        let is_moved = match key {
            // A line that `--all` removed stays removed: in a copied profile it gives another's keys.
            PROCESS if edits[0].after.is_null() => true,
            PROCESS => {
                !all::giving_back(file, section).is_empty() && !has_other_process(file, section)
            }
            _ => key.starts_with(TAKEN_OVER) || is_identity_key(key),
        };
        (is_moved && is_of_all(record)).then(Vec::new)
    }

    /// Looks at every profile, since one may have been renamed or copied.
    fn finish(&self, plan: &mut UndoPlan) -> Result<()> {
        for own in &mut plan.files {
            if !plan.records.iter().any(|one| is_of_all(one) && one.file == own.file.target) {
                continue;
            }
            // Once the last record is gone, nothing would give the others back.
            let is_last = !own.kept.iter().any(is_of_all);
            let sections = own.file.value().as_object().into_iter().flat_map(|all| all.keys());
            let sections = sections.filter(|section| {
                (is_last || self.covers(section)) && !has_other_process(&own.file, section)
            });
            let changes = sections.flat_map(|section| all::giving_back(&own.file, section));
            for (place, value) in Vec::from_iter(changes) {
                own.shown += &report::restored(&place, &value);
                own.file.stage(&place, value);
            }
            own.file.write_staged()?;
        }
        Ok(())
    }
}

impl Aws {
    /// The names that the section of `--profile` can have.
    fn sections(&self) -> Option<[String; 2]> {
        self.profile.as_ref().map(|profile| [profile.clone(), format!("profile {profile}")])
    }

    fn covers(&self, section: &str) -> bool {
        self.sections().is_none_or(|names| names.iter().any(|name| name == section))
    }
}

/// Whether the person has put a program of their own there. A role that is given back would win over it.
fn has_other_process(file: &Dotfile, section: &str) -> bool {
    file.value()[section][PROCESS].as_str().is_some_and(|line| parse_process(line).is_none())
}

fn is_of_all(record: &JournalRecord) -> bool {
    record.subject.name.as_deref() == Some(all::SUBJECT)
}

fn is_fit_name(profile: &str) -> bool {
    !profile.is_empty() && profile.chars().all(|c| c.is_alphanumeric() || "-_.@+:/".contains(c))
}

fn is_identity_key(key: &str) -> bool {
    IDENTITY_KEYS.iter().any(|start| key.starts_with(start))
}

/// The `credential_process` that gives the keys of a credential.
fn process_for(setup: &SetupContext, name: &str) -> Result<String> {
    let mut arguments = vec!["get", name, "--format", "aws"];
    arguments.extend(setup.flags.iter().map(String::as_str));
    process_line::write(&arguments)
}

/// The setting that AWS programs would use before a profile's `credential_process`.
fn overriding_setting(files: &Files, section: &str) -> Option<String> {
    let Files { config, credentials } = files;
    let profile = section.strip_prefix("profile ").unwrap_or(section);
    let used = files.section_name(profile);
    if used != section && profile == "default" {
        return Some(format!("the later section [{used}] in {}", config.path.display()));
    }
    // Every section also has the settings of `DEFAULT`.
    let has = |file: &Dotfile, section: &str, key: &str| {
        let own =
            [section, "DEFAULT"].into_iter().find(|name| !file.value()[name][key].is_null())?;
        Some(format!("`{key}` of [{own}] in {}", file.path.display()))
    };
    // botocore lays the credentials file's profile over the config's.
    let others = ["role_arn", "sso_session", "sso_start_url", "sso_account_id", "login_session"];
    let mut overlaid = ["aws_access_key_id", "credential_process"].iter().chain(&others);
    let credentials = credentials.as_ref().filter(|file| !file.value()[profile].is_null());
    overlaid
        .find_map(|key| has(credentials?, profile, key))
        .or_else(|| others.iter().find_map(|key| has(config, section, key)))
}

/// The program and the credential of a `credential_process` that is `freshcred get`.
fn parse_process(line: &str) -> Option<(String, String)> {
    let words = split(line)?;
    let program = words.first().filter(|program| is_program(program, "freshcred"))?;
    // The name is the first word that is not `get`, a flag, or a flag's value. Every `--flag` is
    // assumed to take a value.
    let is_name = |pair: &&[String]| {
        !pair[1].starts_with('-')
            && pair[1] != "get"
            && (!pair[0].starts_with("--") || pair[0].contains('='))
    };
    Some((program.clone(), words.windows(2).find(is_name)?[1].clone()))
}
