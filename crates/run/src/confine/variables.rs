//! The variables of a confined command, and those of the lender that could lead to what it writes.

use std::ffi::OsString;
use std::path::PathBuf;

use freshcred_core::{Environment as _, Result, VariableName, os};

use super::mounts::Mounts;
use super::{PROGRAM_FOLDER, Secrets, Settings, cannot_confine};

/// The variables that every confined command inherits.
const HARMLESS: &str = "HOME USER LOGNAME SHELL TERM TERM_PROGRAM COLORTERM COLUMNS LINES NO_COLOR \
    FORCE_COLOR CLICOLOR LANG LANGUAGE LC_* TZ CI EDITOR VISUAL PAGER FRESHCRED_LOG FRESHCRED_TIMEOUT";

/// The lists of folders in which programs look for code.
const SEARCH_PATHS: &str =
    "PATH LD_LIBRARY_PATH PYTHONPATH NODE_PATH PERL5LIB RUBYLIB GEM_PATH CLASSPATH";

pub(super) fn inherited(
    mut all: Vec<(OsString, OsString)>,
    settings: &Settings,
    secrets: &Secrets,
) -> Vec<(OsString, OsString)> {
    let is_kept = |name: &str| {
        let matches = |pattern: &str| VariableName::matches(pattern, name);
        let is_named = |pattern: &String| match secrets.possible_variables.contains(name) {
            true => pattern == name,
            false => matches(pattern),
        };
        // freshcred's own variables lead to the runs that this one is inside.
        let is_asked_for = !name.starts_with("FRESHCRED_") && settings.keep.iter().any(is_named);
        (is_asked_for || HARMLESS.split(' ').any(matches)) && !secrets.variables.contains(name)
    };
    let outside = all.iter().find(|(name, _)| name == "PATH").map(|(_, folders)| folders.clone());
    all.retain(|(name, _)| name.to_str().is_some_and(is_kept));
    let mut path = OsString::from(format!("{PROGRAM_FOLDER}:"));
    path.push(outside.unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into()));
    all.push(("PATH".into(), path));
    all
}

/// Takes the folders that the command can write out of this process's search paths. The lender runs
/// bubblewrap and the config's commands, and must not find code that the command has planted.
pub(super) fn keep_search_paths_outside(mounts: &Mounts) {
    for name in SEARCH_PATHS.split(' ') {
        let Some(list) = os::path_var(name) else { continue };
        let is_safe = |folder: &PathBuf| folder.is_absolute() && !mounts.can_change(folder);
        let folders = Vec::from_iter(std::env::split_paths(&list));
        if !folders.iter().all(is_safe) {
            let safe =
                std::env::join_paths(folders.into_iter().filter(is_safe)).unwrap_or_default();
            os::change_variable(name, safe.to_str().filter(|safe| !safe.is_empty()));
        }
    }
}

/// Fails if a variable that the lender obeys names a path that the command can write. Removing such
/// a variable could choose another identity.
pub(super) fn ensure_outside(mounts: &Mounts, is_obeyed: &dyn Fn(&str) -> bool) -> Result<()> {
    let mut names = Vec::new();
    for (name, value) in os::System.vars() {
        let is_inside = |path: PathBuf| path.is_absolute() && mounts.can_change(&path);
        let name = name.to_string_lossy().into_owned();
        if is_obeyed(&name) && std::env::split_paths(&value).any(is_inside) {
            names.push(name);
        }
    }
    if names.is_empty() {
        return Ok(());
    }
    let cause = format!(
        "it could change the path in {}, which may be used to obtain its credentials",
        names.join(" and ")
    );
    let hint = format!("start freshcred with `env -u {}`", names.join(" -u "));
    Err(cannot_confine(cause).hint(hint))
}
