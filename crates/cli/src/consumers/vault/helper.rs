//! `freshcred-vault`: the token helper of Vault and OpenBao.

use std::sync::Arc;

use clap::{Parser, ValueEnum};
use freshcred_core::config::Setting;
use freshcred_core::engine::Served;
use freshcred_core::{Definition, Demand, Error, Kind, Result, debug, log, maintenance, os};
use freshcred_protocols::header_safe;
use freshcred_sources::vault::{Location, Login};

use crate::app::binary::read_stdin;
use crate::app::config::inline_definition;
use crate::app::{App, Binary, HelperOptions, Inputs, Output};

/// Vault's token helper: one token for each VAULT_ADDR and VAULT_NAMESPACE
#[derive(Parser)]
#[command(name = Self::NAME, version, after_help = "\
Example, in ~/.vault:
  token_helper = \"/usr/bin/freshcred-vault\"")]
pub struct VaultHelper {
    /// What the Vault CLI asks for
    verb: VaultVerb,
    #[command(flatten)]
    options: HelperOptions,
}

#[derive(ValueEnum, Clone, Copy)]
enum VaultVerb {
    /// Print the token, or nothing
    Get,
    /// Keep the token on stdin
    Store,
    /// Forget the stored token
    Erase,
}

impl Binary for VaultHelper {
    const NAME: &str = super::PROGRAM;

    fn parse_without_flags(words: &[&str]) -> Option<Self> {
        (words == ["get"]).then(|| Self { verb: VaultVerb::Get, options: HelperOptions::default() })
    }

    fn run(self) -> Result<Output> {
        // The CLI hides stderr. It sets COMP_LINE while it completes a word, which must stay quiet.
        if matches!(self.verb, VaultVerb::Get) && !os::is_set("COMP_LINE") {
            log::copy_to_terminal();
        }
        let run = || {
            let location = Location::from_env(&os::System)?;
            Inputs::open_leniently(self.options.common, |app| match self.verb {
                VaultVerb::Get => get(app, &location, self.options.serving.demand()),
                VaultVerb::Store => store(app),
                VaultVerb::Erase => erase(app),
            })
        };
        match (self.verb, run()) {
            (VaultVerb::Get | VaultVerb::Erase, Err(error))
                if error.kind == Kind::Absent && error.credential.is_none() =>
            {
                log::say_on_terminal(&error);
                Ok(Output::default())
            }
            // A failure here would also block `vault login`, `vault status` and `vault operator unseal`.
            (VaultVerb::Get, Err(error)) => {
                log::error(&error);
                Ok(Output::default())
            }
            (VaultVerb::Store, Err(error)) if error.kind == Kind::Absent => Err(error
                .context("cannot tell which server the token is for")
                .hint("export VAULT_ADDR; a helper cannot see `-address`")),
            (_, outcome) => outcome,
        }
    }
}

fn get(app: &App, location: &Location, demand: Demand) -> Result<Output> {
    let mut cause = format!("there is no token for {location}");
    if maintenance::has_import(&app.engine, &location.to_string()) {
        match app.engine.get(&stored()?, demand) {
            Ok(served) => return reply(&served),
            Err(error) => {
                debug!("{error}");
                cause = format!("the token from `vault login` cannot be used: {}", error.message);
            }
        }
    } else if super::stored_login(app, location).is_some() {
        cause = "the token from `vault login` has expired".to_owned();
    }
    if let Some(login) = super::login_for(&app.catalog, location)? {
        return reply(&app.engine.get(&login, demand)?);
    }
    log::say_on_terminal(cause);
    Ok(Output::default())
}

/// With no newline: Vault does not trim.
fn reply(served: &Served) -> Result<Output> {
    Ok(header_safe(served.token()?.expose())?.into())
}

fn store(app: &App) -> Result<Output> {
    let token = read_stdin()?.trimmed();
    if header_safe(token.expose())?.is_empty() {
        return Err(
            Error::usage("there is no token on stdin").hint("use `erase` to forget the stored one")
        );
    }
    let stored = stored()?;
    let login = stored.source_as::<Login>().expect("it was written as one");
    maintenance::import(&app.engine, &stored, |cx| login.describe(cx, &token))
        .map_err(|error| error.context("the token is not stored"))?;
    Ok(Output::default())
}

fn erase(app: &App) -> Result<Output> {
    let stored = stored()?;
    maintenance::forget(&app.engine.for_credential(&stored), Some(&stored.cache_name()))?;
    Ok(Output::default())
}

/// What `vault login` saved for the server in the environment.
fn stored() -> Result<Arc<Definition>> {
    let text = |text: &str| Setting::Text(text.to_owned());
    inline_definition(
        "vault login",
        vec![("source", text("vault-login")), ("method", text("stored"))],
    )
}
