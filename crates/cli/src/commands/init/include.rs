//! `init --include` for a person who has a config already.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use freshcred_core::config::{Catalog, Document, INCLUDE};
use freshcred_core::{Error, Result};

use super::draft::{Draft, check_all, list};
use crate::app::config;

/// The text of the config at `path` with the draft's includes.
pub(super) fn add(path: &Path, old: &str, draft: &Draft) -> Result<String> {
    let document = Arc::new(Document::new(path.to_owned(), old.to_owned()));
    let own = config::parse(&document)?;
    let team = draft.read(path, |team| Ok(defined_names(team)))?;
    let included = own.root().texts(INCLUDE)?;
    let new =
        Vec::from_iter(draft.includes.iter().filter(|path| !included.contains(path)).cloned());
    let mut text = old.to_owned();
    if !new.is_empty() {
        let clashes = Vec::from_iter(defined_names(&own).intersection(&team).cloned());
        if !clashes.is_empty() {
            return Err(Error::config(format!(
                "both {} and the new file define {}, and their settings would be mixed",
                path.display(),
                clashes.join(", ")
            ))
            .hint("delete your table to use the new file's, or rename it; then run this again"));
        }
        match own.root().get(INCLUDE) {
            Some(item) => text.replace_range(item.span(), &list(&[included, new].concat())),
            None => {
                // A line such as `#:schema` must stay first.
                let start = old
                    .split_inclusive('\n')
                    .take_while(|line| line.starts_with("#:"))
                    .map(str::len)
                    .sum();
                let ending = if old.contains("\r\n") { "\r\n" } else { "\n" };
                text.insert_str(start, &format!("{INCLUDE} = {}{ending}{ending}", list(&new)));
            }
        }
    }
    let document = Arc::new(Document::new(path.to_owned(), text.clone()));
    check_all(&config::parse(&document)?)?;
    Ok(text)
}

/// The tables that stand by themselves. One with no `source` is meant to be laid over another.
fn defined_names(catalog: &Catalog) -> BTreeSet<String> {
    let is_whole = |name: &&str| {
        catalog.named("credential", name, "credential").is_ok_and(|table| table.has("source"))
    };
    let mut names = BTreeSet::new();
    names.extend(
        catalog
            .names("credential")
            .into_iter()
            .filter(is_whole)
            .map(|name| format!("[credential.{name}]")),
    );
    for section in ["env", "files"] {
        names.extend(catalog.names(section).into_iter().map(|name| format!("[{section}.{name}]")));
    }
    names
}
