//! What the engine returns.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::cache::{CachedCredential, Link};
use crate::clock::earliest;
use crate::{Definition, Error, Fields, Grant, Result, Secret, Timestamp, text};

/// A credential that is valid now.
#[derive(Clone)]
pub struct Served {
    pub definition: Arc<Definition>,
    pub credential: CachedCredential,
    /// Its place in the cache, if it has one.
    pub link: Option<Link>,
    /// When it stops working, which for a lease is no later than its token does.
    pub expires_at: Option<Timestamp>,
    /// When it, or a token that it depends on, is next refreshed.
    pub refresh_at: Option<Timestamp>,
    /// For a lease that a run is served: the token that it dies with, unless that has been replaced.
    pub parent_token: Option<Arc<Served>>,
}

impl Served {
    /// One of its fields, or an error that suggests another.
    pub fn field(&self, name: &str) -> Result<&Secret> {
        field_of(&self.credential.fields, name).map_err(|error| error.about(&self.definition.name))
    }

    /// Its fields as its issuer has them, without a `token` that only repeats another.
    pub fn own_fields(&self) -> Fields {
        let mut fields = self.credential.fields.clone();
        if self.credential.renewal_data.get(Grant::TOKEN_IS_COPY).is_some() {
            fields.remove(Fields::TOKEN);
        }
        fields
    }

    /// Its `token` field.
    pub fn token(&self) -> Result<&Secret> {
        self.field(Fields::TOKEN)
    }

    /// The expiry to tell a consumer. `None` if the issuer stated none, however long it is cached.
    pub fn stated_expiry(&self) -> Option<Timestamp> {
        if self.credential.is_expiry_unstated { None } else { self.expires_at }
    }

    /// When a consumer that keeps the credential should ask again.
    pub fn return_at(&self, now: Timestamp) -> Option<Timestamp> {
        self.refresh_at.filter(|refresh| *refresh > now).or(self.expires_at)
    }

    /// When it is next refreshed or checked, or expires.
    pub fn due_at(&self) -> Option<Timestamp> {
        earliest(
            earliest(self.refresh_at, self.expires_at),
            self.credential.check_at(&self.definition.policy),
        )
    }

    /// Whether it has at least `min_ttl` left.
    pub fn lasts(&self, min_ttl: Duration, now: Timestamp) -> bool {
        self.stated_expiry().is_none_or(|expiry| expiry >= now + min_ttl)
    }

    /// Links to it and to every stored credential that went into it.
    pub fn links(&self) -> impl Iterator<Item = &Link> {
        self.link.iter().chain(&self.credential.ancestors)
    }
}

pub(super) fn field_of<'f>(fields: &'f Fields, name: &str) -> Result<&'f Secret> {
    fields.get(name).ok_or_else(|| {
        Error::config(format!("it has no field `{name}`"))
            .hint(text::suggest(name, fields.iter().map(|(name, _)| name)))
    })
}

impl fmt::Debug for Served {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Served({}, {:?})", self.definition.name, self.expires_at)
    }
}
