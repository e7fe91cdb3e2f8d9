//! Takes a record back setting by setting, in a file that has been edited since.

use freshcred_core::Result;
use serde_json::Value;

use super::contexts;
use crate::commands::setup::journal::Record;
use crate::commands::setup::{report, wrap};
use crate::dotfile::{Dotfile, Edit, Format, Place};

const CHANGED: &str = "has been changed since";

pub(super) struct Reverter<'a> {
    /// Later changes are overwritten.
    force: bool,
    in_use: &'a [Place],
    pub(super) left: Vec<Place>,
    pub(super) shown: String,
}

impl<'a> Reverter<'a> {
    pub(super) fn new(force: bool, in_use: &'a [Place]) -> Self {
        Self { force, in_use, left: Vec::new(), shown: String::new() }
    }

    pub(super) fn must_keep(&self, record: &Record) -> bool {
        record.edits.iter().any(|edit| self.in_use.contains(&edit.place))
    }

    /// Takes a file's records newest first. Returns the edits that are not taken back.
    pub(super) fn revert(
        &mut self,
        file: &mut Dotfile,
        record: &Record,
        is_away: bool,
    ) -> Result<Vec<Edit>> {
        // Half of a user's entry would not work, nor would two of Terraform's helpers.
        let belong_together =
            |a: &Edit, b: &Edit| record.format == Format::Hcl || entry(a) == entry(b);
        let (mut changes, mut left) = (Vec::new(), Vec::new());
        for edits in record.edits.chunk_by(belong_together).rev() {
            let outcome = match is_away && !self.force {
                true => Err((entry(&edits[0]), "is in a file that is not there")),
                false => self.changes(file, record, edits),
            };
            match outcome {
                Ok(own) => changes.extend(own.into_iter().rev()),
                Err((place, cause)) => {
                    if !self.left.contains(&entry(&edits[0])) {
                        self.shown += &report::left_alone(&place, cause);
                    }
                    self.left.extend(edits.iter().map(entry));
                    left.splice(0..0, edits.iter().cloned());
                }
            }
        }
        changes.retain(|(place, value)| file.get(place) != value);
        self.shown.extend(changes.iter().map(|(place, value)| report::restored(place, value)));
        file.set_all(changes)?;
        Ok(left)
    }

    /// The values that take one entry's edits back, or what is in the way.
    fn changes(
        &self,
        file: &Dotfile,
        record: &Record,
        edits: &[Edit],
    ) -> Result<Vec<(Place, Value)>, (Place, &'static str)> {
        let whole = entry(&edits[0]);
        // An older edit lies under a newer one that stays.
        if self.left.contains(&whole) {
            return Err((whole, CHANGED));
        }
        if self.in_use.contains(&edits[0].place) {
            return Err((whole, "is still in use by a context"));
        }
        if record.subject.name.as_deref() == Some(wrap::SUBJECT)
            && let Some(changes) = wrap::undo(file, &whole, edits)
        {
            return Ok(changes);
        }
        let change = |edit: &Edit| {
            let now = file.get(&edit.place);
            let value = match reverted(now, edit) {
                // A user who is gone altogether has not merely lost a token.
                _ if !self.force && is_orphan(file, edit) => None,
                Some(value) => Some(value),
                // Switching contexts is no change to what `setup` made.
                None if edit.place == contexts::current() => Some(now.clone()),
                None => self.force.then(|| edit.before.clone()),
            };
            value.map(|value| (edit.place.clone(), value)).ok_or((edit.place.clone(), CHANGED))
        };
        edits.iter().map(change).collect()
    }
}

/// The user, cluster or context that an edit is a part of, or else its own setting.
fn entry(edit: &Edit) -> Place {
    edit.place.owner().unwrap_or_else(|| edit.place.clone())
}

fn is_orphan(file: &Dotfile, edit: &Edit) -> bool {
    !edit.before.is_null() && edit.place.owner().is_some_and(|owner| file.get(&owner).is_null())
}

/// What a setting is without the edit. `None` if it is no longer what the edit made it.
fn reverted(now: &Value, Edit { before, after, .. }: &Edit) -> Option<Value> {
    if is_same(now, after) {
        return Some(before.clone());
    }
    if is_same(now, before) {
        return Some(now.clone());
    }
    // Items that were put in front of a list go, whatever has become of the others.
    let added = after.as_array()?.strip_suffix(before.as_array().map_or(&[][..], Vec::as_slice))?;
    Some(now.as_array()?.strip_prefix(added)?.into())
}

/// kubectl spells out its defaults when it rewrites a file. Any other new key is somebody's work.
fn is_same(now: &Value, written: &Value) -> bool {
    let (Value::Object(found), Value::Object(members)) = (now, written) else {
        return now == written;
    };
    let is_default = |key: &str, value: &Value| match key {
        "provideClusterInfo" => *value == false,
        "interactiveMode" => value == "IfAvailable",
        _ => value.is_null(),
    };
    members.iter().all(|(key, value)| is_same(&now[key], value))
        && found.iter().all(|(key, value)| members.contains_key(key) || is_default(key, value))
}
