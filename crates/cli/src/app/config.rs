//! Finds the config, lists its sections, and reads the values that several sections share.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use freshcred_core::config::{Catalog, Document, INCLUDE, Item, Key, Setting, Shape};
use freshcred_core::{Definition, Error, Fields, Result, Value, os};
use freshcred_protocols::normalize_host;

use super::options::Common;

pub(super) const CACHE_KEYS: &[Key] = &[
    Key::new("dir", Shape::Text, "The folder that holds the cache."),
    Key::new(
        "encrypt",
        Shape::Either(&[Shape::OneOf(&["keyring"]), Shape::ValueWith(&[])]),
        "Encrypt the cache. Either \"keyring\", or an env, file or command value that gives the key.",
    ),
];

/// The config's sections. The caller passes the shapes of three of them, since the layers above
/// this one define those.
pub(crate) const fn sections(env: Shape, files: Shape, helpers: Shape) -> [Key; 6] {
    [
        Key::new(
            INCLUDE,
            Shape::Texts,
            "Other configs to read first; * is a wildcard. This file's settings override theirs.",
        ),
        Key::new("credential", Shape::Map(&Shape::Credential), "Credentials, by name."),
        Key::new("env", env, "Sets of environment variables, by name."),
        Key::new("files", files, "Sets of files, by name."),
        Key::new("helpers", helpers, "What the credential helpers serve."),
        Key::new(
            "cache",
            Shape::Table(&[CACHE_KEYS]),
            "Where the cache is, and whether it is encrypted.",
        ),
    ]
}

/// Reads the named config, or the usual one. The current folder is never searched, since a config
/// can run commands.
pub(crate) fn find_config(named: Option<&Path>) -> Result<Document> {
    if let Some(path) = named {
        let path = from_user(path)?;
        let missing = || Error::config(format!("the config {} does not exist", path.display()));
        let text = os::read_config(&path)?
            .ok_or_else(|| missing().hint("check --config or FRESHCRED_CONFIG"))?;
        return Ok(Document::new(path, text));
    }
    let paths = usual_paths();
    for path in &paths {
        if let Some(text) = os::read_config(path)? {
            return Ok(Document::new(path.clone(), text));
        }
    }
    Ok(Document::new(paths.into_iter().next().unwrap_or_default(), String::new()))
}

pub(crate) fn usual_paths() -> Vec<PathBuf> {
    let folders = os::config_home().into_iter().chain(os::system_config_home());
    folders.map(|folder| folder.join("freshcred").join("config.toml")).collect()
}

/// The text of a config that cannot be decoded, with the invalid bytes replaced. `None` if it
/// cannot be read at all.
pub(crate) fn lossy_text(options: &Common) -> Option<String> {
    let path = match options.clone().completed().ok()?.config {
        Some(named) => from_user(&named).ok()?,
        None => usual_paths().into_iter().find(|path| path.exists())?,
    };
    Some(String::from_utf8_lossy(&os::read_bytes(&path).ok()??).replace('\0', ""))
}

/// Whether a config was named, and is known not to exist.
pub(super) fn is_missing(named: Option<&Path>) -> bool {
    let path = named.and_then(|path| from_user(path).ok());
    path.is_some_and(|path| matches!(path.try_exists(), Ok(false)))
}

/// Whether a config that does not load may have been meant to set `[cache] dir`. The mistake may be
/// in those very lines, so any word that starts like `cache` counts. So does an `include`, since
/// the setting may be in a file that was not read.
pub(super) fn mentions_cache(document: &Document) -> bool {
    let text = whole_text(document);
    text.lines().any(|line| {
        let start = line.trim_start_matches(|c: char| c.is_whitespace() || "[\"'".contains(c));
        let word = start.split(|c: char| !c.is_alphanumeric() && c != '_').next();
        word.is_some_and(|word| {
            word == INCLUDE || (word != "cache_for" && word.to_lowercase().starts_with("cach"))
        })
    })
}

/// The text of the config and of all that it has included.
pub(crate) fn whole_text(document: &Document) -> String {
    document.files().iter().map(|file| format!("{}\n", file.text)).collect()
}

/// Makes a path from a flag or a variable absolute. It expands `~`, since a kubeconfig does not.
pub(crate) fn from_user(path: &Path) -> Result<PathBuf> {
    match (path.strip_prefix("~"), os::home()) {
        (Ok(below), Some(home)) => Ok(home.join(below)),
        _ => std::path::absolute(path).map_err(|error| Error::io("resolve", path, &error)),
    }
}

/// Parses a config with all sources, in this process's environment.
pub(crate) fn parse(document: &Arc<Document>) -> Result<Catalog<'_>> {
    Catalog::parse(document, &freshcred_sources::REGISTRY, &os::System)
}

/// A credential that flags define, and that no config has.
pub(crate) fn inline_definition(
    name: &str,
    settings: Vec<(&str, Setting)>,
) -> Result<Arc<Definition>> {
    parse(&Arc::new(Document::inline(name, settings)))?.credential(name)
}

/// The host that a setting's key names.
pub(crate) fn host_of(item: &Item) -> Result<String> {
    normalize_host(item.key).ok_or_else(|| {
        item.error(format!("`{}` is not a host", item.key))
            .hint("write \"HOST\" or \"HOST:PORT\", in quotes")
    })
}

/// Reads a value, in a setting where plain text names a credential and stands for its token.
pub(crate) fn named_or_value(item: &Item) -> Result<Value> {
    if item.is_table() { item.value() } else { Ok(Value::field(&item.parent()?, Fields::TOKEN)) }
}
