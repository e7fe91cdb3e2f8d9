//! Tells the files that this config wrote in a folder from all others, which must not be lost.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use freshcred_core::{Digest, Error, Hasher, Result, log, os};
use serde::{Deserialize, Serialize};

use super::failed;
use super::folder::{FileName, SetFile, SetFolder};
use super::state::{SetState, WriteLock};

/// The private folder that keeps a copy of each file that a sync replaced and had not written.
const REPLACED: &str = "..replaced";

/// What the last sync wrote.
#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Written {
    #[serde(with = "os::stored_path")]
    config: PathBuf,
    generation: Option<String>,
    digests: BTreeMap<String, Digest>,
}

/// As [`SetFolder::publish`], but destroys nothing that `config` did not write.
pub(super) fn publish(
    dir: &Path,
    config: &Path,
    lock: &WriteLock,
    files: &BTreeMap<FileName, SetFile>,
) -> Result<bool> {
    let (folder, state) = (SetFolder(dir), SetState::of(dir));
    folder.ensure_own_layout()?;
    let last = state.written();
    if let Some(other) = last.as_ref().and_then(|last| last.other_config(config)) {
        let (dir, note) = (dir.display(), state.written_path());
        return Err(Error::config(format!(
            "{dir} has the files of the config {}",
            other.display()
        ))
        .hint(format!(
            "give each set a folder of its own; if that config no longer writes there, delete {}",
            note.display()
        )));
    }

    // If a writer was killed before it wrote the note, the note is about other files.
    let current = last.as_ref().filter(|last| last.generation == folder.generation());
    for name in folder.generated_names() {
        let path = folder.generated(&name);
        let (found, new) = (digest_of_file(&path)?, files.get(name.as_str()));
        let is_own = match current {
            Some(last) => last.digests.get(&name) == Some(&found),
            // With no note, only the names tell this config's files from another's.
            None => new.is_some(),
        };
        if !is_own && new.is_none_or(|new| digest_of(new.content.expose()) != found) {
            keep(dir, &name, &path)?;
        }
    }
    for name in files.keys().filter(|name| !folder.is_link(name.as_ref())) {
        if dir.join(name).symlink_metadata().is_ok() {
            keep(dir, name.as_str(), &dir.join(name))?;
        }
    }

    os::FolderList::FILE_SETS.add(dir);
    let is_new = folder.publish(lock, files)?;
    let digests = files
        .iter()
        .map(|(name, file)| (name.as_str().to_owned(), digest_of(file.content.expose())));
    let (config, generation) = (config.to_owned(), folder.generation());
    let written = Written { config, generation, digests: digests.collect() };
    if last.as_ref() != Some(&written) {
        state.save_written(lock, &written)?;
    }
    Ok(is_new)
}

/// `is_in_set` tells the files that a sync has written if there is no note.
pub(super) fn remove(
    dir: &Path,
    is_in_set: &dyn Fn(&str) -> bool,
    timeout: Duration,
) -> Result<()> {
    let (folder, state) = (SetFolder(dir), SetState::of(dir));
    // Another name for the same folder may have come first.
    if !state.exists() {
        return Ok(());
    }
    folder.ensure_own_layout()?;
    let lock = state.lock_files(timeout)?;
    let current = state.written().filter(|last| last.generation == folder.generation());
    for name in folder.generated_names() {
        let path = folder.generated(&name);
        let is_own = match &current {
            Some(last) => last.digests.get(&name) == Some(&digest_of_file(&path)?),
            None => is_in_set(&name),
        };
        if !is_own {
            keep(dir, &name, &path)?;
        }
    }
    folder.remove(&lock)?;
    state.remove(lock)?;
    if dir.join(REPLACED).exists() {
        log::warn(format_args!(
            "{} stays, since it has files that freshcred did not write",
            dir.join(REPLACED).display()
        ));
    }
    let _ = fs::remove_dir(dir);
    Ok(())
}

impl Written {
    pub(super) fn other_config(&self, config: &Path) -> Option<PathBuf> {
        let is_other = self.config != config
            && self.config.canonicalize().is_ok_and(|own| config.canonicalize().ok() != Some(own));
        is_other.then(|| self.config.clone())
    }
}

/// Keeps a file, or a link as a link. The copy is named after its content, so a retry adds none.
fn keep(dir: &Path, name: &str, path: &Path) -> Result<()> {
    let target = path.read_link().ok();
    let digest = match &target {
        Some(target) => digest_of(target.as_os_str().as_encoded_bytes()),
        None => digest_of_file(path)?,
    };
    let folder = dir.join(REPLACED);
    let copy = folder.join(format!("{name}.{}", &digest.as_str()[..12]));
    let write = || {
        os::create_private_folders(&folder)?;
        match &target {
            Some(_) if copy.is_symlink() => {}
            Some(target) => os::symlink(&dir.join(target), &copy)?,
            None => os::replace(&copy, &fs::read(path)?)?.sync_all()?,
        }
        os::sync_folder(&folder)
    };
    write().map_err(failed("keep a copy of", path))?;
    let (shown, copy) = (dir.join(name), copy.display());
    log::warn(format_args!("this set did not write {}, so it is kept as {copy}", shown.display()));
    Ok(())
}

fn digest_of_file(path: &Path) -> Result<Digest> {
    let read = || {
        if path.is_file() { fs::read(path) } else { Err(std::io::Error::other("it is not a file")) }
    };
    let unreadable =
        |error| Error::io("keep a copy of", path, &error).hint("move it out of the set's folder");
    Ok(digest_of(&read().map_err(unreadable)?))
}

fn digest_of(bytes: &[u8]) -> Digest {
    let mut hasher = Hasher::default();
    hasher.add(bytes);
    hasher.finish()
}
