//! For `#[serde(with)]`: writes a path as text, or as its bytes if it is not UTF-8. serde's own
//! form fails on such a path.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Stored {
    Text(String),
    Bytes(OsString),
}

impl Stored {
    fn of(path: &Path) -> Self {
        path.as_os_str().to_owned().into_string().map_or_else(Self::Bytes, Self::Text)
    }

    fn into_path(self) -> PathBuf {
        match self {
            Self::Text(text) => text.into(),
            Self::Bytes(bytes) => bytes.into(),
        }
    }
}

/// Writes a path.
pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    Stored::of(path).serialize(serializer)
}

/// Reads a path in either form.
pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
    Stored::deserialize(deserializer).map(Stored::into_path)
}

/// The same for an `Option<PathBuf>`.
pub mod optional {
    use super::{Deserialize as _, Deserializer, PathBuf, Serialize as _, Serializer, Stored};

    /// Writes a path, or null.
    pub fn serialize<S: Serializer>(
        path: &Option<PathBuf>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        path.as_deref().map(Stored::of).serialize(serializer)
    }

    /// Reads a path in either form, or null.
    pub fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Option<PathBuf>, D::Error> {
        Ok(Option::deserialize(deserializer)?.map(Stored::into_path))
    }
}
