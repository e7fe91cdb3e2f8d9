//! Where things are in the cache. Users' names become paths here and nowhere else.

use std::collections::BTreeMap;
use std::io;

use serde::{Deserialize, Serialize};

use super::keyed;
use super::storage::Storage;
use crate::{Digest, text};

/// A separate part of the cache.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Scope(String);

/// The place of one identity: `SCOPE/NAME/KEY`, to which each of its files adds an ending.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Slot(String);

/// The files of one slot, as a listing found them.
#[derive(Debug, Default)]
pub struct Files {
    pub slot: Slot,
    pub records: Vec<Digest>,
    /// Paths of temporary files.
    pub leftovers: Vec<String>,
    /// Paths of the entries and records that are encrypted with a key that this process lacks.
    pub undecryptable: Vec<String>,
}

impl Scope {
    /// Holds, for each credential, the servers at which its secrets have worked.
    pub(crate) const SERVERS: &str = "@servers";

    /// Holds an empty file for each imported login that the person has not logged out of.
    pub(super) const LOGINS: &str = "@logins";

    /// The scope that a user calls `name`.
    pub fn named(name: &str) -> Self {
        Self(component(name))
    }

    /// Holds the entries that all scopes share. No user's scope has this name, since `@` is escaped.
    pub(crate) fn shared() -> Self {
        Self("@shared".to_owned())
    }

    /// Holds a note for each running `exec`.
    pub(crate) fn runs() -> Self {
        Self("@runs".to_owned())
    }

    /// The scope of one `exec --revoke`. Its name shows that it is private, even after a crash.
    pub(crate) fn private(run: &Digest) -> Self {
        Self(format!("exec-{run}"))
    }

    pub fn is_private(&self) -> bool {
        self.run().is_some()
    }

    /// The slot of the run that this is the private scope of.
    pub(crate) fn run(&self) -> Option<Slot> {
        Some(Slot::of_run(&self.run_id()?))
    }

    /// The ID of the run that this is the private scope of.
    pub fn run_id(&self) -> Option<Digest> {
        Digest::parse(self.0.strip_prefix("exec-")?)
    }

    /// Every scope that holds credentials.
    pub fn all(storage: &dyn Storage) -> Vec<Self> {
        storage.list("").into_iter().filter(|name| !name.starts_with('@')).map(Self).collect()
    }

    /// The reverse of [`Self::path`].
    pub(crate) fn at(path: &str) -> Self {
        Self(path.to_owned())
    }

    /// The scope that a slot is in.
    pub(crate) fn of(slot: &Slot) -> Self {
        Self::at(slot.0.split('/').next().unwrap_or_default())
    }

    /// The name that the user gave it. Of a very long one, only the start and a digest are known.
    pub fn name(&self) -> String {
        unescaped(&self.0)
    }

    /// Its folder in the cache.
    pub fn path(&self) -> &str {
        &self.0
    }

    pub(crate) fn slot(&self, name: &str, key: &Digest) -> Slot {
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
    /// The slot of an imported credential, which is the same for every reader and scope.
    pub(crate) fn of_import(name: &str) -> Self {
        Scope::default().slot(name, &Digest::of(&[name]))
    }

    pub(crate) fn of_run(id: &Digest) -> Self {
        Scope::runs().slot("exec", id)
    }

    /// The credential's name. Of a very long one, only the start and a digest are known.
    pub(crate) fn name(&self) -> String {
        unescaped(self.folder().rsplit_once('/').map_or("", |(_, name)| name))
    }

    pub(crate) fn entry(&self) -> String {
        format!("{}.entry", self.0)
    }

    /// The file that shows that an imported login was here, even after its entry is lost.
    pub(crate) fn login_marker(&self) -> String {
        format!("{}/{}", Scope::LOGINS, Digest::of(&[&self.0]))
    }

    pub(crate) fn lock(&self) -> String {
        format!("{}.lock", self.0)
    }

    pub(crate) fn callers(&self) -> String {
        format!("{}.callers", self.0)
    }

    pub(crate) fn record(&self, id: &Digest) -> String {
        format!("{}.{id}.record", self.0)
    }

    pub(crate) fn file(&self, ending: &str) -> String {
        format!("{}.{ending}", self.0)
    }

    pub(crate) fn folder(&self) -> &str {
        self.0.rsplit_once('/').map_or("", |(folder, _)| folder)
    }
}

impl Files {
    /// Lists one slot.
    pub(super) fn of(storage: &dyn Storage, slot: &Slot) -> Self {
        let found =
            Self::in_folder(storage, slot.folder()).into_iter().find(|own| own.slot == *slot);
        found.unwrap_or_else(|| Self { slot: slot.clone(), ..Self::default() })
    }

    /// Lists every slot that can hold a secret.
    pub(super) fn all(storage: &dyn Storage) -> impl Iterator<Item = Self> {
        let scopes = Scope::all(storage).into_iter().chain([Scope::shared()]);
        scopes.flat_map(|scope| Self::in_scope(storage, &scope))
    }

    /// Calls `rewrite` for the path of each entry and record that `is_due`, under its lock, and removes
    /// temporary files. Returns false if a slot was busy, and so is left for the next call: its holder may be
    /// waiting for a person, or for this very process.
    pub(super) fn rewrite_all(
        storage: &dyn Storage,
        is_due: impl Fn(&str) -> bool,
        rewrite: impl Fn(&str) -> io::Result<()>,
    ) -> io::Result<bool> {
        let mut is_complete = true;
        let has_work = |files: &Self| {
            !files.leftovers.is_empty() || files.documents().iter().any(|path| is_due(path))
        };
        for slot in Self::all(storage).filter(has_work).map(|files| files.slot) {
            let Some(_lock) = storage.try_lock(&slot.lock())? else {
                is_complete = false;
                continue;
            };
            // Listed again, since the last holder may have added a record.
            let files = Self::of(storage, &slot);
            files.leftovers.iter().try_for_each(|path| storage.remove(path))?;
            files
                .documents()
                .iter()
                .filter(|path| is_due(path))
                .try_for_each(|path| rewrite(path))?;
        }
        Ok(is_complete)
    }

    /// The paths of the slot's records and of its entry.
    pub(super) fn documents(&self) -> Vec<String> {
        self.records.iter().map(|id| self.slot.record(id)).chain([self.slot.entry()]).collect()
    }

    /// Lists the slots of every name in a scope.
    pub(super) fn in_scope(storage: &dyn Storage, scope: &Scope) -> Vec<Self> {
        let names = storage.list(scope.path()).into_iter();
        names
            .flat_map(|name| Self::in_folder(storage, &format!("{}/{name}", scope.path())))
            .collect()
    }

    /// Lists the slots of one name.
    pub(super) fn in_folder(storage: &dyn Storage, folder: &str) -> Vec<Self> {
        let mut slots = BTreeMap::<Digest, Self>::new();
        for name in storage.list(folder) {
            let Some((key, ending)) = name.split_once('.') else { continue };
            let Some(key) = Digest::parse(key) else { continue };
            let files = slots.entry(key).or_insert_with_key(|key| Self {
                slot: Slot(format!("{folder}/{key}")),
                ..Self::default()
            });
            files.records.extend(ending.strip_suffix(".record").and_then(Digest::parse));
            if ending.ends_with(".tmp") {
                files.leftovers.push(format!("{folder}/{name}"));
            } else if keyed::split(&name).is_some() {
                files.undecryptable.push(format!("{folder}/{name}"));
            }
        }
        slots.into_values().collect()
    }
}

/// Turns a name into a folder's name. Capitals are escaped too, since some file systems ignore case.
fn component(name: &str) -> String {
    let escaped =
        text::escape(name, |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_'));
    if (1..=100).contains(&escaped.len()) {
        escaped
    } else {
        format!("{escaped:.60}~{}", Digest::of(&[name]))
    }
}

/// The reverse of [`component`].
fn unescaped(component: &str) -> String {
    let mut parts = component.split('%');
    let mut name = parts.next().unwrap_or_default().as_bytes().to_vec();
    for part in parts {
        let (code, rest) = part.split_at_checked(2).unwrap_or(("", part));
        name.extend(u8::from_str_radix(code, 16));
        name.extend(rest.bytes());
    }
    String::from_utf8_lossy(&name).into_owned()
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
