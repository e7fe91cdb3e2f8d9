//! `--undo`: byte for byte where a file is as `setup` left it, and otherwise setting by setting.

use std::fs;
use std::mem;
use std::path::PathBuf;

use freshcred_core::Result;
use serde_json::Value;

use super::journal::{Journal, Record, Subject};
use super::report;
use crate::dotfile::{Dotfile, Edit};

struct Undoing {
    file: Dotfile,
    /// The text as it was found.
    found: String,
    created: Option<PathBuf>,
    /// The file's records that stay.
    kept: Vec<Record>,
    shown: String,
}

pub(super) fn run(subject: &Subject, is_dry: bool) -> Result<String> {
    let mut journal = Journal::open(!is_dry)?;
    let mut undoings = Vec::<Undoing>::new();
    for record in journal.records.iter().rev().filter(|record| subject.covers(record)) {
        if undoings.iter().all(|undoing| undoing.file.path != record.file) {
            let own = journal.records.iter().filter(|other| other.file == record.file);
            undoings.push(Undoing::plan(subject, record, own.cloned().collect())?);
        }
    }
    if undoings.is_empty() {
        return Ok(report::line("Nothing to undo: setup has no record of such a change."));
    }
    let mut shown = String::new();
    for undoing in undoings {
        shown += &undoing.shown;
        if !is_dry {
            undoing.write()?;
            journal.records.retain(|record| record.file != undoing.file.path);
            journal.records.extend(undoing.kept);
            journal.save()?;
        }
    }
    Ok(shown + report::ending(is_dry))
}

impl Undoing {
    /// Later changes of other commands are unwound too, and then made again, so that the order
    /// of undoing does not matter.
    fn plan(subject: &Subject, newest: &Record, mut records: Vec<Record>) -> Result<Self> {
        let mut file = Dotfile::open(&newest.file, newest.format)?;
        let (found, mut shown) = (file.text.clone(), report::line(newest.file.display()));
        let (mut created, mut later) = (None, Vec::new());
        while records.iter().any(|record| subject.covers(record)) {
            let Some(record) = records.pop_if(|record| record.left(&file)) else { break };
            file.reverse(&record.reversal)?;
            created = record.created.clone().or(created);
            match subject.covers(&record) {
                true => shown.extend(record.edits.iter().rev().map(report::undone)),
                false => later.push(record),
            }
        }
        let (own, mut kept): (Vec<_>, Vec<_>) =
            records.into_iter().partition(|r| subject.covers(r));
        for record in own.into_iter().rev() {
            shown += &revert(&mut file, &record.edits)?;
            created = record.created.or(created);
        }
        for record in later.into_iter().rev() {
            (file.edits, file.reversal) = Default::default();
            let created = if file.text.is_empty() { mem::take(&mut created) } else { None };
            file.set_all(record.edits.into_iter().map(|edit| (edit.place, edit.after)))?;
            kept.push(Record::of(&record.subject, &file, created));
        }
        Ok(Self { file, found, created, kept, shown })
    }

    fn write(&self) -> Result<()> {
        if self.file.text == self.found {
            return Ok(());
        }
        self.file.ensure_writable()?;
        let Some(created) = self.created.as_ref().filter(|_| self.file.text.trim().is_empty())
        else {
            return self.file.save();
        };
        self.file.delete()?;
        let folders = self.file.target.ancestors().skip(1);
        // This stops at the first that is not empty.
        let _ =
            folders.take_while(|folder| folder.starts_with(created)).try_for_each(fs::remove_dir);
        Ok(())
    }
}

/// Half of a user's entry taken back, such as its command but not its arguments, would not work.
fn belong_together(a: &Edit, b: &Edit) -> bool {
    a.place.owner().is_some() && a.place.owner() == b.place.owner()
}

/// Takes back each entry's edits, unless somebody has changed what one of them wrote.
fn revert(file: &mut Dotfile, edits: &[Edit]) -> Result<String> {
    let (mut shown, mut changes) = (String::new(), Vec::new());
    for edits in edits.chunk_by(belong_together).rev() {
        if edits[0].place.owner().is_some_and(|owner| file.get(&owner).is_null()) {
            continue;
        }
        let values = edits.iter().map(|edit| reverted(file.get(&edit.place), edit).ok_or(edit));
        match values.collect::<Result<Vec<_>, _>>() {
            Err(changed) => shown += &report::left_alone(&changed.place),
            Ok(values) => {
                for (edit, value) in edits.iter().zip(values).rev() {
                    shown.extend((*file.get(&edit.place) != value).then(|| report::undone(edit)));
                    changes.push((edit.place.clone(), value));
                }
            }
        }
    }
    file.set_all(changes)?;
    Ok(shown)
}

/// What a setting is without the edit. `None` if it is no longer what the edit made it.
fn reverted(now: &Value, Edit { before, after, .. }: &Edit) -> Option<Value> {
    if includes(now, after) {
        return Some(before.clone());
    }
    if now.is_null() || now == before {
        return Some(now.clone());
    }
    // Items that were put in front of a list go, whatever has become of the others.
    let added = after.as_array()?.strip_suffix(before.as_array().map_or(&[][..], Vec::as_slice))?;
    Some(now.as_array()?.strip_prefix(added)?.into())
}

/// kubectl spells out defaults when it rewrites a file, so more keys are still the same entry.
fn includes(now: &Value, written: &Value) -> bool {
    match written {
        Value::Object(members) => members.iter().all(|(key, value)| includes(&now[key], value)),
        _ => now == written,
    }
}
