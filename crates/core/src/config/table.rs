//! Typed access to a TOML table, with errors that point into the file.

use std::cell::RefCell;
use std::fmt::Display;
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Catalog, File, Key};
use crate::{Environment, Error, Hasher, Result, Value, duration, text};

/// The values and paths that were read from a table. The cache key is made from them, so no
/// source can forget an input.
#[derive(Default)]
pub(super) struct Found {
    pub(super) values: Vec<Value>,
    pub(super) paths: Vec<PathBuf>,
    pub(super) origins: super::Origins,
    /// The member of a `for_each` that the table is, for its errors.
    pub(super) member: Option<String>,
}

impl Found {
    fn error(&self, catalog: &Catalog, span: &Range<usize>, message: impl Display) -> Error {
        match &self.member {
            Some(name) => catalog.document.error(span, format!("for `{name}`: {message}")),
            None => catalog.document.error(span, message),
        }
    }
}

/// A table of the config. It notes which of its keys and values are read.
pub struct Table<'a> {
    pub(super) catalog: &'a Catalog<'a>,
    pub(super) entries: &'a DeTable<'a>,
    pub(super) span: Range<usize>,
    pub(super) found: Rc<RefCell<Found>>,
    pub(super) read: RefCell<Vec<&'a str>>,
}

/// One setting, or one element of a list.
#[derive(Clone)]
pub struct Item<'a> {
    pub key: &'a str,
    pub(super) catalog: &'a Catalog<'a>,
    pub(super) toml: &'a Spanned<DeValue<'a>>,
    pub(super) found: Rc<RefCell<Found>>,
}

impl<'a> Table<'a> {
    /// A setting, if it is there.
    pub fn get(&self, key: &str) -> Option<Item<'a>> {
        let (key, toml) = self.entries.get_key_value(key)?;
        Some(self.item(key.get_ref(), toml))
    }

    /// Whether a setting is there. This does not count as reading it.
    pub fn has(&self, key: &str) -> bool {
        self.entries.contains_key(key)
    }

    /// A setting that must be there.
    pub fn require(&self, key: &str) -> Result<Item<'a>> {
        self.get(key).ok_or_else(|| {
            self.error(format!("`{key}` is missing")).hint(format!("add `{key} = …` to this table"))
        })
    }

    /// Reads a setting that may be left out, as in `table.optional("ttl", Item::duration)`.
    pub fn optional<T>(
        &self,
        key: &str,
        read: impl FnOnce(&Item<'a>) -> Result<T>,
    ) -> Result<Option<T>> {
        self.get(key).as_ref().map(read).transpose()
    }

    /// A setting that is true or false, and false if it is left out.
    pub fn flag(&self, key: &str) -> Result<bool> {
        Ok(self.optional(key, Item::flag)?.unwrap_or(false))
    }

    /// A list of texts, which is empty if it is left out.
    pub fn texts(&self, key: &str) -> Result<Vec<String>> {
        Ok(self.optional(key, Item::texts)?.unwrap_or_default())
    }

    /// Every setting, in the order of the names.
    pub fn items(&self) -> impl Iterator<Item = Item<'a>> {
        self.entries.iter().map(|(key, toml)| self.item(key.get_ref(), toml))
    }

    /// Refuses any key that is not declared. Comes first, so that a misspelt key is reported
    /// as such and not as a missing one.
    pub fn allow(&self, groups: &[&[Key]]) -> Result<()> {
        let known = || groups.iter().flat_map(|group| group.iter().map(|key| key.name));
        match self.entries.keys().find(|key| !known().any(|name| name == key.get_ref())) {
            None => Ok(()),
            Some(key) => {
                let error = self.found.borrow().error(
                    self.catalog,
                    &key.span(),
                    format!("unknown key `{}`", key.get_ref()),
                );
                Err(error.hint(text::suggest(key.get_ref(), known())))
            }
        }
    }

    /// Refuses a key that was never read, such as a password beside a method that takes none.
    pub fn finish(&self) -> Result<()> {
        match self.entries.keys().find(|key| !self.read.borrow().contains(&key.get_ref().as_ref()))
        {
            None => Ok(()),
            Some(key) => {
                let message =
                    format!("`{}` has no effect with the other settings here", key.get_ref());
                Err(self.found.borrow().error(self.catalog, &key.span(), message).hint("remove it"))
            }
        }
    }

    /// Puts an input that is not written in the table, such as a default file, in the cache key.
    pub fn implied(&self, value: Value) -> Value {
        self.found.borrow_mut().values.push(value.clone());
        value
    }

    /// The variables, for settings that have a default there. A variable that decides whose
    /// credential it is must also count in the key: see [`Self::implied`] and `Source::identify`.
    pub fn env(&self) -> &'a dyn Environment {
        self.catalog.env
    }

    /// An error that gives this table's line.
    pub fn error(&self, message: impl Display) -> Error {
        self.found.borrow().error(self.catalog, &self.span, message)
    }

    fn item(&self, key: &'a str, toml: &'a Spanned<DeValue<'a>>) -> Item<'a> {
        self.read.borrow_mut().push(key);
        Item { key, catalog: self.catalog, toml, found: Rc::clone(&self.found) }
    }
}

impl<'a> Item<'a> {
    /// The text, if the setting is text.
    pub fn as_str(&self) -> Option<&'a str> {
        self.toml.get_ref().as_str()
    }

    /// The text, borrowed.
    pub fn str(&self) -> Result<&'a str> {
        self.as_str().ok_or_else(|| self.expected("text in quotes"))
    }

    /// The text, owned.
    pub fn text(&self) -> Result<String> {
        self.str().map(str::to_owned)
    }

    /// A list of texts, or one text.
    pub fn texts(&self) -> Result<Vec<String>> {
        self.list().iter().map(Self::text).collect()
    }

    /// True or false.
    pub fn flag(&self) -> Result<bool> {
        self.toml.get_ref().as_bool().ok_or_else(|| self.expected("true or false, without quotes"))
    }

    /// A whole number that fits in a `T`.
    pub fn integer<T: TryFrom<i64>>(&self) -> Result<T> {
        let number = self
            .toml
            .get_ref()
            .as_integer()
            .and_then(|n| i64::from_str_radix(n.as_str(), n.radix()).ok());
        let number = number.ok_or_else(|| self.expected("a whole number"))?;
        number.try_into().map_err(|_| self.error(format!("`{}` is out of range", self.key)))
    }

    /// Permissions. A plain number is refused: 440 is a mode in octal, and another in decimal.
    pub fn mode(&self) -> Result<u32> {
        let digits = match self.toml.get_ref() {
            DeValue::Integer(number) if number.radix() == 8 => Some(number.as_str()),
            other => other.as_str().map(str::trim),
        };
        let mode = digits.and_then(|digits| u32::from_str_radix(digits, 8).ok());
        mode.filter(|mode| *mode <= 0o777)
            .ok_or_else(|| self.expected("octal in quotes, such as \"0640\""))
    }

    /// A duration such as `"10m"`, or a number of seconds.
    pub fn duration(&self) -> Result<Duration> {
        let text = match self.toml.get_ref() {
            DeValue::Integer(_) => self.integer::<u64>()?.to_string(),
            other => other
                .as_str()
                .ok_or_else(|| self.expected("a duration such as \"10m\""))?
                .to_owned(),
        };
        duration::parse(&text).map_err(|cause| self.error(format!("`{}` is {cause}", self.key)))
    }

    /// A lifetime to ask an issuer for. Zero is refused: many issuers read it as "for ever".
    pub fn ttl(&self) -> Result<Duration> {
        let ttl = self.duration()?;
        if ttl < Duration::from_secs(1) {
            Err(self.error(format!("`{}` must be at least 1s", self.key)))
        } else {
            Ok(ttl)
        }
    }

    /// Text that must be one of `choices`.
    pub fn one_of(&self, choices: &[&'static str]) -> Result<&'static str> {
        let text = self.str()?;
        let unknown = || {
            self.error(format!("unknown {} `{text}`", self.key))
                .hint(text::suggest(text, choices.iter().copied()))
        };
        choices.iter().copied().find(|choice| *choice == text).ok_or_else(unknown)
    }

    /// A path, made absolute from the folder of the file that it stands in.
    pub fn path(&self) -> Result<PathBuf> {
        let path = self
            .file()
            .resolve(self.str()?, self.catalog.env)
            .map_err(|error| self.locate(error))?;
        self.found.borrow_mut().paths.push(path.clone());
        Ok(path)
    }

    /// The file that it stands in.
    pub(super) fn file(&self) -> File {
        self.catalog.document.file_at(self.toml.span().start)
    }

    /// Where it is in the config's text. That holds only for a setting of the config's own file.
    pub fn span(&self) -> Range<usize> {
        self.toml.span()
    }

    /// `PATH:LINE` of where it is written.
    pub fn place(&self) -> String {
        self.file().place(self.toml.span().start)
    }

    /// The elements of a list. Anything else is a list of one.
    pub fn list(&self) -> Vec<Self> {
        match self.toml.get_ref() {
            DeValue::Array(elements) => {
                elements.iter().map(|toml| Self { toml, ..self.clone() }).collect()
            }
            _ => vec![self.clone()],
        }
    }

    /// Whether the setting is a list.
    pub fn is_list(&self) -> bool {
        self.toml.get_ref().is_array()
    }

    /// Whether the setting is a table.
    pub fn is_table(&self) -> bool {
        self.toml.get_ref().is_table()
    }

    /// The setting as a table.
    pub fn table(&self) -> Result<Table<'a>> {
        let entries = self.toml.get_ref().as_table().ok_or_else(|| self.expected("a table"))?;
        let (catalog, found) = (self.catalog, Rc::clone(&self.found));
        Ok(Table { catalog, entries, span: self.toml.span(), found, read: RefCell::default() })
    }

    /// An error that gives this setting's line.
    pub fn error(&self, message: impl Display) -> Error {
        self.found.borrow().error(self.catalog, &self.toml.span(), message)
    }

    /// Gives an error this setting's name and line.
    pub fn locate(&self, error: Error) -> Error {
        Error { message: self.error(format!("`{}`: {}", self.key, error.message)).message, ..error }
    }

    /// An error that says what the setting must be.
    pub fn expected(&self, what: &str) -> Error {
        self.error(format!("`{}` must be {what}", self.key))
    }
}

/// Hashes what a setting says, whatever its layout, quoting and order.
pub(super) fn hash(toml: &DeValue, hasher: &mut Hasher) {
    hasher.add(toml.type_str());
    match toml {
        DeValue::String(text) => hasher.add(text.as_bytes()),
        DeValue::Integer(number) => hasher.add(number.to_string()),
        DeValue::Float(number) => hasher.add(number.as_str()),
        DeValue::Boolean(flag) => hasher.add([u8::from(*flag)]),
        DeValue::Datetime(time) => hasher.add(time.to_string()),
        DeValue::Array(elements) => {
            hasher.add(elements.len().to_string());
            elements.iter().for_each(|element| hash(element.get_ref(), hasher));
        }
        DeValue::Table(entries) => {
            hasher.add(entries.len().to_string());
            for (key, value) in entries {
                hasher.add(key.get_ref().as_bytes());
                hash(value.get_ref(), hasher);
            }
        }
    }
}
