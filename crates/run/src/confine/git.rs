//! Keeps a confined command from git's own files. Hooks and settings there run programs outside the
//! sandbox, at the person's next `git status`.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use freshcred_core::{Error, Result, os};

use super::cannot_confine;
use super::mounts::{Mounts, steps_to};

/// Stands in the current folder while that has no `.git`, so that the command cannot make one. git
/// ignores it. The last sandbox that uses it removes it.
pub(super) struct EmptyGitFolder {
    path: PathBuf,
    lock: File,
}

/// Makes `.git` read-only in each writable folder.
pub(super) fn protect(mounts: &mut Mounts) -> Result<Option<EmptyGitFolder>> {
    let empty = EmptyGitFolder::hold(mounts.current.join(".git"));
    for path in Vec::from_iter(mounts.writable().map(|folder| folder.join(".git"))) {
        if path.is_symlink() {
            return Err(cannot_confine(format_args!(
                "{} is a link, which it could replace",
                path.display()
            ))
            .hint("put a file with `gitdir: PATH` in its place, or set `confine.git = true`"));
        }
        let Ok(real) = path.canonicalize() else { continue };
        // In a worktree it is a file that names the real folder.
        let text =
            if real.is_file() { os::read_text(&real)?.unwrap_or_default() } else { String::new() };
        let named = text
            .trim()
            .strip_prefix("gitdir: ")
            .and_then(|to| steps_to(&real.with_file_name(to)).pop());
        if let Some(folder) = named.filter(|folder| folder.is_dir() && mounts.can_change(folder)) {
            mounts.add(&folder, folder.clone(), false);
        }
        mounts.add(&path, real, false);
    }
    empty
}

impl EmptyGitFolder {
    /// `None` if there is a real `.git`, or if the folder cannot be written anyway.
    fn hold(path: PathBuf) -> Result<Option<Self>> {
        let is_empty =
            |path: &Path| path.read_dir().is_ok_and(|mut entries| entries.next().is_none());
        loop {
            let _ = fs::create_dir(&path);
            if !is_empty(&path) {
                return Ok(None);
            }
            let lock = File::open(&path).and_then(|file| file.lock_shared().map(|()| file));
            match lock {
                Ok(lock) if os::is_linked(&lock).unwrap_or(true) => {
                    return Ok(Some(Self { path, lock }));
                }
                Err(error) if path.exists() => return Err(Error::io("lock", &path, &error)),
                // Another sandbox has just removed it.
                _ => {}
            }
        }
    }
}

impl Drop for EmptyGitFolder {
    fn drop(&mut self) {
        if self.lock.try_lock().is_ok() {
            let _ = fs::remove_dir(&self.path);
        }
    }
}
