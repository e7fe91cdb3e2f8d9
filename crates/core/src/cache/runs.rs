//! The notes that running commands keep in the cache, so that other processes leave their
//! credentials alone.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::documents::{Cache, Document};
use super::slot::{Scope, Slot};
use crate::Digest;
use crate::os::{self, Process};

/// What other processes know of a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunNote {
    pub scope: Scope,
    /// The ids of the credentials that it was given, and of their ancestors.
    pub holds: BTreeSet<Digest>,
    /// Those of them that are in the command's variables, and so cannot be replaced.
    #[serde(default)]
    pub exported: BTreeSet<Digest>,
    /// The run lasts as long as this process does, even if freshcred is killed.
    pub command: Option<Process>,
    /// A folder of secrets, which is removed when the run ends.
    #[serde(default, with = "crate::os::stored_path::optional")]
    pub folder: Option<PathBuf>,
    /// A socket outside that folder, which is removed too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub socket: Option<SocketFile>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub empty_folders: Vec<EmptyFolder>,
}

/// A folder that several runs may need. Each of them holds a shared lock on it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EmptyFolder(#[serde(with = "crate::os::stored_path")] pub PathBuf);

impl EmptyFolder {
    /// Does nothing if a run needs it, or if something is in it.
    pub fn remove(&self) {
        if let Ok(folder) = std::fs::File::open(&self.0)
            && folder.try_lock().is_ok()
        {
            let _ = std::fs::remove_dir(&self.0);
        }
    }
}

/// A socket's file, as distinct from a later one at the same path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SocketFile {
    #[serde(with = "crate::os::stored_path")]
    path: PathBuf,
    marks: [i64; 3],
}

impl SocketFile {
    /// The one that is at `path` now.
    pub fn at(path: &Path) -> Option<Self> {
        let found = std::fs::symlink_metadata(path).ok().filter(os::is_socket)?;
        Some(Self { path: path.to_owned(), marks: os::change_marks(&found) })
    }

    pub fn remove(&self) {
        if Self::at(&self.path).as_ref() == Some(self) {
            let _ = std::fs::remove_file(&self.path);
        }
    }
}

impl Document for RunNote {
    fn has_standing_secret(&self) -> bool {
        false
    }
}

impl RunNote {
    /// The notes of the runs whose freshcred or command is alive. What the others left is removed.
    pub(crate) fn live(cache: &Cache) -> Vec<Self> {
        let mut live = Vec::new();
        for files in cache.slots(&Scope::runs(), None) {
            let Some(note) = cache.load::<Self>(&files.slot.entry()) else { continue };
            let lock = cache.storage().try_lock(&files.slot.lock());
            if matches!(lock, Ok(Some(_))) && !note.command.is_some_and(Process::is_alive) {
                note.remove(cache, &files.slot);
                let _ = cache.remove(&files.slot.lock());
            } else {
                live.push(note);
            }
        }
        live
    }

    /// Removes the note and the run's folders and socket.
    pub(crate) fn remove(&self, cache: &Cache, slot: &Slot) {
        if let Some(folder) = &self.folder {
            let _ = std::fs::remove_dir_all(folder);
        }
        self.socket.iter().for_each(SocketFile::remove);
        self.empty_folders.iter().for_each(EmptyFolder::remove);
        let _ = cache.remove(&slot.entry());
    }
}
