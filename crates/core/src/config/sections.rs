//! The tables of a section by name, whether they are written out or are members of a `for_each`.

use std::cell::{Cell, OnceCell};
use std::collections::BTreeSet;

use elsa::FrozenMap;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::for_each::{self, Choice, Family};
use super::{Catalog, tree};
use crate::Result;

/// The sections whose tables have names.
const NAMED: [&str; 3] = ["credential", "env", "files"];

/// What has been worked out so far. Each array follows [`NAMED`].
pub(super) struct Members {
    /// The names of the tables that have a `for_each`.
    patterns: [OnceCell<Vec<String>>; 3],
    /// Every name, and the first mistake in a `for_each`.
    names: [OnceCell<(BTreeSet<String>, Result<()>)>; 3],
    tables: [FrozenMap<String, Box<Spanned<DeValue<'static>>>>; 3],
    budget: Cell<usize>,
}

impl Default for Members {
    fn default() -> Self {
        let (patterns, names, tables) = Default::default();
        Self { patterns, names, tables, budget: Cell::new(for_each::BUDGET) }
    }
}

impl Catalog<'_> {
    /// The names in a section such as `credential` or `env`. A broken `for_each` adds none.
    pub fn names(&self, section: &str) -> Vec<&str> {
        self.all_names(section).0.iter().map(String::as_str).collect()
    }

    /// Fails at the first `for_each` whose names cannot be made.
    pub fn check_names(&self) -> Result<()> {
        NAMED.into_iter().try_for_each(|section| self.all_names(section).1.clone())
    }

    /// Whether there is a credential with this name.
    pub fn has(&self, name: &str) -> bool {
        self.written("credential", name).is_some()
            || !matches!(self.family_of("credential", name), Ok(None))
    }

    /// What `[section.name]` holds. A table with a member's name is laid over that member.
    pub(super) fn lookup(&self, section: &str, name: &str) -> Result<Option<Entry<'_>>> {
        let (tables, written) = (&self.members.tables[index(section)], self.written(section, name));
        if let Some(value) = tables.get(name) {
            return Ok(Some(Entry { value, is_member: true }));
        }
        let Some((family, choice)) = self.family_of(section, name)? else {
            return Ok(written.map(|value| Entry { value, is_member: false }));
        };
        let mut member = family.member(name, &choice)?;
        if let Some(written) = written {
            let DeValue::Table(own) =
                tree::copy(written, 0, &mut |text, _| Ok(text.to_owned()))?.into_inner()
            else {
                return Ok(Some(Entry { value: written, is_member: false }));
            };
            tree::merge_named(section == "credential", &mut member, own);
        }
        let member = Spanned::new(family.position()..family.position(), DeValue::Table(member));
        Ok(Some(Entry { value: tables.insert(name.to_owned(), Box::new(member)), is_member: true }))
    }

    /// The `for_each` that makes this name. A broken one counts only if it may have made it.
    fn family_of(&self, section: &str, name: &str) -> Result<Option<(Family<'_>, Choice)>> {
        let mut found = None;
        for pattern in self.patterns(section).iter().filter(|own| for_each::may_match(own, name)) {
            let search = self.family(section, pattern).and_then(|own| Ok((own.find(name)?, own)));
            match search {
                Ok((Some(_), family)) if found.is_some() => return Err(family.made_twice(name)),
                Ok((Some(choice), family)) => found = Some((family, choice)),
                Ok((None, _)) => {}
                Err(_)
                    if self
                        .written(section, name)
                        .is_some_and(|own| own.get_ref().get("source").is_some()) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(found)
    }

    fn all_names(&self, section: &str) -> &(BTreeSet<String>, Result<()>) {
        self.members.names[index(section)].get_or_init(|| {
            let (mut names, mut mistake) = (BTreeSet::new(), Ok(()));
            for pattern in self.patterns(section) {
                let added = self.family(section, pattern).and_then(|family| {
                    let twice =
                        family.names()?.into_iter().filter_map(|name| names.replace(name)).min();
                    twice.map_or(Ok(()), |name| Err(family.made_twice(&name)))
                });
                mistake = mistake.and(added);
            }
            let written = self.section(section).into_iter().flat_map(DeTable::keys);
            let written = written.filter(|name| self.written(section, name.get_ref()).is_some());
            names.extend(written.map(|name| name.get_ref().to_string()));
            (names, mistake)
        })
    }

    fn patterns(&self, section: &str) -> &[String] {
        self.members.patterns[index(section)].get_or_init(|| {
            let tables = self.section(section).into_iter().flatten();
            let families = tables.filter(|(name, table)| {
                for_each::is_family(section, name.get_ref(), table.get_ref())
            });
            families.map(|(name, _)| name.get_ref().to_string()).collect()
        })
    }

    fn family<'a>(&'a self, section: &str, pattern: &'a str) -> Result<Family<'a>> {
        let table = self.section(section).and_then(|tables| tables.get(pattern));
        Family::read(self.document, pattern, table.expect("it is listed"), &self.members.budget)
    }

    /// A table that is written under this very name.
    fn written(&self, section: &str, name: &str) -> Option<&Spanned<DeValue<'_>>> {
        self.section(section)?
            .get(name)
            .filter(|own| !for_each::is_family(section, name, own.get_ref()))
    }

    fn section(&self, section: &str) -> Option<&DeTable<'_>> {
        self.root.get(section)?.get_ref().as_table()
    }
}

/// What a name stands for.
pub(super) struct Entry<'a> {
    pub(super) value: &'a Spanned<DeValue<'a>>,
    pub(super) is_member: bool,
}

fn index(section: &str) -> usize {
    NAMED.iter().position(|own| *own == section).expect("the section has named tables")
}
