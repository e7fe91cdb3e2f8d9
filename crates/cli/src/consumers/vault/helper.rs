//! `freshcred-vault`: the token helper of Vault and OpenBao.

use std::sync::Arc;

use clap::{Parser, ValueEnum};
use freshcred_core::cache::Scope;
use freshcred_core::engine::{Demand, Engine};
use freshcred_core::{Definition, Error, Kind, Result, debug};
use freshcred_protocols::header_safe;
use freshcred_sources::vault::{Location, Login};
use serde_json::json;

use crate::app::{self, App, Inputs};
use crate::helpers::Helpers;
use crate::options::{Common, Serving};
use crate::outcome::{Program, Reply};

/// Vault's token helper: one token for each VAULT_ADDR and VAULT_NAMESPACE
#[derive(Parser)]
#[command(name = Self::NAME, version, after_help = "\
Example, in ~/.vault:
  token_helper = \"/usr/bin/freshcred-vault\"")]
pub(crate) struct Vault {
    /// What the Vault CLI asks for
    verb: Verb,
    #[command(flatten)]
    serving: Serving,
    #[command(flatten)]
    common: Common,
}

#[derive(ValueEnum, Clone, Copy)]
enum Verb {
    /// Print the token, or nothing
    Get,
    /// Keep the token on stdin
    Store,
    /// Forget the stored token
    Erase,
}

impl Program for Vault {
    const NAME: &str = "freshcred-vault";

    fn from_words(words: &[&str]) -> Option<Self> {
        (words == ["get"]).then(|| Self {
            verb: Verb::Get,
            serving: Serving::default(),
            common: Common::default(),
        })
    }

    fn run(self) -> Result<Reply> {
        let run = || {
            let location = Location::from_env()?;
            Inputs::open_leniently(self.common, |app| match self.verb {
                Verb::Get => get(app, &location, self.serving.demand()),
                Verb::Store => store(app),
                Verb::Erase => erase(app),
            })
        };
        match (self.verb, run()) {
            (Verb::Get | Verb::Erase, Err(error))
                if error.kind == Kind::Absent && error.credential.is_none() =>
            {
                Ok(Reply::default())
            }
            // A failure here would also block `vault login`, `vault status` and `vault operator unseal`.
            (Verb::Get, Err(error)) => {
                freshcred_core::log::error(&error);
                Ok(Reply::default())
            }
            (Verb::Store, Err(error)) if error.kind == Kind::Absent => Err(error
                .context("cannot tell which server the token is for")
                .hint("export VAULT_ADDR; a helper cannot see `-address`")),
            (_, outcome) => outcome,
        }
    }
}

fn get(app: &App, location: &Location, demand: Demand) -> Result<Reply> {
    let stored = match app.engine.has_deposit(&location.to_string()) {
        true => app.engine.get(&stored()?, demand).inspect_err(|error| debug!("{error}")).ok(),
        false => None,
    };
    let configured = || {
        Helpers::read(&app.catalog)?
            .vault(location)?
            .map(|login| app.engine.get(&login, demand))
            .transpose()
    };
    match stored.map_or_else(configured, |stored| Ok(Some(stored)))? {
        // With no newline: Vault does not trim.
        Some(served) => Ok(header_safe(served.token()?.expose())?.into()),
        None => Ok(Reply::default()),
    }
}

fn store(app: &App) -> Result<Reply> {
    let token = super::read_stdin()?.trimmed();
    if header_safe(token.expose())?.is_empty() {
        return Err(
            Error::usage("there is no token on stdin").hint("use `erase` to forget the stored one")
        );
    }
    let stored = stored()?;
    let login = stored.source_as::<Login>().expect("it was written as one");
    app.engine
        .deposit(&stored, |cx| login.describe(cx, &token))
        .map_err(|error| error.context("the token is not stored"))?;
    Ok(Reply::default())
}

fn erase(app: &App) -> Result<Reply> {
    Engine { scope: Scope::default(), ..app.engine.clone() }.forget(Some(&stored()?.shelf()))?;
    Ok(Reply::default())
}

/// What `vault login` saved for the server in the environment.
fn stored() -> Result<Arc<Definition>> {
    app::improvise("vault login", &[("source", json!("vault-login")), ("method", json!("stored"))])
}
