//! A command that runs with credentials: what it holds, and keeping that very set alive.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Demand, Engine, Request, Served};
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

    /// The token that a lease dies with, if that is still its parent's current one.
    pub fn token_of(&self, lease: &Served) -> Option<Served> {
        let request = Request::new(self);
        let (definition, entry) = request.token_of(&lease.definition, &lease.held)?;
        let (link, held) = (lease.held.dies_with.clone(), entry.held.clone()?);
        Some(Served {
            definition: Arc::clone(definition),
            link,
            expires_at: held.expires_at,
            refresh_at: None,
            held,
        })
    }

    /// Renews this very credential, whether or not the cache has moved on to another.
    pub fn prolong(&self, served: &mut Served) -> Result<()> {
        let Some(link) = served.link.as_ref().filter(|_| served.held.renewable) else {
            return Ok(());
        };
        let request = Request::new(self);
        let mut locked = request.lock(&link.slot, &link.name)?;
        let current = locked.entry.held.clone().filter(|held| held.id == link.id);
        let has_moved =
            current.as_ref().is_some_and(|held| held.expires_at > served.held.expires_at);
        let mut held = current.unwrap_or_else(|| served.held.clone());
        if !has_moved {
            request
                .renew(&served.definition, Demand::default(), &mut locked, &mut held)
                .map_err(|setback| setback.error)?;
            held.checked_at = request.now();
            locked.note_expiry(&held.id, held.expires_at);
            let entry = &mut locked.entry;
            entry
                .retired
                .iter_mut()
                .filter(|retired| retired.id == held.id)
                .for_each(|retired| retired.expires_at = held.expires_at);
            entry
                .held
                .iter_mut()
                .filter(|current| current.id == held.id)
                .for_each(|current| *current = held.clone());
            locked.save();
        }
        (served.expires_at, served.held) = (held.expires_at, held);
        Ok(())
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
