//! A config's text, and the errors and paths that refer to it.

use std::ffi::OsString;
use std::fmt::Display;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::syntax;
use crate::{Environment, Error, Kind, PathSearch, Result, expand_home};

/// A config, and where it came from. A position is an offset into its own text followed by the text
/// of each included file, so it also tells which file is meant.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Document {
    /// Absolute.
    #[serde(with = "crate::os::stored_path")]
    pub path: PathBuf,
    text: Arc<str>,
    #[serde(skip)]
    line_breaks: LineBreaks,
    /// In place of text: one credential's name and settings.
    inline: Option<(String, Vec<(String, Setting)>)>,
    /// Is set when the config is first parsed.
    #[serde(with = "set_once")]
    pub(super) included: OnceLock<Included>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Included {
    pub(super) files: Vec<File>,
    /// No mistake has stopped the reading.
    pub(super) is_complete: bool,
    /// The paths with `*` that the files were found by.
    #[serde(skip)]
    pub(super) patterns: Vec<PathBuf>,
}

/// One file of a config.
#[derive(Clone, Serialize, Deserialize)]
pub struct File {
    /// Absolute. Relative paths in the text start at its folder.
    #[serde(with = "crate::os::stored_path")]
    pub path: PathBuf,
    pub text: Arc<str>,
    /// The position of its first byte.
    pub(super) start: usize,
    #[serde(skip)]
    pub(super) line_breaks: LineBreaks,
}

/// The offset of each line break in a text. They are found when a line's number is first needed.
type LineBreaks = Arc<OnceLock<Vec<usize>>>;

/// The value of a setting in [`Document::inline`].
#[derive(Clone, Serialize, Deserialize)]
pub enum Setting {
    Text(String),
    List(Vec<String>),
}

impl Document {
    /// The config in a file.
    pub fn new(path: PathBuf, text: String) -> Self {
        Self { path, text: text.into(), ..Self::default() }
    }

    /// A config with just one credential, which flags define. It has the same cache key as a
    /// credential with these settings in a file.
    pub fn inline(name: &str, settings: Vec<(&str, Setting)>) -> Self {
        let settings = settings.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
        let inline = Some((name.to_owned(), settings));
        Self { path: "the command line".into(), inline, ..Self::default() }
    }

    /// Its own file, and those that it has included once it is parsed.
    pub fn files(&self) -> Vec<File> {
        let included = self.included.get().into_iter().flat_map(|own| own.files.iter().cloned());
        std::iter::once(self.own_file()).chain(included).collect()
    }

    /// The folders in which a new file or folder could become a part of it.
    pub fn searched_folders(&self) -> Vec<PathBuf> {
        let patterns = self.included.get().into_iter().flat_map(|included| &included.patterns);
        let above = patterns.flat_map(|pattern| pattern.ancestors().skip(1));
        above
            .flat_map(|folders| PathSearch::default().matching(folders).unwrap_or_default())
            .collect()
    }

    pub(super) fn own_file(&self) -> File {
        let line_breaks = Arc::clone(&self.line_breaks);
        File { path: self.path.clone(), text: Arc::clone(&self.text), start: 0, line_breaks }
    }

    /// The file that a position is in.
    pub(super) fn file_at(&self, position: usize) -> File {
        let included = self.included.get().into_iter().flat_map(|own| &own.files);
        let before = included.filter(|file| file.start <= position);
        before.max_by_key(|file| file.start).cloned().unwrap_or_else(|| self.own_file())
    }

    /// The top-level table of its own text.
    pub(super) fn parse(&self) -> Result<DeTable<'_>> {
        if let Some((name, settings)) = &self.inline {
            let credential =
                table(settings.iter().map(|(key, value)| (key.as_str(), value.toml())));
            let credentials = table([(name.as_str(), DeValue::Table(credential))]);
            return Ok(table([("credential", DeValue::Table(credentials))]));
        }
        let table =
            DeTable::parse(&self.text).map_err(|error| syntax_error(&self.own_file(), &error))?;
        Ok(table.into_inner())
    }

    /// An error that gives the file, and the line on which `span` starts.
    pub(super) fn error(&self, span: &Range<usize>, message: impl Display) -> Error {
        if self.inline.is_some() {
            return Error::config(format!("{}: {message}", self.path.display()));
        }
        self.file_at(span.start).error(span.start, message)
    }
}

impl File {
    /// `PATH:LINE` of a position in it.
    pub(super) fn place(&self, position: usize) -> String {
        let find = || self.text.match_indices('\n').map(|(offset, _)| offset).collect();
        let before =
            self.line_breaks.get_or_init(find).partition_point(|at| self.start + at < position);
        format!("{}:{}", self.path.display(), before + 1)
    }

    pub(super) fn error(&self, position: usize, message: impl Display) -> Error {
        Error::config(format!("{}: {message}", self.place(position)))
    }

    /// Expands `~` and `${env:NAME}`, and starts a relative path at this file's folder.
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
        let path = expand_home(expanded, env).ok_or_else(no_home)?;
        Ok(self.path.parent().unwrap_or(&self.path).join(path))
    }
}

/// Only the parser's message is used, since its own rendering quotes the line.
pub(super) fn syntax_error(file: &File, error: &toml::de::Error) -> Error {
    let offset = error.span().unwrap_or_default().start;
    let (cause, hint) = syntax::explain(&file.text, offset, error.message());
    file.error(file.start + offset, cause).hint(hint)
}

/// For `#[serde(with)]`.
mod set_once {
    use super::{Deserialize as _, Included, OnceLock, Serialize as _};

    pub(super) fn serialize<S: serde::Serializer>(
        cell: &OnceLock<Included>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        cell.get().serialize(to)
    }

    pub(super) fn deserialize<'de, D: serde::Deserializer<'de>>(
        from: D,
    ) -> Result<OnceLock<Included>, D::Error> {
        Ok(Option::<Included>::deserialize(from)?.map(OnceLock::from).unwrap_or_default())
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
