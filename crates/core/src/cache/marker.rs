//! The file that says that a cache is encrypted, and with which key, whatever any config says.

use std::io;

use serde::{Deserialize, Serialize};

use super::Storage;
use super::encryption::Cipher;
use crate::os::{self, Keyring};

const PATH: &str = "@sealed";

#[derive(Serialize, Deserialize)]
pub(super) struct EncryptionHeader {
    pub(super) fingerprint: String,
    /// Where the key is, if freshcred made it.
    pub(super) place: Option<Place>,
    /// Nothing is left in plain text.
    pub(super) is_complete: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Place {
    pub(super) keyring: Keyring,
    pub(super) name: String,
    pub(super) machine_id: String,
    pub(super) boot_id: String,
}

impl EncryptionHeader {
    /// Held while the key is chosen and the cache is encrypted.
    pub(super) const LOCK: &str = "@sealed.lock";

    /// Even a damaged one counts.
    pub(super) fn exists(storage: &dyn Storage) -> bool {
        storage.list("").iter().any(|name| name == PATH)
    }

    pub(super) fn read(storage: &dyn Storage) -> Option<Self> {
        serde_json::from_slice(&storage.read(PATH)?).ok()
    }

    pub(super) fn write(&self, storage: &dyn Storage) -> io::Result<()> {
        storage.write(PATH, &serde_json::to_vec(self)?, true)
    }

    pub(super) fn fits(&self, cipher: &Cipher) -> bool {
        self.fingerprint == cipher.fingerprint
    }

    /// Whether the key is surely gone: it was in the kernel of this very machine, which has
    /// restarted. Another machine that shares the folder may still have its key.
    pub(super) fn is_orphaned(&self) -> bool {
        self.place.as_ref().is_some_and(|place| {
            let is_restarted = || ![&place.boot_id, ""].contains(&os::boot_id().as_str());
            place.keyring == Keyring::Kernel
                && is_restarted()
                && !place.machine_id.is_empty()
                && place.machine_id == os::machine_id()
        })
    }
}
