//! Gets a cache's key, and on its first use encrypts what is there.

use std::io;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::disk::{Disk, is_lasting};
use super::encryption::{Cipher, EncryptionHeader, KeyLocation, is_encrypted_file, new_key};
use super::keyed::Keyed;
use super::log_file::{HISTORY, OLDER};
use super::slot::Files;
use super::storage::Storage;
use super::wait::wait_for_lock;
use crate::os::{self, Keyring};
use crate::{Clock, Error, Fields, Result, Secret, debug, duration, log};

const START_OVER: &str = "if the key is lost, delete the cache's folder to start again";

/// Where a cache's key comes from.
pub enum KeySource {
    /// The user supplies it.
    Given(Secret),
    /// A key that is made on first use, and stored under this name.
    Keyring(String),
}

/// The key from `[cache] encrypt`.
#[derive(Clone, Serialize, Deserialize)]
pub struct CacheKey {
    /// The key is the token. Only [`Fields`] can be sent to a worker.
    fields: Fields,
    /// False for a key in the kernel, which must not encrypt what cannot be obtained again.
    pub(super) outlasts_restart: bool,
}

impl CacheKey {
    pub(super) fn secret(&self) -> Secret {
        self.fields.expose(Fields::TOKEN).into()
    }
}

/// Gets the key of the cache in `folder`, for [`Cache::open`](super::Cache::open). With a missing
/// or wrong key this fails, and changes nothing.
pub fn unlock(
    folder: Option<&Path>,
    source: &KeySource,
    clock: &dyn Clock,
    timeout: Duration,
) -> Result<CacheKey> {
    let disk = Disk::new(folder);
    let storage: &dyn Storage = &Keyed::new(disk.clone(), None);
    let usable = || EncryptionHeader::read(storage).filter(|header| !header.has_lost_key());
    if let Some(header) = usable().filter(|header| header.is_complete) {
        return fetch(&header, source, timeout);
    }
    let attempt = || Ok(storage.try_lock(EncryptionHeader::LOCK).transpose().into());
    let _lock = match wait_for_lock(clock, timeout, attempt)? {
        Some(Ok(lock)) => lock,
        None => {
            let waited = duration::format(timeout);
            let message = format!("waited {waited} for another process to encrypt the cache");
            let hint = "answer the keyring's prompt, or try again";
            return Err(Error::unavailable(message).hint(hint));
        }
        Some(Err(error)) => {
            // A key that no header matches cannot write to the cache, and the engine warns of that.
            debug!("cannot set up encryption: {error}");
            let unused = || CacheKey { fields: Fields::token(new_key()), outlasts_restart: false };
            return usable().map_or_else(|| Ok(unused()), |own| fetch(&own, source, timeout));
        }
    };
    let unwritable = |error: io::Error| {
        Error::config(format!("cannot encrypt the cache: {error}"))
            .hint("check its folder's owner, mode and free space")
    };
    let (mut header, key) = match EncryptionHeader::read(storage) {
        Some(header) if !header.has_lost_key() => {
            let key = fetch(&header, source, timeout)?;
            (header, key)
        }
        without_key => {
            if without_key.is_some() {
                log::warn(
                    "the kernel keyring lost the cache's key in a restart, so the cache starts empty",
                );
                let mut lost = encrypted_files(storage);
                lost.try_for_each(|(path, _)| storage.remove(&path)).map_err(unwritable)?;
                remove_history(storage);
            }
            let (header, key) = choose(storage, source, timeout)?;
            // Written first, so that nobody adds a plain file while the others are encrypted.
            header.write(storage).and_then(|()| disk.mark_unconverted()).map_err(unwritable)?;
            let key = header.key(key);
            (header, key)
        }
    };
    if !header.is_complete
        && encrypt_all(storage, &Cipher::new(&key.secret())).map_err(unwritable)?
    {
        header.is_complete = true;
        header.write(storage).map_err(unwritable)?;
    }
    Ok(key)
}

impl EncryptionHeader {
    fn key(&self, secret: Secret) -> CacheKey {
        let keyring = self.key_location.as_ref().map(|place| place.keyring);
        CacheKey {
            fields: Fields::token(secret),
            outlasts_restart: keyring != Some(Keyring::Kernel),
        }
    }
}

/// Gets the key from its source, and checks it against the header.
fn fetch(header: &EncryptionHeader, source: &KeySource, timeout: Duration) -> Result<CacheKey> {
    let key = match (source, &header.key_location) {
        (KeySource::Given(key), _) => key.clone(),
        (KeySource::Keyring(_), None) => return Err(wrong_key()),
        (KeySource::Keyring(_), Some(KeyLocation { keyring, name, .. })) => {
            let missing = || Error::config(format!("{} has no key for the cache", keyring.label()));
            let hint = format!(
                "unlock the keyring, or run this in the login session that has the key; {START_OVER}"
            );
            let found = keyring.read(name, timeout).and_then(|key| key.ok_or_else(missing));
            found.map_err(|error| error.hint(hint))?
        }
    };
    if header.fits(&Cipher::new(&key)) { Ok(header.key(key)) } else { Err(wrong_key()) }
}

/// Picks the key for a cache with no header. If it has encrypted files, the key must open one.
fn choose(
    storage: &dyn Storage,
    source: &KeySource,
    timeout: Duration,
) -> Result<(EncryptionHeader, Secret)> {
    let is_new = encrypted_files(storage).next().is_none();
    let (key, key_location) = match source {
        KeySource::Given(key) => (key.clone(), None),
        KeySource::Keyring(name) => {
            let (key, keyring) = from_any_keyring(name, is_new, timeout)?;
            let (machine_id, boot_id) = (os::machine_id(), os::boot_id());
            (key, Some(KeyLocation { keyring, name: name.clone(), machine_id, boot_id }))
        }
    };
    let cipher = Cipher::new(&key);
    if !is_new
        && !encrypted_files(storage).any(|(path, file)| cipher.decrypt(&path, file).is_some())
    {
        return Err(wrong_key());
    }
    Ok((
        EncryptionHeader { fingerprint: cipher.fingerprint, key_location, is_complete: false },
        key,
    ))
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

/// Encrypts each entry and record, and the history. Returns false if a slot was busy.
fn encrypt_all(storage: &dyn Storage, cipher: &Cipher) -> io::Result<bool> {
    let is_complete = Files::rewrite_all(
        storage,
        |_| true,
        |path| {
            match storage.read(path).map(Zeroizing::new) {
                // `Cache::open` encrypts these, since they are not in the cache's folder.
                _ if is_lasting(path) => Ok(()),
                Some(file) if is_encrypted_file(&file) => Ok(()),
                Some(plain) => storage.write(path, &cipher.encrypt(path, &plain), true),
                // A file that cannot be trusted is of no use, and may be plain text.
                None => storage.remove(path),
            }
        },
    )?;
    if let Err(error) = encrypt_history(storage, cipher) {
        log::warn(format_args!(
            "cannot encrypt the existing history, so it stays in plain text: {error}"
        ));
    }
    Ok(is_complete)
}

/// Moves the whole history, encrypted, into its older file. Does nothing if no line is plain.
fn encrypt_history(storage: &dyn Storage, cipher: &Cipher) -> io::Result<()> {
    let (lines, mut file) = (storage.read_log(HISTORY)?, Vec::new());
    let is_plain = |line: &Vec<u8>| line.starts_with(b"{");
    if !lines.iter().any(is_plain) {
        return Ok(());
    }
    for line in lines {
        file.extend(if is_plain(&line) { cipher.encrypt_line(HISTORY, &line) } else { line });
        file.push(b'\n');
    }
    storage.write(&format!("{HISTORY}.{OLDER}"), &file, true)?;
    storage.remove(HISTORY)
}

fn remove_history(storage: &dyn Storage) {
    for path in [HISTORY, &format!("{HISTORY}.{OLDER}")] {
        let _ = storage.remove(path);
    }
}

fn encrypted_files(storage: &dyn Storage) -> impl Iterator<Item = (String, Vec<u8>)> {
    Files::all(storage).flat_map(|files| files.documents()).filter_map(|path| {
        let file = storage.read(&path).filter(|file| is_encrypted_file(file))?;
        Some((path, file))
    })
}

fn wrong_key() -> Error {
    Error::config("the cache is encrypted with another key")
        .hint(format!("set `[cache] encrypt` to the earlier key; {START_OVER}"))
}
