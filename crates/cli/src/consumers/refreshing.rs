//! What a consumer declares in order to have a key under `refreshing` in an env set.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshcred_core::config::{Catalog, Item, Key};
use freshcred_core::{Definition, Result, Value, VariableName};
use freshcred_run::{Follow, Wire, Wiring};

use super::hosts::{self, Hosts};
use super::{CLIENTS, REFRESHING_KEYS};

/// A family of clients that all find their credentials in the same way.
pub(crate) struct Clients {
    pub(crate) key: Key,
    /// Reads the key's value: the credential that the clients get.
    pub(crate) read: fn(&Item) -> Result<Arc<Definition>>,
    /// The variables that the clients are given, and those that they would prefer to these. The
    /// command gets none of them from a set or from its caller. Spaces separate the names.
    pub(crate) replaced: &'static str,
    /// Variables that a set may have, but that the command does not inherit.
    pub(crate) replaced_if_inherited: &'static str,
    /// They ask the listener, and so must not use a proxy for loopback.
    pub(crate) use_listener: bool,
    /// Reads what else they need of the config and of the set's variables. The result is called
    /// when the run starts, and sets them up.
    pub(crate) plan: fn(&Catalog, Arc<Definition>, &mut Variables) -> Result<Wire>,
    /// Gives them their variables and files, wherever the command is.
    pub(crate) follow: Follow,
    /// Whether a credential is for these clients, going by its kind alone.
    pub(crate) fits: fn(&Catalog, &Definition) -> bool,
}

impl Clients {
    /// Has [`Self::follow`] called with these directions.
    pub(super) fn direct(&self, wiring: &mut Wiring, directions: serde_json::Value) -> Result<()> {
        wiring.direct(self.key.name, directions, self.follow)
    }

    /// The inherited variables that the command does not get.
    pub(crate) fn all_replaced(&self) -> impl Iterator<Item = VariableName> {
        let lists = [self.replaced, self.replaced_if_inherited];
        lists.into_iter().flat_map(str::split_whitespace).map(Into::into)
    }
}

/// Text in a consumer's directions. It is empty if there is none.
pub(super) fn text_of<'d>(directions: &'d serde_json::Value, name: &str) -> &'d str {
    directions[name].as_str().unwrap_or_default()
}

pub(crate) type Variables = BTreeMap<VariableName, Value>;

/// A set's `refreshing`.
#[derive(Default)]
pub(crate) struct Refreshing {
    /// By key.
    clients: BTreeMap<&'static str, (&'static Clients, Arc<Definition>)>,
    /// `None` if the command gets no proxy.
    pub(crate) hosts: Option<Hosts>,
}

impl Refreshing {
    pub(crate) fn read(item: &Item) -> Result<Self> {
        let names: Vec<_> = CLIENTS.iter().map(|clients| clients.key.name).collect();
        let example = format!(
            "write refreshing = {{ KEY = \"NAME\" }}, where KEY is one of {}",
            names.join(", ")
        );
        let table = item.table().map_err(|error| error.hint(example))?;
        table.allow(&[REFRESHING_KEYS])?;
        let hosts = table.optional(hosts::KEY.name, hosts::read)?;
        let mut refreshing = Self { hosts, ..Self::default() };
        for clients in CLIENTS {
            if let Some(definition) = table.optional(clients.key.name, clients.read)? {
                refreshing.clients.insert(clients.key.name, (*clients, definition));
            }
        }
        Ok(refreshing)
    }

    /// One credential, under the key that fits its kind if any does.
    pub(crate) fn of_credential(catalog: &Catalog, definition: &Arc<Definition>) -> Self {
        let mut refreshing = Self::default();
        if let Some(clients) = CLIENTS.iter().find(|clients| (clients.fits)(catalog, definition)) {
            refreshing.clients.insert(clients.key.name, (*clients, Arc::clone(definition)));
        }
        refreshing
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.clients.is_empty() && self.hosts.is_none()
    }

    /// Where both have a key or a host, `later` wins.
    pub(crate) fn join(&mut self, later: Self) {
        self.clients.extend(later.clients);
        if let Some(hosts) = later.hosts {
            self.hosts.get_or_insert_default().extend(hosts);
        }
    }

    pub(crate) fn clients(&self) -> impl Iterator<Item = &(&'static Clients, Arc<Definition>)> {
        self.clients.values()
    }
}
