//! Turns a source's error into a pause that all processes share.

use std::time::Duration;

use super::context::Context;
use super::target::Target;
use crate::cache::{Entry, Failure};
use crate::{Error, Kind, policy};

/// The longest `Retry-After` that is honoured.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

/// A failure this long after the last pause ended starts the count again.
const COUNT_RESET: Duration = Duration::from_secs(900);

/// Why a fetch failed.
pub(super) struct FetchError {
    pub(super) error: Error,
    /// See [`Failure::pauses_everyone`].
    pub(super) pauses_everyone: bool,
    /// The credential's own issuer has failed in a way that may pass, and another attempt would not
    /// ask a person again.
    pub(super) is_worth_repeating: bool,
}

impl FetchError {
    /// A failure that the engine itself has found.
    pub(super) fn local(error: Error, pauses_everyone: bool) -> Self {
        Self { error, pauses_everyone, is_worth_repeating: false }
    }

    /// Classifies the error that a source returned in `cx`.
    pub(super) fn new(mut error: Error, cx: &Context) -> Self {
        let is_own = error.credential.as_deref() == Some(cx.name());
        if is_own && error.kind == Kind::Refused && error.status == Some(403) {
            error.message += &who_has_asked(cx);
        }
        // A rejected parent does not make this credential dead.
        if error.parent.take().is_some() || (error.kind == Kind::Rejected && !is_own) {
            error.kind = Kind::Refused;
        }
        let pauses_everyone = match error.kind {
            Kind::Usage | Kind::Config | Kind::Absent => false,
            Kind::LoginNeeded => cx.has_asked_person && !error.is_unsent,
            // A parent, and a guarded account, have pauses of their own.
            _ => is_own && !cx.has_guarded_failure,
        };
        let is_outage = error.kind == Kind::Unavailable && !error.is_turned_away();
        let is_worth_repeating = (is_outage || error.passing.is_some())
            && is_own
            && !cx.has_asked_person
            && !cx.must_not_repeat;
        Self { error, pauses_everyone, is_worth_repeating }
    }
}

/// Names the login with which a source has made its request, if it has used one.
fn who_has_asked(cx: &Context) -> String {
    let named = cx.used.iter().rfind(|parent| parent.credential.display_name.is_some());
    let Some(parent) = named.or(cx.used.last()) else { return String::new() };
    let who =
        parent.credential.display_name.as_ref().map(|who| format!(" as {who}")).unwrap_or_default();
    format!("; it was asked{who} with `{}`", parent.definition.name)
}

/// Puts a failure into the entry, with the time of the next attempt. Other scopes learn of an outage.
pub(super) fn note_failure(target: &Target, entry: &mut Entry, failed: &FetchError) {
    let FetchError { error, pauses_everyone, .. } = failed;
    let (request, now) = (target.request, target.request.now());
    let is_outage = error.kind == Kind::Unavailable && *pauses_everyone && !error.is_turned_away();
    let shared = if is_outage { target.outage().last() } else { None };
    let count = match shared.as_ref().or(entry.failure.as_ref()) {
        Some(last)
            if (last.error.kind, last.pauses_everyone) == (error.kind, *pauses_everyone)
                && now < last.retry_at + COUNT_RESET =>
        {
            last.count.saturating_add(1)
        }
        _ => 1,
    };
    let kind = if *pauses_everyone { error.kind } else { Kind::Unavailable };
    let mut retry_at = now + policy::backoff(kind, count, request.jitter());
    if let Some(credential) = &mut entry.credential {
        if error.kind == Kind::LoginNeeded && request.is_worker {
            credential.is_used_to_its_end = true;
        }
        if let Some(end) = credential.expires_at
            && now < policy::usable_until(credential.issued_at, end)
        {
            retry_at =
                retry_at.min(policy::pause_limit(credential.issued_at, end, credential.jitter));
        }
    }
    entry.failure = Some(Failure {
        error: error.clone(),
        count,
        at: now,
        retry_at: retry_at.max(now + error.retry_after.unwrap_or_default().min(LONGEST_PAUSE)),
        inputs: target.identity.inputs.clone(),
        circumstances: target.circumstances(),
        pauses_everyone: *pauses_everyone,
        is_not_found: error.status == Some(404),
    });
    if is_outage {
        target.outage().set(entry.failure.as_ref());
    }
}
