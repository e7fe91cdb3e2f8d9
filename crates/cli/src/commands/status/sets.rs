//! File sets, as their last sync left them.

use freshcred_core::{Result, Value};

use super::{Row, State};
use crate::app::App;
use crate::fileset::{FileSet, Health, Ledger};

pub(super) const SOURCE: &str = "files";

pub(super) fn rows(app: &App, names: &[&str]) -> Result<Vec<Row>> {
    Ok(FileSet::read_all(&app.catalog, names)?.iter().map(|set| row(app, set)).collect())
}

fn row(app: &App, set: &FileSet) -> Row {
    let mut parents: Vec<_> =
        set.values().flat_map(Value::credentials).map(|parent| parent.name.clone()).collect();
    parents.sort();
    parents.dedup();
    let (name, source) = (set.name.clone(), SOURCE.to_owned());
    let row = Row { name, source, parents, is_expected: !set.needs_exec(), ..Row::default() };
    let Some(Health { expires_at, error, stale }) = Ledger::of(&set.dir).health() else {
        return row;
    };
    let is_on_disk = set.is_on_disk();
    let row = row.expiring(expires_at.filter(|_| is_on_disk), app.engine.now());
    let state = match error {
        _ if !stale.is_empty() => State::Stale,
        Some(_) => State::Failing,
        None if !is_on_disk => State::Empty,
        None if row.expires_in == Some(0) => State::Expired,
        None => State::Fresh,
    };
    Row { stale, state, ..row.failing(error.as_ref()) }
}
