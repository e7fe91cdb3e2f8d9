//! The history of mints, renewals, failures, revocations, loans and approvals.
//! `docs/reference/history.md` describes it.
//!
//! It is a log in the cache's folder, with one [`Event`] to a line.

mod event;
mod public;

use std::io::ErrorKind;

pub use self::event::{Action, Cause, Event, EventKind, Refusal};
pub use self::public::{Handle, HandleKind, PublicFacts};
use crate::cache::{Scope, Slot, View, log_file};
use crate::engine::Engine;
use crate::{Digest, Error, Result, debug, log};

/// All that the history still holds.
pub struct History {
    /// Oldest first.
    pub events: Vec<Event>,
    /// How many lines could not be read, such as one that a killed writer left unfinished.
    pub unreadable_lines: usize,
}

/// Reads the history of every scope. This takes no lock.
pub fn read(engine: &Engine) -> Result<History> {
    let storage = engine.cache.storage();
    storage.ensure_unlocked()?;
    let lines = storage.ensure_listable("").and_then(|()| storage.read_log(log_file::HISTORY));
    let lines = lines.map_err(|error| {
        Error::other(format!("cannot read the history: {error}")).hint(match error.kind() {
            ErrorKind::FileTooLarge => "it is damaged: move it away",
            _ => "check its owner and mode, or move it away",
        })
    })?;
    let mut events: Vec<Event> =
        lines.iter().filter_map(|line| serde_json::from_slice(line).ok()).collect();
    // A runtime folder may have stood in for the cache for a while, and has its own log.
    events.sort_by_key(|event| event.time);
    Ok(History { unreadable_lines: lines.len() - events.len(), events })
}

/// Adds an event about `name` in the engine's scope.
pub fn add(engine: &Engine, name: &str, event: Event) {
    record(&engine.view(), &engine.scope.slot(name, &Digest::default()), name, event);
}

/// Adds an event about the credential `name` in `slot`. This never fails and waits for nobody.
pub(crate) fn record(view: &View, slot: &Slot, name: &str, mut event: Event) {
    if event.cause.as_ref().is_some_and(|cause| !cause.is_from_attempt) {
        return;
    }
    event.time = view.host.now().wall;
    (event.name, event.scope) = (name.to_owned(), Scope::of(slot).name());
    (event.program, event.via) = (view.host.calling_program(), log::program().to_owned());
    let line = serde_json::to_vec(&event).expect("an event is plain data");
    if let Err(error) = view.cache.storage().append(log_file::HISTORY, &line) {
        debug!("cannot add to the history: {error}");
    }
}
