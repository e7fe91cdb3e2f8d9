//! A credential that `exec` keeps current in a private file, and the call that prints it.
//!
//! The command's own environment may no longer be able to obtain that credential, so its clients
//! get it from this file, and not from the cache.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use freshcred_core::engine::{Engine, Served};
use freshcred_core::{Clock as _, Error, Fields, Result, Timestamp, os};
use freshcred_protocols::aws;
use freshcred_protocols::kube::{EXEC_INFO, ExecInfo};
use serde::{Deserialize, Serialize};

use super::Output;

/// As the first argument, makes any of the binaries print a file: `FLAG aws|kube PATH`.
pub(crate) const PRINT_FLAG: &str = "--print-current";

/// How often a client that finds the credential expired looks for the next one.
pub(crate) const POLL: Duration = Duration::from_millis(50);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Current {
    pub(crate) fields: Fields,
    refresh_at: Option<Timestamp>,
    expires_at: Option<Timestamp>,
}

impl Current {
    pub(crate) fn of(served: &Served) -> Self {
        let (fields, refresh_at) = (served.credential.fields.clone(), served.refresh_at);
        Self { fields, refresh_at, expires_at: served.expires_at }
    }

    pub(crate) fn has_expired(&self) -> bool {
        self.expires_at.is_some_and(|end| end <= os::now().wall)
    }

    /// The expiry to tell a client: half way between the refresh and the real expiry. By then the
    /// next credential is there, and a request that is under way still has time. For a credential
    /// that never expires, it is an hour from now.
    pub(crate) fn return_at(&self) -> Timestamp {
        let now = os::now().wall;
        let Some(end) = self.expires_at else { return now + Duration::from_secs(3600) };
        let from = self.refresh_at.map_or(now, |refresh| refresh.max(now));
        let early = Timestamp::from_seconds((from + end.since(from) / 2).seconds());
        // Clients read whole seconds, and some refuse a time that has passed.
        if early > now + Duration::from_secs(1) { early } else { end }
    }
}

/// Prints the credential in a file for a client. If it has expired, as after a suspend, this waits
/// a while for `exec` to replace it.
pub(super) fn print(arguments: &[OsString]) -> Result<Output> {
    let [format, path] = arguments else {
        return Err(Error::usage(format!("{PRINT_FLAG} is only for the files that `exec` writes")));
    };
    let (path, deadline) = (Path::new(path), os::now().wall + Engine::DEFAULT_TIMEOUT);
    let current = loop {
        let current =
            os::read_bytes(path)?.and_then(|json| serde_json::from_slice::<Current>(&json).ok());
        match current {
            Some(current) if !current.has_expired() => break current,
            Some(_) if os::now().wall < deadline => os::System.sleep(POLL),
            Some(_) => {
                return Err(Error::unavailable(
                    "the run's credential has expired, and there is no new one",
                )
                .hint("see the stderr of `freshcred exec` for the cause"));
            }
            None => {
                return Err(Error::config(
                    "the `freshcred exec` that provided this credential has ended",
                )
                .hint("start the program under `freshcred exec` again"));
            }
        }
    };
    if format == "aws" {
        return Ok(aws::process_output(&current.fields, Some(current.return_at()))?.into());
    }
    let info = ExecInfo::parse(os::var(EXEC_INFO)?.as_deref())?;
    Ok(info.reply(&current.fields, Some(current.return_at()))?.into())
}
