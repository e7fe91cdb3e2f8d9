//! Carries out a revocation record.

use std::sync::Arc;

use freshcred_core::engine::Context;
use freshcred_core::{Definition, Error, Fields, Result, Revocation};
use freshcred_net::http::{Http, Route};

/// The code for one kind of record.
pub(crate) struct Revoker {
    pub(crate) kind: &'static str,
    pub(crate) revoke: fn(Http, &Fields) -> Result<()>,
}

/// Starts with the record alone. The `credential`'s source has the last word on a failure.
pub fn revoke(
    cx: &mut Context,
    revocation: &Revocation,
    credential: Option<&Arc<Definition>>,
) -> Result<()> {
    by_record(cx, revocation, credential.map(Arc::as_ref)).or_else(|failure| match credential {
        Some(own) => cx.on_behalf_of(own, |cx| own.source.revoke(cx, revocation, failure)),
        None => Err(failure),
    })
}

/// Needs nothing but the record. If that fails, and the config still has the `credential` at the
/// same address, its present headers and TLS settings get a second attempt.
fn by_record(
    cx: &mut Context,
    Revocation { kind, details, .. }: &Revocation,
    credential: Option<&Definition>,
) -> Result<()> {
    let unknown = || {
        Error::other(format!("this release cannot revoke a `{kind}`"))
            .hint("use the release that obtained it")
    };
    let revoker =
        crate::REVOKERS.iter().find(|revoker| revoker.kind == kind).ok_or_else(unknown)?;
    let recorded = Route::restore(details);
    (revoker.revoke)(Http::new(cx, recorded.clone()), details).or_else(|error| {
        let present = credential.and_then(|definition| definition.source.route(cx).ok());
        match present
            .filter(|present| present.get("address") == details.get("address"))
            .map(|present| Route::restore(&present))
        {
            Some(route) if route != recorded => (revoker.revoke)(Http::new(cx, route), details),
            _ => Err(error),
        }
    })
}
