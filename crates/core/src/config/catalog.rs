//! The credentials of one config. Each is built when it is first needed, so a hit pays only for
//! its own chain, and a mistake in one credential does not stop the others.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use toml::de::DeTable;

use super::table::Found;
use super::{Document, Item, Key, Shape, SourceKind, Table, table};
use crate::policy::{Lead, Policy};
use crate::{Definition, Digest, Error, Hasher, Result, text};

/// The most links in one chain.
pub const MAX_DEPTH: usize = 16;

/// These say when to refresh, not who you are, so they are left out of the cache key.
pub const POLICY_KEYS: &[Key] = &[
    Key::new(
        "refresh_before",
        Shape::Either(&[Shape::Duration, Shape::Pattern(r"^ *[0-9.]+ *% *$")]),
        "How long before expiry to refresh, or a share of the life such as 20%.",
    ),
    Key::new("min_ttl", Shape::Duration, "The least life that a served credential must have left."),
    Key::new(
        "check_every",
        Shape::Either(&[Shape::Duration, Shape::OneOf(&["never"])]),
        "How often to ask the issuer whether it still works, or never. Default: 5m.",
    ),
];

const SOURCE_KEY: &[Key] = &[Key::new("source", Shape::Text, "Where the credential comes from.")];

pub struct Catalog<'d> {
    pub document: &'d Arc<Document>,
    root: DeTable<'d>,
    kinds: &'static [SourceKind],
    /// With the length of each one's chain.
    built: RefCell<BTreeMap<String, (Arc<Definition>, usize)>>,
    building: RefCell<Vec<String>>,
}

impl<'d> Catalog<'d> {
    pub fn parse(document: &'d Arc<Document>, kinds: &'static [SourceKind]) -> Result<Self> {
        // Only the message is used: the error's own rendering quotes the line.
        let root = DeTable::parse(&document.text).map_err(|error| {
            document
                .error(&error.span().unwrap_or_default(), error.message())
                .hint("the config must be valid TOML")
        })?;
        Ok(Self {
            document,
            root: root.into_inner(),
            kinds,
            built: RefCell::default(),
            building: RefCell::default(),
        })
    }

    pub fn root(&self) -> Table<'_> {
        Table {
            catalog: self,
            entries: &self.root,
            span: 0..0,
            found: Rc::default(),
            read: RefCell::default(),
        }
    }

    /// The names in a section such as `credential` or `env`.
    pub fn names(&self, section: &str) -> Vec<&str> {
        self.section(section)
            .into_iter()
            .flat_map(DeTable::keys)
            .map(|key| key.get_ref().as_ref())
            .collect()
    }

    pub fn has(&self, name: &str) -> bool {
        self.section("credential").is_some_and(|credentials| credentials.contains_key(name))
    }

    pub fn credential(&self, name: &str) -> Result<Arc<Definition>> {
        self.build(name, &|message| self.unplaced(message))
    }

    /// The table `[section.name]`, where `what` says in words what it is.
    pub fn named(&self, section: &str, name: &str, what: &str) -> Result<Table<'_>> {
        self.find(section, name, what, &|message| self.unplaced(message))
    }

    /// `blame` makes an error that points at whatever named the credential.
    pub(super) fn build(
        &self,
        name: &str,
        blame: &dyn Fn(String) -> Error,
    ) -> Result<Arc<Definition>> {
        if let Some((definition, _)) = self.built.borrow().get(name) {
            return Ok(Arc::clone(definition));
        }
        let too_deep =
            || blame(format!("the chain is longer than the limit of {MAX_DEPTH} credentials"));
        let building = self.building.borrow().clone();
        if let Some(start) = building.iter().position(|other| other == name) {
            let cycle = format!(
                "these credentials form a cycle: {} -> {name}",
                building[start..].join(" -> ")
            );
            return Err(blame(cycle).hint("one of them must take its input from elsewhere"));
        }
        if building.len() >= MAX_DEPTH {
            return Err(too_deep());
        }
        let table = self.find("credential", name, "credential", blame)?;

        self.building.borrow_mut().push(name.to_owned());
        let definition = self.define(name, &table).map_err(|error| error.about(name));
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

    fn define(&self, name: &str, table: &Table) -> Result<Definition> {
        let names: Vec<_> = self.kinds.iter().map(|kind| kind.name).collect();
        let source = table
            .require("source")
            .map_err(|error| error.hint(text::suggest("", names.iter().copied())))?;
        let source = source.one_of(&names)?;
        let kind = self
            .kinds
            .iter()
            .find(|kind| kind.name == source)
            .expect("the name comes from this list");
        table.allow(&[&[SOURCE_KEY, POLICY_KEYS], kind.keys].concat())?;
        let (policy, source) = (policy(table)?, (kind.build)(table)?);
        table.finish()?;
        let settings = digest(name, table);
        let Found { values, paths } = table.found.take();
        Ok(Definition {
            name: name.to_owned(),
            kind: kind.name,
            source,
            policy,
            settings,
            values,
            paths,
            document: Arc::clone(self.document),
        })
    }

    fn find(
        &self,
        section: &str,
        name: &str,
        what: &str,
        blame: &dyn Fn(String) -> Error,
    ) -> Result<Table<'_>> {
        let item =
            self.root().optional(section, Item::table)?.and_then(|section| section.get(name));
        let unknown = || {
            let hint = match self.names(section) {
                names if names.is_empty() => format!("add [{section}.{name}] to the config"),
                names => text::suggest(name, names),
            };
            blame(format!("unknown {what} `{name}`")).hint(hint)
        };
        item.ok_or_else(unknown)?.table()
    }

    fn section(&self, section: &str) -> Option<&DeTable<'d>> {
        self.root.get(section)?.get_ref().as_table()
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
    })
}

fn digest(name: &str, table: &Table) -> Digest {
    let mut hasher = Hasher::default();
    hasher.add(name);
    for (key, value) in table.entries {
        if !POLICY_KEYS.iter().any(|policy| policy.name == key.get_ref()) {
            hasher.add(key.get_ref().as_bytes());
            table::hash(value.get_ref(), &mut hasher);
        }
    }
    table
        .found
        .borrow()
        .paths
        .iter()
        .for_each(|path| hasher.add(path.as_os_str().as_encoded_bytes()));
    hasher.finish()
}
