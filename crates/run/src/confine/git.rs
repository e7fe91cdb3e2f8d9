//! Keeps a confined command from git's own files. Hooks and settings there run programs outside the
//! sandbox, at the person's next `git status`.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use freshcred_core::cache::EmptyFolder;
use freshcred_core::{Error, Result, os};

use super::cannot_confine;
use super::mounts::{Mounts, steps_to};

/// An empty folder that is mounted read-only, so that the command can make nothing of its name. git
/// ignores it. The last sandbox that uses it removes it.
pub(super) struct Placeholder {
    pub(super) folder: EmptyFolder,
    lock: File,
}

/// Makes `.git` read-only in each writable folder, and keeps the current one from becoming a repository.
pub(super) fn protect(mounts: &mut Mounts) -> Result<Vec<Placeholder>> {
    let mut placeholders = Vec::from_iter(Placeholder::hold(mounts.current.join(".git"))?);
    if !placeholders.is_empty() {
        // With no `.git` in it, git takes a folder for a repository if that has `HEAD`, and `refs` and
        // `objects` or a `commondir` that leads to them. Inside a repository, a placeholder `HEAD` would
        // break `git diff HEAD`. git accepts an empty `refs`, so the placeholder `commondir` is made before
        // it and removed after it.
        let is_inside = mounts.current.ancestors().skip(1).any(|above| above.join(".git").exists());
        let choices: &[&[&str]] =
            if is_inside { &[&["commondir"], &["refs", "objects", "HEAD"]] } else { &[&["HEAD"]] };
        for names in choices {
            // A folder that can be written is the person's own.
            let is_free = |path: &PathBuf| {
                !path.metadata().is_ok_and(|found| !found.permissions().readonly())
            };
            let paths = names.iter().map(|name| mounts.current.join(name));
            let mut paths = paths.filter(|path| names.len() == 1 || is_free(path));
            let held = paths.find_map(|path| Placeholder::hold(path).transpose()).transpose()?;
            let held = held.ok_or_else(|| {
                let name = mounts.current.join(names[0]);
                cannot_confine(format_args!(
                    "with {}, git may take its folder for a repository",
                    name.display()
                ))
                .hint("remove that, or set `confine.git = true`")
            })?;
            mounts.add(&held.folder.0, held.folder.0.clone(), false);
            placeholders.insert(0, held);
        }
    }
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
    Ok(placeholders)
}

impl Placeholder {
    /// `None` if there is something else of that name, or if the folder cannot be written anyway.
    fn hold(path: PathBuf) -> Result<Option<Self>> {
        let is_empty =
            |path: &Path| path.read_dir().is_ok_and(|mut entries| entries.next().is_none());
        loop {
            if fs::create_dir(&path).is_ok() {
                let read_only = os::Access { mode: 0o555, owner: None, group: None };
                let _ = File::open(&path).and_then(|folder| read_only.apply(&folder));
            }
            if path.is_symlink() || !is_empty(&path) {
                return Ok(None);
            }
            let lock = File::open(&path).and_then(|file| file.lock_shared().map(|()| file));
            match lock {
                Ok(lock) if os::is_linked(&lock).unwrap_or(true) => {
                    return Ok(Some(Self { folder: EmptyFolder(path), lock }));
                }
                Err(error) if path.exists() => return Err(Error::io("lock", &path, &error)),
                // Another sandbox has just removed it.
                _ => {}
            }
        }
    }
}

impl Drop for Placeholder {
    fn drop(&mut self) {
        let _ = self.lock.unlock();
        self.folder.remove();
    }
}
