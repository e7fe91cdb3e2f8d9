//! Reads the config. Every error gives its line and never quotes a value, which may be a secret.

mod catalog;
mod schema;
mod table;
mod values;

use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use self::catalog::{Catalog, MAX_DEPTH, POLICY_KEYS};
pub use self::schema::{Key, Shape, SourceKind};
pub use self::table::{Item, Table};
pub use self::values::{VALUE_FORMS, VALUE_KEYS};
use crate::{Error, Result, os};

/// A config's text, and where it came from.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Document {
    /// Absolute. Relative paths in the text start at its folder.
    pub path: PathBuf,
    pub text: String,
}

impl Document {
    fn error(&self, span: &Range<usize>, message: impl std::fmt::Display) -> Error {
        let line = self.text.bytes().take(span.start).filter(|byte| *byte == b'\n').count() + 1;
        Error::config(format!("{}:{line}: {message}", self.path.display()))
    }

    /// Expands `~` and `${env:NAME}`, and starts a relative path at the config's folder.
    pub fn resolve(&self, path: &str) -> Result<PathBuf> {
        let (mut expanded, mut rest) = (String::new(), path);
        while let Some((before, after)) = rest.split_once("${env:") {
            let (name, after) = after
                .split_once('}')
                .ok_or_else(|| Error::config("`${env:` has no closing `}`"))?;
            let unset =
                || Error::new(crate::Kind::Absent, format!("the variable {name} is not set"));
            expanded.extend([before, &os::var(name).ok_or_else(unset)?]);
            rest = after;
        }
        expanded.push_str(rest);
        match Path::new(&expanded).strip_prefix("~") {
            Ok(below) => Ok(os::home()
                .ok_or_else(|| Error::config("`~` needs HOME, which is not set"))?
                .join(below)),
            Err(_) => Ok(self.path.parent().unwrap_or(&self.path).join(expanded)),
        }
    }
}
