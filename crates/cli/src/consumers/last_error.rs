//! Terraform and docker hide a helper's errors, so the last one is kept for `doctor`.
//!
//! It is not in the cache, which a broken config leaves unknown.

use std::fs;
use std::path::PathBuf;

use freshcred_core::{Error, Result, Timestamp, os};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(crate) struct LastError {
    pub(crate) at: Timestamp,
    pub(crate) host: Option<String>,
    pub(crate) error: Error,
}

#[derive(Default)]
pub(crate) struct Watch {
    /// Set once the call is known to be for a host of the config. Only that host's success clears
    /// its error; any success clears one from before this point.
    pub(crate) host: Option<String>,
}

impl Watch {
    pub(crate) fn over<T>(helper: &str, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mut watch = Self::default();
        let outcome = work(&mut watch);
        let Some((folder, path)) = os::state_folder().zip(path(helper)) else { return outcome };
        let is_mended = |last: LastError| last.host.is_none() || last.host == watch.host;
        // Failing to keep a note must not change the answer.
        let _ = match &outcome {
            Ok(_) if LastError::of(helper).is_some_and(is_mended) => fs::remove_file(path),
            Ok(_) => Ok(()),
            Err(error) => os::claim_folder(&folder).and_then(|()| {
                let last = LastError { at: os::now().wall, host: watch.host, error: error.clone() };
                os::replace(&path, &serde_json::to_vec(&last)?).map(drop)
            }),
        };
        outcome
    }
}

impl LastError {
    pub(crate) fn of(helper: &str) -> Option<Self> {
        serde_json::from_slice(&os::read_bytes(&path(helper)?).ok()??).ok()
    }
}

fn path(helper: &str) -> Option<PathBuf> {
    Some(os::state_folder()?.join(format!("{helper}-error.json")))
}
