//! A helper's call about one host.
//!
//! Tools also ask a helper about hosts that are not its own. So that those work whatever state the
//! cache is in, it is opened only for a host of the config.

use freshcred_core::config::Catalog;
use freshcred_core::{Error, Result};

use crate::app::{App, HelperOptions, Inputs, config};

pub(super) enum HostAnswer<T> {
    /// The config has the host.
    Served(Result<T>),
    /// The config does not have it.
    Unlisted,
    /// The config does not load, so nothing is known of the host.
    Broken(Error),
}

/// Calls `serve` with the host's entry, if `find` finds one.
pub(super) fn answer<E, T>(
    options: &HelperOptions,
    find: impl FnOnce(&Catalog) -> Result<Option<E>>,
    serve: impl FnOnce(&App, E) -> Result<T>,
) -> HostAnswer<T> {
    let answer = || {
        let inputs = Inputs::load(options.common.clone())?;
        let catalog = config::parse(&inputs.document)?;
        let Some(entry) = find(&catalog)? else { return Ok(HostAnswer::Unlisted) };
        let app = options.serving.interactive().and_then(|mode| inputs.open_with(catalog, mode));
        Ok(HostAnswer::Served(app.and_then(|app| serve(&app, entry))))
    };
    answer().unwrap_or_else(HostAnswer::Broken)
}

impl<T> HostAnswer<T> {
    /// `None` for a host that is not freshcred's.
    pub(super) fn for_own_host(self) -> Result<Option<T>> {
        match self {
            Self::Served(outcome) => outcome.map(Some),
            Self::Unlisted => Ok(None),
            Self::Broken(error) => Err(error),
        }
    }
}
