//! What file sets would need. They rest on swapping a link to a folder in one rename, which
//! Windows cannot do, so [`super::require`] refuses them before any of this is reached.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::path::Path;

use crate::os::Access;

impl Access {
    pub fn apply(self, _: &File) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }

    pub fn describes(self, _: &Metadata) -> bool {
        false
    }
}

pub fn user_id(_: &str) -> Option<u32> {
    None
}

pub fn group_id(_: &str) -> Option<u32> {
    None
}

/// They inherit their parent's access list.
pub fn create_open_folders(path: &Path) -> io::Result<()> {
    std::fs::create_dir_all(path)
}

/// Needs Developer Mode, or an elevated process.
pub fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    std::os::windows::fs::symlink_file(target, link)
}

/// NTFS journals the names in a folder by itself.
pub fn sync_folder(_: &Path) -> io::Result<()> {
    Ok(())
}

pub fn tell_systemd_ready() -> io::Result<()> {
    Ok(())
}
