//! Encrypts entries, records and logs, and keeps a process that lacks the key away from them.

use std::io;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hmac;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::disk::is_lasting;
use super::slot::Scope;
use super::storage::{Lock, Storage};
use crate::os::{self, Keyring};
use crate::{Error, Result, Secret, text};

/// Starts every encrypted file, and no JSON document.
const MAGIC: &[u8] = b"freshcred sealed 1\n";

/// The file that says that a cache is encrypted, and with which key, whatever any config says.
#[derive(Serialize, Deserialize)]
pub(super) struct EncryptionHeader {
    pub(super) fingerprint: String,
    /// Where the key is, if freshcred made it.
    #[serde(rename = "place")]
    pub(super) key_location: Option<KeyLocation>,
    /// Nothing is left in plain text.
    pub(super) is_complete: bool,
}

/// The keyring that holds a key, with the ids of the machine and the boot in which it was stored.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct KeyLocation {
    pub(super) keyring: Keyring,
    pub(super) name: String,
    pub(super) machine_id: String,
    pub(super) boot_id: String,
}

impl EncryptionHeader {
    const PATH: &str = "@sealed";
    /// Held while the key is chosen and the cache is encrypted.
    pub(super) const LOCK: &str = "@sealed.lock";

    /// Whether there is a header, even a damaged one.
    pub(super) fn exists(storage: &dyn Storage) -> bool {
        storage.exists(Self::PATH)
    }

    pub(super) fn read(storage: &dyn Storage) -> Option<Self> {
        serde_json::from_slice(&storage.read(Self::PATH)?).ok()
    }

    pub(super) fn write(&self, storage: &dyn Storage) -> io::Result<()> {
        storage.write(Self::PATH, &serde_json::to_vec(self)?, true)
    }

    pub(super) fn fits(&self, cipher: &Cipher) -> bool {
        self.fingerprint == cipher.fingerprint
    }

    /// Whether the key is surely gone: it was in the kernel of this very machine, which has
    /// restarted. Another machine that shares the folder may still have its key.
    pub(super) fn has_lost_key(&self) -> bool {
        self.key_location.as_ref().is_some_and(|place| {
            let is_restarted = || ![&place.boot_id, ""].contains(&os::boot_id().as_str());
            place.keyring == Keyring::Kernel
                && is_restarted()
                && !place.machine_id.is_empty()
                && place.machine_id == os::machine_id()
        })
    }
}

/// Encrypts and decrypts files with one key.
pub(super) struct Cipher {
    key: LessSafeKey,
    /// Identifies the key without revealing it.
    pub(super) fingerprint: String,
}

impl Cipher {
    pub(super) fn new(secret: &Secret) -> Self {
        let master = hmac::Key::new(hmac::HMAC_SHA256, secret.expose().as_bytes());
        let key = hmac::sign(&master, b"freshcred cache key");
        let key = UnboundKey::new(&CHACHA20_POLY1305, key.as_ref()).expect("both are 32 bytes");
        let fingerprint = text::hex(&hmac::sign(&master, b"freshcred fingerprint").as_ref()[..16]);
        Self { key: LessSafeKey::new(key), fingerprint }
    }

    pub(super) fn encrypt(&self, path: &str, plain: &[u8]) -> Vec<u8> {
        let nonce = os::random::<NONCE_LEN>();
        let mut file = [MAGIC, &nonce, plain].concat();
        let body = &mut file[MAGIC.len() + NONCE_LEN..];
        let nonce = Nonce::assume_unique_for_key(nonce);
        let tag = self.key.seal_in_place_separate_tag(nonce, Aad::from(path), body);
        file.extend(tag.expect("a file is far below the cipher's limit").as_ref());
        file
    }

    pub(super) fn decrypt(&self, path: &str, mut file: Vec<u8>) -> Option<Vec<u8>> {
        let nonce = Nonce::assume_unique_for_key(*file.strip_prefix(MAGIC)?.first_chunk()?);
        let body = MAGIC.len() + NONCE_LEN..;
        let length = self.key.open_within(nonce, Aad::from(path), &mut file, body).ok()?.len();
        file.truncate(length);
        Some(file)
    }

    /// A log's line as it is stored: an encrypted file, in base64.
    pub(super) fn encrypt_line(&self, path: &str, plain: &[u8]) -> Vec<u8> {
        BASE64_STANDARD.encode(self.encrypt(path, plain)).into_bytes()
    }

    fn decrypt_line(&self, path: &str, line: &[u8]) -> Option<Vec<u8>> {
        self.decrypt(path, BASE64_STANDARD.decode(line).ok()?)
    }
}

/// A storage that encrypts everything, for `[cache] encrypt`. Every cache is accessed through one.
/// With no key it passes files on as they are, and checks that the cache is not encrypted only
/// before a write, so a hit costs no more.
pub(super) struct Encrypted<S> {
    inner: S,
    cipher: Option<Cipher>,
}

impl<S: Storage> Encrypted<S> {
    pub(super) fn new(inner: S, key: Option<&Secret>) -> Self {
        Self { inner, cipher: key.map(Cipher::new) }
    }

    /// Fails unless this process has the cache's key, or has none and the cache is not encrypted.
    /// This is checked before each change, since encryption may be turned on during a long run.
    /// `path` is the file that would be replaced or removed.
    fn ensure_key_fits(&self, path: Option<&str>) -> io::Result<()> {
        let is_encrypted = || {
            path.and_then(|path| self.inner.read(path)).is_some_and(|file| is_encrypted_file(&file))
        };
        let fits = |cipher| EncryptionHeader::read(&self.inner).is_some_and(|own| own.fits(cipher));
        match &self.cipher {
            Some(cipher) if !fits(cipher) => {
                Err(io::Error::other("it is not encrypted with the key that this process has"))
            }
            None if EncryptionHeader::exists(&self.inner) || is_encrypted() => {
                Err(io::Error::other("it is encrypted"))
            }
            _ => Ok(()),
        }
    }
}

impl<S: Storage> Storage for Encrypted<S> {
    fn read(&self, path: &str) -> Option<Vec<u8>> {
        let file = self.inner.read(path)?;
        if is_encrypted_file(&file) {
            self.cipher.as_ref()?.decrypt(path, file)
        } else {
            Some(file)
        }
    }

    fn write(&self, path: &str, bytes: &[u8], sync: bool) -> io::Result<()> {
        if is_run_note(path) {
            return self.inner.write(path, bytes, sync);
        }
        self.ensure_key_fits(Some(path))?;
        match &self.cipher {
            Some(cipher) => self.inner.write(path, &cipher.encrypt(path, bytes), sync),
            None => self.inner.write(path, bytes, sync),
        }
    }

    fn write_secret(&self, path: &str, bytes: &[u8], sync: bool) -> io::Result<()> {
        if self.cipher.is_some() && !is_lasting(path) {
            return self.write(path, bytes, sync);
        }
        self.ensure_key_fits(Some(path))?;
        self.inner.write_secret(path, bytes, sync)
    }

    fn exchange(&self, path: &str, offset: u64, bytes: &[u8]) -> io::Result<Vec<u8>> {
        self.inner.exchange(path, offset, bytes)
    }

    fn append(&self, path: &str, line: &[u8]) -> io::Result<()> {
        self.ensure_key_fits(None)?;
        match &self.cipher {
            Some(cipher) => self.inner.append(path, &cipher.encrypt_line(path, line)),
            None => self.inner.append(path, line),
        }
    }

    fn read_log(&self, path: &str) -> io::Result<Vec<Vec<u8>>> {
        let lines = self.inner.read_log(path)?;
        let Some(cipher) = &self.cipher else { return Ok(lines) };
        Ok(lines.into_iter().map(|line| cipher.decrypt_line(path, &line).unwrap_or(line)).collect())
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        if holds_secrets(path) {
            self.ensure_key_fits(Some(path))?;
        }
        self.inner.remove(path)
    }

    fn list(&self, folder: &str) -> Vec<String> {
        self.inner.list(folder)
    }

    fn ensure_listable(&self, folder: &str) -> io::Result<()> {
        self.inner.ensure_listable(folder)
    }

    fn try_lock(&self, path: &str) -> io::Result<Option<Box<dyn Lock>>> {
        self.inner.try_lock(path)
    }

    fn ensure_unlocked(&self) -> Result<()> {
        if self.cipher.is_some() || !EncryptionHeader::exists(&self.inner) {
            return Ok(());
        }
        Err(Error::config("the cache is encrypted, and the config gives no key for it").hint(
            "set `[cache] encrypt` as it was; to turn encryption off, delete the cache's folder",
        ))
    }
}

pub(super) fn is_encrypted_file(file: &[u8]) -> bool {
    file.starts_with(MAGIC)
}

pub(super) fn new_key() -> Secret {
    text::hex(&*Zeroizing::new(os::random::<32>())).into()
}

pub(super) fn holds_secrets(path: &str) -> bool {
    [".entry", ".record", ".servers"].iter().any(|ending| path.ends_with(ending))
        && !is_run_note(path)
}

fn is_run_note(path: &str) -> bool {
    path.starts_with(Scope::runs().path())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_file_opens_only_whole_with_its_key_and_in_its_place(plain: Vec<u8>, at: usize) {
            let cipher = Cipher::new(&"one key".into());
            let file = cipher.encrypt("a.entry", &plain);
            prop_assert_ne!(&file, &cipher.encrypt("a.entry", &plain));
            prop_assert_eq!(cipher.decrypt("a.entry", file.clone()), Some(plain));
            prop_assert_eq!(cipher.decrypt("b.entry", file.clone()), None);
            prop_assert_eq!(Cipher::new(&"another".into()).decrypt("a.entry", file.clone()), None);

            let (mut changed, at) = (file.clone(), at % file.len());
            changed[at] ^= 1;
            prop_assert_eq!(cipher.decrypt("a.entry", changed), None);
            prop_assert_eq!(cipher.decrypt("a.entry", file[..at].to_vec()), None);
        }
    }
}
