//! A helper's call about one host.
//!
//! Tools also ask a helper about hosts that are not its own. Those must keep working whatever state
//! freshcred is in, so the cache is opened only for a host of the config.

use freshcred_core::config::Catalog;
use freshcred_core::{Error, Result};

use crate::app::{App, HelperOptions, Inputs, config};

pub(super) enum HostAnswer<T> {
    /// The config has the host.
    Served(Result<T>),
    /// The config does not have it.
    Unlisted,
    /// The config does not load, and its text names the host.
    BrokenAndNamed(Error),
    /// The config does not load, and nothing says that it is meant for the host.
    Broken(Error),
    /// The config is missing or cannot be read, so nothing is known of the host.
    Unreadable(Error),
}

/// Calls `serve` with the host's entry, if `find` finds one. `is_host` says whether a word of the
/// config is a spelling of the host.
pub(super) fn answer<E, T>(
    options: &HelperOptions,
    is_host: impl Fn(&str) -> bool,
    find: impl FnOnce(&Catalog) -> Result<Option<E>>,
    serve: impl FnOnce(&App, E) -> Result<T>,
) -> HostAnswer<T> {
    let broken = |text: &str, error| {
        let mut words = text.split(|c: char| c.is_whitespace() || "\"'=".contains(c));
        if words.any(&is_host) {
            HostAnswer::BrokenAndNamed(error)
        } else {
            HostAnswer::Broken(error)
        }
    };
    let inputs = match Inputs::load(options.common.clone()) {
        Ok(inputs) => inputs,
        Err(error) => {
            return match config::lossy_text(&options.common) {
                Some(text) => broken(&text, error),
                None => HostAnswer::Unreadable(error),
            };
        }
    };
    let found = config::parse(&inputs.document).and_then(|catalog| Ok((find(&catalog)?, catalog)));
    match found {
        Ok((Some(entry), catalog)) => {
            let app =
                options.serving.interactive().and_then(|mode| inputs.open_with(catalog, mode));
            HostAnswer::Served(app.and_then(|app| serve(&app, entry)))
        }
        Ok((None, _)) => HostAnswer::Unlisted,
        Err(error) => broken(&config::whole_text(&inputs.document), error),
    }
}

impl<T> HostAnswer<T> {
    /// `None` for a host that is not freshcred's.
    pub(super) fn for_own_host(self) -> Result<Option<T>> {
        match self {
            Self::Served(outcome) => outcome.map(Some),
            Self::BrokenAndNamed(error) | Self::Unreadable(error) => Err(error),
            Self::Unlisted | Self::Broken(_) => Ok(None),
        }
    }
}
