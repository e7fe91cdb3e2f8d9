//! The engine's entry points, and the context in which a consumer builds its reply.

use std::collections::BTreeSet;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex};

use super::context::Context;
use super::handle::Engine;
use super::request::Request;
use super::serve;
use super::served::Served;
use super::target::Target;
use crate::cache::Scope;
use crate::{Definition, Demand, Error, Job, Result, mutex};

/// The most credentials that one output resolves at a time.
const MOST_THREADS: usize = 16;

/// A [`Context`] in which a consumer builds one reply. Each credential is resolved once in it, so
/// that its fields belong together.
pub struct OutputContext<'a>(Context<'a>);

impl Engine {
    /// Serves one credential.
    pub fn get(&self, definition: &Arc<Definition>, demand: Demand) -> Result<Served> {
        self.output(demand, |output| output.credential(definition))
    }

    /// Builds one reply from any number of credentials. If one has expired while a later one was
    /// obtained, `build` is called again.
    pub fn output<T>(
        &self,
        demand: Demand,
        mut build: impl FnMut(&mut OutputContext) -> Result<T>,
    ) -> Result<T> {
        let (request, mut attempts) = (Request::new(self), 1);
        loop {
            let mut output = OutputContext(Context::for_output(&request, demand));
            let built = build(&mut output)?;
            let has_expired =
                |one: &&Served| one.expires_at.is_some_and(|end| end <= request.now());
            let Some(expired) = output.served().find(has_expired) else { return Ok(built) };
            if attempts == 3 {
                return Err(Error::unavailable(
                    "it expired before the other credentials were ready",
                )
                .about(&expired.definition.name)
                .hint("ask its issuer for a longer life"));
            }
            attempts += 1;
        }
    }

    /// Does a worker's job. The outcome goes into the cache.
    pub fn work(&self, definition: &Arc<Definition>, job: &Job) -> Result<()> {
        let (scope, parameters) = (Scope::at(&job.scope), job.parameters.clone());
        let request = Request::of_worker(&Self { scope, parameters, ..self.clone() }, job.started);
        serve::work(&Target::new(&request, definition, job.demand, &[])?)
    }
}

impl OutputContext<'_> {
    /// Resolves independent credentials on several threads, for later calls to use.
    pub fn resolve_side_by_side(&mut self, definitions: &[Arc<Definition>]) -> Result<()> {
        let (request, demand) = (self.request, self.demand);
        let (queue, results) = (Mutex::new(definitions.iter().enumerate()), Mutex::new(Vec::new()));
        request.engine.host.run_on_threads(definitions.len().min(MOST_THREADS), &|| {
            loop {
                let Some((index, definition)) = mutex::lock(&queue).next() else { return };
                let mut cx = Context::for_output(request, demand);
                let used = cx.shared_credential(definition).map(|_| cx.used);
                mutex::lock(&results).push((index, used));
            }
        });
        let mut results = std::mem::take(&mut *mutex::lock(&results));
        results.sort_by_key(|(index, _)| *index);
        for (_, used) in results {
            self.used.extend(used?);
        }
        Ok(())
    }

    /// Every credential that has been used so far.
    pub fn served(&self) -> impl Iterator<Item = &Served> {
        self.used.iter().map(Arc::as_ref)
    }

    /// The stored credential behind `name`, which may be one that only hands another on.
    pub fn stored(&self, name: &str) -> Option<&Served> {
        self.0.stored(name)
    }

    /// Calls `build`, and also returns the credentials that it used.
    pub fn tracking<T>(
        &mut self,
        build: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, Vec<Served>)> {
        let first = self.used.len();
        let (built, mut seen) = (build(self)?, BTreeSet::new());
        let once_each = self.served().skip(first).filter(|one| seen.insert(&one.definition.name));
        Ok((built, once_each.cloned().collect()))
    }
}

impl<'a> Deref for OutputContext<'a> {
    type Target = Context<'a>;

    fn deref(&self) -> &Context<'a> {
        &self.0
    }
}

impl DerefMut for OutputContext<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}
