//! Renews the credentials that a running command was given. Its variables cannot change, so a
//! replacement would not help it.

use std::sync::Arc;

use super::handle::Engine;
use super::request::Request;
use super::served::Served;
use super::target::Target;
use super::{fetch, serve};
use crate::Result;

/// The token that a lease dies with, if that is still its parent's current one.
pub fn token_of(engine: &Engine, lease: &Served) -> Option<Served> {
    let (definition, entry) =
        serve::token_of(&engine.view(), &lease.definition, &lease.credential)?;
    let credential = entry.credential.clone()?;
    Some(Served {
        definition: Arc::clone(definition),
        link: lease.credential.dies_with.clone(),
        expires_at: credential.expires_at,
        refresh_at: None,
        credential,
    })
}

/// Renews `served`, even if the cache has another credential in its place by now.
pub fn renew(engine: &Engine, served: &mut Served) -> Result<()> {
    let (Some(link), true) = (&served.link, served.credential.renewable) else { return Ok(()) };
    let request = Request::new(engine);
    let mut lock = request.lock(&link.slot, &link.name)?;
    let mut credential = match &lock.entry.credential {
        Some(cached) if cached.id == link.id => cached.clone(),
        _ => served.credential.clone(),
    };
    // Otherwise another process has renewed it already.
    if credential.expires_at <= served.credential.expires_at {
        let target = Target::exported(&request, &served.definition, link);
        fetch::renew(&target, &mut lock, &mut credential).map_err(|failed| failed.error)?;
        credential.checked_at = request.now();
        lock.set_record_expiry(&link.id, credential.expires_at);
        for old in lock.entry.superseded.iter_mut().filter(|old| old.id == link.id) {
            old.expires_at = credential.expires_at;
        }
        if lock.entry.holds(&link.id) {
            lock.entry.credential = Some(credential.clone());
        }
        lock.save();
    }
    (served.expires_at, served.credential) = (credential.expires_at, credential);
    Ok(())
}
