//! What the threads of `exec` share.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use freshcred_core::Secret;
use freshcred_core::engine::Run;

pub(super) type Environment = BTreeMap<String, Secret>;

/// The run, for every thread that works for it, until it ends.
#[derive(Clone)]
pub(super) struct SharedRun(Arc<Mutex<Option<Run>>>);

impl SharedRun {
    pub(super) fn new(run: Run) -> Self {
        Self(Arc::new(Mutex::new(Some(run))))
    }

    /// `None` once the run has ended.
    pub(super) fn with<T>(&self, action: impl FnOnce(&mut Run) -> T) -> Option<T> {
        self.lock().as_mut().map(action)
    }

    pub(super) fn end(&self) {
        self.lock().take();
    }

    fn lock(&self) -> MutexGuard<'_, Option<Run>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
