//! `--undo`: byte for byte where a file is as `setup` left it, and otherwise setting by setting.
//! What is not taken back stays on record, which may be the only copy of what it replaced.

mod contexts;
mod revert;
mod selection;

use std::fs;
use std::mem;
use std::path::PathBuf;

use freshcred_core::Result;

pub(super) use self::contexts::Earlier;
use self::revert::Reverter;
pub(super) use self::selection::Selection;
use super::journal::{Journal, Record};
use super::report;
use crate::dotfile::{Dotfile, Place};
use crate::outcome::Reply;
use crate::wiring::Consumer;

struct Undoing {
    file: Dotfile,
    /// The text as it was found.
    found: String,
    created: Option<PathBuf>,
    /// The file's records that stay.
    kept: Vec<Record>,
    /// The entries that were to be taken back, and are not.
    left: Vec<Place>,
    shown: String,
}

pub(super) fn run(selection: &Selection, is_dry: bool, force: bool) -> Result<Reply> {
    let mut journal = Journal::open(!is_dry)?;
    let own: Vec<_> = journal.records.iter().rev().filter(|own| selection.covers(own)).collect();
    if own.is_empty() {
        return Ok(report::line("Nothing to undo: setup has no record of such a change.").into());
    }
    let mut undoings = Vec::new();
    for files in contexts::read_together(&own)? {
        let plan = |in_use: &[Place]| -> Result<Vec<_>> {
            let one = |file: &Dotfile| {
                Undoing::plan(selection, &journal, file.clone(), Reverter::new(force, in_use))
            };
            files.iter().map(one).collect()
        };
        let mut group = plan(&[])?;
        let in_use = contexts::in_use(&files, &group, &own);
        if !force && !in_use.is_empty() {
            group = plan(&in_use)?;
        }
        contexts::restore_current(&files, &mut group, &own)?;
        undoings.extend(group);
    }
    let is_partial = undoings.iter().any(|undoing| !undoing.left.is_empty());
    if is_partial && own[0].subject.consumer == Consumer::Terraform {
        // A block that stays needs its link, and allows no second helper in any file.
        undoings.retain(|undoing| !undoing.left.is_empty());
    }
    let mut shown = String::new();
    for undoing in undoings {
        if !undoing.shown.is_empty() {
            shown += &(report::line(undoing.file.target.display()) + &undoing.shown);
        }
        if !is_dry {
            undoing.write()?;
            journal.records.retain(|record| record.file != undoing.file.target);
            journal.records.extend(undoing.kept);
            journal.save()?;
        }
    }
    shown += match (is_partial, shown.is_empty()) {
        (true, _) => report::PARTLY_UNDONE,
        (false, true) => "Nothing to undo: the change is gone already.\n",
        (false, false) => "",
    };
    Ok(Reply { stdout: (shown + report::ending(is_dry)).into(), code: is_partial.into() })
}

impl Undoing {
    /// Later changes of other commands are unwound too, and then made again, so that the order
    /// of undoing does not matter.
    fn plan(
        selection: &Selection,
        journal: &Journal,
        mut file: Dotfile,
        mut reverter: Reverter,
    ) -> Result<Self> {
        let mut records = journal.records.clone();
        records.retain(|record| record.file == file.target);
        let (found, mut created, mut later) = (file.text.clone(), None, Vec::new());
        while records.iter().any(|record| selection.covers(record)) {
            let is_exact = |record: &mut Record| {
                record.left(&file) && !(selection.covers(record) && reverter.must_keep(record))
            };
            let Some(record) = records.pop_if(is_exact) else { break };
            file.reverse(&record.reversal)?;
            created = record.created.clone().or(created);
            match selection.covers(&record) {
                true => reverter.shown.extend(record.edits.iter().rev().map(report::undone)),
                false => later.push(record),
            }
        }
        // A file that `setup` made is as it was before, once it is gone.
        let is_away = !file.exists() && records.iter().all(|record| record.created.is_none());
        let mut kept = Vec::new();
        for record in records.into_iter().rev() {
            if !selection.covers(&record) {
                kept.insert(0, record);
                continue;
            }
            let left = reverter.revert(&mut file, &record, is_away)?;
            created = record.created.clone().or(created);
            kept.splice(0..0, record.narrowed(left));
        }
        for record in later.into_iter().rev() {
            (file.edits, file.reversal) = Default::default();
            let created = if file.text.is_empty() { mem::take(&mut created) } else { None };
            file.set_all(record.edits.into_iter().map(|edit| (edit.place, edit.after)))?;
            kept.push(Record::of(&record.subject, &file, created));
        }
        Ok(Self { file, found, created, kept, left: reverter.left, shown: reverter.shown })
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
