//! A run's entry in the cache, which keeps `revoke` from taking its credentials.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::cache::{Lock, RunNote, Scope, Slot};
use crate::engine::{Engine, Served};
use crate::{Digest, Error, Result, mutex};

/// Makes a run known to other processes, until it is ended or dropped.
pub struct Registration {
    pub id: Digest,
    engine: Engine,
    state: Mutex<State>,
    lock: Mutex<Option<Box<dyn Lock>>>,
}

#[derive(Default)]
struct State {
    note: RunNote,
    /// What each part of the run holds.
    holders: BTreeMap<String, BTreeSet<Digest>>,
    /// How many holders have each id.
    counts: BTreeMap<Digest, usize>,
    /// How many changes the note has had, and how many of those are written.
    changes: u64,
    written: u64,
    is_writing: bool,
    /// The note is gone, and is not written again.
    is_released: bool,
}

impl Registration {
    /// Registers a run. With `is_private` it has a scope of its own.
    pub fn begin(engine: &Engine, is_private: bool) -> Result<Arc<Self>> {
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
        // A private scope with no note counts as left behind. Any other run needs none so far.
        if scope.is_private()
            && let Err(error) = engine.cache.save(&slot.entry(), &note, false)
            && is_private
        {
            let message = format!("--revoke needs the cache, which cannot be used: {error}");
            return Err(Error::config(message).hint("set FRESHCRED_CACHE_DIR to a writable folder"));
        }
        let (engine, state) =
            (Engine { scope, ..engine.clone() }, State { note, ..State::default() });
        Ok(Arc::new(Self { id, engine, state: state.into(), lock: lock.into() }))
    }

    /// The scope that the run works in.
    pub fn scope(&self) -> &Scope {
        &self.engine.scope
    }

    /// The engine for one part of the run. Whatever it serves is protected from `revoke` from that
    /// moment on, until [`Self::hold_only`] lets it go.
    pub fn engine_for(self: &Arc<Self>, holder: &str) -> Engine {
        let (run, holder) = (Arc::downgrade(self), holder.to_owned());
        let on_serve = move |served: &Served| {
            if let Some(run) = run.upgrade() {
                run.hold(&holder, served);
            }
        };
        Engine { on_serve: Some(Arc::new(on_serve)), ..self.engine.clone() }
    }

    /// Protects `served` and its ancestors, beside what `holder` holds already.
    pub fn hold(&self, holder: &str, served: &Served) {
        self.change(|state| state.add(holder, ids_of(served)));
    }

    /// Lets go of all that `holder` holds, except `served` and their ancestors.
    pub fn hold_only(&self, holder: &str, served: &[Served]) {
        self.change(|state| state.replace(holder, served.iter().flat_map(ids_of)));
    }

    /// Changes the run's note, and writes it if that has made a difference.
    pub fn update(&self, change: impl FnOnce(&mut RunNote)) {
        self.change(|state| {
            let before = state.note.clone();
            change(&mut state.note);
            state.note != before
        });
    }

    /// Ends the run for other processes, and removes its folder.
    pub fn end(&self) {
        self.release();
        let lock = mutex::lock(&self.lock).take();
        if lock.is_some() {
            let _ = self.engine.cache.remove(&Slot::of_run(&self.id).lock());
        }
    }

    /// Removes the run's note, so that it holds nothing any more.
    pub(super) fn release(&self) {
        if std::mem::replace(&mut mutex::lock(&self.state).is_released, true) {
            return;
        }
        while mutex::lock(&self.state).is_writing {
            self.wait_for_writer();
        }
        let note = mutex::lock(&self.state).note.clone();
        note.remove(&self.engine.cache, &Slot::of_run(&self.id));
    }

    /// Returns once the change is written. `change` returns whether it made one. One write serves
    /// all threads that wait for it. If it fails, the run only loses its protection.
    fn change(&self, change: impl FnOnce(&mut State) -> bool) {
        let mut state = mutex::lock(&self.state);
        state.changes += u64::from(change(&mut state));
        let needed = state.changes;
        while state.written < needed && !state.is_released {
            if std::mem::replace(&mut state.is_writing, true) {
                drop(state);
                self.wait_for_writer();
                state = mutex::lock(&self.state);
                continue;
            }
            let (note, changes) = (state.note.clone(), state.changes);
            drop(state);
            let _ = self.engine.cache.save(&Slot::of_run(&self.id).entry(), &note, false);
            state = mutex::lock(&self.state);
            (state.written, state.is_writing) = (changes, false);
        }
    }

    fn wait_for_writer(&self) {
        self.engine.host.sleep(Duration::from_millis(1));
    }
}

/// Whether a run in the engine's cache is using `scope`.
pub fn has_run(engine: &Engine, scope: &Scope) -> bool {
    RunNote::live(&engine.cache).iter().any(|run| run.scope == *scope)
}

/// For each run that is using the engine's cache, the process id of its command, if it has one.
pub fn running_commands(engine: &Engine) -> Vec<Option<u32>> {
    RunNote::live(&engine.cache).iter().map(|run| Some(run.command?.id)).collect()
}

/// Those of `names` of which a run has its own, in a private scope that is not the engine's.
pub fn in_other_runs<'n>(engine: &Engine, names: &'n [String]) -> Vec<&'n String> {
    let mut runs = RunNote::live(&engine.cache);
    runs.retain(|run| run.scope.is_private() && run.scope != engine.scope);
    let has_own = |run: &RunNote, name: &str| {
        engine.cache.slots(&run.scope, Some(name)).iter().any(|files| !files.records.is_empty())
    };
    names.iter().filter(|name| runs.iter().any(|run| has_own(run, name))).collect()
}

impl Drop for Registration {
    fn drop(&mut self) {
        // No other thread is left, and so none that writes.
        mutex::lock(&self.state).is_writing = false;
        self.end();
    }
}

impl State {
    /// Returns whether the note has changed.
    fn add(&mut self, holder: &str, ids: impl Iterator<Item = Digest>) -> bool {
        let (held, mut has_changed) = (self.holders.entry(holder.to_owned()).or_default(), false);
        for id in ids.filter(|id| held.insert(id.clone())) {
            *self.counts.entry(id.clone()).or_default() += 1;
            has_changed |= self.note.holds.insert(id);
        }
        has_changed
    }

    /// Returns whether the note has changed.
    fn replace(&mut self, holder: &str, ids: impl Iterator<Item = Digest>) -> bool {
        let earlier = self.holders.remove(holder).unwrap_or_default();
        let mut has_changed = self.add(holder, ids);
        if self.holders[holder].is_empty() {
            self.holders.remove(holder);
        }
        for id in earlier {
            let count = self.counts.remove(&id).unwrap_or_default();
            if count > 1 {
                self.counts.insert(id, count - 1);
            } else {
                has_changed |= self.note.holds.remove(&id);
            }
        }
        has_changed
    }
}

fn ids_of(served: &Served) -> impl Iterator<Item = Digest> {
    served.links().map(|link| link.id.clone())
}
