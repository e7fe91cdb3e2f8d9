//! The tokens that the CLI has handed to the helper, one for each location.

use std::sync::Arc;
use std::time::Duration;

use freshcred_core::cache::{CachedCredential, Scope};
use freshcred_core::config::Setting;
use freshcred_core::engine::{Context, Engine, Served};
use freshcred_core::maintenance::Import;
use freshcred_core::{
    Definition, Demand, Error, Fields, Force, Grant, Kind, Result, Secret, debug, maintenance,
};
use freshcred_sources::vault::{Location, Login};

use crate::app::App;
use crate::app::config::inline_definition;

/// How long the CLI is kept waiting for the server to describe a token.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);

/// Serves the token stored for a location. `None` if there is none.
pub(super) fn get(
    app: &App,
    location: &Location,
    last: Import,
    demand: Demand,
) -> Result<Option<Served>> {
    let mut failure = None;
    if last.may_be_valid {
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

/// The token that was last stored for a location, even if it has ended since.
pub(super) fn last(app: &App, location: &Location) -> Option<Import> {
    maintenance::last_import(&app.engine, &location.to_string())
}

/// Keeps a token, unless its server calls it invalid. With `is_ours`, a logout revokes it.
pub(super) fn store(app: &App, location: &Location, token: &Secret, is_ours: bool) -> Result<()> {
    import(app, location, is_ours, |login, cx| login.describe(cx, token))
}

fn import(
    app: &App,
    location: &Location,
    is_ours: bool,
    describe: impl FnOnce(&Login, &mut Context) -> Result<Grant>,
) -> Result<()> {
    let stored = definition(location)?;
    let login: &Login = stored.source_as().expect("it was written as one");
    maintenance::import(&app.engine.with_timeout_at_most(LOOKUP_TIMEOUT), &stored, |cx| {
        let grant = describe(login, cx)?;
        if is_ours { login.with_revocation(cx, grant) } else { Ok(grant) }
    })
}

pub(super) fn erase(app: &App, location: &Location) -> Result<()> {
    maintenance::forget_import(&app.engine, &location.to_string())
}

/// Asks about a token that seems to have expired, since `vault token renew` does not tell a helper.
/// Returns whether it is alive. A dead one is dropped, so that it is asked about only once.
fn update_expiry(app: &App, location: &Location, old: &CachedCredential) -> Result<bool> {
    let token = old.fields.expose(Fields::TOKEN).into();
    let is_still_stored = || cached(app, location).is_some_and(|now| now.id == old.id);
    let updated = import(app, location, old.revocable, |login, cx| {
        let grant = login.look_up(cx, &token)?;
        if is_still_stored() {
            return Ok(grant);
        }
        Err(Error::other("another token has been stored meanwhile"))
    });
    match updated {
        Err(error) if error.kind == Kind::Rejected => {
            maintenance::drop_dead_import(&app.engine, &location.to_string(), &old.id)?
        }
        Err(error) => debug!("{error}"),
        Ok(()) => return Ok(true),
    }
    Ok(false)
}

/// Whether a development server may have started at this location since its token was last checked.
fn may_be_replaced(app: &App, location: &Location) -> bool {
    let dev_server = location.as_dev_server();
    if location.is_unknown() || !maintenance::has_import(&app.engine, &dev_server.to_string()) {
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

pub(super) fn default_scope(app: &App) -> Engine {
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
