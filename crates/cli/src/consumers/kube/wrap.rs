//! `setup kube --wrap`: the cache in front of the exec plugins that are there.

use std::collections::BTreeSet;
use std::path::Path;

use freshcred_core::shell;
use freshcred_core::{Error, Result, duration, os, text};
use freshcred_dotfile::{Dotfile, Edit, KeyPath};
use freshcred_sources::command::UNSEEN_SESSION_MAX_AGE;
use freshcred_sources::command::plugins::Plugin;
use serde_json::{Value, json};

use super::kubeconfig::{self, Kubeconfigs, PLUGIN, V1, V1BETA1};
use crate::install::{SetupContext, arguments, paths};

/// What the journal has for `--wrap`, in place of a credential's name.
pub(super) const SUBJECT: &str = "--wrap";

/// Wraps the users in `only`. With none, wraps all whose logout freshcred can see.
pub(super) fn change(
    setup: &mut SetupContext,
    files: &mut Kubeconfigs,
    only: &BTreeSet<&str>,
) -> Result<()> {
    let (mut names, with_large_ca) = (BTreeSet::new(), files.users_with_too_large_ca());
    for file in &mut files.0 {
        let mut changes = Vec::new();
        for (user, settings) in kubeconfig::entries(file, "users") {
            let exec = &settings["exec"];
            let Some(command) = exec["command"].as_str() else { continue };
            names.insert(user.to_owned());
            if !only.is_empty() && !only.contains(user) {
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
            if with_large_ca.contains(user) {
                setup.notes.push(format!(
                    "`{user}` is left out: its cluster's CA is too large for kubectl to pass on"
                ));
                continue;
            }
            let words = arguments::of(&exec["args"]).unwrap_or_default();
            if let (true, Some(cause)) = (only.is_empty(), why_logout_is_unseen(command, &words)) {
                setup.notes.push(format!(
                    "`{user}` is left out: {cause}, so the cache would outlive a logout. To accept that \
                     for up to {}, run `freshcred setup kube --wrap --user={}`",
                    duration::format(UNSEEN_SESSION_MAX_AGE),
                    shell::native_word(user)
                ));
                continue;
            }
            let args = with_plugin(&setup.flags, file, exec)?;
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
    if let Some(only) = only.iter().find(|user| !names.contains(**user)) {
        return Err(Error::usage(format!("no user `{only}` has an exec plugin"))
            .hint(text::suggest(only, names.iter().map(String::as_str))));
    }
    if names.is_empty() {
        setup.notes.push("the kubeconfig has no exec plugin".to_owned());
    }
    Ok(())
}

/// After the entry at `place` has become a credential's, brings back its `old` plugin for the calls in
/// which one of `variables` is set.
pub(super) fn keep_as_fallback(
    file: &mut Dotfile,
    place: &KeyPath,
    old: &Value,
    variables: &str,
) -> Result<()> {
    if kubeconfig::is_ours(old) {
        return Ok(());
    }
    if !old["command"].is_string() {
        return Err(Error::usage("--unless-set needs a user that has an exec plugin")
            .hint("check --user, or leave out --unless-set"));
    }
    let mut words = vec!["--unless-set".to_owned(), variables.to_owned()];
    words.extend(arguments::of(file.get(&place.key("args"))).unwrap_or_default());
    let args = with_plugin(&words, file, old)?;
    file.stage(&place.key("args"), args);
    file.stage(&place.key("env"), old["env"].clone());
    Ok(())
}

/// `words`, and after `--` the command and the arguments of `exec`.
fn with_plugin(words: &[String], file: &Dotfile, exec: &Value) -> Result<Value> {
    // As an argument, a relative path would no longer start at the kubeconfig's folder.
    let command = kubeconfig::command_path(file, exec["command"].as_str().unwrap_or_default());
    let front = words.iter().cloned().chain(["--".to_owned(), paths::path_text(&command)?]);
    Ok(front
        .map(Value::from)
        .chain(exec["args"].as_array().into_iter().flatten().cloned())
        .collect())
}

/// `None` if freshcred notices a logout from this plugin at once.
pub(super) fn why_logout_is_unseen(command: &str, arguments: &[String]) -> Option<String> {
    let program = Path::new(command).file_name().unwrap_or_default().display();
    match Plugin::of(command.as_ref(), arguments, &os::System) {
        None => Some(format!("freshcred does not know where `{program}` keeps its login")),
        Some(plugin) if plugin.hides_login => {
            Some(format!("`{program}` keeps its login in no file"))
        }
        Some(_) => None,
    }
}

/// Adds `--max-age` to a wrapped entry's `args` if a logout of its plugin could not be seen, and
/// says why.
fn limit_age(setup: &mut SetupContext, user: &str, args: Value) -> Value {
    let Some(call) = kubeconfig::call(&json!({ "args": args })) else { return args };
    let (Some((name, rest)), None, None) = (call.command.split_first(), call.max_age, &call.name)
    else {
        return args;
    };
    let Some(cause) = why_logout_is_unseen(name, rest) else { return args };
    let age = duration::format(UNSEEN_SESSION_MAX_AGE);
    setup.notes.push(format!(
        "`{user}` gets --max-age {age}: {cause}, so a logout or another login can take that long to show"
    ));
    let mut words = arguments::of(&args).unwrap_or_default();
    arguments::update(&mut words, &["--max-age".to_owned(), age]);
    words.into()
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
