//! `requires`: the oldest freshcred that can read a file.

use toml::de::DeTable;

use super::File;
use crate::Result;

pub const REQUIRES: &str = "requires";

/// Comes before anything else in the file is read, since that may be unknown to this version.
pub(super) fn check(file: &File, table: &DeTable) -> Result<()> {
    let Some(setting) = table.get(REQUIRES) else { return Ok(()) };
    let (own, error) = (env!("CARGO_PKG_VERSION"), |cause| file.error(setting.span().start, cause));
    let text = setting.get_ref().as_str().unwrap_or_default().trim();
    match numbers(text) {
        None => Err(error("`requires` must be a version in quotes".to_owned())
            .hint("write it as in requires = \"0.2\"")),
        Some(wanted) if Some(&wanted) > numbers(own).as_ref() => {
            Err(error(format!("this file needs freshcred {text} or later, and this is {own}"))
                .hint("upgrade freshcred"))
        }
        Some(_) => Ok(()),
    }
}

fn numbers(version: &str) -> Option<Vec<u64>> {
    version
        .split('.')
        .map(|number| number.parse().ok())
        .collect::<Option<Vec<_>>>()
        .filter(|all| all.len() <= 3)
}
