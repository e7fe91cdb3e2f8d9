//! Gets a cache's key, and on its first use encrypts what is there.

use std::time::{Duration, Instant};
use std::{io, thread};

use zeroize::Zeroizing;

use super::encryption::{Cipher, is_sealed};
use super::marker::{EncryptionHeader, Place};
use super::{Files, Lock, Scope, Storage};
use crate::os::{self, Keyring};
use crate::{Error, Result, Secret, debug, duration, log, text};

const START_OVER: &str = "if the key is lost, delete the cache's folder to start again";

pub enum KeySource {
    Given(Secret),
    /// A key that is made on first use, and stored under this name.
    Keyring(String),
}

/// The key for a [`Encrypted`](super::Encrypted) over `storage`. With a missing or wrong key this
/// fails, and changes nothing.
pub fn unlock(storage: &dyn Storage, source: &KeySource, timeout: Duration) -> Result<Secret> {
    let usable = || EncryptionHeader::read(storage).filter(|marker| !marker.is_orphaned());
    if let Some(marker) = usable().filter(|marker| marker.is_complete) {
        return fetch(&marker, source, timeout);
    }
    let _lock = match lock(storage, timeout)? {
        Ok(lock) => lock,
        Err(error) => {
            // With no marker for it, this key stores nothing, and the engine warns of that.
            debug!("cannot set up encryption: {error}");
            return usable().map_or_else(|| Ok(new_key()), |own| fetch(&own, source, timeout));
        }
    };
    let unwritable = |error: io::Error| {
        Error::config(format!("cannot encrypt the cache: {error}"))
            .hint("check its folder's owner, mode and free space")
    };
    let (mut marker, key) = match EncryptionHeader::read(storage) {
        Some(marker) if !marker.is_orphaned() => {
            let key = fetch(&marker, source, timeout)?;
            (marker, key)
        }
        orphan => {
            if orphan.is_some() {
                log::warn("the restart took the cache's key with it, so the cache starts empty");
                let mut lost = sealed_files(storage);
                lost.try_for_each(|(path, _)| storage.remove(&path)).map_err(unwritable)?;
            }
            let (marker, key) = choose(storage, source, timeout)?;
            // Before the sweep, so that no plain file is written behind it.
            marker.write(storage).map_err(unwritable)?;
            (marker, key)
        }
    };
    if !marker.is_complete && sweep(storage, &Cipher::new(&key)).map_err(unwritable)? {
        marker.is_complete = true;
        marker.write(storage).map_err(unwritable)?;
    }
    Ok(key)
}

/// The key that a marker stands for.
fn fetch(marker: &EncryptionHeader, source: &KeySource, timeout: Duration) -> Result<Secret> {
    let key = match (source, &marker.place) {
        (KeySource::Given(key), _) => key.clone(),
        (KeySource::Keyring(_), None) => return Err(wrong_key()),
        (KeySource::Keyring(_), Some(Place { keyring, name, .. })) => {
            let missing = || Error::config(format!("{} has no key for the cache", keyring.label()));
            let hint = format!("unlock the keyring, or use the login that has it; {START_OVER}");
            let found = keyring.read(name, timeout).and_then(|key| key.ok_or_else(missing));
            found.map_err(|error| error.hint(hint))?
        }
    };
    if marker.fits(&Cipher::new(&key)) { Ok(key) } else { Err(wrong_key()) }
}

/// The key for a cache with no marker. If that was only lost, the files still know their key.
fn choose(
    storage: &dyn Storage,
    source: &KeySource,
    timeout: Duration,
) -> Result<(EncryptionHeader, Secret)> {
    let is_new = sealed_files(storage).next().is_none();
    let (key, place) = match source {
        KeySource::Given(key) => (key.clone(), None),
        KeySource::Keyring(name) => {
            let (key, keyring) = from_any_keyring(name, is_new, timeout)?;
            let (machine_id, boot_id) = (os::machine_id(), os::boot_id());
            (key, Some(Place { keyring, name: name.clone(), machine_id, boot_id }))
        }
    };
    let cipher = Cipher::new(&key);
    if !is_new && !sealed_files(storage).any(|(path, file)| cipher.open(&path, file).is_some()) {
        return Err(wrong_key());
    }
    Ok((EncryptionHeader { fingerprint: cipher.fingerprint, place, is_complete: false }, key))
}

fn from_any_keyring(name: &str, may_make: bool, timeout: Duration) -> Result<(Secret, Keyring)> {
    let find_or_make = |keyring: Keyring| {
        let mut key = keyring.read(name, timeout)?;
        if key.is_none() && may_make {
            keyring.write(name, &new_key(), timeout)?;
            // Read back, since a key that cannot be read would lose all that it encrypts.
            key = keyring.read(name, timeout)?;
        }
        key.ok_or_else(|| Error::config(format!("{} has no key", keyring.label())))
    };
    let mut causes = vec!["no keyring gives a key for the cache".to_owned()];
    for keyring in Keyring::candidates() {
        match find_or_make(keyring) {
            Ok(key) => return Ok((key, keyring)),
            Err(error) => causes.push(error.message),
        }
    }
    Err(Error::config(causes.join("; "))
        .hint("unlock the keyring, or set `[cache] encrypt` to an env, file or command value"))
}

/// Encrypts each slot under its lock. Returns false if one was busy, and so is left for the next
/// call: its holder may be waiting for a person, or for this very process.
fn sweep(storage: &dyn Storage, cipher: &Cipher) -> io::Result<bool> {
    let mut is_complete = true;
    for slot in slots(storage).map(|files| files.slot) {
        let Some(_lock) = storage.try_lock(&slot.lock())? else {
            is_complete = false;
            continue;
        };
        // Listed again, since the last holder may have added a record.
        let listed = Files::group(slot.folder(), storage.list(slot.folder()));
        let Some(files) = listed.into_iter().find(|files| files.slot == slot) else { continue };
        files.leftovers.iter().try_for_each(|path| storage.remove(path))?;
        for path in documents(&files) {
            match storage.read(&path).map(Zeroizing::new) {
                Some(file) if is_sealed(&file) => {}
                Some(plain) => storage.write(&path, &cipher.seal(&path, &plain), true)?,
                // It would never be trusted, and may be plain.
                None => storage.remove(&path)?,
            }
        }
    }
    Ok(is_complete)
}

fn slots(storage: &dyn Storage) -> impl Iterator<Item = Files> {
    let scopes = storage.list("").into_iter().filter_map(Scope::from_folder);
    let folders = scopes.chain([Scope::shared()]).flat_map(|scope| {
        storage.list(scope.path()).into_iter().map(move |name| format!("{}/{name}", scope.path()))
    });
    folders.flat_map(|folder| Files::group(&folder, storage.list(&folder)))
}

fn documents(files: &Files) -> Vec<String> {
    files.records.iter().map(|id| files.slot.record(id)).chain([files.slot.entry()]).collect()
}

fn sealed_files(storage: &dyn Storage) -> impl Iterator<Item = (String, Vec<u8>)> {
    slots(storage).flat_map(|files| documents(&files)).filter_map(|path| {
        let file = storage.read(&path).filter(|file| is_sealed(file))?;
        Some((path, file))
    })
}

/// The inner error means that the cache cannot be used at all.
fn lock(storage: &dyn Storage, timeout: Duration) -> Result<io::Result<Box<dyn Lock>>> {
    let start = Instant::now();
    loop {
        if let Some(outcome) = storage.try_lock(EncryptionHeader::LOCK).transpose() {
            return Ok(outcome);
        }
        if start.elapsed() >= timeout {
            let waited = duration::format(timeout);
            let message = format!("waited {waited} for another process to encrypt the cache");
            return Err(
                Error::unavailable(message).hint("answer the keyring's prompt, or try again")
            );
        }
        thread::sleep(Duration::from_millis(5));
    }
}

fn new_key() -> Secret {
    text::hex(&*Zeroizing::new(os::random::<32>())).into()
}

fn wrong_key() -> Error {
    Error::config("the cache is encrypted with another key")
        .hint(format!("give `[cache] encrypt` the key that it had; {START_OVER}"))
}
