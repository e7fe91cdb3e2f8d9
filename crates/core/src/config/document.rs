//! A config's text, and the errors and paths that refer to it.

use std::ffi::OsString;
use std::fmt::Display;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::syntax;
use crate::{Environment, Error, Kind, Result};

/// A config, and where it came from.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Document {
    /// Absolute. Relative paths in the text start at its folder.
    #[serde(with = "crate::os::stored_path")]
    pub path: PathBuf,
    pub text: String,
    /// In place of text: one credential's name and settings.
    inline: Option<(String, Vec<(String, Setting)>)>,
}

/// The value of a setting in [`Document::inline`].
#[derive(Clone, Serialize, Deserialize)]
pub enum Setting {
    Text(String),
    List(Vec<String>),
}

impl Document {
    /// The config in a file.
    pub fn new(path: PathBuf, text: String) -> Self {
        Self { path, text, inline: None }
    }

    /// A config with just one credential, which flags define. It has the same cache key as a
    /// credential with these settings in a file.
    pub fn inline(name: &str, settings: Vec<(&str, Setting)>) -> Self {
        let settings = settings.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
        let inline = Some((name.to_owned(), settings));
        Self { path: "the command line".into(), text: String::new(), inline }
    }

    /// The top-level table.
    pub(super) fn parse(&self) -> Result<DeTable<'_>> {
        if let Some((name, settings)) = &self.inline {
            let credential =
                table(settings.iter().map(|(key, value)| (key.as_str(), value.toml())));
            let credentials = table([(name.as_str(), DeValue::Table(credential))]);
            return Ok(table([("credential", DeValue::Table(credentials))]));
        }
        // Only the message is used, since the error's own rendering quotes the line.
        DeTable::parse(&self.text).map(Spanned::into_inner).map_err(|error| {
            let span = error.span().unwrap_or_default();
            let (cause, hint) = syntax::explain(&self.text, span.start, error.message());
            self.error(&span, cause).hint(hint)
        })
    }

    /// An error that gives the file, and the line on which `span` starts.
    pub(super) fn error(&self, span: &Range<usize>, message: impl Display) -> Error {
        if self.inline.is_some() {
            return Error::config(format!("{}: {message}", self.path.display()));
        }
        let line = self.text.bytes().take(span.start).filter(|byte| *byte == b'\n').count() + 1;
        Error::config(format!("{}:{line}: {message}", self.path.display()))
    }

    /// Expands `~` and `${env:NAME}`, and starts a relative path at the config's folder.
    pub(super) fn resolve(&self, path: &str, env: &dyn Environment) -> Result<PathBuf> {
        let (mut expanded, mut rest) = (OsString::new(), path);
        while let Some((before, after)) = rest.split_once("${env:") {
            let (name, after) = after
                .split_once('}')
                .ok_or_else(|| Error::config("`${env:` has no closing `}`"))?;
            let unset = || Error::new(Kind::Absent, format!("the variable {name} is not set"));
            expanded.push(before);
            expanded.push(env.path(name).ok_or_else(unset)?);
            rest = after;
        }
        expanded.push(rest);
        let no_home = || Error::config("`~` needs HOME, which is not set");
        match Path::new(&expanded).strip_prefix("~") {
            Ok(below) => Ok(env.home().ok_or_else(no_home)?.join(below)),
            Err(_) => Ok(self.path.parent().unwrap_or(&self.path).join(expanded)),
        }
    }
}

impl Setting {
    fn toml(&self) -> DeValue<'_> {
        match self {
            Self::Text(text) => DeValue::String(text.into()),
            Self::List(texts) => {
                let elements = texts.iter().map(|text| unplaced(DeValue::String(text.into())));
                DeValue::Array(elements.collect())
            }
        }
    }
}

fn table<'a>(entries: impl IntoIterator<Item = (&'a str, DeValue<'a>)>) -> DeTable<'a> {
    entries.into_iter().map(|(key, value)| (unplaced(key.into()), unplaced(value))).collect()
}

fn unplaced<T>(value: T) -> Spanned<T> {
    Spanned::new(0..0, value)
}
