//! What `setup` has changed, so that it can be taken back. It holds the changes alone, never a
//! copy of a file and its secrets.

use std::path::{Path, PathBuf};
use std::time::Duration;

use freshcred_core::cache::wait_for_lock;
use freshcred_core::os::{self, FileLock};
use freshcred_core::{Digest, Error, Result};
use freshcred_dotfile::{Dotfile, Edit, FileFormat, Splice};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::install::paths::no_home;

const LOCK_WAIT: Duration = Duration::from_secs(30);

pub(crate) struct Journal {
    /// Oldest first.
    pub(crate) records: Vec<JournalRecord>,
    path: PathBuf,
    _lock: Option<FileLock>,
}

/// The command that made a change.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SetupSubject {
    pub(crate) consumer: String,
    pub(crate) name: Option<String>,
    #[serde(rename = "earlier", default = "no_undo_data")]
    pub(crate) undo_data: Value,
}

/// The undo data of a consumer that has none. Its form is fixed by the file's format.
pub(crate) fn no_undo_data() -> Value {
    json!({ "current": null, "dangling": [] })
}

/// One command's change to one file.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct JournalRecord {
    pub(crate) subject: SetupSubject,
    #[serde(with = "os::stored_path")]
    pub(crate) file: PathBuf,
    pub(crate) format: FileFormat,
    pub(crate) edits: Vec<Edit>,
    pub(crate) reversal: Vec<Splice>,
    /// Of the text after the change. `None` once a part of the change has been undone.
    pub(crate) digest: Option<Digest>,
    /// The file, or the topmost of its folders, if it was not there before.
    pub(crate) created: Option<PathBuf>,
}

impl Journal {
    /// A writer holds a lock, so that two commands do not lose each other's change to one file.
    pub(crate) fn open(is_writer: bool) -> Result<Self> {
        let folder = os::state_folder().ok_or_else(no_home)?;
        let lock = if is_writer { Some(lock_journal(&folder)?) } else { None };
        let path = folder.join("setup.json");
        let records = os::read_settings(&path)?.map(|bytes| serde_json::from_slice(&bytes));
        let records = records.transpose().map_err(|_| {
            Error::other(format!(
                "{} is damaged, or was written by a newer release",
                path.display()
            ))
            .hint("delete it; what it records can then be undone only by hand")
        })?;
        Ok(Self { records: records.unwrap_or_default(), path, _lock: lock })
    }

    /// Records a change, and then saves the file. A crash in between leaves a record of a change
    /// that was not made, which is harmless.
    pub(crate) fn commit(&mut self, subject: &SetupSubject, file: &Dotfile) -> Result<()> {
        let missing = file.target.ancestors().take_while(|path| path.symlink_metadata().is_err());
        // A folder that an earlier change made must go with whichever is undone last.
        let earlier = self.records.iter().filter_map(|record| record.created.as_deref());
        let created = missing.last().map(|own| {
            earlier.chain([own]).find(|path| own.starts_with(path)).unwrap_or(own).to_owned()
        });
        self.records.push(JournalRecord::of(subject, file, created));
        self.save()?;
        file.save().inspect_err(|_| {
            self.records.pop();
            let _ = self.save();
        })
    }

    pub(crate) fn save(&self) -> Result<()> {
        let write = || os::replace(&self.path, &serde_json::to_vec(&self.records)?)?.sync_all();
        write().map_err(|error| Error::io("write", &self.path, &error))
    }
}

impl JournalRecord {
    pub(crate) fn of(subject: &SetupSubject, file: &Dotfile, created: Option<PathBuf>) -> Self {
        Self {
            subject: subject.clone(),
            file: file.target.clone(),
            format: file.format,
            edits: file.edits.clone(),
            reversal: file.reversal.clone(),
            digest: Some(Digest::of(&[&file.text])),
            created,
        }
    }

    /// Whether the file is exactly as this change left it.
    pub(crate) fn matches(&self, file: &Dotfile) -> bool {
        self.digest == Some(Digest::of(&[&file.text]))
    }

    /// The record of only these of its edits.
    pub(crate) fn narrowed(self, edits: Vec<Edit>) -> Option<Self> {
        if edits.len() == self.edits.len() {
            return Some(self);
        }
        (!edits.is_empty()).then(|| Self { edits, reversal: Vec::new(), digest: None, ..self })
    }
}

fn lock_journal(folder: &Path) -> Result<FileLock> {
    let attempt = || {
        os::claim_folder(folder)?;
        FileLock::try_on(os::open_private(&folder.join("setup.lock"))?)
    };
    let unusable = |error| {
        Error::io("record the changes in", folder, &error)
            .hint("run this as that folder's owner, or set XDG_STATE_HOME")
    };
    let lock = wait_for_lock(&os::System, LOCK_WAIT, || Ok(attempt().map_err(unusable)?.into()))?;
    lock.ok_or_else(|| {
        Error::unavailable("another `freshcred setup` is still running").hint("let it finish")
    })
}
