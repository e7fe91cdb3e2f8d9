//! Finds the config and the cache, and joins them to an engine.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use freshcred_core::cache::{Cache, Disk, Scope, Sealed};
use freshcred_core::config::{Catalog, Document, Item, Key, Shape};
use freshcred_core::engine::Engine;
use freshcred_core::{Definition, Error, Fields, Result, debug, log, os};
use freshcred_sources::KINDS;
use serde::{Deserialize, Serialize};

use crate::encryption::Encrypt;
use crate::envset::EnvSet;
use crate::fileset::{self, FileSet};
use crate::helpers::Helpers;
use crate::host::System;
use crate::options::{Common, Interactive};

pub(crate) const SECTIONS: &[Key] = &[
    Key::new("credential", Shape::Map(&Shape::Credential), "Credentials, by name."),
    Key::new("env", Shape::Map(&EnvSet::SHAPE), "Sets of environment variables, by name."),
    Key::new(
        "files",
        Shape::Map(&Shape::Table(&[fileset::KEYS, fileset::ACCESS_KEYS])),
        "Sets of files, by name.",
    ),
    Key::new(
        "helpers",
        Shape::Table(&[crate::helpers::KEYS]),
        "What the credential helpers serve.",
    ),
    Key::new("cache", Shape::Table(&[CACHE_KEYS]), "The cache."),
];

const CACHE_KEYS: &[Key] = &[
    Key::new("dir", Shape::Text, "The cache's folder."),
    Key::new(
        "encrypt",
        Shape::Either(&[Shape::OneOf(&["keyring"]), Shape::ValueWith(&[])]),
        "\"keyring\", or an env, file or command value that gives the key.",
    ),
];

/// The flags and the config's text, which an [`App`] borrows.
pub(crate) struct Inputs {
    pub(crate) options: Common,
    pub(crate) document: Arc<Document>,
}

pub(crate) struct App<'d> {
    pub(crate) catalog: Catalog<'d>,
    pub(crate) engine: Engine,
    pub(crate) cache_dir: Option<PathBuf>,
}

/// All that is needed to build the same engine again in a worker.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Setup {
    cache_dir: Option<PathBuf>,
    scope: Scope,
    timeout: Option<Duration>,
    /// The cache's key, as the token, if it is encrypted.
    key: Fields,
}

impl Inputs {
    pub(crate) fn load(options: Common) -> Result<Self> {
        let options = options.completed()?;
        log::set_verbose(options.verbose > 0);
        let document = find_config(options.config.as_deref())?;
        debug!("the config is {}", document.path.display());
        Ok(Self { options, document: Arc::new(document) })
    }

    /// For work that needs no config, and that one which is gone or broken must not stop.
    pub(crate) fn open_leniently<T>(
        options: Common,
        work: impl FnOnce(&App) -> Result<T>,
    ) -> Result<T> {
        let options = options.completed()?;
        let loaded = Self::load(options.clone());
        let may_encrypt =
            || loaded.as_ref().is_ok_and(|inputs| Encrypt::is_mentioned(&inputs.document));
        match loaded
            .as_ref()
            .map_err(Clone::clone)
            .and_then(|inputs| inputs.open(Interactive::Never))
        {
            Ok(app) => work(&app),
            // Going on could store plain text, in a folder that has not been marked.
            Err(error) if may_encrypt() => Err(error),
            Err(error) => {
                log::warn(format_args!("going on without the config: {error}"));
                work(&Self { options, document: Arc::default() }.open(Interactive::Never)?)
            }
        }
    }

    pub(crate) fn open(&self, interactive: Interactive) -> Result<App<'_>> {
        let catalog = Catalog::parse(&self.document, KINDS)?;
        let root = catalog.root();
        root.allow(&[SECTIONS])?;
        let cache = root.optional("cache", Item::table)?;
        cache.iter().try_for_each(|cache| cache.allow(&[CACHE_KEYS]))?;
        let cache_dir =
            match (&self.options.cache_dir, cache.as_ref().and_then(|cache| cache.get("dir"))) {
                (Some(folder), _) => Some(from_user(folder)?),
                (None, Some(item)) => Some(item.path()?),
                (None, None) => os::cache_home().map(|home| home.join("freshcred")),
            };
        let scope = self.options.scope.as_deref().map_or_else(Scope::default, Scope::named);
        let timeout = self.options.timeout;
        let key = match cache.and_then(|cache| cache.get("encrypt")) {
            Some(item) => Fields::token(
                Encrypt::read(&item)?
                    .unlock(cache_dir.as_deref(), timeout.unwrap_or(Engine::DEFAULT_TIMEOUT))?,
            ),
            None => Fields::default(),
        };
        let engine =
            Setup { cache_dir: cache_dir.clone(), scope, timeout, key }.engine(interactive);
        drop(root);
        Ok(App { catalog, engine, cache_dir })
    }
}

impl App<'_> {
    /// Reads every part of the config, where a call that serves reads only what it needs.
    pub(crate) fn check_config(&self) -> Result<()> {
        self.engine.cache.storage().ensure_unlocked()?;
        let catalog = &self.catalog;
        SECTIONS
            .iter()
            .try_for_each(|section| catalog.root().optional(section.name, Item::table).map(drop))?;
        catalog
            .names("credential")
            .into_iter()
            .try_for_each(|name| catalog.credential(name).map(drop))?;
        catalog
            .names("env")
            .into_iter()
            .try_for_each(|name| EnvSet::read(catalog, &[name.to_owned()]).map(drop))?;
        FileSet::read_all(catalog, &catalog.names("files"))?;
        Helpers::read(catalog)?.check()
    }

    /// The engine for the scope that a credential lives in, which for a person's is the default one.
    pub(crate) fn home_of(&self, name: &str) -> Engine {
        let is_borrowed = self.catalog.has(name)
            && self
                .catalog
                .credential(name)
                .is_ok_and(|found| found.source.storing().is_borrowed());
        Engine {
            scope: if is_borrowed { Scope::default() } else { self.engine.scope.clone() },
            ..self.engine.clone()
        }
    }

    /// The name that a credential's entries are under. It need not be in the config any more.
    pub(crate) fn shelf(&self, name: &str) -> Result<String> {
        match self.catalog.credential(name) {
            Ok(definition) => Ok(definition.shelf()),
            Err(_)
                if self.catalog.has(name)
                    || !self.engine.cache.slots(&self.engine.scope, Some(name)).is_empty() =>
            {
                Ok(name.to_owned())
            }
            Err(unknown) => Err(unknown),
        }
    }
}

impl Setup {
    pub(crate) fn engine(self, interactive: Interactive) -> Engine {
        let storage =
            Sealed::new(Disk::new(self.cache_dir.as_deref()), self.key.get(Fields::TOKEN));
        let cache = Arc::new(Cache::new(Arc::new(storage)));
        Engine {
            cache,
            scope: self.scope.clone(),
            timeout: self.timeout,
            host: Arc::new(System { setup: self, interactive }),
        }
    }
}

/// A credential that no config has, written as config text so that a worker can read it too.
pub(crate) fn improvise(
    name: &str,
    settings: &[(&str, serde_json::Value)],
) -> Result<Arc<Definition>> {
    // JSON's strings and lists are TOML's too, but for one character.
    let lines: String = settings.iter().map(|(key, value)| format!("{key} = {value}\n")).collect();
    let text = format!("[credential.{}]\n{lines}", serde_json::Value::from(name))
        .replace('\x7F', "\\u007F");
    let document = Arc::new(Document { path: "the command line".into(), text });
    Catalog::parse(&document, KINDS)?.credential(name)
}

/// A path from a flag or a variable. A kubeconfig passes `~` on unexpanded.
pub(crate) fn from_user(path: &Path) -> Result<PathBuf> {
    match (path.strip_prefix("~"), os::home()) {
        (Ok(below), Some(home)) => Ok(home.join(below)),
        _ => std::path::absolute(path).map_err(|error| Error::io("resolve", path, &error)),
    }
}

/// Never in the current folder: a config can run commands.
fn find_config(named: Option<&Path>) -> Result<Document> {
    if let Some(path) = named {
        let path = from_user(path)?;
        let missing = || Error::config(format!("the config {} does not exist", path.display()));
        let text = os::read_text(&path)?
            .ok_or_else(|| missing().hint("check --config or FRESHCRED_CONFIG"))?;
        return Ok(Document { path, text });
    }
    let paths: Vec<_> = os::config_home()
        .into_iter()
        .chain(os::system_config_home())
        .map(|folder| folder.join("freshcred").join("config.toml"))
        .collect();
    for path in &paths {
        if let Some(text) = os::read_text(path)? {
            return Ok(Document { path: path.clone(), text });
        }
    }
    Ok(Document { path: paths.into_iter().next().unwrap_or_default(), text: String::new() })
}
