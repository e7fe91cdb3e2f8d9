//! Finds the config, lists its sections, and reads the values that several sections share.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use freshcred_core::config::{
    Catalog, Document, INCLUDE, Item, Key, REQUIRES, Setting, Shape, Table,
};
use freshcred_core::{Definition, Error, Fields, Result, Value, expand_home, os};
use freshcred_protocols::normalize_host;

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
pub(crate) const fn sections(env: Shape, files: Shape, helpers: Shape) -> [Key; 7] {
    [
        Key::new(
            REQUIRES,
            Shape::Text,
            "The oldest version of freshcred that can read this file, such as 0.2.",
        ),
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

/// The file that [`find_config`] would read, with no links in its path.
pub(crate) fn real_path(named: Option<&Path>) -> Option<PathBuf> {
    match named {
        Some(path) => from_user(path).ok()?.canonicalize().ok(),
        None => usual_paths().iter().find_map(|path| path.canonicalize().ok()),
    }
}

pub(crate) fn usual_paths() -> Vec<PathBuf> {
    let folders = os::config_home().into_iter().chain(os::system_config_home());
    folders.map(|folder| folder.join("freshcred").join("config.toml")).collect()
}

/// Whether a config was named, and is known not to exist.
pub(super) fn is_missing(named: Option<&Path>) -> bool {
    let path = named.and_then(|path| from_user(path).ok());
    path.is_some_and(|path| matches!(path.try_exists(), Ok(false)))
}

/// Makes a path from a flag or a variable absolute. It expands `~`, since a kubeconfig does not.
pub(crate) fn from_user(path: &Path) -> Result<PathBuf> {
    match expand_home(path, &os::System) {
        Some(expanded) if expanded != path => Ok(expanded),
        _ => std::path::absolute(path).map_err(|error| Error::io("resolve", path, &error)),
    }
}

/// Parses a config with all sources, in this process's environment.
pub(crate) fn parse(document: &Arc<Document>) -> Result<Catalog<'_>> {
    Catalog::parse(document, &freshcred_sources::REGISTRY, &os::System)
}

/// The `[cache]` table. Fails at an unknown section too, which may be a misspelt `[cache]`.
pub(super) fn cache_table<'a>(catalog: &'a Catalog) -> Result<Option<Table<'a>>> {
    let root = catalog.root();
    root.allow(&[&const { sections(Shape::Any, Shape::Any, Shape::Any) }])?;
    let cache = root.optional("cache", Item::table)?;
    cache.iter().try_for_each(|table| table.allow(&[CACHE_KEYS]))?;
    Ok(cache)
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
