//! Gets the credentials that a source or an output names.

use std::sync::Arc;
use std::time::Duration;

use super::binding::SecretGuard;
use super::context::Context;
use super::request::Request;
use super::served::Served;
use super::target::{Target, refuse_reentry};
use super::{confirm, key, serve, store};
use crate::clock::earliest;
use crate::{Definition, Demand, Error, Life, Result, Storing, duration, mutex};

impl Context<'_> {
    /// A credential, from the cache or else from its source.
    pub fn credential(&mut self, definition: &Arc<Definition>) -> Result<Served> {
        self.shared_credential(definition).map(Arc::unwrap_or_clone)
    }

    /// A parent that the result may expire with, such as the token of a lease. If possible, it has
    /// the minimum life that the caller needs of the result.
    pub fn lasting_credential(&mut self, definition: &Arc<Definition>) -> Result<Served> {
        let demand = Demand { verify: false, recheck: false, ..self.demand.for_parent() };
        let mut served = self.resolve(definition, demand);
        // Take a parent with less life: the result may turn out not to expire with it. If it does,
        // the caller reports that the result is too short.
        if served.is_err() && !demand.min_ttl.is_zero() {
            self.resolved.remove(&definition.name);
            served = self.resolve(definition, Demand { min_ttl: Duration::ZERO, ..demand });
        }
        served.map(Arc::unwrap_or_clone)
    }

    /// Fails with [`Kind::Absent`](crate::Kind::Absent) if a credential or a parent of it lacks
    /// an input.
    pub fn ensure_present(&self, definition: &Definition) -> Result<()> {
        if self.request.engine.is_from_outer_run(definition) {
            return Ok(());
        }
        key::identify(self.request, definition)?.absent.clone().map_or(Ok(()), Err)
    }

    /// As [`Self::credential`], without a copy.
    pub(super) fn shared_credential(
        &mut self,
        definition: &Arc<Definition>,
    ) -> Result<Arc<Served>> {
        if !self.is_output {
            let demand = Demand { force: self.demand.force, ..Demand::default() };
            return self.resolve(definition, demand.for_parent());
        }
        self.request.restart_wait();
        // Revoking a private scope does not end a person's own login, so it hands out a child.
        let engine = &self.request.engine;
        let wants_child = engine.scope.is_private() && !self.demand.is_for_parent;
        let child = wants_child.then(|| (engine.registry.child_login)(definition)).flatten();
        let served = self.resolve(child.as_ref().unwrap_or(definition), self.demand)?;
        require_life(self.request, &served, self.demand.min_ttl.max(definition.policy.min_ttl))?;
        Ok(served)
    }

    /// Keeps a result for later uses of that credential.
    pub(super) fn remember(&mut self, definition: &Definition, outcome: &Result<Arc<Served>>) {
        self.resolved.insert(definition.name.clone(), outcome.clone());
    }

    fn resolve(&mut self, definition: &Arc<Definition>, demand: Demand) -> Result<Arc<Served>> {
        let name = &definition.name;
        if !self.resolved.contains_key(name) {
            let outcome = match self.request.engine.served_by_outer_run(definition, demand) {
                Ok(None) => confirm::guard(self.request, definition, || {
                    match definition.source.storing().is_stored() {
                        true => self.serve(definition, demand),
                        false => self.derive(definition).map(Arc::new),
                    }
                }),
                Ok(Some(served)) => Ok(Arc::new(served)),
                Err(error) => Err(error),
            };
            self.remember(definition, &outcome.map_err(|error| error.about(name)));
        }
        let served = self.resolved[name].clone()?;
        // The caller may have given up while a parent was obtained.
        self.request.ensure_wanted()?;
        self.used.push(Arc::clone(&served));
        Ok(served)
    }

    fn serve(&self, definition: &Arc<Definition>, demand: Demand) -> Result<Arc<Served>> {
        let unstored = &self.request.unstored;
        if let Some(served) = mutex::lock(unstored).get(&definition.name) {
            return Ok(Arc::clone(served));
        }
        let target = Target::new(self.request, definition, demand, &self.chain)?;
        let served = Arc::new(serve::serve(&target)?);
        if served.link.is_none() {
            mutex::lock(unstored).insert(definition.name.clone(), Arc::clone(&served));
        }
        Ok(served)
    }

    /// Works out a credential that is never stored. It lasts as long as its parts do. Its source
    /// gets this same context, so that the caller's demand reaches those parts.
    fn derive(&mut self, definition: &Arc<Definition>) -> Result<Served> {
        refuse_reentry(self.request, definition)?;
        let (first_part, min_ttl) = (self.used.len(), self.demand.min_ttl);
        // The lock that this context holds is another credential's, so this source must not use it.
        let lock = self.lock.take();
        self.demand.min_ttl = min_ttl.max(definition.policy.min_ttl);
        self.chain.push(definition.settings.clone());
        let grant = self.on_behalf_of(definition, |cx| definition.source.obtain(cx));
        self.chain.pop();
        (self.lock, self.demand.min_ttl) = (lock, min_ttl);

        let (grant, now) = (grant?, self.now());
        if let Life::Until(expiry) = grant.life
            && expiry <= now
        {
            let ago = duration::format(now.since(expiry));
            let error = Error::config(format!("it expired at {expiry}, {ago} ago"));
            return Err(error.hint("replace its input"));
        }
        let mut credential = store::to_cached(definition, grant, Vec::new(), now);
        let (mut expires_at, mut refresh_at) = (credential.expires_at, None);
        // If it is only kept for a while, it is worked out again then, but does not expire.
        if credential.is_expiry_unstated {
            (expires_at, refresh_at) = (None, credential.expires_at.take());
        }
        credential.is_expiry_unstated = expires_at.is_none();
        for part in &self.used[first_part..] {
            expires_at = earliest(expires_at, part.expires_at);
            refresh_at = earliest(refresh_at, part.refresh_at);
            credential.is_expiry_unstated &= part.stated_expiry().is_none();
        }
        let definition = Arc::clone(definition);
        Ok(Served {
            definition,
            credential,
            link: None,
            expires_at,
            refresh_at,
            parent_token: None,
        })
    }

    /// Does `work` under a credential's name, and keeps that credential's secrets out of its error.
    pub fn on_behalf_of<T>(
        &mut self,
        definition: &Arc<Definition>,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let own_name = std::mem::replace(&mut self.name, definition.name.clone());
        let guard = SecretGuard::new(&self.request.view, definition, None, self.demand);
        let own_guard = self.guard.replace(Arc::clone(&guard));
        let outcome = work(self).inspect(|_| guard.bind());
        (self.name, self.guard) = (own_name, own_guard);
        outcome.map_err(|error| self.request.scrub(error))
    }
}

/// Fails, and says why, if a credential has less than `min_ttl` left.
fn require_life(request: &Request, served: &Served, min_ttl: Duration) -> Result<()> {
    let now = request.now();
    if min_ttl.is_zero() || served.lasts(min_ttl, now) {
        return Ok(());
    }
    let left = duration::format(served.expires_at.unwrap_or_default().since(now));
    let cause = match (&served.credential.dies_with, served.credential.max_ttl) {
        (Some(token), _) if served.expires_at != served.credential.expires_at => format!(
            "it expires with its parent `{}`, which has {left} left and cannot be extended",
            token.name
        ),
        (_, Some(most)) if served.link.is_some() => {
            format!("the issuer grants {}", duration::format(most))
        }
        _ => format!("it has {left} left"),
    };
    Err(Error::other(format!("it must last {}, but {cause}", duration::format(min_ttl)))
        .about(&served.definition.name)
        .hint(format!("lower --min-ttl or `min_ttl`, or {}", way_to_last_longer(request, served))))
}

/// What the user can change so that a credential lasts longer.
fn way_to_last_longer(request: &Request, served: &Served) -> String {
    let Served { definition, credential, .. } = served;
    if let Some(token) = &credential.dies_with
        && served.expires_at != credential.expires_at
    {
        return format!("have the issuer of `{}` grant a longer life", token.name);
    }
    let kinds = request.engine.registry.sources.iter();
    let mut keys = kinds.filter(|kind| kind.name() == definition.kind).flat_map(|kind| kind.keys());
    let has_ttl = keys.any(|group| group.iter().any(|key| key.name == "ttl"));
    match definition.source.storing() {
        _ if has_ttl => "raise `ttl`, and the issuer's limit if there is one",
        Storing::Minted | Storing::Personal => "have its issuer grant a longer life",
        _ => "supply one that lasts longer",
    }
    .to_owned()
}
