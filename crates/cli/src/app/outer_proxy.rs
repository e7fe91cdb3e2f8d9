//! A freshcred inside a run with a proxy first puts the person's own variables back.
//!
//! Through that proxy, a request to an issuer would get the run's credential in place of its own, and
//! so would one from a `command` source. An inner `exec` gives its command a proxy of its own, which
//! leads on to those further out.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::sync::OnceLock;

use freshcred_core::{Digest, VariableName, os};
use serde::{Deserialize, Serialize};

/// [`Proxy`] as JSON.
pub(crate) const RECORD: &str = "FRESHCRED_PROXY";

/// What a run tells each freshcred inside it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Proxy {
    /// This run and those further out, outermost first.
    pub(crate) runs: Vec<Serving>,
    /// A file with the CAs of all those.
    pub(crate) ca_file: String,
    pub(crate) changed: BTreeMap<String, Changed>,
}

/// A run that adds credentials.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Serving {
    pub(crate) sets: Vec<String>,
    pub(crate) url: String,
    pub(crate) hosts: BTreeMap<String, HostDigests>,
}

/// Digests of a host's table and its inputs, by which an inner run knows the same host. They leave
/// out the values of withheld variables.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct HostDigests {
    /// With the variables that the run itself has.
    pub(crate) of_run: String,
    /// With those that it has given to its command.
    pub(crate) of_command: String,
}

/// A variable that the run has set.
#[derive(Serialize, Deserialize)]
pub(crate) struct Changed {
    /// A digest of the run's value.
    given: String,
    /// What it would have been without the proxy.
    own: Option<String>,
}

pub(crate) struct Outer {
    pub(crate) proxy: Proxy,
    /// The variables that were taken out of this process, with their values.
    pub(crate) taken: BTreeMap<String, OsString>,
}

static OUTER: OnceLock<Outer> = OnceLock::new();

impl Proxy {
    pub(crate) fn parse(json: &str) -> Option<Self> {
        serde_json::from_str(json).ok()
    }

    /// Whether the run has set any of these variables.
    pub(crate) fn sets_any<'n>(&self, mut names: impl Iterator<Item = &'n VariableName>) -> bool {
        let changed: BTreeSet<VariableName> =
            self.changed.keys().map(|name| name.as_str().into()).collect();
        names.any(|name| changed.contains(name))
    }

    /// What a variable that the run has set would have been without the proxy.
    pub(crate) fn own_value_of(&self, name: &VariableName) -> Option<&str> {
        self.changed.iter().find(|(changed, _)| name.is(changed))?.1.own.as_deref()
    }
}

impl Changed {
    pub(crate) fn new(given: &OsStr, own: Option<String>) -> Self {
        Self { given: short_digest(&given.to_string_lossy()), own }
    }

    /// Whether the variable still has the run's value. A listener adds loopback to `NO_PROXY`.
    fn is_given(&self, value: &str) -> bool {
        let before = value.strip_suffix("127.0.0.1").map(|rest| rest.trim_end_matches(','));
        before.into_iter().chain([value]).any(|value| short_digest(value) == self.given)
    }
}

impl Outer {
    /// The runs that the command's requests reach. There are none if it has chosen another proxy.
    pub(crate) fn runs(&self) -> &[Serving] {
        let is_taken = |name: &&str| self.taken.contains_key(*name);
        if ["HTTPS_PROXY", "https_proxy"].iter().any(is_taken) { &self.proxy.runs } else { &[] }
    }
}

/// Must come before any thread is started.
pub(super) fn take_out() {
    let Ok(json) = std::env::var(RECORD) else { return };
    let Some(proxy) = Proxy::parse(&json) else { return };
    let mut taken = BTreeMap::from([(RECORD.to_owned(), json.into())]);
    let mut restored = vec![(RECORD, None)];
    // Some shells remove a variable that is empty.
    let value_of = |name: &String| std::env::var_os(name).unwrap_or_default();
    // If the command has given git settings of its own, git needs the count, and a key at each index.
    let keeps_count = proxy.changed.iter().any(|(name, changed)| {
        name.starts_with("GIT_CONFIG_") && !changed.is_given(&value_of(name).to_string_lossy())
    });
    for (name, changed) in &proxy.changed {
        if keeps_count && name == "GIT_CONFIG_COUNT" {
            continue;
        }
        let value = value_of(name);
        let (text, own) = (value.to_string_lossy(), changed.own.clone());
        if changed.is_given(&text) {
            restored.push((name, own));
        } else if let (true, Some(own)) = (name.eq_ignore_ascii_case("NO_PROXY"), own) {
            // The run has removed entries, and the command has added others.
            restored.push((name, Some(format!("{own},{text}"))));
        } else {
            continue;
        }
        taken.insert(name.clone(), value);
    }
    for (name, own) in restored {
        let own = if keeps_count && name.starts_with("GIT_CONFIG_") {
            Some("freshcred.unused".into())
        } else {
            own
        };
        os::change_variable(name, own.as_deref());
    }
    let _ = OUTER.set(Outer { proxy, taken });
}

/// Undoes [`take_out`], for a process that asks no issuer and runs no command of the config.
pub(crate) fn put_back() {
    for (name, value) in OUTER.get().iter().flat_map(|outer| &outer.taken) {
        os::change_variable(name, value.to_str());
    }
}

/// The proxy of the run that this process is inside.
pub(crate) fn get() -> Option<&'static Outer> {
    OUTER.get()
}

fn short_digest(text: &str) -> String {
    format!("{:.8}", Digest::of(&[text]).as_str())
}
