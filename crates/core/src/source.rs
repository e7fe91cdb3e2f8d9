//! What an issuer must be able to do, and what it hands back.

use std::any::Any;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::cache::CachedCredential;
use crate::config::Document;
use crate::engine::{Context, Served};
use crate::policy::Policy;
use crate::{Digest, Error, Fields, Hasher, Result, Site, Timestamp, Value};

/// Knows how to obtain, renew and check one credential, and nothing of locks, files, back-off
/// or consumers.
pub trait Source: Any + Send + Sync {
    fn obtain(&self, cx: &mut Context) -> Result<Grant>;

    /// Extends a [`Grant::renewable`] credential to `ask` from now, and returns its new expiry.
    /// Fails with [`Kind::Rejected`](crate::Kind::Rejected) if it is dead.
    fn renew(
        &self,
        _cx: &mut Context,
        _held: &CachedCredential,
        _ask: Duration,
    ) -> Result<Timestamp> {
        Err(Error::other("this source cannot renew"))
    }

    /// Asks whether a [`Grant::checkable`] credential still works, and returns its expiry if the
    /// issuer tells. Fails with [`Kind::Rejected`](crate::Kind::Rejected) only if it is surely dead.
    fn check(&self, _cx: &mut Context, _held: &CachedCredential) -> Result<Option<Timestamp>> {
        Err(Error::other("this source cannot check"))
    }

    /// Adds to the cache key whatever decides the identity apart from the settings and their
    /// values, which are always counted.
    fn identify(&self, _key: &mut Hasher) -> Result<()> {
        Ok(())
    }

    /// How to reach the issuer now, in the terms of [`Revocation::details`]. A record's own copy
    /// may hold a gateway's token or a client certificate that has since expired.
    fn route(&self, _cx: &mut Context) -> Result<Fields> {
        Ok(Fields::default())
    }

    /// Ends a credential with the present login, after its record alone has met `failure`.
    fn revoke(&self, _cx: &mut Context, _record: &Revocation, failure: Error) -> Result<()> {
        Err(failure)
    }

    /// The issuer's server, for `doctor`. `None` if there is no server, or only a parent's.
    fn issuer(&self) -> Option<Site> {
        None
    }

    /// The Kubernetes API server that the credential is for, for `setup`. May ask the issuer.
    fn cluster(&self, _cx: &mut Context) -> Result<Option<Site>> {
        Ok(None)
    }

    fn storing(&self) -> Storing {
        Storing::Minted
    }

    /// Whether the next `obtain` uses up something that works only once, given what the source
    /// has [kept](Context::keep). Such a request must outlive a caller that is killed.
    fn spends(&self, _kept: &Fields) -> bool {
        false
    }
}

/// How the cache treats a source's credentials.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Storing {
    /// Made by the issuer on request, and kept in the caller's scope.
    Minted,
    /// Needs a person, so every scope borrows it from the default one.
    Personal,
    /// An input, handed on with what the issuer said about it. Other input is another credential.
    Input,
    /// Put there from outside, under this name, whichever credential reads it.
    Imported(String),
    /// Worked out at each use.
    Never,
    /// Worked out at each use from some of its inputs; the others may be absent.
    Choice,
}

impl Storing {
    pub fn is_stored(&self) -> bool {
        !matches!(self, Self::Never | Self::Choice)
    }

    /// Whether it is somebody's own login, which lives in the default scope whatever the caller's is.
    pub fn is_borrowed(&self) -> bool {
        matches!(self, Self::Personal | Self::Imported(_))
    }
}

/// A credential as it comes from its issuer.
#[derive(Debug)]
pub struct Grant {
    pub fields: Fields,
    pub life: Life,
    /// What the source needs to renew or check it. Never served.
    pub handle: Fields,
    pub renewable: bool,
    pub checkable: bool,
    /// Made for this request, so its life is all that the issuer grants.
    pub is_new: bool,
    /// Who a login turned out to be. Children obtained as somebody else are not served.
    pub subject: Option<String>,
    /// The subject in words that a person knows.
    pub display_name: Option<String>,
    /// When the session behind it ends and a person is needed again, if the issuer says.
    pub login_by: Option<Timestamp>,
    /// The parent whose end is this credential's end too.
    pub dies_with: Option<Served>,
    pub revocation: Option<Revocation>,
}

impl Grant {
    pub fn new(fields: Fields, life: Life) -> Self {
        Self {
            fields,
            life,
            handle: Fields::default(),
            renewable: false,
            checkable: false,
            is_new: true,
            subject: None,
            display_name: None,
            login_by: None,
            dies_with: None,
            revocation: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    /// Expires then, by the local clock.
    Until(Timestamp),
    /// States no expiry, and is used for this long.
    Kept(Duration),
    /// The issuer says that it never expires.
    Forever,
    /// States no expiry, and is not stored.
    Once,
}

/// How to end a credential, complete enough to work after the config is gone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revocation {
    /// Picks the code that reads `details`.
    pub kind: String,
    /// `address` is the issuer, and names that end in `token` are secrets.
    pub details: Fields,
    /// The issuer forgets it, but others go on accepting it until it expires.
    #[serde(default)]
    pub lingers: bool,
}

/// One `[credential.NAME]`, ready to use.
pub struct Definition {
    pub name: String,
    /// The `source` setting.
    pub kind: &'static str,
    pub source: Box<dyn Source>,
    pub policy: Policy,
    /// Covers the name and every setting but the policy.
    pub settings: Digest,
    /// Every value among the settings, parents included.
    pub values: Vec<Value>,
    /// Every file that the settings name.
    pub paths: Vec<PathBuf>,
    /// The text that it was read from, so that a worker reads the very same.
    pub document: Arc<Document>,
}

impl Definition {
    pub fn parents(&self) -> impl Iterator<Item = &Arc<Self>> {
        self.values.iter().flat_map(Value::credentials)
    }

    /// The name that its entries are stored under.
    pub fn cache_name(&self) -> String {
        match self.source.storing() {
            Storing::Imported(name) => name,
            _ => self.name.clone(),
        }
    }

    pub fn source_as<S: Source>(&self) -> Option<&S> {
        (self.source.as_ref() as &dyn Any).downcast_ref()
    }
}
