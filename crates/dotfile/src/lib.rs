//! Another program's settings file, changed in place with every other byte kept.
//!
//! Each format is read into JSON, and turns one change into splices of the text. The result is
//! read again, and is refused unless that change is the only difference.

mod encoding;
mod hcl;
mod ini;
mod key_path;
mod yaml;
mod yaml_edit;

use std::fs;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};

use freshcred_core::{Error, Result, os};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::ini::Dialect;
pub use self::key_path::KeyPath;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileFormat {
    /// YAML or JSON.
    Kubeconfig,
    Yaml,
    Json,
    /// HCL 1 or JSON.
    Hcl,
    Git,
    Aws,
    /// A symbolic link, whose text is its target.
    Link,
}

#[derive(Clone)]
pub struct Dotfile {
    /// The path that the other program opens.
    pub path: PathBuf,
    /// The path after following symbolic links.
    pub target: PathBuf,
    pub format: FileFormat,
    pub text: String,
    /// What [`Self::set`] has changed.
    pub edits: Vec<Edit>,
    /// Applied last to first, these take the edits back.
    pub reversal: Vec<Splice>,
    value: Value,
    /// The bytes that were read, if the file exists.
    found: Option<Vec<u8>>,
}

/// A change to one setting. `Null` means that the setting is absent.
#[derive(Clone, Serialize, Deserialize)]
pub struct Edit {
    pub place: KeyPath,
    pub before: Value,
    pub after: Value,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Splice {
    range: Range<usize>,
    text: String,
}

/// What is wrong with a text, and at which byte. It never quotes a value, which may be a secret.
struct SyntaxError(usize, String);

impl Dotfile {
    /// Reads and parses a file. One that does not exist counts as empty.
    pub fn open(path: &Path, format: FileFormat) -> Result<Self> {
        let target =
            if format == FileFormat::Link { path.to_owned() } else { os::link_target(path)? };
        let found = read(&target, format)?;
        let text = encoding::decode(found.as_deref().unwrap_or_default(), format)
            .map_err(|error| error.context(path.display()))?;
        let (path, edits, reversal) = (path.to_owned(), Vec::new(), Vec::new());
        let value = Value::Null;
        let mut file = Self { path, target, format, text, edits, reversal, value, found };
        file.value = file.parse(&file.text).map_err(|error| file.error(error))?;
        Ok(file)
    }

    /// Opens each path, but a file that several paths lead to only once.
    pub fn open_all(paths: &[PathBuf], format: FileFormat) -> Result<Vec<Self>> {
        let mut files = Vec::<Self>::new();
        for path in paths {
            let file = Self::open(path, format)?;
            if files.iter().all(|other| other.target != file.target) {
                files.push(file);
            }
        }
        Ok(files)
    }

    pub fn exists(&self) -> bool {
        self.found.is_some()
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn value(&self) -> &Value {
        &self.value
    }

    pub fn get(&self, place: &KeyPath) -> &Value {
        place.find(&self.value)
    }

    /// Changes one setting, in memory. `Null` removes it.
    pub fn set(&mut self, place: &KeyPath, after: impl Into<Value>) -> Result<()> {
        self.set_all([(place.clone(), after.into())])
    }

    /// Changes several settings in one pass over the text, or one by one if they overlap.
    pub fn set_all(&mut self, changes: impl IntoIterator<Item = (KeyPath, Value)>) -> Result<()> {
        let edit = |(place, after)| Edit { before: self.get(&place).clone(), place, after };
        let edits: Vec<_> = changes.into_iter().map(edit).filter(|e| e.before != e.after).collect();
        if edits.is_empty() {
            return Ok(());
        }
        if self.format == FileFormat::Kubeconfig && self.value.is_null() {
            for (key, text) in [("apiVersion", "v1"), ("kind", "Config")] {
                let place = KeyPath::of(&[key]);
                self.write(&[Edit { place, before: Value::Null, after: text.into() }])?;
            }
        }
        if self.write(&edits).is_err() {
            edits.iter().try_for_each(|edit| self.write_alone(edit))?;
        }
        self.edits.extend(edits);
        Ok(())
    }

    /// Undoes edits by applying their [`Self::reversal`]. The text must be as they left it.
    pub fn reverse(&mut self, reversal: &[Splice]) -> Result<()> {
        for Splice { range, text } in reversal.iter().rev() {
            if self.text.get(range.clone()).is_none() {
                let path = self.path.display();
                return Err(Error::other(format!(
                    "setup's record of its change to {path} is damaged"
                ))
                .hint("remove freshcred's settings from that file by hand"));
            }
            self.text.replace_range(range.clone(), text);
        }
        self.value = self.parse(&self.text).map_err(|error| self.error(error))?;
        Ok(())
    }

    /// Fails if the file is read-only. Saving replaces it by a rename, which would ignore that.
    pub fn ensure_writable(&self) -> Result<()> {
        let is_locked = fs::symlink_metadata(&self.target)
            .is_ok_and(|found| found.is_file() && found.permissions().readonly());
        if is_locked {
            return Err(Error::config(format!("{} is read-only", self.target.display()))
                .hint("make it writable; if a tool generates it, run --dry-run and make that change in the tool's input"));
        }
        Ok(())
    }

    pub fn save(&self) -> Result<()> {
        self.ensure_unchanged()?;
        let original = self.found.as_deref().unwrap_or_default();
        let saved = match self.format {
            FileFormat::Link => os::replace_link(&self.target, Path::new(&self.text)),
            _ => os::rewrite(&self.target, &encoding::encode(&self.text, original)),
        };
        saved.map_err(|error| self.io_error("write", &error))
    }

    pub fn delete(&self) -> Result<()> {
        self.ensure_unchanged()?;
        fs::remove_file(&self.target).map_err(|error| self.io_error("remove", &error))
    }

    fn ensure_unchanged(&self) -> Result<()> {
        if read(&self.target, self.format)? == self.found {
            return Ok(());
        }
        Err(Error::other(format!("another program has just changed {}", self.path.display()))
            .hint("run this again"))
    }

    /// Applies one edit. If YAML aliases share the setting, they are first written out.
    fn write_alone(&mut self, edit: &Edit) -> Result<()> {
        let edits = std::slice::from_ref(edit);
        let outcome = self.write(edits);
        if outcome.is_ok() || !matches!(self.format, FileFormat::Kubeconfig | FileFormat::Yaml) {
            return outcome;
        }
        let root = yaml::parse(&self.text).map_err(|error| self.error(error))?;
        self.apply(yaml_edit::expand_aliases(&root, &edit.place), &[], &edit.place)?;
        self.write(edits)
    }

    /// Applies the edits to the text. If that fails, the text is unchanged.
    fn write(&mut self, edits: &[Edit]) -> Result<()> {
        let splices = self.splices(edits).map_err(|error| self.error(error))?;
        self.apply(splices, edits, &edits[0].place)
    }

    /// Applies splices if `edits` are all that they change. Otherwise the error names `place`.
    fn apply(&mut self, mut splices: Vec<Splice>, edits: &[Edit], place: &KeyPath) -> Result<()> {
        splices.sort_by_key(|splice| (splice.range.start, splice.range.end));
        let refusal = || {
            let path = self.path.display();
            Error::config(format!(
                "{path}: cannot edit {place} without changing other settings too"
            ))
            .hint("edit the file so that this setting appears once, in its simplest form")
        };
        if splices.windows(2).any(|pair| pair[0].range.end > pair[1].range.start) {
            return Err(refusal());
        }
        let ending = line_ending(&self.text);
        let (mut text, mut reversal) = (self.text.clone(), Vec::new());
        for splice in splices.into_iter().rev() {
            let put = splice.text.replace('\n', ending);
            let start = splice.range.start;
            reversal.push(Splice::new(start..start + put.len(), &text[splice.range.clone()]));
            text.replace_range(splice.range, &put);
        }
        let rest = |value: &Value| {
            let mut rest = value.clone();
            for edit in edits {
                edit.place.clear(&mut rest);
            }
            rest
        };
        let is_right = |value: &Value| {
            edits.iter().all(|edit| *edit.place.find(value) == edit.after)
                && rest(value) == rest(&self.value)
        };
        self.value = match self.parse(&text) {
            Ok(value) if is_right(&value) => value,
            _ => return Err(refusal()),
        };
        self.text = text;
        self.reversal.extend(reversal);
        Ok(())
    }

    fn splices(&self, edits: &[Edit]) -> Result<Vec<Splice>, SyntaxError> {
        let (text, syntax) = (&self.text, self.syntax(&self.text));
        let root = match syntax {
            FileFormat::Kubeconfig | FileFormat::Yaml => yaml::parse(text)?,
            FileFormat::Json => yaml::parse(&text[..json_object(text)?.1])?,
            _ => yaml::Node::default(),
        };
        let mut splices = Vec::new();
        for Edit { place, after, .. } in edits {
            splices.extend(match syntax {
                FileFormat::Kubeconfig | FileFormat::Yaml | FileFormat::Json => {
                    yaml_edit::set(text, &root, place, after, syntax == FileFormat::Json)
                }
                FileFormat::Hcl => hcl::set(text, place, after)?,
                FileFormat::Git => ini::set(text, Dialect::Git, place, after)?,
                FileFormat::Aws => ini::set(text, Dialect::Aws, place, after)?,
                FileFormat::Link => vec![Splice::new(0..text.len(), after.as_str().unwrap_or(""))],
            });
        }
        Ok(splices)
    }

    fn parse(&self, text: &str) -> Result<Value, SyntaxError> {
        match self.syntax(text) {
            FileFormat::Kubeconfig => yaml::kubeconfig(text),
            FileFormat::Yaml => yaml::parse(text).map(|root| root.value),
            FileFormat::Json => json_object(text).map(|(value, _)| value),
            FileFormat::Hcl => hcl::parse(text),
            FileFormat::Git => ini::parse(text, Dialect::Git),
            FileFormat::Aws => ini::parse(text, Dialect::Aws),
            FileFormat::Link => Ok(if text.is_empty() { Value::Null } else { text.into() }),
        }
    }

    fn syntax(&self, text: &str) -> FileFormat {
        match self.format {
            FileFormat::Hcl if text.trim_start().starts_with('{') => FileFormat::Json,
            format => format,
        }
    }

    fn error(&self, SyntaxError(at, cause): SyntaxError) -> Error {
        let line =
            self.text[..self.text.floor_char_boundary(at)].split(line_break(&self.text)).count();
        Error::config(format!("{}:{line}: {cause}", self.path.display()))
            .hint("correct that line; the file has not been touched")
    }

    fn io_error(&self, action: &str, error: &std::io::Error) -> Error {
        Error::io(action, &self.target, error).hint(match error.kind() {
            ErrorKind::ReadOnlyFilesystem => {
                "it is on a read-only mount: make the change that --dry-run shows in the original file"
            }
            _ => "check the owner and mode of the file and its folder, and the free space",
        })
    }
}

impl Splice {
    fn new(range: Range<usize>, text: impl Into<String>) -> Self {
        Self { range, text: text.into() }
    }

    fn insert(at: usize, text: impl Into<String>) -> Self {
        Self::new(at..at, text)
    }

    /// Adds whole lines at the end.
    fn append(to: &str, lines: &str) -> Self {
        let gap = if to.is_empty() || to.ends_with(line_break(to)) { "" } else { "\n" };
        Self::insert(to.len(), format!("{gap}{lines}\n"))
    }

    /// Removes a range, and its lines if nothing else is on them.
    fn remove(text: &str, range: Range<usize>) -> Self {
        let (start, end) = (line_start(text, range.start), line_end(text, range.end));
        if !(text[start..range.start].trim().is_empty() && text[range.end..end].trim().is_empty()) {
            return Self::new(range, "");
        }
        let after_lf = text[end..].trim_start_matches('\r').strip_prefix('\n');
        let rest = after_lf.or(text[end..].strip_prefix('\r')).unwrap_or_default();
        Self::new(start..text.len() - rest.len(), "")
    }
}

pub fn to_yaml(document: &Value) -> String {
    yaml_edit::block(document, 0) + "\n"
}

/// The value of a YAML text's first document. `None` if it is not YAML.
pub fn from_yaml(text: &str) -> Option<Value> {
    yaml::parse(text).ok().map(|root| root.value)
}

fn read(target: &Path, format: FileFormat) -> Result<Option<Vec<u8>>> {
    match format {
        FileFormat::Link => {
            Ok(fs::read_link(target).ok().map(|to| to.into_os_string().into_encoded_bytes()))
        }
        _ => os::read_settings(target),
    }
}

/// The first value of the text, and where it ends. docker ignores whatever follows it.
fn json_object(text: &str) -> Result<(Value, usize), SyntaxError> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let value = values.next().unwrap_or(Ok(Value::Null)).map_err(|error| {
        SyntaxError(start_of_line(text, error.line()), format!("it is not JSON: {error}"))
    })?;
    if value.is_object() || value.is_null() {
        Ok((value, values.byte_offset()))
    } else {
        Err(SyntaxError(0, "it is not a JSON object".into()))
    }
}

/// The line ending that most of the text has.
fn line_ending(text: &str) -> &'static str {
    if line_break(text) == '\r' {
        "\r"
    } else if text.matches("\r\n").count() * 2 > text.matches('\n').count() {
        "\r\n"
    } else {
        "\n"
    }
}

/// The character that ends a line: LF, unless the text has only CR.
fn line_break(text: &str) -> char {
    if text.contains('\n') || !text.contains('\r') { '\n' } else { '\r' }
}

/// The offset of the line with this number, counted from 1.
fn start_of_line(text: &str, number: usize) -> usize {
    text.split_inclusive(line_break(text)).take(number.saturating_sub(1)).map(str::len).sum()
}

fn line_start(text: &str, at: usize) -> usize {
    text[..at].rfind(['\r', '\n']).map_or(0, |found| found + 1)
}

/// The offset at which the line ends, before its line ending.
fn line_end(text: &str, at: usize) -> usize {
    text[at..].find(['\r', '\n']).map_or(text.len(), |found| at + found)
}

/// The white space that starts the line.
fn indentation(text: &str, at: usize) -> &str {
    let line = &text[line_start(text, at)..];
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

#[cfg(test)]
mod tests;
