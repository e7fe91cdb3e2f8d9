//! The credentials of one config. Each is built when it is first needed, so a hit pays only for
//! its own chain, and a mistake in one credential does not stop the others.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use toml::de::DeTable;

use super::sections::Members;
use super::suggestions::Suggestions;
use super::table::Found;
use super::{Document, Item, Key, Shape, SharedInputs, Table, include, table};
use crate::definition::Behaviour;
use crate::engine::withheld::LENDER;
use crate::policy::{Lead, Policy};
use crate::{Definition, Digest, Environment, Error, Hasher, Registry, Result, text};

/// The most credentials in one chain of parents.
pub const MAX_DEPTH: usize = 16;

/// The settings that say when to serve and refresh. They do not decide who you are, so no cache key has them.
pub const POLICY_KEYS: &[Key] = &[
    Key::new(
        "refresh_before",
        Shape::Either(&[Shape::Duration, Shape::Pattern(r"^ *[0-9.]+ *% *$")]),
        "How long before expiry to refresh: a duration, or a share of the life such as 20%.",
    ),
    Key::new(
        "min_ttl",
        Shape::Duration,
        "The minimum time that the credential must have left when it is served.",
    ),
    Key::new(
        "check_every",
        Shape::Either(&[Shape::Duration, Shape::OneOf(&["never"])]),
        "How often to ask the issuer whether it still works, or never. Default: 5m.",
    ),
    Key::new(
        "confirm",
        Shape::Duration,
        "Serve it and its children only for this long after a person has agreed.",
    ),
];

const SOURCE_KEY: &[Key] = &[Key::new("source", Shape::Text, "Where the credential comes from.")];

/// A parsed config.
pub struct Catalog<'d> {
    pub document: &'d Arc<Document>,
    /// With the included files merged in.
    pub(super) root: DeTable<'d>,
    pub(super) members: Members,
    registry: &'static Registry,
    pub(super) env: &'d dyn Environment,
    /// The credentials that have been read, each with the length of its chain.
    pub(super) built: RefCell<BTreeMap<String, (Arc<Definition>, usize)>>,
    /// The credentials that are being read, outermost first.
    building: RefCell<Vec<String>>,
    /// The credentials that no search for an implied one has read yet, last first.
    unread: RefCell<Option<Vec<String>>>,
    /// Whether any credential has a `source`.
    has_complete: OnceCell<bool>,
    suggestions: Suggestions,
    pub shared: SharedInputs,
}

impl<'d> Catalog<'d> {
    /// Parses a config and the files that it includes. No credential is read yet.
    pub fn parse(
        document: &'d Arc<Document>,
        registry: &'static Registry,
        env: &'d dyn Environment,
    ) -> Result<Self> {
        let root = include::merged(document, document.parse()?, env)?;
        Ok(Self {
            document,
            root,
            members: Members::default(),
            registry,
            env,
            built: RefCell::default(),
            building: RefCell::default(),
            unread: RefCell::default(),
            has_complete: OnceCell::new(),
            suggestions: Suggestions::default(),
            shared: SharedInputs::default(),
        })
    }

    /// Drops the credentials, which wipes their secrets, but does not free the parsed TOML. That
    /// takes many small steps, which a process that is about to exit can skip.
    pub fn drop_before_exit(self) {
        std::mem::forget(self.root);
    }

    /// The top-level table.
    pub fn root(&self) -> Table<'_> {
        Table {
            catalog: self,
            entries: &self.root,
            span: 0..0,
            found: Rc::default(),
            read: RefCell::default(),
        }
    }

    /// Reads a credential and its parents.
    pub fn credential(&self, name: &str) -> Result<Arc<Definition>> {
        if let Some(implied) = self.implied(name) {
            return Ok(implied);
        }
        self.build(name, &|message| self.unplaced(message))
    }

    /// The credential with this name that a source derives, if any does. To find out, this may
    /// read all credentials.
    pub fn implied(&self, name: &str) -> Option<Arc<Definition>> {
        if !name.contains(':') || self.has(name) {
            return None;
        }
        if let Some(login) = name.strip_suffix(Definition::CHILD_SUFFIX) {
            return (self.registry.child_login)(&self.definition(login)?);
        }
        let find = || Some(Arc::clone(&self.built.borrow().get(name)?.0));
        // Each search goes on where the last one has stopped.
        let mut unread = self.unread.borrow_mut();
        loop {
            if let Some(found) = find() {
                return Some(found);
            }
            let all = || self.names("credential").into_iter().rev().map(str::to_owned).collect();
            let _ = self.build(&unread.get_or_insert_with(all).pop()?, &Error::config);
        }
    }

    /// A credential, implied or not, if there is one of this name and it can be read.
    pub fn definition(&self, name: &str) -> Option<Arc<Definition>> {
        if self.has(name) { self.credential(name).ok() } else { self.implied(name) }
    }

    /// The table `[section.name]`, where `what` says in words what it is.
    pub fn named(&self, section: &str, name: &str, what: &str) -> Result<Table<'_>> {
        self.find(section, name, what, &|message| self.unplaced(message))
    }

    /// Reads a credential. `error_at` makes an error that points at whatever named it.
    pub(super) fn build(
        &self,
        name: &str,
        error_at: &dyn Fn(String) -> Error,
    ) -> Result<Arc<Definition>> {
        if let Some((definition, _)) = self.built.borrow().get(name) {
            return Ok(Arc::clone(definition));
        }
        let too_deep = || {
            error_at(format!("the chain is longer than the limit of {MAX_DEPTH} credentials"))
                .hint("shorten the chain of parents")
        };
        let building = self.building.borrow().clone();
        if let Some(start) = building.iter().position(|other| other == name) {
            let cycle = format!(
                "these credentials form a cycle: {} -> {name}",
                building[start..].join(" -> ")
            );
            return Err(error_at(cycle).hint("one of them must take its input from elsewhere"));
        }
        if building.len() >= MAX_DEPTH {
            return Err(too_deep());
        }
        let table = self.find("credential", name, "credential", error_at)?;

        self.building.borrow_mut().push(name.to_owned());
        let definition = self
            .define(name, &table)
            .map_err(|error| self.note_files(&table, error.about(name), name));
        self.building.borrow_mut().pop();
        let definition = Arc::new(definition?);

        let mut built = self.built.borrow_mut();
        let depth = 1 + definition
            .parents()
            .filter_map(|parent| Some(built.get(&parent.name)?.1))
            .max()
            .unwrap_or(0);
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        built.insert(name.to_owned(), (Arc::clone(&definition), depth));
        Ok(definition)
    }

    /// Adds to a credential's own error that its table is merged from several files, if it is.
    fn note_files(&self, table: &Table, error: Error, name: &str) -> Error {
        let mut files = Vec::from_iter(
            table.entries.values().map(|setting| self.document.file_at(setting.span().start).path),
        );
        files.sort();
        files.dedup();
        if files.len() < 2 || error.credential.as_deref() != Some(name) {
            return error;
        }
        let files =
            Vec::from_iter(files.iter().map(|path| path.display().to_string())).join(" and ");
        let before = error.hint.as_ref().map(|hint| format!("{hint}; ")).unwrap_or_default();
        error.hint(format!("{before}its settings are merged from {files}, so rename one table if they are two credentials"))
    }

    fn define(&self, name: &str, table: &Table) -> Result<Definition> {
        let names: Vec<_> = self.registry.sources.iter().map(|kind| kind.name()).collect();
        let source = table.require("source").map_err(|error| {
            let has_others =
                *self.has_complete.get_or_init(|| self.complete_credentials().next().is_some());
            if !has_others || (self.document.files().len() == 1 && !self.has_families()) {
                return error.hint(text::suggest("", names.iter().copied()));
            }
            let like = self.suggestions.hint("complete", name, || self.complete_credentials().collect());
            error.hint(format!("add `source`, or give the table the exact name of the credential that it overrides; {like}"))
        })?;
        let source = source.one_of(&names)?;
        let kind = self.registry.sources.iter().find(|kind| kind.name() == source);
        let kind = kind.expect("the name comes from this list");
        let for_consumers = self.registry.consumer_keys;
        table.allow(&[&[SOURCE_KEY, POLICY_KEYS, for_consumers], kind.keys()].concat())?;
        for key in for_consumers {
            // The consumer reads it, so it is not unused.
            table.get(key.name);
        }
        let policy = policy(table)?;
        let Behaviour { source, renew, check } = kind.read(table)?;
        table.finish()?;
        let settings = digest(name, table, for_consumers);
        let Found { values, paths, mut origins, .. } = table.found.take();
        origins.settings = table.entries.values().map(|setting| setting.span().start).collect();
        Ok(Definition {
            name: name.to_owned(),
            kind: kind.name(),
            source,
            is_implied: false,
            is_guarded: policy.confirm.is_some() || Definition::has_guarded_parent(&values),
            renew,
            check,
            has_revokers: !kind.revokers().is_empty(),
            policy,
            settings,
            values,
            paths,
            origins,
            document: Arc::clone(self.document),
        })
    }

    fn find(
        &self,
        section: &str,
        name: &str,
        what: &str,
        error_at: &dyn Fn(String) -> Error,
    ) -> Result<Table<'_>> {
        self.root().optional(section, Item::table)?;
        let Some(entry) = self.lookup(section, name)? else {
            let hint = if self.root.is_empty() && self.env.is_set(LENDER) {
                "a borrower has no config, so run this beside the lender".to_owned()
            } else if self.root.is_empty() {
                format!(
                    "that file is missing or empty: add [{section}.{name}] to it, or name your config with --config"
                )
            } else if self.is_empty(section) {
                format!("add [{section}.{name}] to the config")
            } else {
                self.suggestions.hint(section, name, || self.names(section))
            };
            return Err(error_at(format!("unknown {what} `{name}`")).hint(hint));
        };
        // A credential's errors are given its name anyway.
        let member = (entry.is_member && section != "credential").then(|| name.to_owned());
        let found = Rc::new(RefCell::new(Found { member, ..Found::default() }));
        let misshapen =
            || self.document.error(&entry.value.span(), format!("`{name}` must be a table"));
        let entries = entry.value.get_ref().as_table().ok_or_else(misshapen)?;
        Ok(Table {
            catalog: self,
            entries,
            span: entry.value.span(),
            found,
            read: RefCell::default(),
        })
    }

    fn unplaced(&self, message: String) -> Error {
        Error::config(format!("{}: {message}", self.document.path.display()))
    }
}

fn policy(table: &Table) -> Result<Policy> {
    let lead = |item: &Item| match item.as_str().and_then(|text| text.trim().strip_suffix('%')) {
        None => item.duration().map(Lead::Time),
        Some(percent) => match percent.trim().parse::<f64>() {
            Ok(percent @ 0.0..=100.0) => Ok(Lead::Share(percent / 100.0)),
            _ => Err(item.expected("a share from 0% to 100%, or a duration")),
        },
    };
    let period = |item: &Item| {
        if item.as_str() == Some("never") { Ok(None) } else { item.duration().map(Some) }
    };
    Ok(Policy {
        refresh_before: table.optional("refresh_before", lead)?,
        min_ttl: table.optional("min_ttl", Item::duration)?.unwrap_or_default(),
        check_every: table
            .optional("check_every", period)?
            .unwrap_or(Policy::default().check_every),
        confirm: table.optional("confirm", Item::ttl)?,
    })
}

impl Table<'_> {
    /// A digest of its settings, however they are laid out.
    pub fn digest(&self) -> Digest {
        digest("", self, &[])
    }
}

fn digest(name: &str, table: &Table, for_consumers: &[Key]) -> Digest {
    let mut hasher = Hasher::default();
    hasher.add(name);
    for (key, value) in table.entries {
        if !POLICY_KEYS.iter().chain(for_consumers).any(|other| other.name == key.get_ref()) {
            hasher.add(key.get_ref().as_bytes());
            table::hash(value.get_ref(), &mut hasher);
        }
    }
    for path in &table.found.borrow().paths {
        hasher.add(path.as_os_str().as_encoded_bytes());
    }
    hasher.finish()
}
