//! Where a cache and the things that belong to it are on disk.

use std::fs;
use std::path::{Path, PathBuf};

use super::disk::{FORMAT, TAG, TAG_NAME};
use super::folder::Folder;
use crate::{Digest, os};

/// The cache's folder if the user names none.
pub fn default_folder() -> Option<PathBuf> {
    Some(os::cache_home()?.join("freshcred"))
}

/// All that a cache has put into its folder. Other programs use the same two names.
pub fn own_paths(folder: &Path) -> Vec<PathBuf> {
    let (entries, tag) = (folder.join(FORMAT), folder.join(TAG_NAME));
    let (mut own, others): (Vec<_>, Vec<_>) = paths_in(&entries).partition(|path| is_own(path));
    if others.is_empty() && entries.is_dir() {
        own = vec![entries];
    }
    own.extend(fs::read(&tag).is_ok_and(|found| found == TAG.as_bytes()).then_some(tag));
    own
}

/// Goes by the part of a name before its first dot, which is a key or one of a few words.
fn is_own(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let (stem, endings) = name.split_once('.').unwrap_or((&name, ""));
    let is_kind = |ending| ["entry", "record", "lock"].contains(&ending);
    "@converted @converting @history @key @logins @runs @sealed @servers @shared"
        .split(' ')
        .any(|own| own == stem)
        || (Digest::parse(stem).is_some() && endings.split('.').any(is_kind))
        || (path.is_dir() && !path.is_symlink() && paths_in(path).all(|inner| is_own(&inner)))
}

fn paths_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|one| one.path())
}

/// The folders of one cache.
#[derive(Clone)]
pub(super) struct Places {
    pub(super) cache: Option<PathBuf>,
    /// Holds the key, and what cannot be obtained again.
    pub(super) state: Option<PathBuf>,
}

impl Places {
    pub(super) fn of(cache: Option<&Path>) -> Self {
        let state = os::state_folder().or_else(|| cache.and_then(|_| os::services_state_folder()));
        // With a separator at its end, the path may be a link to the folder.
        Self { cache: cache.map(PathBuf::from), state: state.map(|folder| folder.join("")) }
    }

    /// The cache's own folder, and then the runtime folders that stand in for it.
    pub(super) fn for_entries(&self) -> Vec<Folder> {
        let own = self.cache.iter().map(|folder| Folder::private(folder.join(FORMAT)));
        // The name depends on the folder, so that two caches that both fall back stay apart.
        let name = name_for(self.cache.as_deref().unwrap_or(Path::new("")));
        let runtime = os::runtime_folders().into_iter();
        own.chain(runtime.map(|guard| Folder::below(guard, &name))).collect()
    }

    /// The part of the state folder that all caches share.
    pub(super) fn shared_state(&self) -> Option<Folder> {
        Some(Folder::below(self.state.clone()?, FORMAT))
    }

    /// This cache's part of the state folder. It has the same name after the home folder has moved.
    pub(super) fn own_state(&self) -> Option<Folder> {
        let cache = os::relative_to_home(self.cache.as_ref()?);
        Some(Folder::below(self.state.clone()?, &name_for(&cache)))
    }

    /// The folder for this cache's login markers. A hit reads them, so its name resolves no links.
    pub(super) fn for_logins(&self) -> Option<Folder> {
        Some(Folder::below(self.state.clone()?, &name_for(self.cache.as_ref()?)))
    }

    /// The folders that may hold a key, best first. What cannot be obtained again needs a key that
    /// is `lasting`: one that outlives a restart if the file does.
    pub(super) fn for_keys(&self, lasting: bool) -> Vec<Folder> {
        let spare = self.state.iter().filter(|_| lasting).map(|state| state.join("@key"));
        let in_cache = if lasting { self.keys_in_cache() } else { self.named_cache() };
        let folders = self.state.clone().into_iter().chain(spare).chain(in_cache);
        folders.chain(os::runtime_folders()).map(Folder::private).collect()
    }

    /// The folder for a key inside a cache that the user has named. With no state folder, only this
    /// lasts as long as the cache. The default cache is no place for that key, since backups copy it.
    pub(super) fn named_cache(&self) -> Option<PathBuf> {
        self.keys_in_cache().filter(|_| self.cache != default_folder())
    }

    fn keys_in_cache(&self) -> Option<PathBuf> {
        Some(self.cache.as_ref()?.join(FORMAT).join("@key"))
    }
}

fn name_for(cache: &Path) -> String {
    format!("{FORMAT}-{}", Digest::of(&[&cache.to_string_lossy()]))
}
