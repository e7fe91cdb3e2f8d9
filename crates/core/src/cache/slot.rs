//! Where things are in the cache. Users' names become paths here and nowhere else.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Digest, text};

/// A separate part of the cache.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Scope(String);

/// The place of one identity: `SCOPE/NAME/KEY`, to which each of its files adds an ending.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Slot(String);

/// What a listing found of one slot.
#[derive(Debug, Default)]
pub struct Files {
    pub slot: Slot,
    pub records: Vec<Digest>,
    /// Paths of temporary files.
    pub leftovers: Vec<String>,
}

impl Scope {
    pub fn named(name: &str) -> Self {
        Self(component(name))
    }

    /// Notes that hold across all scopes. No user's scope has this name, since `@` is escaped.
    pub(crate) fn shared() -> Self {
        Self("@shared".to_owned())
    }

    pub(crate) fn runs() -> Self {
        Self("@runs".to_owned())
    }

    /// The scope of one `exec --revoke`. Its name alone says so, even after a crash.
    pub(crate) fn private(run: &Digest) -> Self {
        Self(format!("exec-{run}"))
    }

    pub(crate) fn is_private(&self) -> bool {
        self.0.strip_prefix("exec-").and_then(Digest::parse).is_some()
    }

    pub(super) fn from_folder(folder: String) -> Option<Self> {
        (!folder.starts_with('@')).then_some(Self(folder))
    }

    pub fn path(&self) -> &str {
        &self.0
    }

    pub fn slot(&self, name: &str, key: &Digest) -> Slot {
        Slot(format!("{}/{key}", self.folder(name)))
    }

    pub(crate) fn folder(&self, name: &str) -> String {
        format!("{}/{}", self.0, component(name))
    }
}

impl Default for Scope {
    fn default() -> Self {
        Self::named("default")
    }
}

impl Slot {
    /// What is put in from outside has one place, whichever credential and scope read it.
    pub(crate) fn of_deposit(name: &str) -> Self {
        Scope::default().slot(name, &Digest::of(&[name]))
    }

    pub(crate) fn of_run(id: &Digest) -> Self {
        Scope::runs().slot("exec", id)
    }

    /// The credential's name, escaped.
    pub(crate) fn name(&self) -> &str {
        self.folder().rsplit_once('/').map_or("", |(_, name)| name)
    }

    pub fn entry(&self) -> String {
        format!("{}.entry", self.0)
    }

    pub fn lock(&self) -> String {
        format!("{}.lock", self.0)
    }

    pub fn callers(&self) -> String {
        format!("{}.callers", self.0)
    }

    pub fn record(&self, id: &Digest) -> String {
        format!("{}.{id}.record", self.0)
    }

    pub fn file(&self, ending: &str) -> String {
        format!("{}.{ending}", self.0)
    }

    pub fn folder(&self) -> &str {
        self.0.rsplit_once('/').map_or("", |(folder, _)| folder)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Files {
    pub(crate) fn group(folder: &str, names: Vec<String>) -> Vec<Self> {
        let mut slots = BTreeMap::<Digest, Self>::new();
        for name in names {
            let Some((key, ending)) = name.split_once('.') else { continue };
            let Some(key) = Digest::parse(key) else { continue };
            let files = slots.entry(key).or_insert_with_key(|key| Self {
                slot: Slot(format!("{folder}/{key}")),
                ..Self::default()
            });
            files.records.extend(ending.strip_suffix(".record").and_then(Digest::parse));
            if ending.ends_with(".tmp") {
                files.leftovers.push(format!("{folder}/{name}"));
            }
        }
        slots.into_values().collect()
    }
}

/// Capitals are escaped too, so that two names never meet on a file system that ignores case.
fn component(name: &str) -> String {
    let escaped =
        text::escape(name, |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_'));
    if (1..=100).contains(&escaped.len()) {
        escaped
    } else {
        format!("{escaped:.60}~{}", Digest::of(&[name]))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_two_names_get_two_plain_folders(a in ".{0,150}", b in "[./aA@]{0,3}") {
            let (first, second) = (component(&a), component(&b));
            prop_assert_eq!(a == b, first.eq_ignore_ascii_case(&second));
            for folder in [first, second] {
                prop_assert!((1..=100).contains(&folder.len()) && !folder.contains(['/', '\\', '.', ':', '@']));
            }
        }
    }
}
