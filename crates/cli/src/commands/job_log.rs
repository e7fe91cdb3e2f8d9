//! Hides secrets in the log of a GitHub Actions job.

use std::io::Write as _;

use freshcred_core::{Secret, debug, os};
use freshcred_protocols::env::github_masks;

/// Whether this is a step of a job.
pub(super) fn is_present() -> bool {
    os::is_set("GITHUB_ACTIONS")
}

/// A mask has the secret in it, so it is written only to the pipes that the runner reads, and not
/// to this process's own streams, which may lead to a file or into a variable. Returns whether
/// any was written.
pub(super) fn mask<'s>(secrets: impl IntoIterator<Item = &'s Secret>) -> bool {
    if !is_present() {
        return false;
    }
    let masks = github_masks(secrets);
    if masks.expose().is_empty() {
        return false;
    }
    // The runner reads a command only at the start of a line. It reads stdout and stderr side by
    // side, so each needs the masks before the secrets.
    let lines = Secret::from(format!("\n{}", masks.expose()));
    // Each step has its own GITHUB_ENV.
    let pipes = os::pipes_to_starter_of("GITHUB_ENV").into_iter();
    if pipes.len() == 0 {
        debug!("no mask is written, since the runner's pipes are out of reach");
    }
    pipes.filter_map(|mut pipe| pipe.write_all(lines.expose().as_bytes()).ok()).count() > 0
}
