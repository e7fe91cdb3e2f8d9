//! Locks that the kernel holds, so that a killed holder frees them.

use std::fs::File;
use std::io;

use fs4::{FileExt, TryLockError};

/// Held until it is dropped or its process dies.
pub struct FileLock(File);

impl FileLock {
    /// `None` while somebody else holds it.
    pub fn try_on(file: File) -> io::Result<Option<Self>> {
        match FileExt::try_lock(&file) {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    pub fn file(&self) -> &File {
        &self.0
    }
}

impl Drop for FileLock {
    /// Closing is not enough while another thread is between a fork and its exec.
    fn drop(&mut self) {
        let _ = FileExt::unlock(&self.0);
    }
}
