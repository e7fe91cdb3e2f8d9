//! `[helpers]`: which credential each helper serves, for which server.

use std::sync::Arc;

use freshcred_core::config::{Catalog, Item, Key, Shape, Table};
use freshcred_core::{Definition, Fields, Result, Value};
use freshcred_protocols::{docker, terraform};
use freshcred_sources::vault::{Location, Login, login_named_by};

use crate::account::{ACCOUNT_KEYS, Account, GIT_KEYS};

pub(crate) const KEYS: &[Key] = &[
    Key::new("vault", Shape::Texts, "vault-login credentials, matched by address and namespace."),
    Key::new("terraform", Shape::Values, "For each host, a credential's name or a value."),
    Key::new(
        "git",
        Shape::Map(&Shape::Table(&[ACCOUNT_KEYS, GIT_KEYS])),
        "For each host, `username` and `password`, or `bearer`.",
    ),
    Key::new(
        "docker",
        Shape::Map(&Shape::Table(&[ACCOUNT_KEYS])),
        "For each registry, `username` and `password`.",
    ),
];

pub(crate) struct Helpers<'a>(Option<Table<'a>>);

impl<'a> Helpers<'a> {
    pub(crate) fn read(catalog: &'a Catalog) -> Result<Self> {
        let table = catalog.root().optional("helpers", Item::table)?;
        table.iter().try_for_each(|table| table.allow(&[KEYS]))?;
        Ok(Self(table))
    }

    pub(crate) fn vault(&self, location: &Location) -> Result<Option<Arc<Definition>>> {
        for item in self.vault_items() {
            let login = login_named_by(&item)?;
            if login
                .source_as::<Login>()
                .is_some_and(|source| source.location().is_ok_and(|own| own == location))
            {
                return Ok(Some(login));
            }
        }
        Ok(None)
    }

    pub(crate) fn terraform(&self, host: &str) -> Result<Option<Value>> {
        self.host("terraform", host)?.as_ref().map(named_or_value).transpose()
    }

    pub(crate) fn terraform_hosts(&self) -> Result<Vec<(String, Value)>> {
        let hosts = self.hosts("terraform")?.into_iter();
        hosts.map(|(host, item)| Ok((host, named_or_value(&item)?))).collect()
    }

    pub(crate) fn has_vault(&self) -> bool {
        !self.vault_items().is_empty()
    }

    pub(crate) fn git(&self, host: &str) -> Result<Option<Account>> {
        let read = |item: Item| Account::read(host_of(&item)?, &item, GIT_KEYS);
        self.host("git", host)?.map(read).transpose()
    }

    pub(crate) fn git_accounts(&self) -> Result<Vec<Account>> {
        let hosts = self.hosts("git")?.into_iter();
        hosts.map(|(host, item)| Account::read(host, &item, GIT_KEYS)).collect()
    }

    pub(crate) fn docker(&self, server: &str) -> Result<Option<Account>> {
        let (wanted, mut registries) = (docker::host(server), self.registries()?.into_iter());
        let found = registries.find(|(host, _)| Some(host) == wanted.as_ref());
        found.map(|(host, item)| Account::read(host, &item, &[])).transpose()
    }

    pub(crate) fn docker_accounts(&self) -> Result<Vec<Account>> {
        self.registries()?.into_iter().map(|(host, item)| Account::read(host, &item, &[])).collect()
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.git_accounts()?;
        self.docker_accounts()?;
        self.vault_items().iter().try_for_each(|item| login_named_by(item).map(drop))?;
        self.terraform_hosts().map(drop)
    }

    fn vault_items(&self) -> Vec<Item<'a>> {
        self.get("vault").iter().flat_map(Item::list).collect()
    }

    fn host(&self, helper: &str, host: &str) -> Result<Option<Item<'a>>> {
        let wanted = terraform::host(host);
        Ok(self
            .hosts(helper)?
            .into_iter()
            .find(|(host, _)| Some(host) == wanted.as_ref())
            .map(|(_, item)| item))
    }

    fn hosts(&self, helper: &str) -> Result<Vec<(String, Item<'a>)>> {
        let table = self.get(helper).as_ref().map(Item::table).transpose()?;
        table.iter().flat_map(Table::items).map(|item| Ok((host_of(&item)?, item))).collect()
    }

    fn registries(&self) -> Result<Vec<(String, Item<'a>)>> {
        let hosts = self.hosts("docker")?.into_iter();
        Ok(hosts.map(|(host, item)| (docker::host(&host).unwrap_or(host), item)).collect())
    }

    fn get(&self, helper: &str) -> Option<Item<'a>> {
        self.0.as_ref()?.get(helper)
    }
}

/// The host that a setting's key names.
pub(crate) fn host_of(item: &Item) -> Result<String> {
    terraform::host(item.key).ok_or_else(|| {
        item.error(format!("`{}` is not a host", item.key))
            .hint("write \"HOST\" or \"HOST:PORT\", in quotes")
    })
}

/// Here plain text is a credential's name, not a secret.
pub(crate) fn named_or_value(item: &Item) -> Result<Value> {
    if item.is_table() { item.value() } else { Ok(Value::field(&item.parent()?, Fields::TOKEN)) }
}
