//! What the threads of `exec` share.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::{Arc, Mutex};

use freshcred_core::maintenance::Run;
use freshcred_core::mutex;

pub(super) type Environment = BTreeMap<String, OsString>;

/// The run, for every thread that works for it, until it ends.
#[derive(Clone)]
pub(super) struct SharedRun(Arc<Mutex<Option<Run>>>);

impl SharedRun {
    pub(super) fn new(run: Run) -> Self {
        Self(Arc::new(Mutex::new(Some(run))))
    }

    /// `None` once the run has ended.
    pub(super) fn with<T>(&self, action: impl FnOnce(&Run) -> T) -> Option<T> {
        mutex::lock(&self.0).as_ref().map(action)
    }

    /// Takes the run from the other threads. It ends when the result is dropped.
    pub(super) fn take(&self) -> Option<Run> {
        mutex::lock(&self.0).take()
    }
}
