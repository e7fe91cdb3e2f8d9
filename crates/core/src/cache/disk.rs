//! The cache folder, with runtime folders that take its place when it cannot be used.

use std::io;
use std::path::Path;

use super::folder::Folder;
use super::storage::{Lock, Storage};
use crate::{Digest, debug, os};

/// The format's version. Another version has another folder, so releases leave each other alone.
pub const FORMAT: &str = "v1";

/// Storage on disk. A file is written to the first folder that takes it, and then removed from
/// the later ones. So a copy in a later folder is always the newer, and is the one that is read.
pub struct Disk(Vec<Folder>);

impl Disk {
    /// Storage in `folder`, or with `None` only in the runtime folders.
    pub fn new(folder: Option<&Path>) -> Self {
        let cache =
            folder.map(|folder| Folder { guard: folder.join(FORMAT), root: folder.join(FORMAT) });
        // The name depends on the folder, so that two caches that both fall back stay apart.
        let name = format!(
            "{FORMAT}-{}",
            Digest::of(&[&folder.unwrap_or(Path::new("")).to_string_lossy()])
        );
        let fallbacks = os::runtime_folders()
            .into_iter()
            .map(|guard| Folder { root: guard.join(&name), guard });
        Self(cache.into_iter().chain(fallbacks).collect())
    }

    /// The first success and the folders after it, or else the first folder's error.
    fn first<T>(&self, action: impl Fn(&Folder) -> io::Result<T>) -> io::Result<(T, &[Folder])> {
        let mut first_error = None;
        for (index, folder) in self.0.iter().enumerate() {
            match action(folder) {
                Ok(value) => return Ok((value, &self.0[index + 1..])),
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
        self.0.iter().rev().find_map(|folder| folder.read(path))
    }

    fn write(&self, path: &str, bytes: &[u8], sync: bool) -> io::Result<()> {
        let ((), later) = self.first(|folder| folder.write(path, bytes, sync))?;
        later.iter().try_for_each(|folder| folder.remove(path))
    }

    fn exchange(&self, path: &str, offset: u64, bytes: &[u8]) -> io::Result<Vec<u8>> {
        Ok(self.first(|folder| folder.exchange(path, offset, bytes))?.0)
    }

    fn append(&self, path: &str, line: &[u8]) -> io::Result<()> {
        self.first(|folder| folder.append(path, line)).map(drop)
    }

    fn read_log(&self, path: &str) -> io::Result<Vec<Vec<u8>>> {
        let mut lines = Vec::new();
        for folder in &self.0 {
            lines.extend(folder.read_log(path)?);
        }
        Ok(lines)
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        // In this order, so that a newer copy never uncovers an older one that has to stay.
        self.0.iter().try_for_each(|folder| folder.remove(path))
    }

    fn list(&self, folder: &str) -> Vec<String> {
        let mut names: Vec<String> = self.0.iter().flat_map(|root| root.list(folder)).collect();
        names.sort();
        names.dedup();
        names
    }

    fn ensure_listable(&self, folder: &str) -> io::Result<()> {
        // Anybody can take the name of a runtime folder, and it then holds nothing of this user's.
        self.0.first().map_or(Ok(()), |first| first.ensure_listable(folder))
    }

    fn try_lock(&self, path: &str) -> io::Result<Option<Box<dyn Lock>>> {
        Ok(self.first(|folder| folder.try_lock(path))?.0)
    }
}
