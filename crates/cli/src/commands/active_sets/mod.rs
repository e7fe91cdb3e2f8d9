//! The variables by which a shell remembers which sets it has, and what they exported.

use std::collections::BTreeSet;
use std::process::Command;

use freshcred_core::{Error, Result, os};

/// The names of the sets, with spaces between them.
pub(super) const SETS: &str = "FRESHCRED_SETS";

/// The names of the variables that the next switch removes, with spaces between them.
pub(super) const EXPORTED: &str = "FRESHCRED_EXPORTED";

/// A shell cannot work without these, so no switch removes them.
pub(super) const NEVER_REMOVED: [&str; 2] = ["PATH", "HOME"];

/// The value of [`EXPORTED`] for these variables.
pub(super) fn list<'n>(names: impl Iterator<Item = &'n String>) -> String {
    let mut names: BTreeSet<_> = names.map(String::as_str).chain([SETS]).collect();
    names.retain(|name| !NEVER_REMOVED.contains(name) && !name.contains(char::is_whitespace));
    Vec::from_iter(names).join(" ")
}

/// The words of one of these variables.
pub(super) fn words_of(variable: &str) -> Vec<String> {
    let list = os::var(variable).ok().flatten().unwrap_or_default();
    list.split_whitespace().map(str::to_owned).collect()
}

/// If this process has inherited variables from earlier sets, runs the same command line again
/// without them. Otherwise one such as `VAULT_ADDR` could decide which server the next set uses, or
/// an earlier token could be sent to that server.
pub(super) fn leave_earlier_sets() -> Result<()> {
    let mut names = words_of(EXPORTED);
    names.retain(|name| name != EXPORTED && std::env::var_os(name).is_some());
    if names.is_empty() {
        return Ok(());
    }
    let failed = |error| {
        Error::other(format!(
            "cannot run freshcred again without the earlier set's variables: {error}"
        ))
    };
    let mut command = Command::new(std::env::current_exe().map_err(failed)?);
    command.args(std::env::args_os().skip(1));
    for name in names {
        command.env_remove(name);
    }
    Err(failed(os::replace_process(&mut command)))
}
