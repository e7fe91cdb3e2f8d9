//! What the threads of `exec` share.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use freshcred_core::maintenance::Run;
use freshcred_core::{Secret, mutex};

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
        mutex::lock(&self.0).as_mut().map(action)
    }

    pub(super) fn end(&self) {
        mutex::lock(&self.0).take();
    }
}
