//! The cache: typed documents over a [`Storage`]. `docs/cache.md` describes the format.

mod disk;
mod encryption;
mod entry;
mod folder;
mod marker;
mod slot;
mod unlock;

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::Serialize;
use serde::de::DeserializeOwned;
use zeroize::Zeroizing;

pub use self::disk::{Disk, FORMAT};
pub use self::encryption::Encrypted;
pub use self::entry::{CachedCredential, Entry, Failure, Link, Record, Retired};
pub use self::slot::{Files, Scope, Slot};
pub use self::unlock::{KeySource, unlock};
use crate::{Digest, Result};

/// Files and locks, by paths that are relative and separated by `/`.
pub trait Storage: Send + Sync {
    /// `None` for a file that is missing or cannot be trusted.
    fn read(&self, path: &str) -> Option<Vec<u8>>;

    /// Replaces the whole file or nothing. With `sync` it survives a power cut too.
    fn write(&self, path: &str, bytes: &[u8], sync: bool) -> io::Result<()>;

    /// Overwrites a few bytes in place and returns what was there. For hints that hold no secret.
    fn exchange(&self, path: &str, offset: u64, bytes: &[u8]) -> io::Result<Vec<u8>>;

    /// Removes a file or an empty folder. One that is not there is no error.
    fn remove(&self, path: &str) -> io::Result<()>;

    fn list(&self, folder: &str) -> Vec<String>;

    /// `None` while somebody else holds it.
    fn try_lock(&self, path: &str) -> io::Result<Option<Box<dyn Lock>>>;

    /// Fails if the files are encrypted and there is no key, so that they only seem to be missing.
    fn ensure_unlocked(&self) -> Result<()> {
        Ok(())
    }
}

/// Held until it is dropped or its process dies.
pub trait Lock: Send {
    /// Sets what waiters read from the lock's file.
    fn describe(&self, holder: &str);
}

pub struct Cache {
    storage: Arc<dyn Storage>,
    /// What could not be written, so that one process still sees its own work.
    unsaved: Mutex<BTreeMap<String, Zeroizing<Vec<u8>>>>,
}

impl Cache {
    pub fn new(storage: Arc<dyn Storage>) -> Self {
        Self { storage, unsaved: Mutex::default() }
    }

    pub fn storage(&self) -> &dyn Storage {
        self.storage.as_ref()
    }

    /// A missing, damaged or misplaced entry is an empty one.
    pub(crate) fn entry(&self, slot: &Slot) -> Entry {
        match self.load::<Entry>(&slot.entry()) {
            Some(entry) if entry.slot == *slot => entry,
            _ => Entry { slot: slot.clone(), ..Entry::default() },
        }
    }

    pub fn record(&self, slot: &Slot, id: &Digest) -> Option<Record> {
        self.load(&slot.record(id))
    }

    /// The slots of one name in a scope, or with `None` of every name.
    pub fn slots(&self, scope: &Scope, name: Option<&str>) -> Vec<Files> {
        let folders = match name {
            Some(name) => vec![scope.folder(name)],
            None => self
                .storage
                .list(scope.path())
                .iter()
                .map(|name| format!("{}/{name}", scope.path()))
                .collect(),
        };
        folders.iter().flat_map(|folder| Files::group(folder, self.storage.list(folder))).collect()
    }

    pub fn scopes(&self) -> Vec<Scope> {
        self.storage.list("").into_iter().filter_map(Scope::from_folder).collect()
    }

    pub fn load<T: DeserializeOwned>(&self, path: &str) -> Option<T> {
        let unsaved = self.unsaved().get(path).cloned();
        let bytes = unsaved.or_else(|| self.storage.read(path).map(Zeroizing::new))?;
        serde_json::from_slice(&bytes).ok()
    }

    pub(crate) fn save(&self, path: &str, document: &impl Serialize, sync: bool) -> io::Result<()> {
        let bytes = Zeroizing::new(serde_json::to_vec(document)?);
        let written = self.storage.write(path, &bytes, sync);
        match written {
            Ok(()) => self.unsaved().remove(path),
            Err(_) => self.unsaved().insert(path.to_owned(), bytes),
        };
        written
    }

    pub(crate) fn is_unsaved(&self, path: &str) -> bool {
        self.unsaved().contains_key(path)
    }

    pub(crate) fn remove(&self, path: &str) -> io::Result<()> {
        self.unsaved().remove(path);
        self.storage.remove(path)
    }

    fn unsaved(&self) -> MutexGuard<'_, BTreeMap<String, Zeroizing<Vec<u8>>>> {
        self.unsaved.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
