//! The cache folder, with runtime folders that take its place when it cannot be used.

use std::borrow::Cow;
use std::path::Path;
use std::{fs, io};

use super::folder::Folder;
use super::places::Places;
use super::slot::Scope;
use super::storage::{Lock, Storage};
use crate::{debug, os};

/// The format's version. Another version has another folder, so releases leave each other alone.
pub const FORMAT: &str = "v1";

pub(super) const TAG_NAME: &str = "CACHEDIR.TAG";
/// The folder for secrets that cannot be obtained again.
const REMEMBERED: &str = "@shared/remembered";
/// Present if no standing secret is left in plain text.
const CONVERTED: &str = "@converted";
/// Tells backup programs to leave a folder out. Its first line is fixed by the convention.
pub(super) const TAG: &str =
    "Signature: 8a477f597d28d172789f06886806bc55\n# This is freshcred's cache.\n";

/// Storage on disk. A file is written to the first folder that takes it, and then removed from
/// the later ones. So a copy in a later folder is always the newer, and is the one that is read.
#[derive(Clone)]
pub(super) struct Disk {
    pub(super) places: Places,
    folders: Vec<Folder>,
}

/// Whether a file must outlast the cache, and so belongs in the state folder.
pub(super) fn is_lasting(path: &str) -> bool {
    path.starts_with(REMEMBERED) || path.starts_with(Scope::SERVERS)
}

impl Disk {
    /// Storage in `folder`, or with `None` only in the runtime folders.
    pub(super) fn new(folder: Option<&Path>) -> Self {
        let places = Places::of(folder);
        Self { folders: places.for_entries(), places }
    }

    /// Whether the cache may have standing secrets in plain text, as earlier releases wrote them.
    pub(super) fn needs_converting(&self) -> bool {
        let is_marked = |folder: &Folder| folder.root.join(CONVERTED).exists();
        !self.folders.iter().any(is_marked) && !self.list("").is_empty()
    }

    /// Notes that no standing secret is in plain text.
    pub(super) fn mark_converted(&self) {
        let _ = self.first(CONVERTED, |folder| folder.write(CONVERTED, b"", false));
        self.add_tag();
    }

    pub(super) fn mark_unconverted(&self) -> io::Result<()> {
        self.remove(CONVERTED)
    }

    /// Keeps the cache out of backups, unless its folder holds something that may be needed there.
    fn add_tag(&self) {
        let (Some(folder), Some(_)) = (&self.places.cache, &self.places.state) else { return };
        let names = fs::read_dir(folder).into_iter().flatten().flatten().map(|one| one.file_name());
        if names.eq([FORMAT]) {
            let _ = os::create_once(&folder.join(TAG_NAME), TAG.as_bytes());
        }
    }

    /// The folders that may hold a path, best first.
    fn folders(&self, path: &str) -> Cow<'_, [Folder]> {
        let state = match path {
            _ if path.starts_with(Scope::LOGINS) => {
                return self.places.for_logins().into_iter().collect();
            }
            _ if path.starts_with(Scope::SERVERS) => self.places.shared_state(),
            _ if is_lasting(path) || path == Scope::shared().path() => self.places.own_state(),
            _ => return Cow::Borrowed(&self.folders),
        };
        state.into_iter().chain(self.folders.iter().cloned()).collect()
    }

    /// As [`Self::first`], for an action that creates a file. A new cache has nothing to convert.
    fn creating<T>(
        &self,
        path: &str,
        action: impl Fn(&Folder) -> io::Result<T>,
    ) -> io::Result<(T, usize)> {
        if !self.folders.iter().any(|folder| folder.root.exists()) {
            self.mark_converted();
        }
        self.first(path, action)
    }

    /// The first success and its folder's index, or else the first folder's error.
    fn first<T>(
        &self,
        path: &str,
        action: impl Fn(&Folder) -> io::Result<T>,
    ) -> io::Result<(T, usize)> {
        let mut first_error = None;
        for (index, folder) in self.folders(path).iter().enumerate() {
            match action(folder) {
                Ok(value) => return Ok((value, index)),
                Err(error) => {
                    debug!("cannot use {}: {error}", folder.root.display());
                    first_error.get_or_insert(io::Error::new(
                        error.kind(),
                        format!("{}: {error}", folder.root.display()),
                    ));
                }
            }
        }
        Err(first_error.unwrap_or_else(|| io::Error::other("there is no folder for it")))
    }
}

impl Storage for Disk {
    fn read(&self, path: &str) -> Option<Vec<u8>> {
        self.folders(path).iter().rev().find_map(|folder| folder.read(path))
    }

    fn write(&self, path: &str, bytes: &[u8], sync: bool) -> io::Result<()> {
        let ((), index) = self.creating(path, |folder| folder.write(path, bytes, sync))?;
        self.folders(path)[index + 1..].iter().try_for_each(|folder| folder.remove(path))
    }

    fn exchange(&self, path: &str, offset: u64, bytes: &[u8]) -> io::Result<Vec<u8>> {
        Ok(self.first(path, |folder| folder.exchange(path, offset, bytes))?.0)
    }

    fn append(&self, path: &str, line: &[u8]) -> io::Result<()> {
        self.creating(path, |folder| folder.append(path, line)).map(drop)
    }

    fn read_log(&self, path: &str) -> io::Result<Vec<Vec<u8>>> {
        let mut lines = Vec::new();
        for folder in &self.folders {
            lines.extend(folder.read_log(path)?);
        }
        Ok(lines)
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        // In this order, so that a newer copy never uncovers an older one that has to stay.
        self.folders(path).iter().try_for_each(|folder| folder.remove(path))
    }

    fn list(&self, folder: &str) -> Vec<String> {
        let mut names: Vec<String> =
            self.folders(folder).iter().flat_map(|root| root.list(folder)).collect();
        names.sort();
        names.dedup();
        names
    }

    fn exists(&self, path: &str) -> bool {
        self.folders(path).iter().any(|folder| folder.exists(path))
    }

    fn ensure_listable(&self, folder: &str) -> io::Result<()> {
        // Anybody can take the name of a runtime folder, and it then holds nothing of this user's.
        self.folders.first().map_or(Ok(()), |first| first.ensure_listable(folder))
    }

    fn try_lock(&self, path: &str) -> io::Result<Option<Box<dyn Lock>>> {
        Ok(self.creating(path, |folder| folder.try_lock(path))?.0)
    }
}
