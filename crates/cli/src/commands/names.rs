//! The names on a command line: patterns among them, and the order in which people expect them.

use std::collections::BTreeSet;

use freshcred_core::{Error, Result, maintenance, text};

use crate::app::App;

/// Replaces each pattern with the `known` names that it matches, in natural order. A known name is
/// never taken as a pattern. A pattern that matches nothing is an error, since many commands take
/// an empty list to mean everything.
pub(super) fn expand(given: &[String], known: impl FnOnce() -> Vec<String>) -> Result<Vec<String>> {
    if !given.iter().any(|name| name.contains('*')) {
        return Ok(given.to_vec());
    }
    let mut known = known();
    known.sort_by_cached_key(|name| natural_order(name));
    let mut names = Vec::new();
    for pattern in given {
        if !pattern.contains('*') || known.contains(pattern) {
            names.push(pattern);
            continue;
        }
        let count = names.len();
        names.extend(known.iter().filter(|name| text::glob(pattern, name)));
        if names.len() == count {
            let hint = text::suggest(pattern, known.iter().map(String::as_str));
            return Err(Error::config(format!("no name matches `{pattern}`")).hint(hint));
        }
    }
    let mut seen = BTreeSet::new();
    Ok(names.into_iter().filter(|name| seen.insert(*name)).cloned().collect())
}

/// The config's credentials, and the logins that they imply.
pub(super) fn of_config(app: &App) -> Vec<String> {
    let defined: Vec<_> = app.catalog.names("credential").into_iter().map(Into::into).collect();
    app.with_implied_logins(&defined)
}

/// Those, and whatever else the scope holds, such as wrapped plugins.
pub(super) fn of_config_and_cache(app: &App) -> Vec<String> {
    let reports = maintenance::reports(&app.engine, None, |_| Default::default());
    let mut names = of_config(app);
    let covered: BTreeSet<_> =
        names.iter().filter_map(|name| Some(app.definition(name)?.cache_name())).collect();
    names.extend(
        reports.into_iter().map(|report| report.entry.name).filter(|name| !covered.contains(name)),
    );
    names.sort();
    names.dedup();
    names
}

/// A key to sort by, with which `eu2` comes before `eu10`.
pub(super) fn natural_order(name: &str) -> (Vec<u8>, String) {
    const DIGITS: usize = 20;
    let mut padded = Vec::new();
    for run in name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        if run[0].is_ascii_digit() {
            padded.extend(std::iter::repeat_n(b'0', DIGITS.saturating_sub(run.len())));
        }
        padded.extend(run);
    }
    (padded, name.to_owned())
}
