//! `freshcred prompt`. It runs before every prompt, so it only reads files, and it never fails.

use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use freshcred_core::config::Catalog;
use freshcred_core::maintenance::{self, Report};
use freshcred_core::{Definition, Fields, Part, Result, Timestamp, Value, duration, os};

use super::active_sets::{self, SETS};
use crate::app::{App, Common, Inputs, Interactive, Output, config};
use crate::consumers::kube::current::CurrentContext;
use crate::sets::EnvSet;

/// Of a longer name, such as an ARN, only the end is shown.
const LONGEST_NAME: usize = 32;

/// Print the active sets and the kube context, and the time left, for a shell's prompt
#[derive(Args)]
#[command(after_help = "\
It asks no server, runs no command, and always exits 0.

Example, for bash:
  PS1='$(freshcred prompt) \\w \\$ '")]
pub(crate) struct Prompt {}

impl Prompt {
    pub(crate) fn run(self, common: Common) -> Output {
        let sets = active_sets::words_of(SETS);
        let mut parts = Vec::new();
        if !sets.is_empty() {
            let state = with_cache(common.clone(), |app| {
                let set = EnvSet::read(&app.catalog, &sets)?;
                Ok(with_approval(app, state_of_sets(app, &set)?, set.credentials()))
            });
            parts.push(with_state(&sets.join(" "), state));
        }
        // A run's own context has the name of its credential, which may be the set's too.
        let is_shown_already = |name: &String| sets.contains(name) && os::is_set("KUBECONFIG");
        if let Some(context) =
            CurrentContext::read().filter(|context| !is_shown_already(&context.name))
        {
            let state = context.credential(common).map_or(Ok(None), |(name, options)| {
                with_cache(options, |app| {
                    let definition = app.catalog.credential(&name)?;
                    Ok(with_approval(app, state_of_credential(app, &definition), [&definition]))
                })
            });
            parts.push(with_state(&context.name, state));
        }
        if parts.is_empty() { Output::default() } else { (parts.join(", ") + "\n").into() }
    }
}

fn with_state(name: &str, state: Result<Option<String>>) -> String {
    match state {
        Ok(Some(state)) => format!("{} {state}", shown(name)),
        Ok(None) | Err(_) => shown(name),
    }
}

fn with_cache(
    options: Common,
    read: impl FnOnce(&App) -> Result<Option<String>>,
) -> Result<Option<String>> {
    let inputs = Inputs::load(options)?;
    let catalog = config::parse(&inputs.document)?;
    if may_ask_for_key(&catalog) {
        return Ok(None);
    }
    read(&inputs.open_with(catalog, Interactive::Never)?)
}

/// Whether the cache's key comes from a command or a keyring, which may ask a server or a person.
fn may_ask_for_key(catalog: &Catalog) -> bool {
    let setting = catalog.root().get("cache").and_then(|cache| cache.table().ok()?.get("encrypt"));
    setting.is_some_and(|own| !matches!(own.value(), Ok(Value::Env { .. } | Value::File { .. })))
}

/// The state of the credentials whose values this shell has exported. The cache may have newer
/// ones.
fn state_of_sets(app: &App, set: &EnvSet) -> Result<Option<String>> {
    // Each credential, with a test of whether a cached one is what the shell has.
    type IsExported<'a> = Box<dyn Fn(&Fields) -> bool + 'a>;
    let mut exports = Vec::<(_, IsExported)>::new();
    for (variable, value) in &set.variables {
        let Some(exported) = os::var(variable)? else { continue };
        for part in value.parts() {
            if let Value::Credential { definition, part: Part::Field(field) } = part {
                let exported = exported.clone();
                let has_it = move |fields: &Fields| {
                    fields.get(field).is_some_and(|own| exported.contains(own.expose()))
                };
                exports.push((definition, Box::new(has_it)));
            }
        }
    }
    for each in &set.from {
        let has_all = |fields: &Fields| {
            let mut own = fields.iter().filter(|(name, _)| !each.is_left_out(name));
            own.all(|(name, value)| {
                os::var(name).is_ok_and(|now| now.is_none_or(|now| now == value.expose()))
            })
        };
        exports
            .extend(each.value().credentials().map(|one| (one, Box::new(has_all) as IsExported)));
    }
    let mut ends = Vec::new();
    for (definition, is_exported) in exports {
        let credential_of = |report: &Report| {
            report.entry.credential.as_ref().is_some_and(|own| is_exported(&own.fields))
        };
        match reports(app, definition).into_iter().rfind(credential_of) {
            Some(report) if states_no_expiry(&report) => {}
            Some(report) if report.is_valid => ends.extend(report.expires_at),
            Some(_) => return Ok(Some("expired".into())),
            None if is_stored(app, definition) => return Ok(Some("stale".into())),
            None => {}
        }
    }
    Ok(ends.into_iter().min().map(|end| time_left(app, end)))
}

/// The time for which such a credential is cached says nothing of when it stops working.
fn states_no_expiry(report: &Report) -> bool {
    report.entry.credential.as_ref().is_some_and(|credential| credential.is_expiry_unstated)
}

/// kubectl gets a new credential by itself, so only a valid one is worth showing.
fn state_of_credential(app: &App, definition: &Definition) -> Option<String> {
    let is_served = |report: &Report| report.is_valid && !report.is_outdated(definition);
    let newest = reports(app, definition).into_iter().rfind(is_served);
    newest
        .filter(|report| !states_no_expiry(report))
        .and_then(|report| report.expires_at)
        .map(|end| time_left(app, end))
}

/// Adds for how long the credentials are approved, if any has `confirm`.
fn with_approval<'d>(
    app: &App,
    state: Option<String>,
    definitions: impl IntoIterator<Item = &'d Arc<Definition>>,
) -> Option<String> {
    let guarded = definitions.into_iter().filter(|one| one.is_guarded);
    let approval = match guarded.map(|one| app.engine.end_of_approvals(one)).min() {
        None => return state,
        Some(None) => "unapproved".to_owned(),
        Some(Some(end)) => format!("approved:{}", time_left(app, end)),
    };
    Some(state.map(|state| state + " ").unwrap_or_default() + &approval)
}

fn reports(app: &App, definition: &Definition) -> Vec<Report> {
    let engine = app.engine.for_credential(definition);
    maintenance::reports(&engine, Some(&definition.cache_name()), |_| definition.policy)
}

fn is_stored(app: &App, definition: &Definition) -> bool {
    maintenance::is_stored(&app.engine.for_credential(definition), &definition.cache_name())
}

fn time_left(app: &App, end: Timestamp) -> String {
    let seconds = end.since(app.engine.now()).as_secs();
    let whole_minutes = if seconds < 60 { seconds } else { seconds - seconds % 60 };
    duration::format(Duration::from_secs(whole_minutes))
}

/// Keeps only characters that no shell's prompt gives a meaning to.
fn shown(name: &str) -> String {
    let plain = |c: char| if c.is_alphanumeric() || " -_.:/@+=,".contains(c) { c } else { '?' };
    let extra = name.chars().count().saturating_sub(LONGEST_NAME);
    let end: String = name.chars().skip(extra).map(plain).collect();
    if extra > 0 { format!("…{end}") } else { end }
}
