//! `freshcred-vault`: the token helper of Vault and OpenBao.

use clap::{Parser, ValueEnum};
use freshcred_core::engine::Served;
use freshcred_core::{Demand, Error, Kind, Result, debug, log, os};
use freshcred_protocols::header_safe;
use freshcred_sources::vault::Location;

use super::caller::Caller;
use super::stored;
use crate::app::binary::read_stdin;
use crate::app::{App, Binary, HelperOptions, Inputs, Output};

pub(super) const ENDED: &str = "the token from `vault login` has expired, was revoked or is lost; \
    log in again, or run `freshcred-vault erase` to use a login of the config";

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
            let caller = Caller::of_this_process();
            caller.follow_server()?;
            if matches!(self.verb, VaultVerb::Store) {
                caller.follow_tls();
            }
            let location = match caller.dev_server()? {
                Some(dev_server) => dev_server,
                None => Location::of_cli(&os::System)?,
            };
            Inputs::open_leniently(self.options.common, |app| match self.verb {
                VaultVerb::Get => get(app, &location, self.options.serving.demand()),
                VaultVerb::Store => store(app, &location, caller.has_made_token()),
                VaultVerb::Erase => erase(app, &location),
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
            (_, outcome) => outcome,
        }
    }
}

fn get(app: &App, location: &Location, demand: Demand) -> Result<Output> {
    let (mut failure, mut nearer_login) = (None, None);
    // A person whose own login has ended must not silently become the config's identity.
    let mut has_ended = false;
    for candidate in location.token_locations() {
        // If the login for a nearer location has ended, an older login further out is not used in
        // its place, since it may have more rights.
        if let Some(last) = stored::last(app, &candidate)
            && Some(last.at) >= nearer_login
        {
            match stored::get(app, &candidate, last, demand) {
                Ok(Some(served)) => return reply(&served),
                Ok(None) => {}
                Err(error) => {
                    debug!("{error}");
                    failure.get_or_insert(error);
                }
            }
            (has_ended, nearer_login) = (has_ended || last.is_chosen, Some(last.at));
        }
        if !has_ended && let Some(login) = super::login_for(&app.catalog, &candidate)? {
            return reply(&app.engine.get(&login, demand)?);
        }
    }
    log::say_on_terminal(match failure {
        Some(error) if error.kind != Kind::LoginNeeded => {
            format!("the token from `vault login` cannot be used: {}", error.message)
        }
        _ if has_ended => ENDED.to_owned(),
        _ if location.is_unknown() => "there is no token, and VAULT_ADDR names no server".into(),
        _ => format!("there is no token for {location}"),
    });
    Ok(Output::default())
}

/// With no newline: Vault does not trim.
fn reply(served: &Served) -> Result<Output> {
    Ok(header_safe(served.token()?.expose())?.into())
}

/// Forgets the token that `get` would give.
fn erase(app: &App, location: &Location) -> Result<Output> {
    let mut candidates = location.token_locations().into_iter();
    if let Some(nearest) = candidates.find(|one| stored::last(app, one).is_some()) {
        stored::erase(app, &nearest)?;
    }
    Ok(Output::default())
}

fn store(app: &App, location: &Location, is_ours: bool) -> Result<Output> {
    let token = read_stdin()?.trimmed();
    if header_safe(token.expose())?.is_empty() {
        return Err(
            Error::usage("there is no token on stdin").hint("use `erase` to forget the stored one")
        );
    }
    if *location == Location::dev_server(None) {
        // It would otherwise hide the newer token from a CLI that has no VAULT_ADDR.
        stored::erase(app, &Location::unknown())?;
    }
    stored::store(app, location, &token, is_ours)
        .map_err(|error| error.context("the token is not stored"))?;
    Ok(Output::default())
}
