//! What file sets would need. They rest on swapping a link to a folder in one rename, which
//! Windows cannot do, so [`super::require`] refuses them before any of this is reached.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::path::Path;

use crate::os::Access;

impl Access {
    /// Always fails: Windows has no modes.
    pub fn apply(self, _: &File) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }

    /// Always false: Windows has no modes.
    pub fn describes(self, _: &Metadata) -> bool {
        false
    }
}

/// Always `None`: only a `pid_file` needs it.
pub fn age_of(_: crate::os::Process) -> Option<std::time::Duration> {
    None
}

/// Always `None`: Windows has no numeric user ids.
pub fn user_id(_: &str) -> Option<u32> {
    None
}

/// Always `None`: Windows has no numeric group ids.
pub fn group_id(_: &str) -> Option<u32> {
    None
}

/// Creates a folder and its missing parents, which inherit their parent's access list.
pub fn create_open_folders(path: &Path) -> io::Result<()> {
    std::fs::create_dir_all(path)
}

/// Creates `link`, which points at `target`. Needs Developer Mode, or an elevated process.
pub fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    std::os::windows::fs::symlink_file(target, link)
}

/// Does nothing, since NTFS journals the names in a folder by itself.
pub fn sync_folder(_: &Path) -> io::Result<()> {
    Ok(())
}

/// Tells systemd that the service has started. Does nothing unless systemd is listening.
pub fn tell_systemd_ready() -> io::Result<()> {
    Ok(())
}
