//! The list of all folders that this account has synced, so that `uninstall` also finds those that
//! a config no longer names.

use std::fs;
use std::path::{Path, PathBuf};

use freshcred_core::{Hasher, os};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Note(#[serde(with = "os::stored_path")] PathBuf);

const LIST: &str = "file-sets";

/// A service may have no state folder, so a failure does not stop the sync.
pub(super) fn add(dir: &Path) {
    let Some(state) = os::state_folder().map(|state| state.join("")) else { return };
    let mut name = Hasher::default();
    name.add(dir.as_os_str().as_encoded_bytes());
    let path = state.join(LIST).join(name.finish().as_str());
    if !path.exists()
        && os::claim_folder(&state).is_ok()
        && let Ok(note) = serde_json::to_vec(&Note(dir.to_owned()))
    {
        let _ = os::create_once(&path, &note);
    }
}

pub(super) fn all() -> impl Iterator<Item = PathBuf> {
    let notes = os::state_folder().and_then(|state| fs::read_dir(state.join(LIST)).ok());
    let read = |path| serde_json::from_slice::<Note>(&fs::read(path).ok()?).ok();
    notes.into_iter().flatten().flatten().filter_map(move |note| Some(read(note.path())?.0))
}
