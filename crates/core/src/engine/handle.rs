//! The engine's parts and settings. [`Engine::get`] and [`Engine::output`] are in `output.rs`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::request::Shared;
use super::served::Served;
use crate::cache::{Cache, Scope, View};
use crate::{Definition, Host, Registry, Timestamp};

/// Serves credentials from one cache. It has no state of its own, and is cheap to clone.
#[derive(Clone)]
pub struct Engine {
    pub host: Arc<dyn Host>,
    pub cache: Arc<Cache>,
    pub registry: &'static Registry,
    pub scope: Scope,
    /// The limit on each wait, network call and child process, if the user has set one.
    pub timeout: Option<Duration>,
    /// What the consumer says of its request. A source reads one as a
    /// [`Value::Parameter`](crate::Value::Parameter), which puts it in the cache key.
    pub parameters: BTreeMap<String, String>,
    /// Is told of each stored credential as it is served, so that a run can note that it holds it.
    pub on_serve: Option<OnServe>,
    /// When the job began, and what its calls share. See [`Self::for_one_job`].
    pub job: Option<(Timestamp, Shared)>,
    /// See [`Self::without_confirm`].
    pub skips_confirm: bool,
}

type OnServe = Arc<dyn Fn(&Served) + Send + Sync>;

impl Engine {
    /// The limit on each wait if the user has set none.
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

    /// An engine for the default scope, with the default timeout.
    pub fn new(host: Arc<dyn Host>, cache: Cache, registry: &'static Registry) -> Self {
        let (scope, parameters) = (Scope::default(), BTreeMap::new());
        Self {
            host,
            cache: Arc::new(cache),
            registry,
            scope,
            timeout: None,
            parameters,
            on_serve: None,
            job: None,
            skips_confirm: false,
        }
    }

    /// The engine for the scope that a credential is stored in. A person's is in the default one.
    #[must_use]
    pub fn for_credential(&self, definition: &Definition) -> Self {
        let is_in_default_scope = definition.source.storing().is_in_default_scope();
        Self {
            scope: if is_in_default_scope { Scope::default() } else { self.scope.clone() },
            ..self.clone()
        }
    }

    /// This engine, for a command that makes many calls and then ends. Its calls share their
    /// connections, and what they learn of an issuer that hangs or throttles. A check or a refresh
    /// that was made since the job began is not repeated.
    #[must_use]
    pub fn for_one_job(&self) -> Self {
        Self { job: Some((self.now(), Shared::default())), ..self.clone() }
    }

    /// This engine, for work that `confirm` does not hold up: it serves nothing, or a person has
    /// agreed to it in another way.
    #[must_use]
    pub fn without_confirm(&self) -> Self {
        Self { skips_confirm: true, ..self.clone() }
    }

    /// This engine, with its timeout cut down to `limit`.
    #[must_use]
    pub fn with_timeout_at_most(&self, limit: Duration) -> Self {
        Self { timeout: Some(self.timeout().min(limit)), ..self.clone() }
    }

    /// The time by the wall clock.
    pub fn now(&self) -> Timestamp {
        self.host.now().wall
    }

    /// The limit on each wait, network call and child process.
    pub fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(Self::DEFAULT_TIMEOUT)
    }

    pub(crate) fn view(&self) -> Arc<View> {
        View::new(&self.cache, &self.host, self.timeout())
    }
}
