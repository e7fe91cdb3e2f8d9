//! What a consumer can change about `--undo`.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::PathBuf;

use freshcred_core::Result;
use freshcred_dotfile::{Dotfile, Edit, KeyPath};
use serde_json::Value;

use crate::install::journal::JournalRecord;

/// The defaults suit a consumer whose settings do not depend on each other.
pub(crate) trait UndoRules {
    /// Tells this command's changes from the consumer's others. `--undo` with `None` covers all.
    fn subject(&self) -> Option<String> {
        None
    }

    /// Narrows the selection by the consumer's own flags.
    fn narrow(&self, _selection: &mut Selection) -> Result<()> {
        Ok(())
    }

    /// Takes apart a record of several commands, if only some of them are to be undone.
    fn split<'r>(&self, record: &'r JournalRecord) -> Vec<Cow<'r, JournalRecord>> {
        vec![Cow::Borrowed(record)]
    }

    /// The files that the consumer merges into one config. They are planned together.
    fn merged_files(&self) -> Vec<Dotfile> {
        Vec::new()
    }

    /// The settings that the plan removes, although others need them.
    fn in_use(&self, _plan: &UndoPlan) -> BTreeSet<KeyPath> {
        BTreeSet::new()
    }

    /// Makes last changes to the plan.
    fn finish(&self, _plan: &mut UndoPlan) -> Result<()> {
        Ok(())
    }

    /// Whether nothing may be undone if one part cannot be.
    fn is_all_or_nothing(&self) -> bool {
        false
    }

    /// The values that undo one entry's edits in a file that has changed since. With `None`, each
    /// edit is undone by itself.
    fn revert(&self, _: &Dotfile, _: &JournalRecord, _: &[Edit]) -> Option<Vec<(KeyPath, Value)>> {
        None
    }

    /// Whether everyday use changes this setting, so that another value in it is no conflict.
    fn changes_in_use(&self, _setting: &KeyPath) -> bool {
        false
    }

    /// Whether the consumer itself adds this key and value when it rewrites the file.
    fn is_default(&self, _key: &str, _value: &Value) -> bool {
        false
    }
}

/// Which records an `--undo` is about.
#[derive(Default)]
pub(crate) struct Selection {
    pub(super) consumer: &'static str,
    pub(super) name: Option<String>,
    pub(crate) file: Option<PathBuf>,
    /// Unless this is empty, only records that change one of these settings.
    pub(crate) settings: Vec<KeyPath>,
}

/// What `--undo` will do to files that are read together.
pub(crate) struct UndoPlan<'a> {
    /// The files as they are now.
    pub(crate) found: &'a [Dotfile],
    /// The selected records, newest first.
    pub(crate) records: &'a [&'a JournalRecord],
    pub(crate) files: Vec<FilePlan>,
}

/// What `--undo` will do to one file.
pub(crate) struct FilePlan {
    pub(crate) file: Dotfile,
    /// The text as it was found.
    pub(super) found: String,
    pub(super) created: Option<PathBuf>,
    /// The file's records that stay.
    pub(crate) kept: Vec<JournalRecord>,
    /// The entries that were to be taken back, and are not.
    pub(crate) left: BTreeSet<KeyPath>,
    pub(crate) shown: String,
}

impl Selection {
    pub(super) fn covers(&self, record: &JournalRecord) -> bool {
        let is_selected = |edit: &Edit| self.settings.contains(&edit.place);
        self.consumer == record.subject.consumer
            && (self.name.is_none() || self.name == record.subject.name)
            && self.file.as_ref().is_none_or(|file| *file == record.file)
            && (self.settings.is_empty() || record.edits.iter().any(is_selected))
    }
}
