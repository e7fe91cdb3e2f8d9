//! One host's user name and secret, for helpers that serve a login for each host.

use std::sync::Arc;

use freshcred_core::config::{Item, Key, Shape};
use freshcred_core::engine::healing::{self, Feedback};
use freshcred_core::{Definition, Error, Fields, Result, Secret, Storing, Value, maintenance};
use freshcred_net::http::Address;

use crate::app::App;

pub(super) const LOGIN_KEYS: &[Key] = &[
    Key::new("username", Shape::Value, "Who to log in as."),
    Key::new("password", Shape::Value, "The password or token."),
];

pub(super) struct HostLogin {
    pub(super) host: String,
    /// The host as the config spells it.
    pub(super) spelling: String,
    pub(super) username: Option<Value>,
    /// The secret is a bearer token, and not a password.
    pub(super) is_bearer: bool,
    pub(super) secret: Value,
    pub(super) allows_http: bool,
}

impl HostLogin {
    pub(super) fn read(host: String, item: &Item, more_keys: &[Key]) -> Result<Self> {
        let example = "write { username = \"…\", password = { credential = \"NAME\" } }";
        let table = item.table().map_err(|error| error.hint(example))?;
        table.allow(&[LOGIN_KEYS, more_keys])?;
        let bearer = table.optional("bearer", Item::value)?;
        let is_bearer = bearer.is_some();
        let (username, secret) = match bearer {
            Some(token) => (None, token),
            None => (table.optional("username", Item::value)?, table.require("password")?.value()?),
        };
        let is_loopback = Address::parse(&format!("http://{host}")).is_ok_and(|a| a.is_loopback());
        let allows_http = table.flag("allow_http")? || is_loopback;
        table.finish()?;
        Ok(Self { host, spelling: item.key.to_owned(), username, is_bearer, secret, allows_http })
    }

    /// Tells the credentials behind this login whether the server accepted `presented`.
    pub(super) fn report_feedback(&self, app: &App, presented: &Secret, feedback: Feedback) {
        for (definition, field) in origins(&self.secret) {
            healing::report(
                &app.engine.for_credential(&definition),
                &definition,
                &field,
                presented,
                feedback,
            );
        }
    }
}

/// Stops serving the cached credentials that a value is made of.
pub(super) fn forget(app: &App, value: &Value) -> Result<()> {
    for (definition, _) in origins(value) {
        let engine = app.engine.for_credential(&definition);
        maintenance::forget(&engine, Some(&definition.cache_name()))?;
    }
    Ok(())
}

/// The cached fields that a value is made of, following credentials that only pass on another.
pub(super) fn origins(value: &Value) -> Vec<(Arc<Definition>, String)> {
    let of_part = |part: &Value| {
        let Value::Credential { definition, part } = part else { return Vec::new() };
        let field = part.field().unwrap_or(Fields::TOKEN);
        match definition.source.storing() {
            Storing::Choice => {
                definition.parents().flat_map(|own| origins(&Value::field(own, field))).collect()
            }
            Storing::Never => definition.values.iter().flat_map(origins).collect(),
            // freshcred cannot obtain another of these, so it is kept.
            Storing::Imported(_) => Vec::new(),
            _ => vec![(Arc::clone(definition), field.to_owned())],
        }
    };
    value.undecoded().parts().iter().flat_map(of_part).collect()
}

/// Fails if `setup` has no host to wire.
pub(super) fn require_any(app: &App, helper: &str, logins: &[HostLogin]) -> Result<()> {
    if !logins.is_empty() {
        return Ok(());
    }
    let path = app.catalog.document.path.display();
    Err(Error::config(format!("{path}: [helpers.{helper}] has no host")).hint(format!(
        "under [helpers], add {helper}.\"HOST\" = \
         {{ username = \"USER\", password = {{ credential = \"NAME\" }} }}"
    )))
}
