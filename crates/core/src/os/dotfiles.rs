//! Other programs' settings files: how to replace one, and what differs between systems.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::files::{write_atomically, write_new};
use super::{absolute_var, create_private_folders, home, rename, symlink};
use crate::{Error, Result};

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

/// Terraform's main CLI config, and the folder of its drop-in files and plugins.
pub fn terraform_paths() -> Option<(PathBuf, PathBuf)> {
    Some(if cfg!(windows) {
        let base = absolute_var("APPDATA")?;
        (base.join("terraform.rc"), base.join("terraform.d"))
    } else {
        (home()?.join(".terraformrc"), home()?.join(".terraform.d"))
    })
}

/// One word of a command line, as a POSIX shell reads it. git brings such a shell everywhere.
pub fn posix_word(word: &str) -> String {
    if is_plain(word) { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// One word of a command line, as this system's programs split it.
pub fn native_word(word: &str) -> String {
    if cfg!(windows) && !is_plain(word) { format!("\"{word}\"") } else { posix_word(word) }
}

fn is_plain(word: &str) -> bool {
    !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "/._-+:@".contains(c))
}

/// The same before and after the file and its folders are made.
fn resolved(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| match path.parent().zip(path.file_name()) {
        Some((parent, name)) => resolved(parent).join(name),
        None => path.to_owned(),
    })
}
