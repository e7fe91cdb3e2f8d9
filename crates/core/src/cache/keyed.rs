//! Encrypts the files that hold a standing secret, and names each after its key.
//!
//! `a.entry` is then stored as `a.ID.entry`. So two homes that share a cache, each with its own
//! key, can never overwrite or remove each other's encrypted files.

use std::cell::LazyCell;
use std::io;
use std::sync::{Arc, Mutex};

use super::disk::{Disk, is_lasting};
use super::encryption::{Cipher, holds_secrets};
use super::key_file;
use super::slot::Scope;
use super::storage::{Lock, Storage};
use crate::{Secret, mutex};

/// How many digits of a key's fingerprint are in a file's name.
const ID_LENGTH: usize = 8;

/// These notes have no secret. Each fetch looks for one several times, and mostly there is none.
const OUTAGES: &str = "@shared/outage/";

/// A storage that shows the files of this process's keys under their plain names.
pub(super) struct Keyed {
    disk: Disk,
    /// The key from `[cache] encrypt`, for the files in the state folder.
    configured: Option<Cipher>,
    /// What the key files held when they were last read.
    keys: Mutex<Option<Arc<[Cipher]>>>,
}

/// Splits an encrypted file's name into its plain name and its key's ID.
pub(super) fn split(name: &str) -> Option<(String, &str)> {
    let (rest, extension) = name.rsplit_once('.').filter(|_| holds_secrets(name))?;
    let (stem, id) = rest.rsplit_once('.').filter(|(_, id)| id.len() == ID_LENGTH)?;
    Some((format!("{stem}.{extension}"), id))
}

fn id_of(cipher: &Cipher) -> &str {
    &cipher.fingerprint[..ID_LENGTH]
}

fn stored_path(path: &str, cipher: &Cipher) -> String {
    let (stem, extension) = path.rsplit_once('.').unwrap_or((path, ""));
    format!("{stem}.{}.{extension}", id_of(cipher))
}

impl Keyed {
    pub(super) fn new(disk: Disk, configured: Option<&Secret>) -> Self {
        Self { disk, configured: configured.map(Cipher::new), keys: Mutex::default() }
    }

    fn known_keys(&self, path: &str) -> Arc<[Cipher]> {
        let known = mutex::lock(&self.keys).clone().filter(|_| !is_lasting(path));
        known.unwrap_or_else(|| self.present_keys(path))
    }

    /// Reads the key files again, since another process may have created one.
    fn present_keys(&self, path: &str) -> Arc<[Cipher]> {
        let keys = key_file::read_all(&self.disk.places, is_lasting(path)).into();
        if is_lasting(path) { keys } else { Arc::clone(mutex::lock(&self.keys).insert(keys)) }
    }

    fn configured_for(&self, path: &str) -> Option<&Cipher> {
        self.configured.as_ref().filter(|_| is_lasting(path))
    }

    fn read_encrypted(&self, path: &str, keys: &[Cipher]) -> Option<Vec<u8>> {
        let mut ciphers = self.configured_for(path).into_iter().chain(keys);
        ciphers.find_map(|cipher| cipher.decrypt(path, self.disk.read(&stored_path(path, cipher))?))
    }

    /// Removes each encrypted copy of a file that this process can read, except the one at `kept`.
    fn remove_encrypted(&self, path: &str, kept: &str) -> io::Result<()> {
        let keys = self.present_keys(path);
        let ciphers = self.configured_for(path).into_iter().chain(keys.iter());
        let mut copies = ciphers.map(|cipher| stored_path(path, cipher)).filter(|one| one != kept);
        copies.try_for_each(|copy| self.disk.remove(&copy))
    }
}

impl Storage for Keyed {
    fn read(&self, path: &str) -> Option<Vec<u8>> {
        if !holds_secrets(path) || path.starts_with(OUTAGES) {
            return self.disk.read(path);
        }
        self.read_encrypted(path, &self.known_keys(path))
            .or_else(|| self.disk.read(path))
            // A writer may have just replaced the plain file with an encrypted one.
            .or_else(|| self.read_encrypted(path, &self.present_keys(path)))
    }

    fn write(&self, path: &str, bytes: &[u8], sync: bool) -> io::Result<()> {
        self.disk.write(path, bytes, sync)?;
        // An encrypted copy is read first, so one that cannot be removed must be replaced.
        if holds_secrets(path) && self.remove_encrypted(path, path).is_err() {
            return self.write_secret(path, bytes, sync);
        }
        Ok(())
    }

    fn write_secret(&self, path: &str, bytes: &[u8], sync: bool) -> io::Result<()> {
        let cipher = match self.configured_for(path) {
            Some(cipher) => cipher,
            // These lie beside the key file, and must still guard their secrets if it is lost.
            None if path.starts_with(Scope::SERVERS) => return self.disk.write(path, bytes, sync),
            None => &key_file::read_or_create(&self.disk.places, is_lasting(path))?,
        };
        if !holds_secrets(path) {
            return self.disk.write(path, &cipher.encrypt(path, bytes), sync);
        }
        let stored = stored_path(path, cipher);
        self.disk.write(&stored, &cipher.encrypt(path, bytes), sync)?;
        // The new copy is read first, so an older one that has to stay does no harm.
        let _ = (self.disk.remove(path), self.remove_encrypted(path, &stored));
        Ok(())
    }

    fn exchange(&self, path: &str, offset: u64, bytes: &[u8]) -> io::Result<Vec<u8>> {
        self.disk.exchange(path, offset, bytes)
    }

    fn append(&self, path: &str, line: &[u8]) -> io::Result<()> {
        self.disk.append(path, line)
    }

    fn read_log(&self, path: &str) -> io::Result<Vec<Vec<u8>>> {
        self.disk.read_log(path)
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        self.disk.remove(path)?;
        if holds_secrets(path) { self.remove_encrypted(path, path) } else { Ok(()) }
    }

    /// A file of another key keeps its key's ID in its name.
    fn list(&self, folder: &str) -> Vec<String> {
        let mut names = self.disk.list(folder);
        let keys = LazyCell::new(|| self.present_keys(folder));
        for name in &mut names {
            if let Some((plain, id)) = split(name)
                && self
                    .configured_for(folder)
                    .into_iter()
                    .chain(keys.iter())
                    .any(|key| id_of(key) == id)
            {
                *name = plain;
            }
        }
        names.sort();
        names.dedup();
        names
    }

    fn exists(&self, path: &str) -> bool {
        self.disk.exists(path) || self.read(path).is_some()
    }

    fn ensure_listable(&self, folder: &str) -> io::Result<()> {
        self.disk.ensure_listable(folder)
    }

    fn try_lock(&self, path: &str) -> io::Result<Option<Box<dyn Lock>>> {
        self.disk.try_lock(path)
    }
}
