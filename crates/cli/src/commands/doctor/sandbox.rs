//! Whether `--confine` works here.

use freshcred_core::{Result, os};
use freshcred_run::confine::try_sandbox;

use crate::app::App;
use crate::install::{Findings, Level};

/// A missing sandbox is a problem only if a set needs one. Whoever has no bubblewrap is otherwise told nothing.
pub(super) fn check(app: &App, findings: &mut Findings) -> Result<()> {
    let has_confine =
        |name| app.catalog.named("env", name, "env set").is_ok_and(|set| set.has("confine"));
    let is_needed = app.catalog.names("env").into_iter().any(has_confine);
    match try_sandbox() {
        Ok(()) => findings.ok("a command can be confined"),
        Err(error) if is_needed => findings.error(Level::Problem, "no-sandbox", &error),
        Err(error) if os::find_program("bwrap".as_ref()).is_some() => {
            findings.error(Level::Note, "no-sandbox", &error)
        }
        Err(_) => {}
    }
    Ok(())
}
