//! Locks that the kernel holds, so that a killed holder frees them.

use std::fs::File;
use std::io;

/// An exclusive lock on a file, held until it is dropped or its process dies.
pub struct FileLock(File);

impl FileLock {
    /// Locks `file` without waiting. Returns `None` if somebody else holds the lock.
    pub fn try_on(file: File) -> io::Result<Option<Self>> {
        Ok(super::try_lock(&file)?.then(|| Self(file)))
    }

    /// The locked file.
    pub fn file(&self) -> &File {
        &self.0
    }
}

impl Drop for FileLock {
    /// Closing is not enough while another thread is between a fork and its exec.
    fn drop(&mut self) {
        let _ = super::unlock(&self.0);
    }
}
