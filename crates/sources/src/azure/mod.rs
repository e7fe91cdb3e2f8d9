//! `source = "azure"`: an access token from Microsoft Entra ID.

pub(crate) mod acr;

mod aadsts;
mod application;
mod entra;
mod managed;
mod person;
mod pipelines;
mod scope;
mod settings;

use std::sync::Arc;

use freshcred_core::config::Item;
use freshcred_core::engine::Context;
use freshcred_core::{
    Declaration, Definition, Environment, Error, Fields, Grant, Hasher, Result, Secret, Site,
    Source, SourceKind, Storing, Value,
};
use freshcred_net::callback;
use freshcred_net::http::{self, Address};

use self::application::Application;
use self::managed::Managed;
use self::person::Person;

pub(crate) const KIND: &dyn SourceKind = &Declaration {
    name: "azure",
    keys: &[settings::KEYS, callback::KEYS, http::KEYS],
    read: Azure::read,
    renew: None,
    check: None,
    revokers: &[],
};

struct Azure {
    identity: Identity,
    /// Decides the cloud, and so what the short names of scopes mean.
    authority: Address,
    scope: String,
}

/// Whose token it is.
enum Identity {
    Application(Box<Application>),
    Person(Box<Person>),
    Managed(Managed),
    SameAs(Parent),
}

/// An `azure` credential whose identity another credential uses to get its tokens.
#[derive(Clone)]
struct Parent(Arc<Definition>);

impl Parent {
    fn read(item: &Item) -> Result<Self> {
        let named = item.parent()?;
        match named.source_as::<Azure>() {
            Some(Azure { identity: Identity::SameAs(parent), .. }) => Ok(parent.clone()),
            Some(_) => Ok(Self(named)),
            None => Err(item
                .error(format!("`{}` has the source {}, not azure", named.name, named.kind))
                .hint("name a credential with `source = \"azure\"`")),
        }
    }

    fn source(&self) -> &Azure {
        self.0.source_as().expect("`read` has checked the source")
    }

    fn is_person(&self) -> bool {
        matches!(self.source().identity, Identity::Person(_))
    }

    /// A new token for `scope`.
    fn token(&self, cx: &mut Context, scope: &str) -> Result<Grant> {
        match &self.source().identity {
            Identity::Person(person) => person.token_for_child(cx, &self.0, scope),
            other => other.token(cx, scope),
        }
    }
}

impl Identity {
    fn token(&self, cx: &mut Context, scope: &str) -> Result<Grant> {
        match self {
            Self::Application(application) => application.token(cx, scope),
            Self::Person(person) => person.token(cx, scope),
            Self::Managed(managed) => managed.token(cx, scope),
            Self::SameAs(parent) => parent.token(cx, scope),
        }
    }
}

impl Source for Azure {
    fn obtain(&self, cx: &mut Context) -> Result<Grant> {
        self.identity.token(cx, &self.scope)
    }

    fn identify(&self, key: &mut Hasher, env: &dyn Environment) -> Result<()> {
        match self.identity {
            Identity::Managed(_) => managed::identify(key, env),
            _ => Ok(()),
        }
    }

    fn issuer(&self, env: &dyn Environment) -> Option<Site> {
        match &self.identity {
            Identity::Application(application) => Some(application.entra.site()),
            Identity::Person(person) => Some(person.entra.site()),
            Identity::Managed(_) => managed::site(env),
            Identity::SameAs(_) => None,
        }
    }

    fn storing(&self) -> Storing {
        match self.identity {
            Identity::Person(_) => Storing::Personal,
            _ => Storing::Minted,
        }
    }

    fn spends(&self, session_state: &Fields) -> bool {
        match &self.identity {
            Identity::SameAs(parent) => parent.is_person(),
            _ => person::can_refresh(session_state),
        }
    }
}

/// The text of a tenant's or a client's ID. One that stands in the config is not concealed, so
/// that Entra's errors can name it.
fn read_id(cx: &mut Context, value: &Value) -> Result<String> {
    let id: Secret = match value {
        Value::Text(text) => text.trimmed(),
        other => cx.token(other)?,
    };
    if id.expose().is_empty() {
        return Err(Error::config("a tenant's or an identity's ID is empty")
            .hint("give the ID, or remove the setting"));
    }
    Ok(id.expose().to_owned())
}
