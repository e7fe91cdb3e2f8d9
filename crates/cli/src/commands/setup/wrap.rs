//! `setup kube --wrap`: the cache in front of the exec plugins that are there.

use freshcred_core::{Error, Result, os, text};
use serde_json::Value;

use super::Job;
use crate::dotfile::Place;
use crate::wiring;
use crate::wiring::kube::{self, Kubeconfigs, PLUGIN, V1, V1BETA1};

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
