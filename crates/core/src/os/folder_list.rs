//! Lists of the folders that this account has used, so that `uninstall` also finds those that a
//! config no longer names.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{Hasher, os};

/// A folder in the state folder, with one file for each that is listed.
pub struct FolderList(&'static str);

#[derive(Serialize, Deserialize)]
struct Note(#[serde(with = "os::stored_path")] PathBuf);

impl FolderList {
    pub const FILE_SETS: Self = Self("file-sets");
    /// The named caches that have secrets under the state folder's key.
    pub const CACHES: Self = Self("caches");

    /// A service may have no state folder, so a failure is ignored.
    pub fn add(&self, folder: &Path) {
        let Some(state) = os::state_folder().map(|state| state.join("")) else { return };
        let mut name = Hasher::default();
        name.add(folder.as_os_str().as_encoded_bytes());
        let path = state.join(self.0).join(name.finish().as_str());
        if !path.exists()
            && os::claim_folder(&state).is_ok()
            && let Ok(note) = serde_json::to_vec(&Note(folder.to_owned()))
        {
            let _ = os::create_once(&path, &note);
        }
    }

    pub fn all(&self) -> impl Iterator<Item = PathBuf> + use<> {
        let notes = os::state_folder().and_then(|state| fs::read_dir(state.join(self.0)).ok());
        let read = |path| serde_json::from_slice::<Note>(&fs::read(path).ok()?).ok();
        notes.into_iter().flatten().flatten().filter_map(move |note| Some(read(note.path())?.0))
    }
}
