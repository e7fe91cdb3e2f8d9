//! Encrypts entries and records, and keeps a process that lacks the key away from them.

use std::io;

use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hmac;

use super::marker::EncryptionHeader;
use super::{Lock, Scope, Storage};
use crate::{Error, Result, Secret, os, text};

/// Starts every encrypted file, and no JSON document.
const MAGIC: &[u8] = b"freshcred sealed 1\n";

pub(super) struct Cipher {
    key: LessSafeKey,
    /// Tells this key from others, and gives nothing of it away.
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

    pub(super) fn seal(&self, path: &str, plain: &[u8]) -> Vec<u8> {
        let nonce = os::random::<NONCE_LEN>();
        let mut file = [MAGIC, &nonce, plain].concat();
        let body = &mut file[MAGIC.len() + NONCE_LEN..];
        let nonce = Nonce::assume_unique_for_key(nonce);
        let tag = self.key.seal_in_place_separate_tag(nonce, Aad::from(path), body);
        file.extend(tag.expect("a file is far below the cipher's limit").as_ref());
        file
    }

    pub(super) fn open(&self, path: &str, mut file: Vec<u8>) -> Option<Vec<u8>> {
        let nonce = Nonce::assume_unique_for_key(*file.strip_prefix(MAGIC)?.first_chunk()?);
        let body = MAGIC.len() + NONCE_LEN..;
        let length = self.key.open_within(nonce, Aad::from(path), &mut file, body).ok()?.len();
        file.truncate(length);
        Some(file)
    }
}

/// Every cache is behind one of these. Without a key it passes a plain cache through, and looks
/// for the [`EncryptionHeader`] only before a change, so a hit pays nothing for it.
pub struct Encrypted<S> {
    inner: S,
    cipher: Option<Cipher>,
}

impl<S: Storage> Encrypted<S> {
    /// `key` comes from [`unlock`](super::unlock).
    pub fn new(inner: S, key: Option<&Secret>) -> Self {
        Self { inner, cipher: key.map(Cipher::new) }
    }

    /// Asked at each change, since a long run may outlast the setting that it started with.
    fn permit(&self, path: &str) -> io::Result<()> {
        let is_encrypted = || self.inner.read(path).is_some_and(|file| is_sealed(&file));
        let refusal = match &self.cipher {
            Some(cipher)
                if EncryptionHeader::read(&self.inner).is_some_and(|own| own.fits(cipher)) =>
            {
                None
            }
            Some(_) => Some("it is not set up for this process's key"),
            None if EncryptionHeader::exists(&self.inner) || is_encrypted() => {
                Some("it is encrypted")
            }
            None => None,
        };
        refusal.map_or(Ok(()), |cause| Err(io::Error::other(cause)))
    }
}

impl<S: Storage> Storage for Encrypted<S> {
    fn read(&self, path: &str) -> Option<Vec<u8>> {
        let file = self.inner.read(path)?;
        if is_sealed(&file) { self.cipher.as_ref()?.open(path, file) } else { Some(file) }
    }

    fn write(&self, path: &str, bytes: &[u8], sync: bool) -> io::Result<()> {
        if is_run_note(path) {
            return self.inner.write(path, bytes, sync);
        }
        self.permit(path)?;
        match &self.cipher {
            Some(cipher) => self.inner.write(path, &cipher.seal(path, bytes), sync),
            None => self.inner.write(path, bytes, sync),
        }
    }

    fn exchange(&self, path: &str, offset: u64, bytes: &[u8]) -> io::Result<Vec<u8>> {
        self.inner.exchange(path, offset, bytes)
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        if holds_secrets(path) {
            self.permit(path)?;
        }
        self.inner.remove(path)
    }

    fn list(&self, folder: &str) -> Vec<String> {
        self.inner.list(folder)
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

pub(super) fn is_sealed(file: &[u8]) -> bool {
    file.starts_with(MAGIC)
}

fn holds_secrets(path: &str) -> bool {
    (path.ends_with(".entry") || path.ends_with(".record")) && !is_run_note(path)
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
            let file = cipher.seal("a.entry", &plain);
            prop_assert_ne!(&file, &cipher.seal("a.entry", &plain));
            prop_assert_eq!(cipher.open("a.entry", file.clone()), Some(plain));
            prop_assert_eq!(cipher.open("b.entry", file.clone()), None);
            prop_assert_eq!(Cipher::new(&"another".into()).open("a.entry", file.clone()), None);

            let (mut changed, at) = (file.clone(), at % file.len());
            changed[at] ^= 1;
            prop_assert_eq!(cipher.open("a.entry", changed), None);
            prop_assert_eq!(cipher.open("a.entry", file[..at].to_vec()), None);
        }
    }
}
