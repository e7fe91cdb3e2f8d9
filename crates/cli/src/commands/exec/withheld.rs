//! Keeps the secrets behind a run's credentials out of its command's environment. With one of those,
//! the command could log in again after the run.

use std::collections::BTreeSet;
use std::process::Command;

use freshcred_core::engine::withheld::{self, LIST, PLACEHOLDER, PLACEHOLDERS};
use freshcred_core::{Value, VariableName, log, os};
use freshcred_run::{Plan, Run, socket};

use crate::commands::active_sets::Incoming;
use freshcred_run::companions;

/// The variables with the secrets of a run's hosts.
#[derive(Default)]
pub(super) struct HostSecrets {
    /// Those that belong to no credential, each with its host.
    pub(super) own: Vec<(String, String)>,
    /// All that the hosts may take a secret from.
    pub(super) possible: BTreeSet<String>,
}

/// Removes those variables from `command`, and has the run answer for the credentials that need them.
pub(super) fn keep_from(
    command: &mut Command,
    plan: &mut Plan,
    of_hosts: HostSecrets,
    incoming: &Incoming,
    run: &Run,
) {
    let mut secrets = of_hosts.own;
    let of_outer_run = withheld::variables(&os::System);
    let given = plan.variables.named.keys().chain(plan.files.keys());
    let given: BTreeSet<_> = given.map(|name| VariableName::canonical(name)).collect();
    let is_given = |name: &str| given.contains(name);
    let is_removed =
        |name: &str| incoming.replaced.iter().any(|other| other.is(name)) || incoming.unsets(name);
    for definition in plan.credentials().flat_map(|one| one.with_ancestors()) {
        let own: Vec<_> = definition.secret_variables().collect();
        for value in &definition.values {
            if let Value::Env { name, .. } = value.undecoded()
                && (own.contains(&name.as_str()) || is_removed(name))
            {
                secrets.push((name.clone(), format!("`{}`", definition.name)));
            }
        }
    }
    let mut lacking = record_placeholders(command, &of_hosts.possible, incoming, &of_outer_run);
    for (name, owner) in &secrets {
        let is_there = os::is_set(name) && !of_outer_run.contains(name);
        if !(is_there && !is_given(name) && lacking.insert(name.clone())) {
            continue;
        }
        if is_removed(name) || !companions::selects_identity(name) {
            command.env_remove(name);
            continue;
        }
        command.env(name, PLACEHOLDER);
        log::warn(format_args!(
            "the command gets a placeholder in {name}, which is a secret of {owner}; list it under `unset` in the set, or pass it on with `{name} = {{ env = \"{name}\" }}`"
        ));
    }
    if lacking.is_empty() {
        return;
    }
    lacking.extend(of_outer_run);
    command.env(LIST, Vec::from_iter(lacking.iter().cloned()).join("="));
    match run.socket_path() {
        Ok(path) => command.env(socket::VARIABLE, path),
        Err(_) => command.env_remove(socket::VARIABLE),
    };
    plan.withheld = lacking;
}

/// Records the plain text that the sets put in place of a host's secret, so that an inner run does not
/// send it as that secret. Returns the variables whose real value this run has.
fn record_placeholders(
    command: &mut Command,
    behind_hosts: &BTreeSet<String>,
    incoming: &Incoming,
    of_outer_run: &BTreeSet<String>,
) -> BTreeSet<String> {
    let mut replaced = BTreeSet::new();
    let mut placeholders = os::var(PLACEHOLDERS).ok().flatten().unwrap_or_default();
    for name in behind_hosts {
        let Some(Some(text)) = incoming.values.get(&name.as_str().into()) else { continue };
        if !of_outer_run.contains(name) {
            if std::env::var_os(name).is_none_or(|own| own.is_empty() || own == **text) {
                continue;
            }
            replaced.insert(name.clone());
        }
        placeholders += &(withheld::placeholder_digest(name, text) + " ");
        command.env(PLACEHOLDERS, &placeholders);
    }
    replaced
}
