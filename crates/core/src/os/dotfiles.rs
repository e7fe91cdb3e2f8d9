//! Other programs' settings files: how to replace one, and what differs between systems.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::files::{write_atomically, write_new};
use super::{absolute_var, create_private_folders, home, rename, symlink};
use crate::{Error, Result};

/// Whether this system's programs split a command line as a POSIX shell does.
pub const HAS_POSIX_QUOTING: bool = !cfg!(windows);

/// Follows symbolic links to the final path, which need not exist yet.
pub fn link_target(path: &Path) -> Result<PathBuf> {
    let mut target = path.to_owned();
    for _ in 0..40 {
        match fs::read_link(&target) {
            Ok(next) => target = target.parent().unwrap_or(&target).join(next),
            Err(_) => return Ok(resolved(&target)),
        }
    }
    Err(Error::config(format!("the links at {} form a loop", path.display())).hint("mend them"))
}

/// Replaces a file in one rename, keeping its mode and owner. A new one is private.
pub fn rewrite(path: &Path, bytes: &[u8]) -> io::Result<()> {
    path.parent().map_or(Ok(()), create_private_folders)?;
    let create = |temporary: &Path| {
        let file = write_new(temporary, bytes)?;
        if let Ok(old) = fs::metadata(path) {
            #[cfg(unix)]
            {
                use std::os::unix::fs::{MetadataExt as _, fchown};
                fchown(&file, Some(old.uid()), Some(old.gid()))?;
            }
            file.set_permissions(old.permissions())?;
        }
        file.sync_all()
    };
    write_atomically(path, create, rename)
}

/// Creates or replaces a symbolic link in one rename.
pub fn replace_link(link: &Path, target: &Path) -> io::Result<()> {
    link.parent().map_or(Ok(()), create_private_folders)?;
    write_atomically(link, |temporary| symlink(target, temporary), rename)
}

/// A program's settings: `unix` in the home folder, or `windows` in `%APPDATA%`.
pub fn settings_path(unix: &str, windows: &str) -> Option<PathBuf> {
    Some(if cfg!(windows) { absolute_var("APPDATA")?.join(windows) } else { home()?.join(unix) })
}

/// The same before and after the file and its folders are made.
fn resolved(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| match path.parent().zip(path.file_name()) {
        Some((parent, name)) => resolved(parent).join(name),
        None => path.to_owned(),
    })
}
