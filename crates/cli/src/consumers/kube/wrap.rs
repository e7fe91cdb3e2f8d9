//! `setup kube --wrap`: the cache in front of the exec plugins that are there.

use std::path::Path;

use freshcred_core::{Error, Result, duration, os, text};
use freshcred_dotfile::{Dotfile, Edit, KeyPath};
use freshcred_sources::command::UNSEEN_SESSION_MAX_AGE;
use freshcred_sources::command::plugins::Plugin;
use serde_json::{Value, json};

use super::kubeconfig::{self, Kubeconfigs, PLUGIN, V1, V1BETA1};
use crate::install::{SetupContext, arguments, paths};

/// What the journal has for `--wrap`, in place of a credential's name.
pub(super) const SUBJECT: &str = "--wrap";

pub(super) fn change(
    setup: &mut SetupContext,
    files: &mut Kubeconfigs,
    only: Option<&str>,
) -> Result<()> {
    let mut names = Vec::new();
    for file in &mut files.0 {
        let mut changes = Vec::new();
        for (user, settings) in kubeconfig::entries(file, "users") {
            let exec = &settings["exec"];
            let Some(command) = exec["command"].as_str() else { continue };
            names.push(user.to_owned());
            if only.is_some_and(|only| only != user) {
                continue;
            }
            let place = KeyPath::named("users", user).key("user").key("exec");
            if kubeconfig::wrapped(exec).is_some() {
                if os::find_program(&kubeconfig::command_path(file, command)).is_none() {
                    changes.push((place.key("command"), paths::program(PLUGIN)?.into()));
                }
                let args = setup.updated_args(&exec["args"]);
                changes.push((place.key("args"), limit_age(setup, user, args)));
            }
            if kubeconfig::is_ours(exec) {
                continue;
            }
            if !matches!(exec["apiVersion"].as_str(), Some(V1 | V1BETA1)) {
                setup
                    .notes
                    .push(format!("`{user}` is left out: its apiVersion is not {V1} or v1beta1"));
                continue;
            }
            // As an argument, a relative path would no longer start at the kubeconfig's folder.
            let command = paths::path_text(&kubeconfig::command_path(file, command))?;
            let front =
                setup.flags.iter().cloned().chain(["--".to_owned(), command]).map(Value::from);
            let args =
                front.chain(exec["args"].as_array().into_iter().flatten().cloned()).collect();
            let args = limit_age(setup, user, args);
            changes.extend([
                (place.key("command"), paths::program(PLUGIN)?.into()),
                (place.key("args"), args),
                // With the cluster's details, freshcred keeps a cache entry for each cluster, and
                // can ask the cluster whether it has rejected a token.
                (place.key("provideClusterInfo"), true.into()),
            ]);
        }
        file.set_all(changes)?;
    }
    if let Some(only) = only.filter(|only| !names.iter().any(|name| name == only)) {
        return Err(Error::usage(format!("no user `{only}` has an exec plugin"))
            .hint(text::suggest(only, names.iter().map(String::as_str))));
    }
    if names.is_empty() {
        setup.notes.push("the kubeconfig has no exec plugin".to_owned());
    }
    Ok(())
}

/// Adds `--max-age` to a wrapped entry's `args` if a logout of its plugin could not be seen, and
/// says why.
fn limit_age(setup: &mut SetupContext, user: &str, args: Value) -> Value {
    let Some(call) = kubeconfig::call(&json!({ "args": args })) else { return args };
    let (Some((name, rest)), None) = (call.command.split_first(), call.max_age) else {
        return args;
    };
    let name = Path::new(name);
    let program = name.file_name().unwrap_or_default().display();
    let age = duration::format(UNSEEN_SESSION_MAX_AGE);
    match Plugin::of(name, rest, &os::System) {
        Some(plugin) if plugin.uses_keyring => {
            setup.notes.push(format!(
                "`{user}`: `{program}` keeps its login in a keyring, so a logout can take {age} to show"
            ));
            args
        }
        Some(_) => args,
        None => {
            setup.notes.push(format!(
                "`{user}` gets --max-age {age}: freshcred does not know where `{program}` keeps its \
                 login, so a logout or another login can take that long to show"
            ));
            let mut words = arguments::of(&args).unwrap_or_default();
            arguments::update(&mut words, &["--max-age".to_owned(), age]);
            words.into()
        }
    }
}

/// Unwraps a user by what follows `--`, whatever flags have been added on either side.
/// `None` if the entry now serves a credential of the config.
pub(super) fn undo(
    file: &Dotfile,
    user: &KeyPath,
    edits: &[Edit],
) -> Option<Vec<(KeyPath, Value)>> {
    let place = user.key("user").key("exec");
    let exec = file.get(&place);
    let Some((command, args)) = kubeconfig::wrapped(exec) else {
        return if kubeconfig::is_ours(exec) { None } else { Some(Vec::new()) };
    };
    let before = |key| edits.iter().find(|edit| edit.place == place.key(key)).map(|e| &e.before);
    let first = before("command").and_then(Value::as_str);
    // This edit only repaired the plugin's path. The record of the wrapping itself does the rest.
    let Some(first) = first.filter(|first| !paths::is_program(first, PLUGIN)) else {
        return Some(Vec::new());
    };
    let is_same = kubeconfig::command_path(file, first).to_str() == command.as_str();
    let mut changes = vec![
        (place.key("command"), if is_same { first.into() } else { command.clone() }),
        (place.key("args"), Some(args).filter(|args| !args.is_empty()).into()),
    ];
    let key = "provideClusterInfo";
    changes.extend(before(key).map(|value| (place.key(key), value.clone())));
    Some(changes)
}
