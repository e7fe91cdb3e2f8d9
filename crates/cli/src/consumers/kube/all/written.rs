//! What earlier runs of `setup kube --all` have written, by the journal.

use std::collections::BTreeSet;

use freshcred_core::Result;
use freshcred_dotfile::{Edit, KeyPath};
use serde_json::Value;

use super::SUBJECT;
use crate::consumers::consumer::Consumer as _;
use crate::consumers::kube::Kube;
use crate::consumers::kube::kubeconfig::Kubeconfigs;
use crate::install::Journal;

/// Newest first.
pub(super) struct Written(Vec<Edit>);

impl Written {
    pub(super) fn read(files: &Kubeconfigs) -> Result<Self> {
        let mut records = Journal::open(false)?.records;
        records.retain(|record| {
            record.subject.consumer == Kube::NAME
                && record.subject.name.as_deref() == Some(SUBJECT)
                && files.0.iter().any(|file| file.target == record.file)
        });
        Ok(Self(records.into_iter().flat_map(|record| record.edits).rev().collect()))
    }

    /// The name of every entry that they have made.
    pub(super) fn names(&self) -> BTreeSet<&str> {
        self.0.iter().filter_map(|edit| edit.after["name"].as_str()).collect()
    }

    /// Whether they have made this entry, and have not removed it since.
    pub(super) fn has_made(&self, entry: &KeyPath) -> bool {
        self.0.iter().find(|edit| edit.place == *entry).is_some_and(|edit| !edit.after.is_null())
    }

    /// The last value that they gave one setting of a cluster or a context, or else null.
    pub(super) fn setting(&self, entry: &KeyPath, kind: &str, key: &str) -> &Value {
        let place = entry.key(kind).key(key);
        for edit in &self.0 {
            if edit.place == place {
                return &edit.after;
            }
            if edit.place == *entry {
                return &edit.after[kind][key];
            }
        }
        &Value::Null
    }
}
