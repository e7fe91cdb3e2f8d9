//! Works out whether a cached credential may be served, and until when.

use crate::cache::{CachedCredential, Entry, Link, View};
use crate::clock::earliest;
use crate::policy::{self, Policy};
use crate::{SessionFile, Timestamp};

/// A valid credential's times, with the token that it dies with taken into account.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Validity {
    pub(crate) expires_at: Option<Timestamp>,
    /// The expiry that decides when this credential is refreshed. It ignores the expiry of the
    /// token that it dies with while that token is current, since the token is renewed separately.
    pub(super) own_end: Option<Timestamp>,
    pub(crate) refresh_at: Option<Timestamp>,
    /// It dies with a token that has been replaced, and so is no longer renewed.
    pub(super) has_superseded_token: bool,
}

impl Validity {
    /// Reads the credential's ancestors. `None` if it has expired, its token is dead, it has been
    /// kept for long enough, or it was obtained as somebody who may no longer be logged in.
    pub(crate) fn of(view: &View, credential: &CachedCredential, policy: &Policy) -> Option<Self> {
        let is_somebody_else = |link: &Link| {
            let Some(then) = &link.subject else { return false };
            view.read(&link.slot).subject.as_ref().is_some_and(|now| now != then)
        };
        if credential.fields.is_empty() || credential.ancestors.iter().any(is_somebody_else) {
            return None;
        }
        // A credential that was obtained during this call is exempt, since there can be no newer
        // one.
        if credential.obtained_at < view.origin.wall
            && (credential.kept_until.is_some_and(|end| end <= view.now())
                || credential.session_files.iter().any(SessionFile::has_changed))
        {
            return None;
        }
        let own = credential.expires_at;
        let mut validity = Self { expires_at: own, own_end: own, ..Self::default() };
        if let Some(token) = &credential.dies_with {
            validity = validity.limited_by(token, &view.read(&token.slot))?;
        }
        if let Some(expiry) = validity.expires_at
            && view.now() >= policy::usable_until(credential.issued_at, expiry)
        {
            return None;
        }
        if let Some(end) = validity.own_end
            && !credential.is_used_to_its_end
            && !credential.is_expiry_unstated
        {
            validity.refresh_at =
                Some(policy.refresh_at(credential.issued_at, end, credential.jitter));
        }
        validity.refresh_at = earliest(validity.refresh_at, credential.kept_until);
        Some(validity)
    }

    /// Cuts the times down to those of `token`, whose entry is `parent`. `None` if it is dead.
    fn limited_by(self, token: &Link, parent: &Entry) -> Option<Self> {
        if let Some(current) = parent.credential.as_ref().filter(|own| own.id == token.id) {
            return Some(Self {
                expires_at: earliest(self.expires_at, current.expires_at),
                ..self
            });
        }
        let old = parent.superseded.iter().find(|old| old.id == token.id)?;
        let end = earliest(self.expires_at, old.expires_at);
        Some(Self { expires_at: end, own_end: end, has_superseded_token: true, ..self })
    }
}
