//! The servers at which each of a credential's standing secrets has worked.

use std::cell::LazyCell;

use serde::{Deserialize, Serialize};

use super::documents::{Cache, Document};
use super::slot::Scope;
use super::view::View;
use super::wait::wait_for_lock;
use crate::policy::WAIT_WHILE_VALID;
use crate::{Digest, debug};

/// The most bindings that a credential keeps. The least recently used go first.
const MOST_BINDINGS: usize = 64;

/// A secret, and a server that it may go to.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Binding {
    /// Identifies the secret.
    pub(crate) fingerprint: String,
    pub(crate) server: String,
}

/// One credential's bindings, the most recently used first.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Servers {
    pub(crate) bindings: Vec<Binding>,
    /// What an earlier release's records showed. Each fingerprint is of all the credential's inputs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) earlier: Vec<Binding>,
}

impl Document for Servers {
    /// A fingerprint could help to guess a password.
    fn has_standing_secret(&self) -> bool {
        true
    }
}

impl Servers {
    pub(crate) fn of(view: &View, name: &str) -> Self {
        view.cache.load(&path(name)).unwrap_or_default()
    }

    /// Notes where a credential has worked under an earlier release, unless it has bindings.
    pub(super) fn start_with(cache: &Cache, name: &str, mut earlier: Vec<Binding>) {
        if cache.load::<Self>(&path(name)).is_none() {
            earlier.dedup();
            earlier.truncate(MOST_BINDINGS);
            let _ = cache.save(&path(name), &Self { bindings: Vec::new(), earlier }, false);
        }
    }

    /// Adds bindings. A failure is no reason to lose the credential that they have just given.
    pub(crate) fn add(view: &View, name: &str, used: &[Binding]) {
        let known = LazyCell::new(|| Self::of(view, name).bindings);
        if used.iter().all(|binding| known.contains(binding)) {
            return;
        }
        let attempt = || Ok(view.cache.storage().try_lock(&lock_path()).transpose().into());
        let _lock = wait_for_lock(view.host.as_ref(), WAIT_WHILE_VALID, attempt);
        let mut bindings = used.to_vec();
        bindings
            .extend(Self::of(view, name).bindings.into_iter().filter(|old| !used.contains(old)));
        bindings.truncate(MOST_BINDINGS);
        if let Err(error) =
            view.cache.save(&path(name), &Self { bindings, earlier: Vec::new() }, true)
        {
            debug!("cannot note the server of `{name}`: {error}");
        }
    }
}

fn path(name: &str) -> String {
    format!("{}/{}.servers", Scope::SERVERS, Digest::of(&[name]))
}

fn lock_path() -> String {
    format!("{}/lock", Scope::SERVERS)
}
