//! Credentials that the cache knows nothing of, as far as files and variables can tell.

use std::sync::Arc;

use freshcred_core::{Definition, Demand, Kind, Result, Storing, Value};

use super::{Row, State};
use crate::app::App;

pub(super) fn row(app: &App, definition: &Arc<Definition>) -> Result<Row> {
    let row = Row { source: definition.kind.to_owned(), state: State::Unstored, ..Row::default() };
    if definition.source.storing() == Storing::Choice {
        return chosen(app, definition, row);
    }
    let is_local =
        |value| matches!(value, &(Value::Text(_) | Value::Env { .. } | Value::File { .. }));
    if app.engine.is_borrower() || !definition.values.iter().flat_map(Value::parts).all(is_local) {
        return Ok(row);
    }
    Ok(match app.engine.without_confirm().get(definition, Demand::default()) {
        Ok(served) => row.expiring(served.stated_expiry(), app.engine.now()),
        Err(error) if error.kind == Kind::Absent => Row { is_absent: true, ..row },
        Err(error) => Row { state: State::Failing, ..row.failing(Some(&error)) },
    })
}

/// The row of a `first-of`, which shows its first member whose inputs are present.
fn chosen(app: &App, definition: &Definition, row: Row) -> Result<Row> {
    for member in definition.parents() {
        let presence = || app.ensure_present(member);
        if member.source.storing().is_stored() && presence().is_err_and(|e| e.kind == Kind::Absent)
        {
            continue;
        }
        let found = super::rows(app, std::slice::from_ref(&member.name))?.pop();
        if let Some(found) = found.filter(|found| !found.is_absent) {
            return Ok(Row { source: row.source, identity: Some(member.name.clone()), ..found });
        }
    }
    Ok(Row { is_absent: true, ..row })
}
