//! Opens a cache on disk, and encrypts the standing secrets that it has in plain text.

use std::io;
use std::path::Path;
use std::sync::Arc;

use zeroize::Zeroizing;

use super::disk::Disk;
use super::documents::{Cache, Document as _};
use super::encryption::Encrypted;
use super::entry::Entry;
use super::keyed::Keyed;
use super::slot::Files;
use super::storage::Storage;
use super::unlock::CacheKey;
use crate::debug;

impl Cache {
    /// The cache in `folder`, or with `None` in the runtime folders. `key` comes from
    /// [`unlock`](super::unlock), or is `None` if `[cache] encrypt` is not set.
    pub fn open(folder: Option<&Path>, key: Option<&CacheKey>) -> Self {
        let disk = Disk::new(folder);
        let lasting_key = key.filter(|key| key.outlasts_restart).map(CacheKey::secret);
        let keyed = Keyed::new(disk.clone(), lasting_key.as_ref());
        let storage = Encrypted::new(keyed, key.map(CacheKey::secret).as_ref());
        if disk.needs_converting() && storage.ensure_unlocked().is_ok() {
            match convert(&storage) {
                Ok(true) => disk.mark_converted(),
                Ok(false) => debug!("a busy entry is left for a later call to encrypt"),
                Err(error) => debug!("cannot encrypt the cache's standing secrets: {error}"),
            }
        }
        Self::new(Arc::new(storage))
    }
}

/// Writes each standing secret again. Returns false if a slot was busy.
fn convert(storage: &dyn Storage) -> io::Result<bool> {
    Files::rewrite_all(storage, |path| {
        let Some(file) = storage.read(path).map(Zeroizing::new) else { return Ok(()) };
        let is_harmless = path.ends_with(".entry")
            && serde_json::from_slice::<Entry>(&file)
                .is_ok_and(|entry| !entry.has_standing_secret());
        if is_harmless { Ok(()) } else { storage.write_secret(path, &file, true) }
    })
}
