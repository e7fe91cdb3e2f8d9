//! A person who copies a taken-over profile and changes its role also copies its `credential_process`,
//! which does not tell freshcred which profile was asked for.

use freshcred_core::config::Catalog;
use freshcred_core::{Error, Result};
use freshcred_sources::aws::process_line::split;
use freshcred_sources::aws::{Files, TAKEN_OVER};

use super::{PROCESS, is_identity_key, parse_process};
use crate::app::config::real_path;
use crate::install::arguments;

/// Fails if a profile asks for this credential, and names another identity than the credential's own
/// profile does.
pub(crate) fn refuse_copies(catalog: &Catalog, name: &str) -> Result<()> {
    let table = catalog.named("credential", name, "credential")?;
    let Some(own) = table.get("profile").and_then(|item| item.as_str()) else { return Ok(()) };
    let files = table.shared(|| Files::read(table.env()))?;
    let identity = |profile| {
        let mut settings = files.settings_of(profile);
        settings.retain(|key, _| is_identity_key(key) && *key != PROCESS);
        settings
    };
    let asks_for_it = |line: &str| {
        line.contains(name)
            && parse_process(line).is_some_and(|(_, asked)| asked == name)
            && real_path(arguments::config(&split(line).unwrap_or_default()))
                == real_path(Some(&catalog.document.path))
    };
    for (section, settings) in files.config.value().as_object().into_iter().flatten() {
        let profile = section.strip_prefix("profile ").unwrap_or(section);
        let mut keys = settings.as_object().into_iter().flat_map(|all| all.keys());
        if profile != own
            && settings[PROCESS].as_str().is_some_and(asks_for_it)
            && keys.any(|key| key.starts_with(TAKEN_OVER))
            && identity(profile) != identity(own)
        {
            let path = files.config.path.display();
            let cause = format!(
                "[{section}] in {path} asks for it, but has another identity than its profile `{own}`"
            );
            return Err(Error::config(cause).about(name).hint("run `freshcred setup --all`"));
        }
    }
    Ok(())
}
