use std::collections::BTreeSet;
use std::time::Duration;

use clap::Args;
use freshcred_core::cache::Scope;
use freshcred_core::history::{self, Cause, Event, EventKind, HandleKind, Refusal};
use freshcred_core::{Digest, Result, duration, log, text};
use serde::Serialize;

use crate::app::{App, Common, Inputs, Output};

const HEADINGS: [&str; 8] =
    ["TIME", "EVENT", "NAME", "SCOPE", "PROGRAM", "IDENTITY", "HANDLE", "DETAIL"];

/// The widest that a column gets. A longer value only pushes the rest of its own line to the right.
const WIDEST_COLUMN: usize = 64;

/// Show when credentials were obtained, renewed, lent and revoked, and what failed
#[derive(Args)]
#[command(after_help = "\
It lists the oldest first, from every scope unless --scope names one. Answers from the cache are not
recorded. It prints no secret and asks no server.

Examples:
  freshcred history --since 2h
  freshcred history vault 'prod-*' --json")]
pub(crate) struct History {
    /// Credentials or wrapped plugins, even if they are no longer in use; * is a wildcard [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Show only the events of this last period, such as 2h
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    since: Option<Duration>,
    /// Print one JSON object on each line
    #[arg(long)]
    json: bool,
}

/// One line of the JSON output.
#[derive(Serialize)]
struct Row<'e> {
    time: String,
    event: EventKind,
    name: &'e str,
    scope: &'e str,
    program: Option<&'e str>,
    via: &'e str,
    identity: Option<&'e str>,
    handle: Option<&'e str>,
    handle_type: Option<HandleKind>,
    request_id: Option<&'e str>,
    expires_at: Option<String>,
    lingers: bool,
    cause: Option<&'e Cause>,
    #[serde(skip_serializing_if = "Option::is_none")]
    refusal: Option<Refusal>,
    #[serde(skip_serializing_if = "Option::is_none")]
    run: Option<Digest>,
}

impl History {
    pub(crate) fn run(self, common: Common) -> Result<Output> {
        // Only `--scope` filters the events. `FRESHCRED_SCOPE` does not, since `exec` sets it and
        // the history would then look incomplete inside a run.
        let scope = common.scope.as_deref().map(|name| Scope::named(name).name());
        Inputs::open_leniently(common, |app| {
            if let Some(error) = &app.cache_dir_error {
                log::warn(format_args!("{error:#}"));
            }
            let history::History { mut events, unreadable_lines } = history::read(&app.engine)?;
            if unreadable_lines > 0 {
                log::warn(format_args!(
                    "lines that cannot be read are left out: {unreadable_lines}"
                ));
            }
            let names = self.selected_names(app, &events);
            let start = self.since.map(|span| app.engine.now() - span);
            events.retain(|event| {
                names.contains(&event.name)
                    && start.is_none_or(|start| event.time >= start)
                    && scope.as_ref().is_none_or(|scope| event.scope == *scope)
            });
            let output =
                if self.json { events.iter().map(json_line).collect() } else { table(&events) };
            Ok(output.into())
        })
    }

    /// Turns the NAME arguments into the names that events are recorded under. An argument is a
    /// pattern only if neither the history nor the config has that exact name.
    fn selected_names(&self, app: &App, events: &[Event]) -> BTreeSet<String> {
        let recorded: BTreeSet<&str> = events.iter().map(|event| event.name.as_str()).collect();
        if self.names.is_empty() {
            return recorded.into_iter().map(str::to_owned).collect();
        }
        let mut selected = BTreeSet::new();
        for name in app.with_implied_logins(&self.names) {
            if recorded.contains(name.as_str()) || app.catalog.has(&name) {
                selected.extend(app.definition(&name).map(|own| own.cache_name()));
                selected.insert(name);
                continue;
            }
            // The pattern is matched against the config's names too, since a credential's events
            // may be under another name: a token from `vault login` is recorded under its address.
            let defined =
                app.catalog.names("credential").into_iter().filter(|own| text::glob(&name, own));
            let aliases: BTreeSet<_> =
                defined.filter_map(|own| Some(app.definition(own)?.cache_name())).collect();
            let is_match = |own: &&&str| text::glob(&name, own) || aliases.contains(**own);
            let matches: Vec<_> = recorded.iter().filter(is_match).collect();
            if matches.is_empty() {
                let hint = text::suggest(&name, recorded.iter().copied());
                log::warn(format_args!("no name in the history matches `{name}`; {hint}"));
            }
            selected.extend(matches.into_iter().map(|own| (*own).to_owned()));
        }
        selected
    }
}

fn json_line(event: &Event) -> String {
    let handle = event.facts.handle.as_ref();
    let row = Row {
        time: event.time.to_string(),
        event: event.kind,
        name: &event.name,
        scope: &event.scope,
        program: event.program.as_deref(),
        via: &event.via,
        identity: event.facts.identity.as_deref(),
        handle: handle.map(|handle| handle.value.as_str()),
        handle_type: handle.map(|handle| handle.kind),
        request_id: event.request_id.as_deref(),
        expires_at: event.expires_at.map(|end| end.to_string()),
        lingers: event.lingers,
        cause: event.cause.as_ref(),
        refusal: event.refusal,
        run: event.run(),
    };
    // JSON escapes only some of the characters that a terminal acts on.
    text::printable(&serde_json::to_string(&row).expect("a row is plain data")) + "\n"
}

fn table(events: &[Event]) -> String {
    if events.is_empty() {
        return "There are no such events in the history.\n".to_owned();
    }
    let lines: Vec<_> =
        [HEADINGS.map(str::to_owned)].into_iter().chain(events.iter().map(cells)).collect();
    let widths: [usize; HEADINGS.len()] = std::array::from_fn(|column| {
        let widest = lines.iter().map(|line| line[column].chars().count()).max();
        widest.unwrap_or(0).min(WIDEST_COLUMN)
    });
    let mut table = String::new();
    for line in &lines {
        let padded = line.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        table += padded.collect::<String>().trim_end();
        table.push('\n');
    }
    table
}

fn cells(event: &Event) -> [String; HEADINGS.len()] {
    let handle = event.facts.handle.as_ref();
    [
        event.time.to_string(),
        word(event.kind),
        event.name.clone(),
        event.scope.clone(),
        event.program.clone().unwrap_or_else(|| event.via.clone()),
        event.facts.identity.clone().unwrap_or_default(),
        handle.map(|own| format!("{} {}", word(own.kind), own.value)).unwrap_or_default(),
        detail(event),
    ]
    .map(|cell| if cell.is_empty() { "-".to_owned() } else { text::printable(&cell) })
}

fn detail(event: &Event) -> String {
    if let Some(Cause { action, kind, status, parent, .. }) = &event.cause {
        let status = status.map(|status| format!(" (HTTP {status})")).unwrap_or_default();
        let parent = parent.as_ref().map(|name| format!("`{name}`: ")).unwrap_or_default();
        return format!("{}: {parent}{}{status}", word(action), word(kind));
    }
    match event.expires_at {
        Some(end) if event.lingers => format!("still accepted until {end}"),
        None if event.lingers => "may still be accepted".to_owned(),
        Some(end) => format!("valid for {}", duration::format(end.since(event.time))),
        None => event.refusal.map(word).unwrap_or_default(),
    }
}

/// The word that the JSON has for an enum's value.
fn word(value: impl Serialize) -> String {
    let json = serde_json::to_value(value).unwrap_or_default();
    json.as_str().unwrap_or_default().to_owned()
}
