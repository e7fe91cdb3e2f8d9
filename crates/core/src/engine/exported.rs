//! Keeps alive the very credentials that a running command was given.

use std::sync::Arc;

use super::{Demand, Engine, Request, Served};
use crate::Result;

impl Engine {
    /// The token that a lease dies with, if that is still its parent's current one.
    pub fn token_of(&self, lease: &Served) -> Option<Served> {
        let request = Request::new(self);
        let (definition, entry) = request.token_of(&lease.definition, &lease.held)?;
        let (link, held) = (lease.held.dies_with.clone(), entry.held.clone()?);
        Some(Served {
            definition: Arc::clone(definition),
            link,
            expires_at: held.expires_at,
            refresh_at: None,
            held,
        })
    }

    /// Renews this very credential, whether or not the cache has moved on to another.
    pub fn renew_lent(&self, served: &mut Served) -> Result<()> {
        let Some(link) = served.link.as_ref().filter(|_| served.held.renewable) else {
            return Ok(());
        };
        let request = Request::new(self);
        let mut locked = request.lock(&link.slot, &link.name)?;
        let current = locked.entry.held.clone().filter(|held| held.id == link.id);
        let has_moved =
            current.as_ref().is_some_and(|held| held.expires_at > served.held.expires_at);
        let mut held = current.unwrap_or_else(|| served.held.clone());
        if !has_moved {
            request
                .renew(&served.definition, Demand::default(), &mut locked, &mut held)
                .map_err(|setback| setback.error)?;
            held.checked_at = request.now();
            locked.note_expiry(&held.id, held.expires_at);
            let entry = &mut locked.entry;
            entry
                .retired
                .iter_mut()
                .filter(|retired| retired.id == held.id)
                .for_each(|retired| retired.expires_at = held.expires_at);
            entry
                .held
                .iter_mut()
                .filter(|current| current.id == held.id)
                .for_each(|current| *current = held.clone());
            locked.save();
        }
        (served.expires_at, served.held) = (held.expires_at, held);
        Ok(())
    }
}
