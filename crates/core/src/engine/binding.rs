//! Keeps a standing secret from following a change of address to another server.
//!
//! A [`Context`] notes each secret that it gives to a source. The HTTP client asks before each
//! request, and says which of those secrets the request holds. Once the source has succeeded, each
//! secret is bound to the servers that it went to. So no source has to do anything for this.

use std::sync::{Arc, Mutex};

use super::context::Context;
use super::standing::SHORT_LIFE;
use crate::cache::{Binding, Servers, View};
use crate::jwt::Claims;
use crate::shell;
use crate::{Definition, Demand, Digest, Error, Force, Result, Secret, Value, mutex};

/// The fingerprint of all that a person types.
const TYPED: &str = "typed";

/// The secrets that one credential's source has been given, and where it has sent them.
pub struct SecretGuard {
    view: Arc<View>,
    definition: Arc<Definition>,
    /// A digest of the credential's inputs, if it is stored.
    inputs: Option<Digest>,
    /// A person has run `freshcred login` for this very credential, so a new server is allowed.
    is_login: bool,
    secrets: Mutex<Vec<Given>>,
    sent: Mutex<Vec<Binding>>,
}

#[derive(Clone)]
struct Given {
    secret: Secret,
    /// The setting that it came from.
    value: Option<Value>,
    is_typed: bool,
}

impl Context<'_> {
    /// What the HTTP client must ask before it sends a request. `None` for an output.
    pub fn secret_guard(&self) -> Option<Arc<SecretGuard>> {
        self.guard.clone()
    }

    /// As [`Self::conceal`], for a standing secret that a source has taken out of a larger value.
    pub fn guard_secret(&self, secret: &Secret) {
        self.guard_value(secret, None);
    }

    /// Conceals and guards the secret that `value` gave.
    pub(super) fn guard_value(&self, secret: &Secret, value: Option<&Value>) {
        self.note(secret, value, false);
    }

    /// Conceals and guards what a person has typed.
    pub(super) fn guard_typed(&self, secret: &Secret) {
        self.note(secret, None, true);
    }

    fn note(&self, secret: &Secret, value: Option<&Value>, is_typed: bool) {
        self.conceal(secret);
        let secret = secret.trimmed();
        if let Some(guard) = self.guard.as_ref().filter(|_| !secret.expose().is_empty()) {
            mutex::lock(&guard.secrets).push(Given { secret, value: value.cloned(), is_typed });
        }
    }
}

impl SecretGuard {
    pub(super) fn new(
        view: &Arc<View>,
        definition: &Arc<Definition>,
        inputs: Option<&Digest>,
        demand: Demand,
    ) -> Arc<Self> {
        Arc::new(Self {
            view: Arc::clone(view),
            definition: Arc::clone(definition),
            inputs: inputs.cloned(),
            is_login: demand.new_login && demand.force == Force::Replace,
            secrets: Mutex::default(),
            sent: Mutex::default(),
        })
    }

    /// Fails if a request to `server` holds a secret that belongs to another server.
    pub fn allow(&self, server: &str, holds: impl Fn(&str) -> bool) -> Result<()> {
        let (secrets, name) = (mutex::lock(&self.secrets).clone(), &self.definition.name);
        for given in secrets.iter().filter(|given| holds(given.secret.expose())) {
            let binding = Binding { fingerprint: given.fingerprint(), server: server.to_owned() };
            if self.is_short_lived(&given.secret) || mutex::lock(&self.sent).contains(&binding) {
                continue;
            }
            if !self.definition.may_follow_address(given.value.as_ref(), self.view.host.as_ref())
                && let Some(own) = self.other_server(&binding)
            {
                let cause = format!("its secret belongs to {own}, so it is not sent to {server}");
                if !self.is_login {
                    let hint = format!(
                        "if that is the right server, run `freshcred login {}`",
                        shell::last_word(name)
                    );
                    return Err(Error {
                        is_unsent: true,
                        ..Error::login_needed(name, cause).hint(hint)
                    });
                }
                self.view.host.say(&format!(
                    "`{name}` has logged in at {own} so far, and now does so at {server}"
                ));
            }
            mutex::lock(&self.sent).push(binding);
        }
        Ok(())
    }

    /// Binds each secret to the servers that it was sent to. Call it once the source has succeeded.
    pub(super) fn bind(&self) {
        let mut sent = mutex::lock(&self.sent).clone();
        Servers::add(&self.view, &self.definition.name, &sent);
        sent.retain(|binding| self.shares(binding));
        Servers::add(&self.view, &self.shared_name(), &sent);
    }

    fn is_short_lived(&self, secret: &Secret) -> bool {
        let expiry = Claims::of(secret.expose()).and_then(|claims| claims.expires_at());
        expiry.is_some_and(|expiry| expiry <= self.view.now() + SHORT_LIFE)
    }

    /// The server that a secret is bound to, unless it may go to `wanted.server`.
    fn other_server(&self, wanted: &Binding) -> Option<String> {
        // A child inherits its parent's address and headers, and so the parent's login covers it.
        let is_bound =
            |one: &&Definition| Servers::of(&self.view, &one.name).bindings.contains(wanted);
        if self.definition.with_ancestors().iter().any(is_bound) {
            return None;
        }
        let Servers { mut bindings, earlier } = Servers::of(&self.view, &self.definition.name);
        if self.shares(wanted) {
            bindings.extend(Servers::of(&self.view, &self.shared_name()).bindings);
        }
        if bindings.contains(wanted) {
            return None;
        }
        let own = bindings.into_iter().find(|one| one.fingerprint == wanted.fingerprint);
        own.map(|one| one.server).or_else(|| self.other_server_before(earlier))
    }

    /// The name under which the credentials of one source share their bindings.
    fn shared_name(&self) -> String {
        format!("@{}", self.definition.kind)
    }

    /// Whether a binding is shared: one wrong variable would move every credential with no address.
    fn shares(&self, binding: &Binding) -> bool {
        binding.fingerprint != TYPED
            && self.definition.addresses(self.view.host.as_ref()).is_empty()
    }

    /// The server at which the same inputs have worked under an earlier release, if it is another.
    fn other_server_before(&self, mut earlier: Vec<Binding>) -> Option<String> {
        let present = self.definition.source.issuer(self.view.host.as_ref())?.address;
        let inputs = self.inputs.as_ref()?;
        earlier.retain(|one| one.fingerprint == inputs.as_str());
        if earlier.iter().any(|one| one.server == present) {
            None
        } else {
            Some(earlier.pop()?.server)
        }
    }
}

impl Given {
    /// Nothing is kept of a typed password, so all that a person types counts as one secret.
    fn fingerprint(&self) -> String {
        if self.is_typed {
            return TYPED.to_owned();
        }
        format!("{:.8}", Digest::of(&[self.secret.expose()]).as_str())
    }
}
