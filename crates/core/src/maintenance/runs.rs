//! A command that runs with credentials: what it holds, and whether it is still alive.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Engine, Served};
use crate::cache::{Lock, Scope, Slot};
use crate::os::Process;
use crate::{Digest, Error, Kind, Result};

/// What other processes know of a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunNote {
    pub scope: Scope,
    /// The credentials that it was given, and their ancestors.
    pub holds: BTreeSet<Digest>,
    /// The run lasts as long as this does, even if freshcred is killed.
    pub command: Option<Process>,
    /// Holds secrets, and goes when the run ends.
    pub folder: Option<PathBuf>,
}

/// A run in progress, which ends when this is dropped.
pub struct Run {
    pub id: Digest,
    note: RunNote,
    users: BTreeMap<String, Vec<Digest>>,
    engine: Engine,
    _lock: Option<Box<dyn Lock>>,
}

impl Engine {
    /// Notes a run, and returns the engine for it, which with `is_private` has a scope of its own.
    pub fn begin_run(&self, is_private: bool) -> Result<(Run, Self)> {
        let id = Digest::of(&[&format!("{:?}", [self.host.random(), self.host.random()])]);
        let engine = Self {
            scope: if is_private { Scope::private(&id) } else { self.scope.clone() },
            ..self.clone()
        };
        let slot = Slot::of_run(&id);
        // Only `prune` can be holding it, for an instant, having taken it for a dead run's.
        let lock = std::iter::repeat_with(|| self.cache.storage().try_lock(&slot.lock()))
            .find_map(Result::transpose);
        let note = RunNote {
            scope: engine.scope.clone(),
            holds: BTreeSet::new(),
            command: None,
            folder: None,
        };
        let saved = self.cache.save(&slot.entry(), &note, false);
        if let (Err(error), true) = (saved, is_private) {
            let error = Error::new(
                Kind::Config,
                format!("cannot use the cache, so nothing could be revoked: {error}"),
            );
            return Err(error.hint("set FRESHCRED_CACHE_DIR to a writable folder"));
        }
        Ok((
            Run {
                id,
                note,
                users: BTreeMap::new(),
                engine: engine.clone(),
                _lock: lock.and_then(Result::ok),
            },
            engine,
        ))
    }

    /// The runs whose freshcred or command is alive. What the others left is removed.
    pub(super) fn live_runs(&self) -> Vec<RunNote> {
        let live = |slot: Slot| {
            let lock = self.cache.storage().try_lock(&slot.lock());
            let note: Option<RunNote> = self.cache.load(&slot.entry());
            if !matches!(lock, Ok(Some(_)))
                || note.as_ref().is_some_and(|note| note.command.is_some_and(Process::is_alive))
            {
                return note;
            }
            self.remove_run(&slot, note.as_ref());
            None
        };
        self.cache
            .slots(&Scope::runs(), None)
            .into_iter()
            .filter_map(|files| live(files.slot))
            .collect()
    }

    fn remove_run(&self, slot: &Slot, note: Option<&RunNote>) {
        note.and_then(|note| note.folder.as_ref())
            .into_iter()
            .for_each(|folder| drop(std::fs::remove_dir_all(folder)));
        let _ = [slot.entry(), slot.lock()].iter().try_for_each(|path| self.cache.remove(path));
    }
}

impl Run {
    /// Protects credentials and their ancestors from `revoke`. A later call for the same `user`
    /// lets the earlier ones go; with no user, they are held to the end.
    pub fn hold(&mut self, user: &str, served: &[Served]) {
        let links =
            served.iter().flat_map(|served| served.link.iter().chain(&served.held.ancestors));
        let ids = self.users.entry(user.to_owned()).or_default();
        if !user.is_empty() {
            ids.clear();
        }
        ids.extend(links.map(|link| link.id.clone()));
        let holds: BTreeSet<Digest> = self.users.values().flatten().cloned().collect();
        if holds != self.note.holds {
            self.update(|note| note.holds = holds);
        }
    }

    /// A note that cannot be saved costs only the protection that it gives.
    pub fn update(&mut self, change: impl FnOnce(&mut RunNote)) {
        change(&mut self.note);
        let _ = self.engine.cache.save(&Slot::of_run(&self.id).entry(), &self.note, false);
    }

    pub fn note(&self) -> &RunNote {
        &self.note
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.engine.remove_run(&Slot::of_run(&self.id), Some(&self.note));
    }
}
