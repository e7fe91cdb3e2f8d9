mod table;

use clap::Args;
use freshcred_core::engine::Report;
use freshcred_core::{Result, Storing, Timestamp};
use serde::Serialize;
use serde_json::json;

use crate::app::{App, Inputs};
use crate::options::{Common, Interactive};
use crate::outcome::Reply;
use crate::person::{self, NextLogin};

/// Show each credential's state, time left, parents and last error; no secret, no network
#[derive(Args)]
#[command(after_help = "\
It also checks the whole config.

Examples:
  freshcred status
  freshcred status vault prod --json")]
pub(crate) struct Status {
    /// Credentials or wrapped plugins [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Print JSON in place of a table
    #[arg(long)]
    json: bool,
}

/// One cache entry, or a credential that has none. This is the JSON output.
#[derive(Serialize, Default)]
struct Row {
    name: String,
    source: String,
    state: State,
    identity: Option<String>,
    expires_at: Option<String>,
    /// In seconds.
    expires_in: Option<u64>,
    refresh_at: Option<String>,
    next_login: Option<NextLogin>,
    parents: Vec<String>,
    last_error: Option<String>,
    hint: Option<String>,
    retry_at: Option<String>,
}

#[derive(Serialize, Clone, Copy, Default, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
enum State {
    Fresh,
    Due,
    Expired,
    /// The last attempt failed, though there may be time left.
    Failing,
    #[default]
    Empty,
    /// Read at each use, so the cache knows nothing of it.
    Unstored,
}

impl Status {
    pub(crate) fn run(self, common: Common) -> Result<Reply> {
        let inputs = Inputs::load(common)?;
        let app = inputs.open(Interactive::Never)?;
        app.check_config()?;
        let rows = rows(&app, &self.names)?;
        Ok(if self.json {
            format!("{:#}\n", json!({ "credentials": rows }))
        } else {
            table::render(&rows)
        }
        .into())
    }
}

fn rows(app: &App, names: &[String]) -> Result<Vec<Row>> {
    let policy = |name: &str| {
        app.catalog
            .has(name)
            .then(|| app.catalog.credential(name).ok())
            .flatten()
            .map(|found| found.policy)
            .unwrap_or_default()
    };
    let named: Vec<&str> = if names.is_empty() {
        app.catalog.names("credential")
    } else {
        names.iter().map(String::as_str).collect()
    };
    let (mut rows, mut shelves) = (Vec::new(), std::collections::BTreeSet::new());
    for name in named {
        let (shelf, definition) = (app.shelf(name)?, app.catalog.credential(name).ok());
        let next_login =
            |report: Option<&Report>| NextLogin::of(definition.as_ref()?, report, app.engine.now());
        let mut found: Vec<Row> = app
            .home_of(name)
            .reports(Some(&shelf), policy)
            .into_iter()
            .map(|report| Row {
                next_login: next_login(Some(&report)),
                ..Row::of(report, app.engine.now())
            })
            .collect();
        if found.is_empty() {
            let is_unstored = definition.as_ref().is_some_and(|found| {
                matches!(found.source.storing(), Storing::Never | Storing::Choice)
            });
            let source = definition.as_ref().map_or("", |found| found.kind).to_owned();
            found.push(Row {
                source,
                next_login: next_login(None),
                state: if is_unstored { State::Unstored } else { State::Empty },
                ..Row::default()
            });
        }
        let mut parents: Vec<String> = definition
            .iter()
            .flat_map(|found| found.parents())
            .map(|parent| parent.name.clone())
            .collect();
        parents.sort();
        parents.dedup();
        rows.extend(found.into_iter().map(|row| Row {
            name: name.to_owned(),
            parents: parents.clone(),
            ..row
        }));
        shelves.insert(shelf);
    }
    if names.is_empty() {
        let others = app
            .engine
            .reports(None, policy)
            .into_iter()
            .filter(|report| !shelves.contains(&report.entry.name));
        rows.extend(others.map(|report| Row::of(report, app.engine.now())));
    }
    Ok(rows)
}

impl Row {
    fn of(mut report: Report, now: Timestamp) -> Self {
        if person::is_running_out(&report) {
            report.entry.failure = None;
        }
        let Report { entry, is_valid, expires_at, refresh_at } = report;
        let state = match (&entry.failure, &entry.held) {
            (Some(_), _) => State::Failing,
            (None, None) => State::Empty,
            _ if !is_valid => State::Expired,
            _ if refresh_at.is_some_and(|at| at <= now) => State::Due,
            _ => State::Fresh,
        };
        let failure = entry.failure.as_ref();
        Self {
            state,
            identity: entry.held.and_then(|held| held.display_name),
            expires_at: expires_at.map(|at| at.to_string()),
            expires_in: expires_at.map(|at| if is_valid { at.since(now).as_secs() } else { 0 }),
            refresh_at: refresh_at.map(|at| at.to_string()),
            next_login: None,
            parents: Vec::new(),
            last_error: failure.map(|failure| match &failure.error.credential {
                Some(name) if *name != entry.name => failure.error.to_string(),
                _ => failure.error.message.clone(),
            }),
            hint: failure.and_then(|failure| failure.error.hint.clone()),
            retry_at: failure.map(|failure| failure.retry_at.to_string()),
            name: entry.name,
            source: entry.source,
        }
    }
}
