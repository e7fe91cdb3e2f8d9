//! `freshcred prompt`. It runs before every prompt, so it only reads files, and it never fails.

use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use freshcred_core::config::Catalog;
use freshcred_core::maintenance::{self, Report};
use freshcred_core::{Definition, Result, Timestamp, Value, duration, os};

use super::active_sets::{self, SETS};
use crate::app::{App, Common, Inputs, Interactive, Output, config};
use crate::consumers::kube::current::CurrentContext;
use crate::sets::EnvSet;

/// Of a longer name, such as an ARN, only the end is shown.
const LONGEST_NAME: usize = 32;

/// Print the active sets or the kube context, and the time left, for a shell's prompt
#[derive(Args)]
#[command(after_help = "\
It asks no server, runs no command, and always exits 0.

Example, for bash:
  PS1='$(freshcred prompt) \\w \\$ '")]
pub(crate) struct Prompt {}

impl Prompt {
    pub(crate) fn run(self, common: Common) -> Output {
        let sets = active_sets::words_of(SETS);
        let (name, state) = if !sets.is_empty() {
            (
                sets.join(" "),
                with_cache(common, |app| {
                    let set = EnvSet::read(&app.catalog, &sets)?;
                    Ok(with_approval(app, state_of_sets(app, &set)?, set.credentials()))
                }),
            )
        } else if let Some(context) = CurrentContext::read() {
            let state = context.credential(common).map_or(Ok(None), |(name, options)| {
                with_cache(options, |app| {
                    let definition = app.catalog.credential(&name)?;
                    Ok(with_approval(app, state_of_credential(app, &definition), [&definition]))
                })
            });
            (context.name, state)
        } else {
            return Output::default();
        };
        match state {
            Ok(Some(state)) => format!("{} {state}\n", shown(&name)).into(),
            Ok(None) | Err(_) => format!("{}\n", shown(&name)).into(),
        }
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
    let mut ends = Vec::new();
    for (variable, value) in &set.variables {
        let Some(exported) = os::var(variable)? else { continue };
        for part in value.parts() {
            let Value::Credential { definition, field } = part else { continue };
            let has_exported_value = |report: &Report| {
                let own = report.entry.credential.as_ref().and_then(|own| own.fields.get(field));
                own.is_some_and(|own| exported.contains(own.expose()))
            };
            match reports(app, definition).into_iter().rfind(has_exported_value) {
                Some(report) if report.is_valid => ends.extend(report.expires_at),
                Some(_) => return Ok(Some("expired".into())),
                None if is_stored(app, definition) => return Ok(Some("stale".into())),
                None => {}
            }
        }
    }
    Ok(ends.into_iter().min().map(|end| time_left(app, end)))
}

/// kubectl gets a new credential by itself, so only a valid one is worth showing.
fn state_of_credential(app: &App, definition: &Definition) -> Option<String> {
    let is_served = |report: &Report| report.is_valid && !report.is_outdated(definition);
    let newest = reports(app, definition).into_iter().rfind(is_served);
    newest.and_then(|report| report.expires_at).map(|end| time_left(app, end))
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
