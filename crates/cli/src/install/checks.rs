//! Checks of `doctor` that several consumers share.

use std::path::Path;
use std::time::Duration;

use freshcred_core::Definition;
use freshcred_core::maintenance;
use freshcred_core::shell;

use crate::app::{App, from_user};
use crate::install::arguments;
use crate::install::findings::Findings;

/// Reports a problem and returns true if the `--config` in `words` names a missing file.
/// `rest` holds the arguments of the `setup` command that repairs this.
pub(crate) fn lacks_config(
    label: &str,
    words: &[String],
    rest: &str,
    findings: &mut Findings,
) -> bool {
    let Some(path) = arguments::missing_config(words) else { return false };
    let message = format!("{label} passes --config {}, which does not exist", path.display());
    let fix = format!("run {}, with --config if the file has moved", findings.setup(rest));
    findings.problem("no-config", message, fix);
    true
}

/// Reports a helper whose `--config` is not the one that `doctor` has read.
pub(crate) fn has_other_config(
    app: &App,
    label: &str,
    config: Option<&Path>,
    findings: &mut Findings,
) -> bool {
    let config = config.and_then(|path| from_user(path).ok());
    let Some(other) = config.filter(|path| *path != app.catalog.document.path) else {
        return false;
    };
    let fix =
        format!("run `freshcred doctor --config {}`", shell::native_word(&other.to_string_lossy()));
    findings.note("other-config", format!("{label} has a config of its own"), fix);
    true
}

/// Reports a tool's setting that names a credential which the config does not have.
pub(crate) fn has_left_config(label: &str, name: &str, findings: &mut Findings) {
    let message = format!("{label} needs the credential `{name}`, which is not in the config");
    let undo = findings.setup(&format!(" --undo {}", shell::last_word(name)));
    let fix = format!(
        "add it again, or run `freshcred setup --all`; if you set it up by name, run {undo}"
    );
    findings.problem("credential", message, fix);
}

/// Whether the cached credential is still served with less than `margin` left.
pub(crate) fn is_served_below(app: &App, definition: &Definition, margin: Duration) -> bool {
    let engine = app.engine_for(&definition.name);
    let reports =
        maintenance::reports(&engine, Some(&definition.cache_name()), |_| definition.policy);
    let current = reports.iter().filter(|report| !report.is_outdated(definition));
    let mut times = current.filter_map(|report| report.expires_at.zip(report.refresh_at));
    definition.policy.min_ttl < margin && times.any(|(end, refresh)| end.since(refresh) < margin)
}
