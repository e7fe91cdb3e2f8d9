//! Reads and changes the files of a sandbox's cache, by the format that the manual gives.

use std::fs;
use std::path::Path;

use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hmac;
use serde_json::Value;

use crate::Sandbox;

const MAGIC: &[u8] = b"freshcred sealed 1\n";

impl Sandbox {
    /// An entry or a record, decrypted with the sandbox's key file if it is encrypted.
    #[track_caller]
    pub fn read_cached(&self, path: &Path) -> Value {
        let mut file = fs::read(path).expect("a file of the cache");
        if let Some(nonce) = nonce_of(&file) {
            let (body, label) = (MAGIC.len() + NONCE_LEN.., Aad::from(label(path)));
            let plain = self.cache_key().open_within(nonce, label, &mut file, body);
            file = plain.expect("the key opens it").to_vec();
        }
        serde_json::from_slice(&file).expect("JSON")
    }

    /// Changes an entry or a record, which stays as plain or as encrypted as it is.
    #[track_caller]
    pub fn change_cached(&self, path: &Path, change: impl FnOnce(&mut Value)) {
        let (old, mut document) = (fs::read(path).expect("a file"), self.read_cached(path));
        change(&mut document);
        let mut file = document.to_string().into_bytes();
        if let Some(nonce) = nonce_of(&old) {
            let sealed =
                self.cache_key().seal_in_place_append_tag(nonce, Aad::from(label(path)), &mut file);
            sealed.expect("it is small");
            file = [&old[..MAGIC.len() + NONCE_LEN], &file].concat();
        }
        fs::write(path, file).expect("a file of the cache");
    }

    fn cache_key(&self) -> LessSafeKey {
        let is_key =
            |path: &Path| path.ends_with("freshcred/key") || path.ends_with("freshcred-state/key");
        let path = self.all_files().into_iter().find(|path| is_key(path)).expect("a key file");
        let master = hmac::Key::new(hmac::HMAC_SHA256, &fs::read(path).expect("a key file"));
        let key = hmac::sign(&master, b"freshcred cache key");
        LessSafeKey::new(UnboundKey::new(&CHACHA20_POLY1305, key.as_ref()).expect("32 bytes"))
    }
}

fn nonce_of(file: &[u8]) -> Option<Nonce> {
    Some(Nonce::assume_unique_for_key(*file.strip_prefix(MAGIC)?.first_chunk()?))
}

/// `SCOPE/NAME/FILE`, without the key's ID in the file's name.
fn label(path: &Path) -> String {
    let plain = path.with_extension("").with_extension(path.extension().expect("an extension"));
    let parts: Vec<_> = plain.iter().map(|part| part.to_string_lossy()).collect();
    parts[parts.len() - 3..].join("/")
}
