//! `setup kube --wrap`: the cache in front of the exec plugins that are there.

use freshcred_core::{Error, Result, os, text};
use serde_json::Value;

use super::Job;
use crate::dotfile::{Dotfile, Edit, Place};
use crate::wiring;
use crate::wiring::kube::{self, Kubeconfigs, PLUGIN, V1, V1BETA1};

/// Stands for a name in the record.
pub(super) const SUBJECT: &str = "--wrap";

pub(super) fn change(job: &mut Job, files: &mut Kubeconfigs, only: Option<&str>) -> Result<()> {
    let mut names = Vec::new();
    for file in &mut files.0 {
        let mut changes = Vec::new();
        for (user, settings) in kube::entries(file, "users") {
            let exec = &settings["exec"];
            let Some(command) = exec["command"].as_str() else { continue };
            names.push(user.to_owned());
            if only.is_some_and(|only| only != user) {
                continue;
            }
            let place = Place::named("users", user).key("user").key("exec");
            if kube::wrapped(exec).is_some() {
                if os::find_program(&kube::command_path(file, command)).is_none() {
                    changes.push((place.key("command"), wiring::program(PLUGIN)?.into()));
                }
                changes.push((place.key("args"), job.mended(&exec["args"])));
            }
            if kube::is_ours(exec) {
                continue;
            }
            if !matches!(exec["apiVersion"].as_str(), Some(V1 | V1BETA1)) {
                job.notes
                    .push(format!("`{user}` is left out: its apiVersion is not {V1} or v1beta1"));
                continue;
            }
            // As an argument, a relative path would no longer start at the kubeconfig's folder.
            let command = wiring::path_text(&kube::command_path(file, command))?;
            let front =
                job.flags.iter().cloned().chain(["--".to_owned(), command]).map(Value::from);
            let args = front.chain(exec["args"].as_array().into_iter().flatten().cloned());
            changes.extend([
                (place.key("command"), wiring::program(PLUGIN)?.into()),
                (place.key("args"), args.collect()),
                // For one entry for each cluster, and to ask the cluster about a rejected token.
                (place.key("provideClusterInfo"), true.into()),
            ]);
        }
        file.set_all(changes)?;
    }
    if let Some(only) = only.filter(|only| !names.iter().any(|name| name == only)) {
        return Err(Error::usage(format!("no user `{only}` has an exec plugin"))
            .hint(text::suggest(only, names.iter().map(String::as_str))));
    }
    job.notes.extend(names.is_empty().then(|| "the kubeconfig has no exec plugin".to_owned()));
    Ok(())
}

/// Unwraps a user by what follows `--`, whatever flags have been added on either side.
/// `None` if the entry now serves a credential of the config.
pub(super) fn undo(file: &Dotfile, user: &Place, edits: &[Edit]) -> Option<Vec<(Place, Value)>> {
    let place = user.key("user").key("exec");
    let exec = file.get(&place);
    let Some((command, args)) = kube::wrapped(exec) else {
        return (!kube::is_ours(exec)).then(Vec::new);
    };
    let before = |key| edits.iter().find(|edit| edit.place == place.key(key)).map(|e| &e.before);
    let first = before("command").and_then(Value::as_str);
    // A mend has only replaced a dead path. The record of the wrapping does the rest.
    let Some(first) = first.filter(|first| !wiring::is_program(first, PLUGIN)) else {
        return Some(Vec::new());
    };
    let is_same = kube::command_path(file, first).to_str() == command.as_str();
    let mut changes = vec![
        (place.key("command"), if is_same { first.into() } else { command.clone() }),
        (place.key("args"), Some(args).filter(|args| !args.is_empty()).into()),
    ];
    let key = "provideClusterInfo";
    changes.extend(before(key).map(|value| (place.key(key), value.clone())));
    Some(changes)
}
