//! The repositories and permissions that a token is limited to.

use freshcred_core::Result;
use freshcred_core::config::{Item, Table};
use serde_json::{Value, json};

/// What a permission can be set to.
pub(super) const LEVELS: &[&str] = &["read", "write", "admin"];

/// The body of a request for a token. If `repositories` or `permissions` is left out, GitHub
/// grants all that the installation has.
pub(super) struct Narrowing(pub(super) Value);

impl Narrowing {
    pub(super) fn read(table: &Table) -> Result<Self> {
        let mut body = json!({});
        if let Some(item) = table.get("repositories") {
            let names = item.list().iter().map(repository).collect::<Result<Vec<_>>>()?;
            refuse_empty(&item, names.len())?;
            body["repositories"] = names.into();
        }
        if let Some(item) = table.get("permissions") {
            let permissions = item.table()?;
            refuse_empty(&item, permissions.items().count())?;
            for permission in permissions.items() {
                let level = permission.one_of(LEVELS);
                let expected = |_| permission.expected("\"read\", \"write\" or \"admin\"");
                body["permissions"][permission.key] = level.map_err(expected)?.into();
            }
        }
        Ok(Self(body))
    }
}

fn repository(item: &Item) -> Result<String> {
    let name = item.str()?.trim();
    if name.is_empty() || name.contains(['/', ',', '*', ' ']) {
        return Err(item
            .error(format!("`{name}` is not the name of one repository"))
            .hint("list each name without its owner, as in [\"web\", \"docs\"]"));
    }
    Ok(name.to_owned())
}

/// An empty limit looks like no access, but may be read by GitHub as no limit.
fn refuse_empty(item: &Item, count: usize) -> Result<()> {
    if count > 0 {
        return Ok(());
    }
    Err(item
        .error(format!("`{}` is empty", item.key))
        .hint("name at least one, or remove it to get all that the installation has"))
}
