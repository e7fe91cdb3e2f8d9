//! The documents in the cache. A later release must read them, so fields are only ever added.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Slot;
use crate::policy::Jitter;
use crate::{Definition, Digest, Error, Fields, Moment, Revocation, Storing, Timestamp};

/// Everything known about one identity.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    /// Repeated inside, so that a file moved to another's place is not served.
    pub slot: Slot,
    pub name: String,
    pub source: String,
    /// Of the definition that it was last used with. Other settings have another slot.
    pub settings: Option<Digest>,
    pub written: Moment,
    /// Which start of which machine `written.boot` counts from.
    pub boot_id: String,
    pub held: Option<CachedCredential>,
    /// Replaced credentials that have not expired, for the leases that depend on them.
    pub retired: Vec<Retired>,
    /// Who the last login turned out to be. Outlives the credential, since children may too.
    pub subject: Option<String>,
    /// The subject can change, so there may be children of an earlier one.
    pub switches: bool,
    /// What the source keeps between credentials, such as a refresh token.
    pub kept: Fields,
    pub failure: Option<Failure>,
    /// When a worker was sent to refresh or check this. Cleared when it is done.
    pub claimed_at: Option<Timestamp>,
    /// A person is being asked. Found by the lock's next holder, it means that they gave up.
    pub asking: bool,
    /// The last result could not be stored, so callers need not queue for the next.
    pub volatile: bool,
    /// Credentials in a row that a cluster has rejected, and when the next may be replaced.
    pub strikes: u32,
    pub heal_at: Option<Timestamp>,
}

/// A credential, with its life so far.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CachedCredential {
    /// A digest of the content: the same secret is the same credential, however often it is obtained.
    pub id: Digest,
    pub fields: Fields,
    pub handle: Fields,
    pub display_name: Option<String>,
    /// When the session behind it ends and a person is needed again, if the issuer says.
    pub login_by: Option<Timestamp>,
    pub obtained_at: Timestamp,
    /// When it was obtained or last renewed.
    pub issued_at: Timestamp,
    pub checked_at: Timestamp,
    /// When a caller's early return last led to a question.
    pub questioned_at: Timestamp,
    pub expires_at: Option<Timestamp>,
    /// `expires_at` is only how long it is kept; the issuer stated nothing.
    pub unstated: bool,
    /// The life that it was first given.
    pub term: Duration,
    /// The most life that the issuer gives, once that is known.
    pub ceiling: Option<Duration>,
    pub jitter: Jitter,
    pub renewable: bool,
    pub checkable: bool,
    pub revocable: bool,
    /// Only a person can get another, so it is used to its end.
    pub last: bool,
    /// The exact inputs that it came from.
    pub inputs: Digest,
    /// Every stored credential that went into it, directly or not.
    pub ancestors: Vec<Link>,
    pub dies_with: Option<Link>,
}

/// A particular credential in another slot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Link {
    pub name: String,
    pub slot: Slot,
    pub id: Digest,
    pub subject: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Retired {
    pub id: Digest,
    pub expires_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub error: Error,
    /// Failures of this kind in a row.
    pub count: u32,
    pub at: Timestamp,
    pub retry_at: Timestamp,
    /// Other inputs deserve a new attempt at once.
    pub inputs: Digest,
    /// Holds back even a caller that has no credential. Not so when trying costs the issuer
    /// nothing: the cause was local, or has a back-off of its own.
    pub binding: bool,
}

/// How to revoke one credential. A file of its own, so that it outlives the entry.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub id: Digest,
    pub name: String,
    pub revocation: Revocation,
    pub expires_at: Option<Timestamp>,
    /// Its holder may have extended it beyond `expires_at`.
    pub renewable: bool,
    pub ancestors: Vec<Link>,
    pub dies_with: Option<Link>,
    /// A revocation was asked for and has not succeeded yet.
    pub doomed: bool,
}

impl CachedCredential {
    fn events(&mut self) -> [&mut Timestamp; 4] {
        [&mut self.obtained_at, &mut self.issued_at, &mut self.checked_at, &mut self.questioned_at]
    }
}

impl Entry {
    /// Moves every time by as much as the wall clock was set back since the entry was written,
    /// so that all other code can simply compare with the wall clock.
    pub(crate) fn rebased(mut self, now: Moment, boot_id: impl FnOnce() -> String) -> Self {
        const LONG_AGO: Duration = Duration::from_secs(200 * 365 * 86_400);
        // Only damage dates an event after the writing. Left so, it would look current for ever.
        let held = self.held.iter_mut().flat_map(CachedCredential::events);
        let failure = self.failure.iter_mut().map(|failure| &mut failure.at);
        for time in held.chain(failure).chain(&mut self.claimed_at) {
            *time = self.written.wall.min(*time);
        }
        if self.written == Moment::default() {
            return self;
        }
        let setback =
            now.setback_since(self.written, || boot_id() == self.boot_id).unwrap_or(LONG_AGO);
        if setback.is_zero() {
            return self;
        }
        if let Some(held) = &mut self.held {
            held.events().into_iter().for_each(|time| *time = *time - setback);
        }
        let held = self.held.iter_mut().flat_map(|held| &mut held.expires_at);
        let failure =
            self.failure.iter_mut().flat_map(|failure| [&mut failure.at, &mut failure.retry_at]);
        let retired = self.retired.iter_mut().flat_map(|retired| &mut retired.expires_at);
        let own = [&mut self.written.wall].into_iter().chain(&mut self.claimed_at);
        for time in held.chain(failure).chain(retired).chain(own).chain(&mut self.heal_at) {
            *time = *time - setback;
        }
        self
    }

    pub fn predates(&self, definition: &Definition) -> bool {
        let is_own = !matches!(definition.source.storing(), Storing::Imported(_));
        is_own && self.settings.as_ref().is_some_and(|then| *then != definition.settings)
    }

    pub fn holds(&self, id: &Digest) -> bool {
        self.held.as_ref().is_some_and(|held| held.id == *id)
    }

    /// Stops serving the credential, which stays alive for whoever has it.
    pub(crate) fn retire(&mut self, now: Timestamp) {
        self.retired.extend(
            self.held.take().map(|held| Retired { id: held.id, expires_at: held.expires_at }),
        );
        self.retired.retain(|retired| retired.expires_at.is_none_or(|expiry| expiry > now));
        // Dropping one only makes its leases a miss.
        self.retired.drain(..self.retired.len().saturating_sub(16));
    }

    /// Notes that a credential is dead, and with it every lease that depends on it.
    pub(crate) fn bury(&mut self, id: &Digest) {
        self.held.take_if(|held| held.id == *id);
        self.retired.retain(|retired| retired.id != *id);
    }
}
