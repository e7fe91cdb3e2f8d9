//! The key file, with which standing secrets are encrypted unless `[cache] encrypt` gives a key.

use std::io;
use std::path::{Path, PathBuf};

use zeroize::Zeroizing;

use super::encryption::{Cipher, new_key};
use super::folder::Folder;
use super::places::Places;
use super::storage::Storage as _;
use crate::os::FolderList;

const NAME: &str = "key";
/// The length of a key, in hexadecimal digits.
const LENGTH: usize = 64;

/// Which key file is in use, for `doctor`.
pub struct KeyFile {
    /// Where it should be: in the state folder, if there is one.
    pub usual: Option<PathBuf>,
    /// The best one that can be read. `None` until the first standing secret is stored.
    pub in_use: Option<PathBuf>,
}

impl KeyFile {
    /// Looks for the key of the cache in `folder`, and creates none.
    pub fn find(folder: Option<&Path>) -> Self {
        let places = Places::of(folder);
        let found = places.for_keys(false).into_iter().find(|folder| read(folder).is_some());
        Self { usual: usual_path(&places), in_use: found.map(|folder| folder.root.join(NAME)) }
    }
}

/// Every key that can be read, best first.
pub(super) fn read_all(places: &Places, lasting: bool) -> Vec<Cipher> {
    places.for_keys(lasting).iter().filter_map(read).collect()
}

/// The key of the best folder that has one or can be given one. A key file that cannot be read is
/// never replaced, since it may be the only way to what it has encrypted.
pub(super) fn read_or_create(places: &Places, lasting: bool) -> io::Result<Cipher> {
    if let Some(cache) = places.cache.as_ref().filter(|_| places.named_cache().is_some()) {
        FolderList::CACHES.add(&cache.canonicalize().unwrap_or_else(|_| cache.clone()));
    }
    let has_usual = usual_path(places).is_some_and(|path| path.exists());
    let create = |folder: &Folder| {
        // A fault in the usual key is no reason to leave a key in the cache for good.
        if !(has_usual && Some(&folder.root) == places.named_cache().as_ref()) {
            folder.create_once(NAME, new_key().expose().as_bytes()).ok()?;
        }
        read(folder)
    };
    let found =
        places.for_keys(lasting).iter().find_map(|folder| read(folder).or_else(|| create(folder)));
    found.ok_or_else(|| io::Error::other("there is no folder for a key to encrypt it with"))
}

fn usual_path(places: &Places) -> Option<PathBuf> {
    Some(places.state.as_ref()?.join(NAME))
}

fn read(folder: &Folder) -> Option<Cipher> {
    let file = Zeroizing::new(folder.read(NAME)?);
    let key = str::from_utf8(&file).ok()?.trim();
    (key.len() == LENGTH).then(|| Cipher::new(&key.into()))
}
