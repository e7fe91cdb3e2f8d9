//! Start-up: the options, the config and the cache, joined to an engine.

pub(crate) mod binary;
pub(crate) mod config;
mod encryption;
mod host;
mod mistakes;
mod options;
pub(crate) mod outer_proxy;
pub(crate) mod witness;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use freshcred_core::cache::{self, Scope};
use freshcred_core::config::{Catalog, Document};
use freshcred_core::engine::{Answer, Context, Engine, Question, Served};
use freshcred_core::{Definition, Demand, Error, Result, debug, log};
use freshcred_run::supplier::{self, Supplier};
use freshcred_sources::kubernetes::cluster;

pub(crate) use self::binary::{Binary, Output};
pub(crate) use self::config::from_user;
pub(crate) use self::host::{EngineSettings, WORKER_FLAG, ask_to_agree};
pub(crate) use self::mistakes::Mistakes;
pub(crate) use self::options::{Common, HelperOptions, Interactive, Serving};

/// The flags and the config's text, which an [`App`] borrows.
pub(crate) struct Inputs {
    pub(crate) options: Common,
    pub(crate) document: Arc<Document>,
}

pub(crate) struct App<'d> {
    pub(crate) catalog: Catalog<'d>,
    pub(crate) engine: Engine,
    /// What `engine` was made from.
    pub(crate) settings: EngineSettings,
    /// Set if the config is broken and may name another folder than the settings do, so that this
    /// may be the wrong cache.
    pub(crate) cache_dir_error: Option<Error>,
}

impl Inputs {
    pub(crate) fn load(options: Common) -> Result<Self> {
        let options = options.completed()?;
        log::set_verbose(options.verbose > 0);
        let document = config::find_config(options.config.as_deref())?;
        debug!("the config is {}", document.path.display());
        Ok(Self { options, document: Arc::new(document) })
    }

    /// Runs `work` with the config, or with an empty one if the config does not load. This is for
    /// a call that ends after `work`.
    pub(crate) fn open_leniently<T>(
        options: Common,
        work: impl FnOnce(&App) -> Result<T>,
    ) -> Result<T> {
        let options = options.completed()?;
        let loaded = Self::load(options.clone());
        let parsed = loaded.as_ref().map_err(Clone::clone).and_then(|inputs| {
            let catalog = config::parse(&inputs.document)?;
            config::cache_table(&catalog)?;
            Ok((inputs, catalog))
        });
        match parsed {
            Ok((inputs, catalog)) => {
                let app = inputs.open_with(catalog, Interactive::Never)?;
                let outcome = work(&app);
                app.catalog.drop_before_exit();
                outcome
            }
            Err(error) => {
                log::warn(format_args!("going on without the config: {error:#}"));
                let may_be_wrong_folder =
                    options.cache_dir.is_none() && !config::is_missing(options.config.as_deref());
                let cache_dir_error = may_be_wrong_folder.then(|| {
                    Error::config(
                        "the config may name another cache folder, which was not looked at",
                    )
                    .hint("correct the config, or name the folder with --cache-dir")
                });
                let empty = Self { options, document: Arc::default() };
                work(&App { cache_dir_error, ..empty.open(Interactive::Never)? })
            }
        }
    }

    pub(crate) fn open(&self, interactive: Interactive) -> Result<App<'_>> {
        self.open_with(config::parse(&self.document)?, interactive)
    }

    /// For a command that would take a missing config for an empty one, and remove things.
    pub(crate) fn ensure_config_exists(&self) -> Result<()> {
        let path = &self.document.path;
        if path.exists() {
            return Ok(());
        }
        Err(Error::config(format!("there is no config at {}", path.display()))
            .hint("run `freshcred init`, or name yours with --config"))
    }

    pub(crate) fn cache_dir(&self, catalog: &Catalog) -> Result<Option<PathBuf>> {
        let setting = config::cache_table(catalog)?.and_then(|cache| cache.get("dir"));
        Ok(match (&self.options.cache_dir, setting) {
            (Some(folder), _) => Some(from_user(folder)?),
            (None, Some(item)) => Some(item.path()?),
            (None, None) => cache::default_folder(),
        })
    }

    /// Opens the cache, for a config that has been parsed already.
    pub(crate) fn open_with<'d>(
        &self,
        catalog: Catalog<'d>,
        interactive: Interactive,
    ) -> Result<App<'d>> {
        let cache = config::cache_table(&catalog)?;
        let cache_dir = self.cache_dir(&catalog)?;
        let scope = self.options.scope.as_deref().map_or_else(Scope::default, Scope::named);
        let timeout = self.options.timeout;
        let wait = timeout.unwrap_or(Engine::DEFAULT_TIMEOUT);
        let encrypt = cache.and_then(|cache| cache.get("encrypt"));
        let key = encrypt
            .map(|item| encryption::unlock(&item, cache_dir.as_deref(), wait))
            .transpose()?;
        let settings = EngineSettings { cache_dir, scope, timeout, key };
        let engine = settings.clone().engine(interactive);
        Ok(App { catalog, engine, settings, cache_dir_error: None })
    }
}

impl Supplier for App<'_> {
    fn supply(&self, question: &Question) -> Result<Answer> {
        Ok(self.supply_from(&self.catalog.credential(&question.name)?, question)?.0)
    }
}

impl App<'_> {
    /// See [`Engine::for_one_job`].
    pub(crate) fn for_one_job(self) -> Self {
        Self { engine: self.engine.for_one_job(), ..self }
    }

    /// See [`supplier::from_engine`].
    pub(crate) fn supply_from(
        &self,
        definition: &Arc<Definition>,
        question: &Question,
    ) -> Result<(Answer, Vec<Served>)> {
        let probe = |cx: &mut Context, served: &Served| {
            cluster::probe(cx, &question.server, &served.credential.fields)
        };
        supplier::from_engine(&self.engine, definition, question, &probe)
    }

    /// The engine for the scope that a credential lives in, which for a person's is the default one.
    pub(crate) fn engine_for(&self, name: &str) -> Engine {
        match self.definition(name) {
            Some(definition) => self.engine.for_credential(&definition),
            None => self.engine.clone(),
        }
    }

    /// A credential, if the config has it and it can be read.
    pub(crate) fn definition(&self, name: &str) -> Option<Arc<Definition>> {
        self.catalog.definition(name)
    }

    /// `names`, and then their logins that have no table, such as the session behind an AWS profile.
    pub(crate) fn with_implied_logins(&self, names: &[String]) -> Vec<String> {
        let (mut all, mut seen) = (names.to_vec(), BTreeSet::from_iter(names.iter().cloned()));
        for definition in names.iter().filter_map(|name| self.definition(name)) {
            for login in definition.implied_logins() {
                if seen.insert(login.name.clone()) {
                    all.push(login.name.clone());
                }
            }
        }
        all
    }

    /// Fails if a credential or a parent of it lacks an input. This changes nothing, so a chain
    /// whose first use will create an input counts as complete.
    pub(crate) fn ensure_present(&self, definition: &Definition) -> Result<()> {
        if definition.with_ancestors().iter().any(|one| one.source.would_create_input()) {
            return Ok(());
        }
        self.engine.output(Demand::default(), |cx| cx.ensure_present(definition))
    }

    /// The name that a credential's entries are under. It need not be in the config any more.
    pub(crate) fn cache_name(&self, name: &str) -> Result<String> {
        let is_cached = || !self.engine.cache.slots(&self.engine.scope, Some(name)).is_empty();
        match self.catalog.credential(name) {
            Ok(definition) => Ok(definition.cache_name()),
            Err(_) if self.catalog.has(name) || is_cached() => Ok(name.to_owned()),
            Err(unknown) => Err(unknown),
        }
    }
}
