//! Files that are written for other users and services to read.

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt as _, PermissionsExt as _};
use std::path::Path;

use crate::os::Access;

impl Access {
    /// Gives `file` this owner, group and mode.
    pub fn apply(self, file: &File) -> io::Result<()> {
        std::os::unix::fs::fchown(file, self.owner, self.group)?;
        file.set_permissions(Permissions::from_mode(self.mode))
    }

    /// Whether a file has this owner, group and mode.
    pub fn describes(self, file: &Metadata) -> bool {
        file.mode() & 0o7777 == self.mode
            && file.uid() == self.owner.unwrap_or_else(super::user)
            && self.group.is_none_or(|group| file.gid() == group)
    }
}

/// The id of the user with this name or number.
pub fn user_id(name: &str) -> Option<u32> {
    uzers::get_user_by_name(name).map(|user| user.uid()).or_else(|| name.parse().ok())
}

/// The id of the group with this name or number.
pub fn group_id(name: &str) -> Option<u32> {
    uzers::get_group_by_name(name).map(|group| group.gid()).or_else(|| name.parse().ok())
}

/// Makes a folder and its missing parents. Anyone may enter them, whatever the umask, so that each
/// file's own mode decides who reads it.
pub fn create_open_folders(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    path.parent().map_or(Ok(()), create_open_folders)?;
    match fs::create_dir(path) {
        Ok(()) => fs::set_permissions(path, Permissions::from_mode(0o755)),
        Err(_) if path.is_dir() => Ok(()),
        Err(error) => Err(error),
    }
}

/// Creates `link`, which points at `target`.
pub fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

/// Makes the names in a folder survive a power cut.
pub fn sync_folder(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Tells systemd that the service has started. Does nothing unless systemd is listening.
pub fn tell_systemd_ready() -> io::Result<()> {
    sd_notify::notify(&[sd_notify::NotifyState::Ready])
}
