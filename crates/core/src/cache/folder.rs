//! Storage in one private folder.

use std::fs;
use std::io::{self, ErrorKind, Read as _, Seek as _, SeekFrom, Write as _};
use std::path::PathBuf;

use super::log_file;
use super::storage::{Lock, Storage};
use crate::os::{self, FileLock};

/// A credential is at most 4 MiB, but an entry may hold it twice, and JSON escapes make it longer.
const FILE_LIMIT: usize = 64 << 20;

#[derive(Clone)]
pub(super) struct Folder {
    /// The folder that must be this user's alone: `root`, or one above it.
    guard: PathBuf,
    pub(super) root: PathBuf,
}

impl Folder {
    pub(super) fn private(root: PathBuf) -> Self {
        Self { guard: root.clone(), root }
    }

    pub(super) fn below(guard: PathBuf, name: &str) -> Self {
        Self { root: guard.join(name), guard }
    }

    /// Runs `action` on a file, making its folders first. `prune` may remove an empty one at
    /// any moment, so this tries again.
    fn creating<T>(
        &self,
        path: &str,
        action: impl Fn(&std::path::Path) -> io::Result<T>,
    ) -> io::Result<T> {
        os::claim_folder(&self.guard)?;
        let path = self.root.join(path);
        let mut outcome = action(&path);
        for _ in 0..5 {
            match outcome.as_ref().map_err(io::Error::kind) {
                Err(ErrorKind::NotFound) => {}
                Err(ErrorKind::PermissionDenied) => os::repair_folders(&path),
                _ => break,
            }
            outcome = path
                .parent()
                .map_or(Ok(()), os::create_private_folders)
                .and_then(|()| action(&path));
        }
        outcome
    }

    /// Creates a file, unless it exists.
    pub(super) fn create_once(&self, path: &str, bytes: &[u8]) -> io::Result<()> {
        self.creating(path, |path| os::create_once(path, bytes))?;
        os::sync_folder(&self.root)
    }

    fn is_mine(&self) -> bool {
        fs::symlink_metadata(&self.guard)
            .is_ok_and(|guard| guard.is_dir() && os::is_mine(&self.guard, &guard))
    }
}

impl Storage for Folder {
    fn read(&self, path: &str) -> Option<Vec<u8>> {
        let place = self.root.join(path);
        let file = os::read_only().open(&place).ok()?;
        let metadata = file.metadata().ok()?;
        // A credential that others could read is not served, but is all the more worth revoking.
        let closed = if path.ends_with(".record") { os::is_unforgeable } else { os::is_private };
        if !(metadata.is_file() && os::is_mine(&place, &metadata) && closed(&place, &metadata)) {
            return None;
        }
        os::read_limited(file, FILE_LIMIT, metadata.len()).ok()
    }

    fn write(&self, path: &str, bytes: &[u8], sync: bool) -> io::Result<()> {
        // The rename comes before the sync: a kill is far likelier than a power cut.
        let file = self.creating(path, |path| os::replace(path, bytes))?;
        if sync { file.sync_all() } else { Ok(()) }
    }

    fn exchange(&self, path: &str, offset: u64, bytes: &[u8]) -> io::Result<Vec<u8>> {
        let mut file = self.creating(path, os::open_private)?;
        let mut old = vec![0; bytes.len()];
        let length = file.seek(SeekFrom::Start(offset)).and_then(|_| file.read(&mut old))?;
        old.truncate(length);
        if old != bytes {
            file.seek(SeekFrom::Start(offset)).and_then(|_| file.write_all(bytes))?;
        }
        Ok(old)
    }

    fn append(&self, path: &str, line: &[u8]) -> io::Result<()> {
        self.creating(path, |path| log_file::append(path, line))
    }

    fn read_log(&self, path: &str) -> io::Result<Vec<Vec<u8>>> {
        if self.is_mine() { log_file::read(&self.root.join(path)) } else { Ok(Vec::new()) }
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        let path = self.root.join(path);
        match fs::symlink_metadata(&path) {
            Ok(found) if self.is_mine() && found.is_dir() => fs::remove_dir(path),
            Ok(_) if self.is_mine() => fs::remove_file(path).or_else(|error| match error.kind() {
                ErrorKind::NotFound => Ok(()),
                _ => Err(error),
            }),
            _ => Ok(()),
        }
    }

    fn list(&self, folder: &str) -> Vec<String> {
        if !self.is_mine() {
            return Vec::new();
        }
        let entries = fs::read_dir(self.root.join(folder)).into_iter().flatten();
        entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok()).collect()
    }

    fn exists(&self, path: &str) -> bool {
        self.is_mine() && self.root.join(path).symlink_metadata().is_ok()
    }

    fn ensure_listable(&self, folder: &str) -> io::Result<()> {
        let path = self.root.join(folder);
        let listing = fs::read_dir(&path).or_else(|error| {
            if error.kind() != ErrorKind::PermissionDenied {
                return Err(error);
            }
            os::repair_folders(&path);
            fs::read_dir(&path)
        });
        let cause = match listing {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return Ok(());
            }
            Err(error) => error.to_string(),
            Ok(_) if self.is_mine() => return Ok(()),
            Ok(_) => "it is another user's".to_owned(),
        };
        Err(io::Error::other(format!("{}: {cause}", path.display())))
    }

    fn try_lock(&self, path: &str) -> io::Result<Option<Box<dyn Lock>>> {
        loop {
            let file = self.creating(path, os::open_private)?;
            match FileLock::try_on(file)? {
                // The last holder has removed the file meanwhile. A lock on a removed file keeps
                // nobody out, so the loop opens the file again.
                Some(lock) if !os::is_linked(lock.file())? => {}
                lock => return Ok(lock.map(|lock| Box::new(lock) as _)),
            }
        }
    }
}

impl Lock for FileLock {
    fn describe(&self, holder: &str) {
        // Padded rather than truncated, so that a waiter never finds the file empty.
        let mut file = self.file();
        let _ = file.rewind().and_then(|()| file.write_all(format!("{holder:<127}\n").as_bytes()));
    }
}
