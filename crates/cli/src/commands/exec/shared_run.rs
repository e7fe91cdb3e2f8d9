//! What the threads of `exec` share.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use freshcred_core::engine::Engine;
use freshcred_core::maintenance::Run;
use freshcred_core::{Error, Result, mutex, os};
use freshcred_net::listener::Listener;

pub(super) type Environment = BTreeMap<String, OsString>;

/// The run, for every thread that works for it, until it ends.
#[derive(Clone)]
pub(super) struct SharedRun {
    run: Arc<Mutex<Option<Run>>>,
    listener: Arc<Mutex<Option<Listener>>>,
}

impl SharedRun {
    pub(super) fn new(run: Run) -> Self {
        Self { run: Arc::new(Mutex::new(Some(run))), listener: Arc::default() }
    }

    /// `None` once the run has ended.
    pub(super) fn with<T>(&self, action: impl FnOnce(&Run) -> T) -> Option<T> {
        mutex::lock(&self.run).as_ref().map(action)
    }

    /// Takes the run from the other threads. It ends when the result is dropped.
    pub(super) fn take(&self) -> Option<Run> {
        mutex::lock(&self.run).take()
    }

    /// See [`Run::engine_for`].
    pub(super) fn engine_for(&self, holder: &str) -> Result<Engine> {
        self.with(|run| run.engine_for(holder)).ok_or_else(has_ended)
    }

    /// The path of a file that only this user can reach, and that is removed at the end.
    pub(super) fn private_file(&self, name: &str) -> Result<PathBuf> {
        Ok(self.with(private_folder).ok_or_else(has_ended)??.join(name))
    }

    pub(super) fn keep_until_the_command_ends(&self, listener: Listener) {
        *mutex::lock(&self.listener) = Some(listener);
    }

    /// Closes the listener, so that nothing that the command has left behind can use it.
    pub(super) fn end_command(&self) {
        mutex::lock(&self.listener).take();
    }
}

fn has_ended() -> Error {
    Error::other("the run has ended")
}

/// Made on first use, and noted before it holds a secret, so that `prune` can remove it.
fn private_folder(run: &Run) -> Result<PathBuf> {
    if let Some(folder) = run.note().folder {
        return Ok(folder);
    }
    let unusable = || {
        Error::other("there is no private folder for `as_file`, `refreshing` or `shell`")
            .hint("set TMPDIR to a writable folder")
    };
    let base = os::runtime_folders()
        .into_iter()
        .find(|base| os::claim_folder(base).is_ok())
        .ok_or_else(unusable)?;
    let folder = base.join(format!("run-{}", run.id));
    run.update(|note| note.folder = Some(folder.clone()));
    os::create_private_folders(&folder).map_err(|error| Error::io("create", &folder, &error))?;
    Ok(folder)
}
