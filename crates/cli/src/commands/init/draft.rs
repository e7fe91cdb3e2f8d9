//! The config that is to be written, and its TOML.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use freshcred_core::config::{Catalog, Document, SharedInputs};
use freshcred_core::{Error, PathSearch, Result, text};
use freshcred_net::http::Address;
use toml_writer::{ToTomlKey as _, ToTomlValue as _, TomlStringBuilder};

use crate::app::{config, from_user};
use crate::commands::sections::{SECTIONS, check_catalog};
use crate::install::paths;

/// A credential that has no final name yet.
#[derive(Clone)]
pub(super) struct Credential {
    name: String,
    /// Each is a line of TOML.
    settings: Vec<String>,
    /// The setting that names its parent, and that parent.
    parent: Option<(&'static str, Box<Self>)>,
    /// The folder in which the plugin kept this login. People set two different folders to log in
    /// to one provider as two users, so such credentials are not merged.
    pub(super) session_folder: Option<String>,
}

impl Credential {
    /// What cannot stand in a bare key is left out of `name`.
    pub(super) fn new(name: &str, source: &str) -> Self {
        let words = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
        let mut credential =
            Self { name, settings: Vec::new(), parent: None, session_folder: None };
        credential.set("source", source);
        credential
    }

    pub(super) fn set(&mut self, key: &str, text: &str) {
        self.settings.push(format!("{key} = {}", quoted(text)));
    }

    pub(super) fn set_numbers(&mut self, key: &str, numbers: &[u16]) {
        self.settings.push(match numbers {
            [number] => format!("{key} = {number}"),
            _ => format!("{key} = {numbers:?}"),
        });
    }

    pub(super) fn set_list(&mut self, key: &str, texts: &[String]) {
        self.settings.push(format!("{key} = {}", list(texts)));
    }

    pub(super) fn set_in_table(&mut self, table: &str, key: &str, text: &str) {
        self.set(&format!("{table}.{}", key.to_toml_key()), text);
    }

    pub(super) fn set_path(&mut self, key: &str, path: &str) -> Result<()> {
        if !Path::new(path).is_absolute() && !Path::new(path).starts_with("~") {
            return Err(Error::config(format!("its `{key}` would be a relative path")));
        }
        self.set(key, &literal_path(path.as_ref())?);
        Ok(())
    }

    /// Fails for an address that holds a password, or to which freshcred would send nothing.
    pub(super) fn set_address(&mut self, key: &str, text: &str) -> Result<()> {
        let address = Address::parse(text)?;
        if address.as_str().starts_with("http:") && !address.is_loopback() {
            return Err(Error::config(format!("{address} has no TLS, so it needs `allow_http`")));
        }
        self.set(key, text.trim());
        Ok(())
    }

    pub(super) fn set_parent(&mut self, key: &'static str, parent: Self) {
        self.parent = Some((key, Box::new(parent)));
    }

    /// Checks it with the config's reader. The line number is removed from the error, since nobody
    /// sees this text. All checks pass the same `shared`, so that AWS's files are read once.
    pub(super) fn check(&self, shared: &SharedInputs) -> Result<()> {
        let mut alone = Draft { shared: shared.clone(), ..Draft::default() };
        alone.insert(self.clone());
        alone.read(Path::new("init"), |_| Ok(())).map_err(|error| {
            let place = error.message.strip_prefix("init:").and_then(|rest| rest.split_once(": "));
            Error::config(place.map_or(error.message.as_str(), |(_, cause)| cause))
        })
    }
}

#[derive(Default)]
pub(super) struct Draft {
    pub(super) includes: Vec<String>,
    tables: Vec<Table>,
    /// The position in `tables` of the credential with these settings and this session folder.
    positions: BTreeMap<(Vec<String>, Option<String>), usize>,
    names: BTreeSet<String>,
    /// For each name that was wanted twice, the last number that was added to it.
    numbers: BTreeMap<String, usize>,
    shared: SharedInputs,
    /// The credential for `helpers.vault`.
    pub(super) vault_helper: Option<String>,
}

struct Table {
    credential: Credential,
    parent: Option<String>,
    comments: Vec<String>,
}

impl Draft {
    /// Adds a credential and returns its final name. If an equal one is there already, that one is
    /// used.
    pub(super) fn add(&mut self, credential: Credential, comment: String) -> String {
        let table = self.insert(credential);
        table.comments.push(comment);
        table.credential.name.clone()
    }

    fn insert(&mut self, mut new: Credential) -> &mut Table {
        let parent = new.parent.take().map(|(key, parent)| {
            let name = self.insert(*parent).credential.name.clone();
            new.settings.insert(1, format!("{key} = {}", quoted(&name)));
            name
        });
        let identity = (new.settings.clone(), new.session_folder.clone());
        if let Some(index) = self.positions.get(&identity) {
            return &mut self.tables[*index];
        }
        let wanted = new.name.clone();
        while !self.names.insert(new.name.clone()) {
            let number = self.numbers.entry(wanted.clone()).or_insert(1);
            *number += 1;
            new.name = format!("{wanted}-{number}");
        }
        self.positions.insert(identity, self.tables.len());
        self.tables.push(Table { credential: new, parent, comments: Vec::new() });
        self.tables.last_mut().expect("it has just been added")
    }

    /// Takes out the credentials that match a pattern, and their children. Returns their names. No
    /// credential may be added afterwards.
    pub(super) fn leave_out(&mut self, patterns: &[String]) -> Result<BTreeSet<String>> {
        let names = || self.tables.iter().map(|table| table.credential.name.as_str());
        if let Some(unknown) =
            patterns.iter().find(|pattern| !names().any(|name| text::glob(pattern, name)))
        {
            return Err(Error::usage(format!("the config would have no credential `{unknown}`"))
                .hint(text::suggest(unknown, names())));
        }
        // A parent comes before its children.
        let mut gone = BTreeSet::new();
        self.tables.retain(|Table { credential, parent, .. }| {
            let goes = patterns.iter().any(|pattern| text::glob(pattern, &credential.name))
                || parent.as_ref().is_some_and(|parent| gone.contains(parent));
            !(goes && gone.insert(credential.name.clone()))
        });
        self.vault_helper.take_if(|name| gone.contains(name));
        Ok(gone)
    }

    pub(super) fn include(&mut self, path: &Path) -> Result<()> {
        let path = from_user(path)?;
        if !PathSearch::default().matching(&path)?.iter().any(|found| found.is_file()) {
            return Err(Error::config(format!("there is no file {}", path.display()))
                .hint("give --include a team's config, or a pattern such as 'team/*.toml'"));
        }
        self.includes.push(literal_path(&path)?);
        Ok(())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.includes.is_empty() && self.tables.is_empty()
    }

    pub(super) fn text(&self) -> String {
        let mut lines = vec![
            "# Written by `freshcred init`. After an edit, run `freshcred doctor`.".to_owned(),
        ];
        if !self.includes.is_empty() {
            lines.push("\n# These are read first. Whatever you add below wins over them.".into());
            lines.push(format!("include = {}", list(&self.includes)));
        }
        for Table { credential, comments, .. } in &self.tables {
            lines.push(String::new());
            lines.extend(comments.iter().map(|comment| format!("# {}", text::printable(comment))));
            lines.push(format!("[credential.{}]", credential.name));
            lines.extend(credential.settings.iter().cloned());
        }
        if let Some(name) = &self.vault_helper {
            lines.push(format!("\n[helpers]\nvault = [{}]", quoted(name)));
        }
        lines.join("\n") + "\n"
    }

    /// Checks all of it as if it stood at `path`, and then lets `work` look at it.
    pub(super) fn read<T>(&self, path: &Path, work: fn(&Catalog) -> Result<T>) -> Result<T> {
        let document = Arc::new(Document::new(path.to_owned(), self.text()));
        let mut catalog = config::parse(&document)?;
        catalog.shared = self.shared.clone();
        check_all(&catalog)?;
        work(&catalog)
    }
}

pub(super) fn check_all(catalog: &Catalog) -> Result<()> {
    catalog.root().allow(&[SECTIONS])?;
    check_catalog(catalog)
}

/// A TOML string on one line.
pub(super) fn quoted(text: &str) -> String {
    TomlStringBuilder::new(text).as_basic().to_toml_value()
}

pub(super) fn list(texts: &[String]) -> String {
    format!("[{}]", texts.iter().map(|text| quoted(text)).collect::<Vec<_>>().join(", "))
}

/// A path as text that the config's reader takes for this same path.
fn literal_path(path: &Path) -> Result<String> {
    let text = paths::path_text(path)?;
    if text.contains("${env:") {
        return Err(Error::config(format!("a config would take part of {text} for a variable"))
            .hint("use a path without `${env:`"));
    }
    Ok(text)
}
