//! Some consumers hide a helper's errors, so the last one is kept for `doctor`.
//!
//! It is not kept in the cache, because a broken config hides where the cache is.

use std::fs;
use std::path::PathBuf;

use freshcred_core::{Error, Timestamp, duration, os};
use serde::{Deserialize, Serialize};

use crate::consumers::host_request::HostAnswer;
use crate::install::Findings;

#[derive(Serialize, Deserialize)]
struct LastError {
    at: Timestamp,
    host: Option<String>,
    error: Error,
}

/// Saves the error of an answer about `host`, or clears the saved one. An error about a host is
/// cleared only by a success for that host. An error in the config is cleared by any success.
pub(super) fn record<T>(helper: &str, host: &str, answer: &HostAnswer<T>) {
    let (host, error) = match answer {
        HostAnswer::Served(outcome) => (Some(host.to_owned()), outcome.as_ref().err()),
        HostAnswer::Unlisted => (None, None),
        HostAnswer::Broken(error) => (None, Some(error)),
    };
    let Some((folder, path)) = os::state_folder().zip(path(helper)) else { return };
    let is_cleared = |last: LastError| last.host.is_none() || last.host == host;
    // Failing to keep a note must not change the answer.
    let _ = match error {
        None if LastError::of(helper).is_some_and(is_cleared) => fs::remove_file(path),
        None => Ok(()),
        Some(error) => os::claim_folder(&folder).and_then(|()| {
            let last = LastError { at: os::now().wall, host, error: error.clone() };
            os::replace(&path, &serde_json::to_vec(&last)?).map(drop)
        }),
    };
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
    let message =
        format!("the helper failed{host} {ago} ago, and {helper} did not show the error: {error}");
    let fix = error.hint.unwrap_or_else(|| format!("correct the cause, and run {helper} again"));
    findings.warning("last-error", message, format!("{fix}; the next success clears this"));
}
