//! Some consumers hide a helper's errors, so the last one is kept for `doctor`.
//!
//! It is not kept in the cache, because a broken config hides where the cache is.

use std::fs;
use std::path::PathBuf;

use freshcred_core::{Error, Result, Timestamp, duration, os};
use serde::{Deserialize, Serialize};

use crate::install::Findings;

#[derive(Serialize, Deserialize)]
struct LastError {
    at: Timestamp,
    host: Option<String>,
    error: Error,
}

#[derive(Default)]
pub(super) struct ErrorRecorder {
    /// Set once the call is known to be for a host of the config. Only that host's success clears
    /// its error; any success clears one from before this point.
    pub(super) host: Option<String>,
}

impl ErrorRecorder {
    /// Runs `work`, and saves its error, or clears the saved one.
    pub(super) fn run<T>(helper: &str, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mut recorder = Self::default();
        let outcome = work(&mut recorder);
        let Some((folder, path)) = os::state_folder().zip(path(helper)) else { return outcome };
        let is_cleared = |last: LastError| last.host.is_none() || last.host == recorder.host;
        // Failing to keep a note must not change the answer.
        let _ = match &outcome {
            Ok(_) if LastError::of(helper).is_some_and(is_cleared) => fs::remove_file(path),
            Ok(_) => Ok(()),
            Err(error) => os::claim_folder(&folder).and_then(|()| {
                let last =
                    LastError { at: os::now().wall, host: recorder.host, error: error.clone() };
                os::replace(&path, &serde_json::to_vec(&last)?).map(drop)
            }),
        };
        outcome
    }
}

impl LastError {
    fn of(helper: &str) -> Option<Self> {
        serde_json::from_slice(&os::read_bytes(&path(helper)?).ok()??).ok()
    }
}

fn path(helper: &str) -> Option<PathBuf> {
    Some(os::state_folder()?.join(format!("{helper}-error.json")))
}

/// Shows the helper's last error in `doctor`.
pub(super) fn check(helper: &str, findings: &mut Findings) {
    let Some(LastError { at, host, error }) = LastError::of(helper) else { return };
    let ago = duration::format(os::now().wall.since(at));
    let host = host.map(|host| format!(" for {host}")).unwrap_or_default();
    let message = format!("the helper failed{host} {ago} ago, which {helper} hides: {error}");
    let fix = error.hint.unwrap_or_else(|| "correct that".to_owned());
    findings.warning("last-error", message, format!("{fix}; the next success clears this"));
}
