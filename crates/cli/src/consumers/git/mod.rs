//! `setup git` and `setup docker`: host by host, so that every other host keeps its helper.

use freshcred_core::{Error, Result, os};
use freshcred_protocols::docker;
use serde_json::json;

use super::Job;
use crate::account::Account;
use crate::dotfile::{Dotfile, Place};
use crate::helpers::Helpers;
use crate::wiring::git::GitHelpers;
use crate::wiring::{self, GIT_HELPER};

pub(super) fn git(job: &mut Job) -> Result<Vec<Dotfile>> {
    let accounts = some(job, "git", Helpers::read(&job.app.catalog)?.git_accounts()?)?;
    let words = [&[wiring::program(GIT_HELPER)?], &job.flags[..]].concat();
    let words: Vec<_> = words.iter().map(|word| os::posix_word(word)).collect();
    let mut file = wiring::git_file()?;
    let known = outside_a_repository(job, &file)?;
    for url in accounts.iter().flat_map(Account::urls) {
        let place = Place::of(&[&format!("credential {url}"), "helper"]);
        let mut helpers =
            file.get(&place).as_array().into_iter().flatten().flat_map(|v| v.as_str());
        if helpers.any(|helper| !helper.is_empty() && !wiring::is_git_helper(helper)) {
            job.replace(&file, format_args!("{url} has another helper"))?;
        }
        // Once the host is wired, its lines stay where they are and clear nothing new.
        let unwired = known.as_ref().filter(|known| known.home_of(&url).is_none());
        if let Some(rival) = unwired.and_then(|known| known.rival(&url)).filter(|_| !job.force) {
            return Err(Error::config(format!("{}: {url} has another helper", rival.file))
                .hint("nothing was changed; --force overrides it, and --undo brings it back"));
        }
        // The empty one clears the list, or a general helper would store each token and serve it stale.
        file.set(&place, json!(["", format!("!{}", words.join(" "))]))?;
    }
    Ok(vec![file])
}

/// A repository's own helpers are read last, so `setup` clears none of them.
fn outside_a_repository(job: &Job, file: &Dotfile) -> Result<Option<GitHelpers>> {
    let nowhere = format!("--git-dir={}", file.path.with_file_name(".freshcred-none").display());
    let read = |_| GitHelpers::read(&[&nowhere], job.app.engine.timeout());
    os::find_program("git".as_ref()).map(read).transpose()
}

pub(super) fn docker(job: &mut Job) -> Result<Vec<Dotfile>> {
    let accounts = some(job, "docker", Helpers::read(&job.app.catalog)?.docker_accounts()?)?;
    job.note_no_arguments("docker");
    let mut file = wiring::docker_file()?;
    for account in accounts {
        let place = Place::of(&["credHelpers", &docker::server(&account.host)]);
        if let Some(other) =
            file.get(&place).as_str().filter(|name| !matches!(*name, "" | "freshcred"))
        {
            job.replace(&file, format_args!("{} has another helper, `{other}`", account.host))?;
        }
        file.set(&place, "freshcred")?;
    }
    Ok(vec![file])
}

fn some(job: &Job, helper: &str, accounts: Vec<Account>) -> Result<Vec<Account>> {
    if !accounts.is_empty() {
        return Ok(accounts);
    }
    let path = job.app.catalog.document.path.display();
    Err(Error::config(format!("{path}: [helpers.{helper}] has no host")).hint(format!(
        "under [helpers], add {helper}.\"HOST\" = \
         {{ username = \"USER\", password = {{ credential = \"NAME\" }} }}"
    )))
}
