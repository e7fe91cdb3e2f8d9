//! A command that runs with credentials, which `revoke` must not take from it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use crate::cache::{Cache, Lock, RunNote, Scope, Slot};
use crate::engine::{Engine, Served};
use crate::{Digest, Error, Result, mutex};

/// A run in progress, which ends when this is dropped.
pub struct Run {
    pub id: Digest,
    engine: Engine,
    state: Arc<Mutex<State>>,
    _lock: Option<Box<dyn Lock>>,
}

struct State {
    note: RunNote,
    /// What each part of the run holds.
    holders: BTreeMap<String, BTreeSet<Digest>>,
    /// The note is gone, and is not written again.
    has_ended: bool,
    cache: Arc<Cache>,
    slot: Slot,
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
        let note = RunNote { scope: scope.clone(), ..RunNote::default() };
        if let Err(error) = engine.cache.save(&slot.entry(), &note, false)
            && is_private
        {
            let message = format!("--revoke needs the cache, which cannot be used: {error}");
            return Err(Error::config(message).hint("set FRESHCRED_CACHE_DIR to a writable folder"));
        }
        let engine = Engine { scope, ..engine.clone() };
        let state = State {
            note,
            holders: BTreeMap::new(),
            has_ended: false,
            cache: engine.cache.clone(),
            slot,
        };
        Ok(Self { id, engine, state: Arc::new(state.into()), _lock: lock })
    }

    /// The engine for one part of the run. Whatever it serves is protected from `revoke` from that
    /// moment on, until [`Self::hold_only`] lets it go.
    pub fn engine_for(&self, holder: &str) -> Engine {
        let (state, holder) = (Arc::downgrade(&self.state), holder.to_owned());
        let on_serve = move |served: &Served| {
            if let Some(state) = state.upgrade() {
                mutex::lock(&state).hold(&holder, |ids| ids.extend(ids_of(served)));
            }
        };
        Engine { on_serve: Some(Arc::new(on_serve)), ..self.engine.clone() }
    }

    /// Lets go of all that `holder` has been served, except `served` and their ancestors.
    pub fn hold_only(&self, holder: &str, served: &[Served]) {
        mutex::lock(&self.state)
            .hold(holder, |ids| *ids = served.iter().flat_map(ids_of).collect());
    }

    /// Changes the run's note and writes it.
    pub fn update(&self, change: impl FnOnce(&mut RunNote)) {
        let mut state = mutex::lock(&self.state);
        change(&mut state.note);
        state.save();
    }

    /// The run's note.
    pub fn note(&self) -> RunNote {
        mutex::lock(&self.state).note.clone()
    }

    /// Removes the run's note, so that it holds nothing any more.
    pub(super) fn release(&self) {
        let mut state = mutex::lock(&self.state);
        state.has_ended = true;
        state.note.remove(&self.engine.cache, &state.slot);
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.release();
        let _ = self.engine.cache.remove(&Slot::of_run(&self.id).lock());
    }
}

impl State {
    fn hold(&mut self, holder: &str, change: impl FnOnce(&mut BTreeSet<Digest>)) {
        change(self.holders.entry(holder.to_owned()).or_default());
        let holds: BTreeSet<Digest> = self.holders.values().flatten().cloned().collect();
        if holds != self.note.holds {
            self.note.holds = holds;
            self.save();
        }
    }

    /// If this fails, the run only loses its protection.
    fn save(&self) {
        if !self.has_ended {
            let _ = self.cache.save(&self.slot.entry(), &self.note, false);
        }
    }
}

fn ids_of(served: &Served) -> impl Iterator<Item = Digest> {
    served.links().map(|link| link.id.clone())
}
