//! The engine's entry points, and the context in which a consumer builds its reply.

use std::collections::BTreeSet;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use super::context::Context;
use super::handle::Engine;
use super::request::Request;
use super::served::Served;
use super::target::Target;
use super::{parallel, serve};
use crate::cache::Scope;
use crate::{Definition, Demand, Error, Job, Result, Value};

/// A [`Context`] in which a consumer builds one reply. Each credential is resolved once in it, so
/// that its fields belong together.
pub struct OutputContext<'a>(Context<'a>);

impl Engine {
    /// Serves one credential.
    pub fn get(&self, definition: &Arc<Definition>, demand: Demand) -> Result<Served> {
        self.output(demand, |output| output.credential(definition))
    }

    /// Builds one reply from any number of credentials. If one has expired, or fallen below the
    /// caller's minimum, while a later one was obtained, `build` is called again.
    pub fn output<T>(
        &self,
        demand: Demand,
        mut build: impl FnMut(&mut OutputContext) -> Result<T>,
    ) -> Result<T> {
        let (request, mut attempts) = (Request::new(self), 1);
        loop {
            let mut output = OutputContext(Context::for_output(&request, demand));
            let began = request.now();
            let built = build(&mut output)?;
            let now = request.now();
            let has_run_out = |one: &&Served| {
                one.expires_at.is_some_and(|end| end <= now)
                    || (one.lasts(demand.min_ttl, began) && !one.lasts(demand.min_ttl, now))
            };
            let Some(expired) = output.served().find(has_run_out) else {
                output.warn_of_unconfirmed();
                return Ok(built);
            };
            if attempts == 3 {
                return Err(Error::unavailable(
                    "it had too little time left once the other credentials were ready",
                )
                .about(&expired.definition.name)
                .hint("ask its issuer for a longer life"));
            }
            attempts += 1;
        }
    }

    /// Checks and renews those of `definitions` that are valid and due, side by side. A job that then
    /// gets them one by one needs no worker for each.
    pub fn refresh_due(&self, definitions: &[Arc<Definition>], demand: Demand) {
        let request = Request::new(self);
        parallel::refresh_due(&Context::for_output(&request, demand), &mut definitions.iter());
    }

    /// Does a worker's job. `definitions` are those that the job names, in its order. The outcomes
    /// go into the cache.
    pub fn work(&self, definitions: &[Arc<Definition>], job: &Job) {
        let (scope, parameters) = (Scope::at(&job.scope), job.parameters.clone());
        let engine = Self { scope, parameters, skips_confirm: job.skips_confirm, ..self.clone() };
        let request = Request::of_worker(&engine, job);
        let tasks: Vec<_> = definitions.iter().zip(&job.credentials).collect();
        request.side_by_side(&tasks, |(definition, (_, demand))| {
            let target = Target::new(&request, definition, *demand, &[])?;
            // A lease waits for the work on its token, which may replace that token.
            if tasks.len() > 1 {
                let _ = serve::keep_token_alive(&target);
            }
            serve::work(&target)
        });
    }
}

impl OutputContext<'_> {
    /// Obtains, checks and renews the credentials behind `values` side by side. Call it first if
    /// there may be several: they are otherwise done one by one, as they are used. Errors come
    /// when a value is used.
    pub fn prepare<'v>(&mut self, values: impl IntoIterator<Item = &'v Value>) {
        let used = self.used.len();
        parallel::prepare(self, values);
        self.used.truncate(used);
    }

    /// Warns if the caller asked for each issuer's confirmation, and some did not give it.
    fn warn_of_unconfirmed(&self) {
        if !self.demand.verify {
            return;
        }
        let is_unconfirmed = |one: &&Served| {
            (one.credential.is_copy || one.credential.check_at(&one.definition.policy).is_some())
                && one.credential.checked_at < self.request.started
        };
        let unconfirmed = self.served().filter(is_unconfirmed).map(|one| &one.definition.name);
        let names: BTreeSet<_> = unconfirmed.collect();
        let Some(first) = names.first() else { return };
        let more =
            if names.len() > 1 { format!(" and {} more", names.len() - 1) } else { String::new() };
        self.request.engine.host.say(&format!(
            "warning: the issuer has not confirmed `{first}`{more}, so what is cached is used unchecked; run `freshcred status` to see any error"
        ));
    }

    /// Every credential that has been used so far.
    pub fn served(&self) -> impl Iterator<Item = &Served> {
        self.used.iter().map(Arc::as_ref)
    }

    /// The stored credential that `name` resolved to. If `name` only passes another credential on,
    /// as a `first-of` does, this is that other one.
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
        let served = self.used[first..].iter().map(Arc::as_ref);
        let once_each = served.filter(|one| seen.insert(&one.definition.name));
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
