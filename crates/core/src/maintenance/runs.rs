//! A command that runs with credentials: what it holds, and whether it is still alive.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::cache::{Cache, Lock, Scope, Slot};
use crate::engine::{Engine, Served};
use crate::os::Process;
use crate::{Digest, Error, Result};

/// What other processes know of a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunNote {
    pub scope: Scope,
    /// The ids of the credentials that it was given, and of their ancestors.
    pub holds: BTreeSet<Digest>,
    /// The run lasts as long as this process does, even if freshcred is killed.
    pub command: Option<Process>,
    /// A folder of secrets, which is removed when the run ends.
    pub folder: Option<PathBuf>,
}

/// A run in progress, which ends when this is dropped.
pub struct Run {
    pub id: Digest,
    /// The engine for the run's credentials.
    pub engine: Engine,
    note: RunNote,
    /// What each part of the run holds.
    holders: BTreeMap<String, Vec<Digest>>,
    _lock: Option<Box<dyn Lock>>,
}

impl Run {
    /// Starts a run. With `is_private` it has a scope of its own.
    pub fn begin(engine: &Engine, is_private: bool) -> Result<Self> {
        let id = Digest::of(&[&format!("{:?}", [engine.host.random(), engine.host.random()])]);
        let scope = if is_private { Scope::private(&id) } else { engine.scope.clone() };
        let slot = Slot::of_run(&id);
        let lock = loop {
            // Only `prune` can be holding it, for an instant, to see whether the run is alive.
            if let Some(lock) = engine.cache.storage().try_lock(&slot.lock()).transpose() {
                break lock.ok();
            }
        };
        let note =
            RunNote { scope: scope.clone(), holds: BTreeSet::new(), command: None, folder: None };
        if let Err(error) = engine.cache.save(&slot.entry(), &note, false)
            && is_private
        {
            let message = format!("cannot use the cache, so nothing could be revoked: {error}");
            return Err(Error::config(message).hint("set FRESHCRED_CACHE_DIR to a writable folder"));
        }
        let engine = Engine { scope, ..engine.clone() };
        Ok(Self { id, engine, note, holders: BTreeMap::new(), _lock: lock })
    }

    /// Protects credentials and their ancestors from `revoke`, in place of those that `holder`
    /// had before.
    pub fn hold(&mut self, holder: &str, served: &[Served]) {
        let ids = served.iter().flat_map(Served::links).map(|link| link.id.clone());
        self.holders.insert(holder.to_owned(), ids.collect());
        let holds: BTreeSet<Digest> = self.holders.values().flatten().cloned().collect();
        if holds != self.note.holds {
            self.update(|note| note.holds = holds);
        }
    }

    /// Changes the run's note and writes it. If that fails, the run only loses its protection.
    pub fn update(&mut self, change: impl FnOnce(&mut RunNote)) {
        change(&mut self.note);
        let _ = self.engine.cache.save(&Slot::of_run(&self.id).entry(), &self.note, false);
    }

    /// The run's note.
    pub fn note(&self) -> &RunNote {
        &self.note
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        remove_run(&self.engine.cache, &Slot::of_run(&self.id), Some(&self.note));
    }
}

/// The notes of the runs whose freshcred or command is alive. What the others left is removed.
pub(super) fn live_runs(cache: &Cache) -> Vec<RunNote> {
    let mut live = Vec::new();
    for files in cache.slots(&Scope::runs(), None) {
        let lock = cache.storage().try_lock(&files.slot.lock());
        let note: Option<RunNote> = cache.load(&files.slot.entry());
        let has_command =
            || note.as_ref().and_then(|own| own.command).is_some_and(Process::is_alive);
        if matches!(lock, Ok(Some(_))) && !has_command() {
            remove_run(cache, &files.slot, note.as_ref());
        } else {
            live.extend(note);
        }
    }
    live
}

fn remove_run(cache: &Cache, slot: &Slot, note: Option<&RunNote>) {
    if let Some(folder) = note.and_then(|note| note.folder.as_ref()) {
        let _ = std::fs::remove_dir_all(folder);
    }
    let _ = cache.remove(&slot.entry()).and_then(|()| cache.remove(&slot.lock()));
}
