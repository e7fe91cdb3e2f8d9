//! Tells which parts of a new credential may be stored in plain text.
//!
//! A *standing* secret is one that works for longer than a day, or states no end. When in doubt, a
//! secret counts as one.

use std::time::Duration;

use super::target::Target;
use crate::cache::{CachedCredential, Scope};
use crate::{Revocation, Secret, Storing, Timestamp};

/// The longest life of a secret that is not a standing one.
pub(super) const SHORT_LIFE: Duration = Duration::from_secs(86_400);

/// The time by which a new credential must expire to be stored in plain text. `None` if it never may.
pub(super) fn plain_until(target: &Target, new: &CachedCredential) -> Option<Timestamp> {
    // A job's token ends with its scope, but any other may be renewed for weeks, by
    // freshcred or by whoever gave it.
    let is_given =
        matches!(target.definition.source.storing(), Storing::Input | Storing::Imported(_));
    let may_be_extended =
        (new.renewable || is_given) && Scope::of(&target.identity.slot) == Scope::default();
    let secrets = new.renewal_data.iter().filter(|(name, _)| name.ends_with("token"));
    let is_short = !new.is_expiry_unstated
        && !new.is_copy
        && !may_be_extended
        && are_short_lived(target, new, secrets.map(|(_, secret)| secret));
    is_short.then(|| new.obtained_at + SHORT_LIFE)
}

/// As [`plain_until`], for the credential's record.
pub(super) fn record_plain_until(
    target: &Target,
    new: &CachedCredential,
    revocation: &Revocation,
) -> Option<Timestamp> {
    let secrets = revocation.details.secrets.iter().chain(revocation.route.settings.secrets.iter());
    new.plain_until.filter(|_| are_short_lived(target, new, secrets.map(|(_, secret)| secret)))
}

/// Whether each secret is a field of `new`, or of an ancestor that has no standing secret.
fn are_short_lived<'s>(
    target: &Target,
    new: &CachedCredential,
    mut secrets: impl Iterator<Item = &'s Secret>,
) -> bool {
    let has = |credential: &CachedCredential, secret: &Secret| {
        let secret = secret.expose().trim_start_matches("Bearer ");
        credential.fields.iter().any(|(_, field)| field.expose() == secret)
    };
    secrets.all(|secret| {
        let entries = new.ancestors.iter().map(|link| target.request.view.load(&link.slot));
        let mut ancestors = entries.filter_map(|entry| entry.credential);
        has(new, secret) || ancestors.any(|one| !one.is_standing() && has(&one, secret))
    })
}
