//! The tokens that the CLI has handed to the helper, one for each location.

use std::sync::Arc;
use std::time::Duration;

use freshcred_core::cache::{CachedCredential, Scope};
use freshcred_core::config::Setting;
use freshcred_core::engine::{Engine, Served};
use freshcred_core::{
    Definition, Demand, Error, Fields, Force, Kind, Result, Secret, Timestamp, debug, maintenance,
};
use freshcred_sources::vault::{Location, Login};

use crate::app::App;
use crate::app::config::inline_definition;

/// How long the CLI is kept waiting for the server to describe a token.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);

/// Serves the token stored for a location. `None` if there is none.
pub(super) fn get(app: &App, location: &Location, demand: Demand) -> Result<Option<Served>> {
    let mut failure = None;
    if maintenance::has_import(&app.engine, &location.to_string()) {
        let mut demand = demand;
        if may_be_replaced(app, location) {
            (demand.recheck, demand.force) = (true, demand.force.max(Force::Retry));
        }
        match app.engine.get(&definition(location)?, demand) {
            Ok(served) => return Ok(Some(served)),
            Err(error) => failure = Some(error),
        }
    }
    match cached(app, location) {
        Some(old) if old.renewable && update_expiry(app, location, &old)? => {
            app.engine.get(&definition(location)?, demand).map(Some)
        }
        Some(_) => Err(failure.unwrap_or_else(|| Error::new(Kind::LoginNeeded, "it has expired"))),
        None => failure.map_or(Ok(None), Err),
    }
}

/// When a token was last stored for a location, even if it has ended since.
pub(super) fn time_of(app: &App, location: &Location) -> Option<Timestamp> {
    maintenance::imported_at(&app.engine, &location.to_string())
}

/// Keeps a token, unless its server calls it invalid.
pub(super) fn store(app: &App, location: &Location, token: &Secret) -> Result<()> {
    let stored = definition(location)?;
    let engine = app.engine.with_timeout_at_most(LOOKUP_TIMEOUT);
    maintenance::import(&engine, &stored, |cx| login(&stored).describe(cx, token))
}

pub(super) fn erase(app: &App, location: &Location) -> Result<()> {
    maintenance::forget(&default_scope(app), Some(&location.to_string()))
}

/// Asks about a token that seems to have expired, since `vault token renew` does not tell a helper.
/// Returns whether it is alive. A dead one is forgotten, so that it is asked about only once.
fn update_expiry(app: &App, location: &Location, old: &CachedCredential) -> Result<bool> {
    let (stored, token) = (definition(location)?, old.fields.expose(Fields::TOKEN).into());
    let engine = app.engine.with_timeout_at_most(LOOKUP_TIMEOUT);
    let is_still_stored = || cached(app, location).is_some_and(|now| now.id == old.id);
    let updated = maintenance::import(&engine, &stored, |cx| {
        let grant = login(&stored).look_up(cx, &token)?;
        if is_still_stored() {
            return Ok(grant);
        }
        Err(Error::other("another token has been stored meanwhile"))
    });
    match updated {
        Err(error) if error.kind == Kind::Rejected && is_still_stored() => erase(app, location)?,
        Err(error) => debug!("{error}"),
        Ok(()) => return Ok(true),
    }
    Ok(false)
}

/// Whether a development server may have started at this location since its token was last checked.
fn may_be_replaced(app: &App, location: &Location) -> bool {
    let dev_server = Location::dev_server();
    if location.is_unknown()
        || !location.token_locations().contains(&dev_server)
        || !maintenance::has_import(&app.engine, &dev_server.to_string())
    {
        return false;
    }
    match (cached(app, location), cached(app, &dev_server)) {
        (Some(own), Some(newcomer)) => own.checked_at < newcomer.obtained_at,
        _ => false,
    }
}

/// The stored token, even if it has expired.
fn cached(app: &App, location: &Location) -> Option<CachedCredential> {
    let (engine, name) = (default_scope(app), location.to_string());
    maintenance::reports(&engine, Some(&name), |_| Default::default()).pop()?.entry.credential
}

fn default_scope(app: &App) -> Engine {
    Engine { scope: Scope::default(), ..app.engine.clone() }
}

/// The credential that stands for a location's stored token. For a known server it has no
/// `address`, so that the `VAULT_` variables apply, including those for TLS, as they do for the
/// CLI.
fn definition(location: &Location) -> Result<Arc<Definition>> {
    let text = |text: &str| Setting::Text(text.to_owned());
    let place = if location.is_unknown() {
        ("address", text(location.address.as_str()))
    } else {
        ("namespace", text(location.namespace.as_deref().unwrap_or("root")))
    };
    let settings = vec![("source", text("vault-login")), ("method", text("stored")), place];
    inline_definition("vault login", settings)
}

fn login(definition: &Definition) -> &Login {
    definition.source_as().expect("it was written as one")
}
