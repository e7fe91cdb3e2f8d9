//! Renews the credentials that a running command was given. Its variables cannot change, so a
//! replacement would not help it.

use std::time::Duration;

use super::fetch;
use super::handle::Engine;
use super::request::Request;
use super::served::Served;
use super::target::Target;
use crate::cache::{CachedCredential, EntryLock, wait_for_lock};
use crate::{Demand, Result};

const LOCK_WAIT: Duration = Duration::from_millis(500);

/// Renews `served`, even if the cache has another credential in its place by now.
pub fn renew(engine: &Engine, served: &mut Served) -> Result<()> {
    let link = match &served.link {
        _ if !served.credential.renewable => return Ok(()),
        Some(link) => link,
        None => return renew_in_outer_run(engine, served),
    };
    let request = Request::new(&engine.without_confirm());
    request.ensure_wanted()?;
    // A renewal can do without the lock, whose holder may be stopped. The cache then learns of the
    // new expiry at the next renewal.
    let view = &request.view;
    let attempt = || Ok(EntryLock::try_take(view, &link.slot).into());
    let mut lock = wait_for_lock(engine.host.as_ref(), LOCK_WAIT, attempt)?;
    let cached = lock.as_ref().and_then(|lock| lock.entry.credential.clone());
    // Another process may have renewed it already.
    let is_newer = |own: &CachedCredential| own.expires_at > served.credential.expires_at;
    if let Some(newer) = cached.filter(|own| own.id == link.id && is_newer(own)) {
        (served.expires_at, served.credential) = (newer.expires_at, newer);
        return Ok(());
    }

    let mut credential = served.credential.clone();
    let target = Target::exported(&request, &served.definition, link);
    fetch::renew(&target, lock.as_mut(), &mut credential).map_err(|failed| failed.error)?;
    credential.checked_at = request.now();
    if let Some(mut lock) = lock {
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

/// The run that gave the credential renews it too, so this only learns of the new expiry.
fn renew_in_outer_run(engine: &Engine, served: &mut Served) -> Result<()> {
    match engine.served_by_outer_run(&served.definition, Demand::default())? {
        Some(again) if again.credential.id == served.credential.id => *served = again,
        _ => served.credential.renewable = false,
    }
    Ok(())
}
