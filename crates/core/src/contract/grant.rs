//! What a source hands to the engine.

use std::time::Duration;

use crate::cache::Link;
use crate::history::Handle;
use crate::{Fields, Revocation, SessionFile, Timestamp};

/// A credential as it comes from its issuer. Start from [`Grant::new`] and set what applies.
#[derive(Debug)]
pub struct Grant {
    /// What consumers get. There need not be a `token` among them.
    pub fields: Fields,
    pub life: Life,
    /// What the source needs in order to renew or check it. This is never served. The name of
    /// each secret in it must end in `token`.
    pub renewal_data: Fields,
    pub upkeep: Upkeep,
    /// It goes to one caller and is never served again, since using it may use it up.
    pub is_single_use: bool,
    /// It works a limited number of times. Its children share it until the issuer rejects it, and
    /// each consumer gets one of its own.
    pub is_for_children_only: bool,
    /// It was made for this request, so its life is the most that the issuer grants.
    pub is_new: bool,
    /// It is a copy of a secret that somebody may change at the issuer at any time. A run reads it
    /// anew, and gets the copy only in an outage.
    pub is_copy: bool,
    /// Who a login turned out to be. Children that were obtained as somebody else are not served.
    pub subject: Option<String>,
    /// The subject as a person would name it.
    pub display_name: Option<String>,
    /// The issuer's public name for it, for the history.
    pub handle: Option<Handle>,
    /// The ID under which the issuer's own log has the request, for the history.
    pub request_id: Option<String>,
    /// When the session behind it ends and a person is needed again, if the issuer says.
    pub login_by: Option<Timestamp>,
    /// It is not served from the cache after this time, though it may work for longer.
    pub kept_until: Option<Timestamp>,
    /// It is not served from the cache once one of these has changed.
    pub session_files: Vec<SessionFile>,
    /// The parent whose end also ends this credential.
    pub dies_with: Option<Link>,
    /// How to revoke it. [`Revoker::revocation`](crate::Revoker::revocation) makes one.
    pub revocation: Option<Revocation>,
}

impl Grant {
    /// In `renewal_data`, says that the source has added `token` as a copy of another field.
    pub const TOKEN_IS_COPY: &str = "token_is_copy";

    /// A newly made credential that cannot be revoked and depends on no other.
    pub fn new(fields: Fields, life: Life) -> Self {
        Self {
            fields,
            life,
            renewal_data: Fields::default(),
            upkeep: Upkeep::Full,
            is_single_use: false,
            is_for_children_only: false,
            is_new: true,
            is_copy: false,
            subject: None,
            display_name: None,
            handle: None,
            request_id: None,
            login_by: None,
            kept_until: None,
            session_files: Vec::new(),
            dies_with: None,
            revocation: None,
        }
    }

    /// Whether the cache has nothing at all to keep of it.
    pub(crate) fn has_nothing_to_store(&self) -> bool {
        self.life == Life::Once && self.revocation.is_none()
    }
}

/// How long a credential may be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    /// It expires at this time, by the local clock.
    Until(Timestamp),
    /// The issuer replaces it at this time, and gives the same one until then. So it is used to
    /// its end, and not refreshed early.
    UntilRotation(Timestamp),
    /// It states no expiry, and is cached for this long.
    CachedFor(Duration),
    /// The issuer says that it never expires.
    Forever,
    /// It states no expiry, and goes to one caller.
    Once,
}

/// How much of its source's `renew` and `check` applies to one credential.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Upkeep {
    /// All that the source declares.
    Full,
    /// The issuer will not renew this one.
    CheckOnly,
    /// The issuer must not be asked about this one at all.
    None,
}

impl Upkeep {
    /// The upkeep of a credential, given what its issuer allows.
    pub fn allowing(check: bool, renewal: bool) -> Self {
        match (check, renewal) {
            (true, true) => Self::Full,
            (true, false) => Self::CheckOnly,
            (false, _) => Self::None,
        }
    }
}
