//! One host's login in `[helpers.git]` or `[helpers.docker]`.

use std::sync::Arc;

use freshcred_core::config::{Item, Key, Shape};
use freshcred_core::engine::Verdict;
use freshcred_core::{Definition, Result, Secret, Storing, Value};
use freshcred_net::http::Address;

use crate::app::App;

pub(crate) const ACCOUNT_KEYS: &[Key] = &[
    Key::new("username", Shape::Value, "Who to log in as."),
    Key::new("password", Shape::Value, "The password or token."),
];

pub(crate) const GIT_KEYS: &[Key] = &[
    Key::new("bearer", Shape::Value, "A bearer token, in place of both. Needs git 2.46."),
    Key::new("allow_http", Shape::Flag, "Serve it to an http remote that is not loopback."),
];

pub(crate) struct Account {
    pub(crate) host: String,
    /// `None` for a bearer token.
    pub(crate) username: Option<Value>,
    pub(crate) secret: Value,
    pub(crate) allows_http: bool,
}

impl Account {
    pub(crate) fn read(host: String, item: &Item, more_keys: &[Key]) -> Result<Self> {
        let example = "write { username = \"…\", password = { credential = \"NAME\" } }";
        let table = item.table().map_err(|error| error.hint(example))?;
        table.allow(&[ACCOUNT_KEYS, more_keys])?;
        let (username, secret) = match table.optional("bearer", Item::value)? {
            Some(token) => (None, token),
            None => {
                (Some(table.require("username")?.value()?), table.require("password")?.value()?)
            }
        };
        let is_loopback = Address::parse(&format!("http://{host}")).is_ok_and(|a| a.is_loopback());
        let allows_http = table.flag("allow_http")? || is_loopback;
        table.finish()?;
        Ok(Self { host, username, secret, allows_http })
    }

    /// Where git may send it.
    pub(crate) fn urls(&self) -> Vec<String> {
        let schemes = ["https"].into_iter().chain(self.allows_http.then_some("http"));
        schemes.map(|scheme| format!("{scheme}://{}", self.host)).collect()
    }

    /// Passes on what the server made of `presented`, to whichever credential it came from.
    pub(crate) fn judge(&self, app: &App, presented: &Secret, verdict: Verdict) {
        for (definition, field) in origins(&self.secret) {
            app.home_of(&definition.name).take_verdict(&definition, &field, presented, verdict);
        }
    }

    pub(crate) fn forget(&self, app: &App) -> Result<()> {
        origins(&self.secret).iter().try_for_each(|(definition, _)| {
            app.home_of(&definition.name).forget(Some(&definition.shelf()))
        })
    }
}

/// The cached fields that a value is made of, looking through credentials that only hand one on.
fn origins(value: &Value) -> Vec<(Arc<Definition>, String)> {
    let of_part = |part: &Value| {
        let Value::Credential { definition, field } = part else { return Vec::new() };
        match definition.source.storing() {
            Storing::Choice => {
                definition.parents().flat_map(|own| origins(&Value::field(own, field))).collect()
            }
            Storing::Never => definition.values.iter().flat_map(origins).collect(),
            // Nothing here could obtain another.
            Storing::Deposited(_) => Vec::new(),
            _ => vec![(Arc::clone(definition), field.clone())],
        }
    };
    value.parts().iter().flat_map(of_part).collect()
}
