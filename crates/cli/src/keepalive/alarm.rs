//! When something that is kept current must be looked at again.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use freshcred_core::engine::Served;
use freshcred_core::{Timestamp, Value, os};

/// How often clocks and input files are looked at. A longer sleep would overrun after a suspend.
pub(crate) const TICK: Duration = Duration::from_secs(1);

const LONGEST_RETRY: Duration = Duration::from_secs(30);

/// Rings at a time, or when an input file changes.
#[derive(Default)]
pub(crate) struct Alarm {
    /// On the clock that counts from boot, which nobody sets.
    at: Option<i64>,
    files: Vec<(PathBuf, Option<Stamp>)>,
    retries: u32,
}

/// Follows links, so a rewrite, a rename and a swapped link all change it.
type Stamp = (u64, Option<SystemTime>, [i64; 3]);

impl Alarm {
    /// Watches every file that the values depend on, however deep in their chains.
    pub(crate) fn watching<'v>(values: impl IntoIterator<Item = &'v Value>) -> Self {
        let (mut paths, mut seen, mut pending) =
            (BTreeSet::new(), BTreeSet::new(), Vec::from_iter(values));
        while let Some(value) = pending.pop() {
            match value {
                Value::File { path, .. } => drop(paths.insert(path.clone())),
                Value::Command { program, .. } => paths.extend(program.vary.files.iter().cloned()),
                Value::Template(parts) => pending.extend(parts),
                Value::Credential { definition, .. } if seen.insert(&definition.name) => {
                    paths.extend(definition.paths.iter().cloned());
                    pending.extend(&definition.values);
                }
                _ => {}
            }
        }
        Self { files: paths.into_iter().map(|path| (path, None)).collect(), ..Self::default() }
    }

    pub(crate) fn inputs(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(|(path, _)| path.as_path())
    }

    /// Comes before the files are read, so that a change during the work rings again.
    pub(crate) fn note_files(&mut self) {
        self.files.iter_mut().for_each(|(path, noted)| *noted = stamp(path));
    }

    pub(crate) fn is_ringing(&self) -> bool {
        self.left().is_some_and(|left| left.is_zero()) || self.has_new_input()
    }

    pub(crate) fn has_new_input(&self) -> bool {
        self.files.iter().any(|(path, noted)| *noted != stamp(path))
    }

    pub(crate) fn left(&self) -> Option<Duration> {
        self.at.map(|at| {
            Duration::from_millis(at.saturating_sub(os::now().boot).max(0).unsigned_abs())
        })
    }

    /// For the first thing that is due among these.
    pub(crate) fn set_for<'s>(&mut self, served: impl IntoIterator<Item = &'s Served> + Clone) {
        let end = served.clone().into_iter().filter_map(|served| served.expires_at).min();
        match served.into_iter().filter_map(Served::due_at).min() {
            // It was due and still is: the issuer is failing or slow.
            Some(due) if due <= os::now().wall => self.retry(end),
            due => self.set(due),
        }
    }

    pub(crate) fn set(&mut self, time: Option<Timestamp>) {
        let now = os::now();
        (self.at, self.retries) =
            (time.map(|time| now.boot.saturating_add(time.0.saturating_sub(now.wall.0))), 0);
    }

    pub(crate) fn ring_within(&mut self, span: Duration) {
        let latest = os::now().boot.saturating_add(span.as_millis().try_into().unwrap_or(i64::MAX));
        self.at = Some(self.at.map_or(latest, |at| at.min(latest)));
    }

    /// Ever later, but at least twice more before `end`.
    pub(crate) fn retry(&mut self, end: Option<Timestamp>) {
        let (now, retries) = (os::now().wall, self.retries);
        let left = end.filter(|end| *end > now).map_or(LONGEST_RETRY, |end| end.since(now) / 2);
        self.set(Some(now + (TICK * (1 << retries.min(5))).min(LONGEST_RETRY).min(left).max(TICK)));
        self.retries = retries + 1;
    }
}

fn stamp(path: &Path) -> Option<Stamp> {
    std::fs::metadata(path)
        .ok()
        .map(|found| (found.len(), found.modified().ok(), os::change_marks(&found)))
}
