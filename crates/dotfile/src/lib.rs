//! Another program's settings file, changed in place with every other byte kept.
//!
//! Each format is read into JSON, and turns one change into splices of the text. The result is
//! read again, and is refused unless that change is the only difference.

mod encoding;
mod hcl;
mod ini;
mod place;
mod yaml;
mod yaml_edit;

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use freshcred_core::{Error, Result, os};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::encoding::Encoding;
use self::ini::Dialect;
pub(crate) use self::place::Place;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Format {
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
pub(crate) struct Dotfile {
    /// As its program names it.
    pub(crate) path: PathBuf,
    /// Where any links lead.
    pub(crate) target: PathBuf,
    pub(crate) format: Format,
    pub(crate) text: String,
    /// What [`Self::set`] has changed.
    pub(crate) edits: Vec<Edit>,
    /// Applied last to first, these take the edits back.
    pub(crate) reversal: Vec<Splice>,
    value: Value,
    encoding: Encoding,
    found: Option<Vec<u8>>,
}

/// `Null` is a setting that is not there.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Edit {
    pub(crate) place: Place,
    pub(crate) before: Value,
    pub(crate) after: Value,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Splice {
    range: Range<usize>,
    text: String,
}

/// What is wrong with a text, and at which byte. It never quotes a value, which may be a secret.
struct Flaw(usize, String);

impl Dotfile {
    /// A file that does not exist is an empty one.
    pub(crate) fn open(path: &Path, format: Format) -> Result<Self> {
        let target = if format == Format::Link { path.to_owned() } else { os::link_target(path)? };
        let found = read(&target, format)?;
        let (text, encoding) = encoding::decode(found.as_deref().unwrap_or_default(), format)
            .map_err(|error| error.context(path.display()))?;
        let (path, edits, reversal) = (path.to_owned(), Vec::new(), Vec::new());
        let value = Value::Null;
        let mut file = Self { path, target, format, text, edits, reversal, value, encoding, found };
        file.value = file.parse(&file.text).map_err(|flaw| file.error(flaw))?;
        Ok(file)
    }

    pub(crate) fn exists(&self) -> bool {
        self.found.is_some()
    }

    pub(crate) fn value(&self) -> &Value {
        &self.value
    }

    pub(crate) fn get(&self, place: &Place) -> &Value {
        place.find(&self.value)
    }

    /// `Null` removes the setting.
    pub(crate) fn set(&mut self, place: &Place, after: impl Into<Value>) -> Result<()> {
        self.set_all([(place.clone(), after.into())])
    }

    /// Reads the text once for all of them, unless they get in each other's way.
    pub(crate) fn set_all(
        &mut self,
        changes: impl IntoIterator<Item = (Place, Value)>,
    ) -> Result<()> {
        let edit = |(place, after)| Edit { before: self.get(&place).clone(), place, after };
        let edits: Vec<_> = changes.into_iter().map(edit).filter(|e| e.before != e.after).collect();
        if edits.is_empty() {
            return Ok(());
        }
        if self.format == Format::Kubeconfig && self.value.is_null() {
            for (key, text) in [("apiVersion", "v1"), ("kind", "Config")] {
                let place = Place::of(&[key]);
                self.write(&[Edit { place, before: Value::Null, after: text.into() }])?;
            }
        }
        if self.write(&edits).is_err() {
            edits.chunks(1).try_for_each(|one| self.write(one))?;
        }
        self.edits.extend(edits);
        Ok(())
    }

    /// Applies the [`Self::reversal`] of the edits that led to this very text.
    pub(crate) fn reverse(&mut self, reversal: &[Splice]) -> Result<()> {
        for Splice { range, text } in reversal.iter().rev() {
            if self.text.get(range.clone()).is_none() {
                return Err(Error::other("the record of the change is damaged"));
            }
            self.text.replace_range(range.clone(), text);
        }
        self.value = self.parse(&self.text).map_err(|flaw| self.error(flaw))?;
        Ok(())
    }

    /// A rename would get past the file's own mode, which may be there for a reason.
    pub(crate) fn ensure_writable(&self) -> Result<()> {
        let is_locked = fs::symlink_metadata(&self.target)
            .is_ok_and(|found| found.is_file() && found.permissions().readonly());
        if is_locked {
            return Err(Error::config(format!("{} is read-only", self.target.display()))
                .hint("make it writable, or make the change that --dry-run shows at its source"));
        }
        Ok(())
    }

    pub(crate) fn save(&self) -> Result<()> {
        self.ensure_unchanged()?;
        let saved = match self.format {
            Format::Link => os::replace_link(&self.target, Path::new(&self.text)),
            _ => os::rewrite(&self.target, &self.encoding.encode(&self.text)),
        };
        saved.map_err(|error| self.io_error("write", &error))
    }

    pub(crate) fn delete(&self) -> Result<()> {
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

    /// Changes nothing if it fails.
    fn write(&mut self, edits: &[Edit]) -> Result<()> {
        let mut splices = self.splices(edits).map_err(|flaw| self.error(flaw))?;
        splices.sort_by_key(|splice| (splice.range.start, splice.range.end));
        let refusal = || {
            let (path, place) = (self.path.display(), &edits[0].place);
            Error::config(format!("{path}: {place} cannot be changed without changing more"))
                .hint("write it out in full, with no anchor, alias or repeated key")
        };
        if splices.windows(2).any(|pair| pair[0].range.end > pair[1].range.start) {
            return Err(refusal());
        }
        let is_crlf = self.text.matches("\r\n").count() * 2 > self.text.matches('\n').count();
        let (mut text, mut reversal) = (self.text.clone(), Vec::new());
        for splice in splices.into_iter().rev() {
            let put = if is_crlf { splice.text.replace('\n', "\r\n") } else { splice.text };
            let start = splice.range.start;
            reversal.push(Splice::new(start..start + put.len(), &text[splice.range.clone()]));
            text.replace_range(splice.range, &put);
        }
        let rest = |value: &Value| {
            let mut rest = value.clone();
            edits.iter().for_each(|edit| edit.place.clear(&mut rest));
            rest
        };
        let is_right = |value: &Value| {
            edits.iter().all(|edit| *edit.place.find(value) == edit.after)
                && rest(value) == rest(&self.value)
        };
        self.value = self.parse(&text).ok().filter(is_right).ok_or_else(refusal)?;
        self.text = text;
        self.reversal.extend(reversal);
        Ok(())
    }

    fn splices(&self, edits: &[Edit]) -> Result<Vec<Splice>, Flaw> {
        let (text, syntax) = (&self.text, self.syntax(&self.text));
        let is_tree = matches!(syntax, Format::Kubeconfig | Format::Yaml | Format::Json);
        let root = is_tree.then(|| yaml::parse(text)).transpose()?.unwrap_or_default();
        let mut splices = Vec::new();
        for Edit { place, after, .. } in edits {
            splices.extend(match syntax {
                Format::Kubeconfig | Format::Yaml | Format::Json => {
                    yaml_edit::set(text, &root, place, after, syntax == Format::Json)
                }
                Format::Hcl => hcl::set(text, place, after)?,
                Format::Git => ini::set(text, Dialect::Git, place, after)?,
                Format::Aws => ini::set(text, Dialect::Aws, place, after)?,
                Format::Link => vec![Splice::new(0..text.len(), after.as_str().unwrap_or(""))],
            });
        }
        Ok(splices)
    }

    fn parse(&self, text: &str) -> Result<Value, Flaw> {
        match self.syntax(text) {
            Format::Kubeconfig => yaml::kubeconfig(text),
            Format::Yaml => yaml::parse(text).map(|root| root.value),
            Format::Json => json_object(text),
            Format::Hcl => hcl::parse(text),
            Format::Git => ini::parse(text, Dialect::Git),
            Format::Aws => ini::parse(text, Dialect::Aws),
            Format::Link => Ok(Some(text).filter(|text| !text.is_empty()).into()),
        }
    }

    fn syntax(&self, text: &str) -> Format {
        match self.format {
            Format::Hcl if text.trim_start().starts_with('{') => Format::Json,
            format => format,
        }
    }

    fn error(&self, Flaw(at, cause): Flaw) -> Error {
        let line = self.text.bytes().take(at).filter(|byte| *byte == b'\n').count() + 1;
        Error::config(format!("{}:{line}: {cause}", self.path.display()))
            .hint("correct that line; the file has not been touched")
    }

    fn io_error(&self, action: &str, error: &std::io::Error) -> Error {
        Error::io(action, &self.target, error).hint("check its folder's owner, mode and free space")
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
        let gap = if to.is_empty() || to.ends_with('\n') { "" } else { "\n" };
        Self::insert(to.len(), format!("{gap}{lines}\n"))
    }

    /// Removes a range, and its lines if nothing else is on them.
    fn remove(text: &str, range: Range<usize>) -> Self {
        let (start, end) = (line_start(text, range.start), line_end(text, range.end));
        if !(text[start..range.start].trim().is_empty() && text[range.end..end].trim().is_empty()) {
            return Self::new(range, "");
        }
        Self::new(start..text[end..].find('\n').map_or(text.len(), |at| end + at + 1), "")
    }
}

pub(crate) fn to_yaml(document: &Value) -> String {
    yaml_edit::block(document, 0) + "\n"
}

fn read(target: &Path, format: Format) -> Result<Option<Vec<u8>>> {
    match format {
        Format::Link => {
            Ok(fs::read_link(target).ok().map(|to| to.into_os_string().into_encoded_bytes()))
        }
        _ => os::read_bytes(target),
    }
}

fn json_object(text: &str) -> Result<Value, Flaw> {
    if text.trim().is_empty() {
        return Ok(Value::Null);
    }
    let value: Value = serde_json::from_str(text).map_err(|error| {
        let lines = text.split_inclusive('\n').take(error.line().saturating_sub(1));
        Flaw(lines.map(str::len).sum(), format!("it is not JSON: {error}"))
    })?;
    if value.is_object() { Ok(value) } else { Err(Flaw(0, "it is not a JSON object".into())) }
}

fn line_start(text: &str, at: usize) -> usize {
    text[..at].rfind('\n').map_or(0, |found| found + 1)
}

/// Before the line ending.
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
