//! What the cache needs from a file system.

use std::io;

use crate::Result;

/// Files and locks, by paths that are relative and separated by `/`.
pub trait Storage: Send + Sync {
    /// Reads a file. `None` if it is missing or cannot be trusted.
    fn read(&self, path: &str) -> Option<Vec<u8>>;

    /// Replaces the whole file or nothing. With `sync` it survives a power cut too.
    fn write(&self, path: &str, bytes: &[u8], sync: bool) -> io::Result<()>;

    /// As [`Self::write`], for a file that holds a standing secret, and so must not be plain text.
    fn write_secret(&self, path: &str, bytes: &[u8], sync: bool) -> io::Result<()> {
        self.write(path, bytes, sync)
    }

    /// Overwrites a few bytes in place and returns what was there. Only for data with no secret.
    fn exchange(&self, path: &str, offset: u64, bytes: &[u8]) -> io::Result<Vec<u8>>;

    /// Adds a line to a log of bounded size, without waiting for other writers. A storage need not
    /// keep logs.
    fn append(&self, _path: &str, _line: &[u8]) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// The lines that a log still holds.
    fn read_log(&self, _path: &str) -> io::Result<Vec<Vec<u8>>> {
        Ok(Vec::new())
    }

    /// Removes a file or an empty folder. One that is not there is no error.
    fn remove(&self, path: &str) -> io::Result<()>;

    /// Whether there is such a file, even one that cannot be read.
    fn exists(&self, path: &str) -> bool {
        self.read(path).is_some()
    }

    /// The names in a folder.
    fn list(&self, folder: &str) -> Vec<String>;

    /// Fails if a folder may hold files that [`Self::list`] does not show.
    fn ensure_listable(&self, _folder: &str) -> io::Result<()> {
        Ok(())
    }

    /// Locks a file without waiting. `None` while somebody else holds it.
    fn try_lock(&self, path: &str) -> io::Result<Option<Box<dyn Lock>>>;

    /// Fails if the files are encrypted and there is no key, so that they only seem to be missing.
    fn ensure_unlocked(&self) -> Result<()> {
        Ok(())
    }
}

/// A lock on a file, held until it is dropped or its process dies.
pub trait Lock: Send {
    /// Sets the text that waiters read from the lock's file.
    fn describe(&self, holder: &str);
}
