//! Other programs' settings files: how to replace one, and what differs between systems.

use std::fs;
use std::io::{self, ErrorKind, Seek as _, Write as _};
use std::path::{Path, PathBuf};

use super::files::{read_up_to, write_atomically, write_new};
use super::{absolute_var, create_private_folders, home, rename, symlink};
use crate::{Environment, Error, Result};

/// Whether this system's programs split a command line as a POSIX shell does.
pub const HAS_POSIX_QUOTING: bool = !cfg!(windows);

/// A kubeconfig with thousands of clusters is far larger than any of freshcred's own inputs.
const SETTINGS_LIMIT: usize = 64 << 20;

/// The folders that a program may take for the home folder. Only Windows has the last two.
pub struct HomeFolders {
    /// `HOME`.
    pub home: Option<PathBuf>,
    /// `HOMEDRIVE` and `HOMEPATH`, which often lead to a company's file server.
    pub drive: Option<PathBuf>,
    /// `USERPROFILE`.
    pub profile: Option<PathBuf>,
}

impl HomeFolders {
    pub fn read(env: &dyn Environment) -> Self {
        let on_windows = |name| cfg!(windows).then(|| env.path(name))?;
        let drive = || Some(on_windows("HOMEDRIVE")?.join(on_windows("HOMEPATH")?));
        let [home, drive, profile] = [env.path("HOME"), drive(), on_windows("USERPROFILE")]
            .map(|folder| folder.filter(|folder| folder.is_absolute()));
        Self { home, drive, profile }
    }
}

/// A settings file's content. `None` if it does not exist, or is `/dev/null`, by which people say
/// that there is none.
pub fn read_settings(path: &Path) -> Result<Option<Vec<u8>>> {
    if path == Path::new("/dev/null") { Ok(None) } else { read_up_to(path, SETTINGS_LIMIT) }
}

/// Follows symbolic links to the final path, which need not exist yet.
pub fn link_target(path: &Path) -> Result<PathBuf> {
    let mut target = path.to_owned();
    for _ in 0..40 {
        match fs::read_link(&target) {
            Ok(next) => target = target.parent().unwrap_or(&target).join(next),
            Err(_) => return Ok(resolved(&target)),
        }
    }
    Err(Error::config(format!("the links at {} form a loop", path.display()))
        .hint("point one of them at a file, or remove it"))
}

/// Gives a file new content, and keeps its mode and owner. A new one is private.
///
/// It is replaced in one rename where that can be done. It is overwritten instead if it is a mount
/// point, has several names, has an owner or group that this user cannot give, or is in a folder
/// that cannot be written.
pub fn rewrite(path: &Path, bytes: &[u8]) -> io::Result<()> {
    // Ctrl-C must leave neither half a file nor a temporary copy of its secrets.
    #[cfg(unix)]
    let unblock = super::handler::set_blocked(true, &[libc::SIGHUP, libc::SIGINT, libc::SIGTERM]);
    let outcome = replace_or_overwrite(path, bytes);
    #[cfg(unix)]
    unblock();
    outcome
}

fn replace_or_overwrite(path: &Path, bytes: &[u8]) -> io::Result<()> {
    match fs::metadata(path) {
        Err(_) => return replace_keeping_access(path, bytes),
        Ok(found) if !found.is_file() => return Err(io::Error::other("it is not a regular file")),
        #[cfg(unix)]
        Ok(found) if std::os::unix::fs::MetadataExt::nlink(&found) > 1 => {
            return overwrite(path, bytes);
        }
        Ok(_) => {}
    }
    replace_keeping_access(path, bytes).or_else(|error| match error.kind() {
        ErrorKind::ResourceBusy
        | ErrorKind::CrossesDevices
        | ErrorKind::PermissionDenied
        | ErrorKind::ReadOnlyFilesystem
        // An owner that has no id in this user namespace.
        | ErrorKind::InvalidInput => overwrite(path, bytes),
        _ => Err(error),
    })
}

/// The file is grown first, so that a full disk is met before any old byte has changed.
fn overwrite(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = fs::OpenOptions::new().write(true).open(path)?;
    let old_length = file.seek(io::SeekFrom::End(0))?;
    let growth = bytes.get(old_length as usize..).unwrap_or_default();
    if let Err(error) = file.write_all(growth) {
        return file.set_len(old_length).and(Err(error));
    }
    file.rewind()?;
    file.write_all(bytes)?;
    file.set_len(bytes.len() as u64)?;
    file.sync_all()
}

fn replace_keeping_access(path: &Path, bytes: &[u8]) -> io::Result<()> {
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

/// The canonical path, also for a file that does not exist yet. It is the same once the file
/// exists.
fn resolved(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| match path.parent().zip(path.file_name()) {
        Some((parent, name)) => resolved(parent).join(name),
        None => path.to_owned(),
    })
}
