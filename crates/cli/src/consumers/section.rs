//! `[helpers]`: which credential each helper serves, for which server.

use freshcred_core::Result;
use freshcred_core::config::{Catalog, Item, Table};
use freshcred_protocols::normalize_host;

use crate::app::config::host_of;

/// One consumer's setting. Fails if `[helpers]` has a key that no consumer knows.
pub(super) fn setting<'a>(catalog: &'a Catalog, key: &str) -> Result<Option<Item<'a>>> {
    let Some(table) = catalog.root().optional("helpers", Item::table)? else { return Ok(None) };
    table.allow(super::HELPERS_KEYS)?;
    Ok(table.get(key))
}

/// The entries of a setting that is a table of hosts, each with its normalized host.
pub(super) fn hosts<'a>(catalog: &'a Catalog, key: &str) -> Result<Vec<(String, Item<'a>)>> {
    let table = setting(catalog, key)?.as_ref().map(Item::table).transpose()?;
    table.iter().flat_map(Table::items).map(|item| Ok((host_of(&item)?, item))).collect()
}

/// The entry for one host.
pub(super) fn host<'a>(catalog: &'a Catalog, key: &str, host: &str) -> Result<Option<Item<'a>>> {
    let (wanted, mut hosts) = (normalize_host(host), hosts(catalog, key)?.into_iter());
    Ok(hosts.find(|(host, _)| Some(host) == wanted.as_ref()).map(|(_, item)| item))
}
