use std::collections::BTreeMap;
use std::io::{self, IsTerminal as _};

use clap::Args;
use freshcred_core::cache::Scope;
use freshcred_core::engine::Engine;
use freshcred_core::maintenance::Lookup;
use freshcred_core::maintenance::{RevokeReport, StillValid};
use freshcred_core::os;
use freshcred_core::{Error, Result, Storing, Timestamp, duration, log, maintenance, text};

use crate::app::{App, Common, EngineSettings, Inputs, Interactive, Output};
use crate::commands::{names, next_login};
use crate::consumers::vault::logout::{self, CliLogin};

/// Revoke credentials, and those obtained with them, and drop them from the cache
#[derive(Args)]
#[command(
    visible_alias = "logout",
    after_help = "\
Examples:
  freshcred revoke vault
  FRESHCRED_SCOPE=$CI_JOB_ID freshcred revoke --all"
)]
pub(crate) struct Revoke {
    /// Credentials, or wrapped plugins; * is a wildcard
    #[arg(required_unless_present = "all", value_name = "NAME")]
    names: Vec<String>,
    /// Everything in the scope
    #[arg(long, conflicts_with = "names")]
    all: bool,
    /// Also revoke the credentials that a running `freshcred exec` is using
    #[arg(long)]
    force: bool,
}

/// Remove expired cache entries, and finish revocations that a crash or an outage interrupted
#[derive(Args)]
#[command(after_help = "\
It covers every scope, and needs no config.

Example:
  freshcred prune")]
pub(crate) struct Prune {}

impl Revoke {
    pub(crate) fn run(self, common: Common) -> Result<Output> {
        let is_scope_blank = common.scope.is_none()
            && std::env::var_os("FRESHCRED_SCOPE").is_some_and(|value| value.is_empty());
        if self.all && is_scope_blank {
            let error = Error::usage(
                "FRESHCRED_SCOPE is set but empty, so this would revoke the default scope",
            );
            return Err(error.hint("set it to the job's scope, or pass --scope default"));
        }
        Inputs::open_leniently(common, |app| {
            app.engine.cache.storage().ensure_unlocked()?;
            let named = names::expand(&self.names, || names::of_config_and_cache(app))?;
            let stored_names = logout::stored_names(app, &named);
            let cli_logins = logout::valid_logins(app, (!self.all).then_some(&stored_names));
            // A job that revokes a profile's keys must not end the person's session behind them.
            let asked = if app.engine.scope == Scope::default() {
                app.with_implied_logins(&named)
            } else {
                named
            };
            let mut names = Vec::new();
            for name in &asked {
                match app.cache_name(name) {
                    Ok(cache_name) => names.push(cache_name),
                    Err(_) if logout::is_cli_name(app, name) && !stored_names.is_empty() => {}
                    Err(unknown) => return Err(unknown),
                }
            }
            names.extend_from_slice(&stored_names);
            let mut messages: String = asked.iter().map(|name| logout_message(app, name)).collect();
            let mut outcome =
                maintenance::revoke(&app.engine, &names, self.force, &|name| app.definition(name));
            // The revocation does not see a login whose entry is lost.
            for name in
                stored_names.iter().filter(|name| !maintenance::has_import(&app.engine, name))
            {
                maintenance::forget_import(&app.engine, name)?;
            }
            for login in &cli_logins {
                if !maintenance::has_import(&app.engine, &login.name) {
                    if outcome.unrevocable.extract_if(.., |one| one.name == login.name).count() > 0
                    {
                        warn_of_cli_token(login);
                    }
                    messages += &format!("the Vault CLI is logged out of {}\n", login.name);
                }
            }
            list_ended(&outcome);
            if outcome.is_complete() {
                for name in maintenance::in_other_runs(&app.engine, &names) {
                    log::warn(format_args!(
                        "a running `lend` or `exec --revoke` has its own `{name}`, which is revoked when you stop that run"
                    ));
                }
            }
            let reply = report(app, &outcome);
            Ok(if reply.code == 0 { messages.into() } else { reply })
        })
    }
}

impl Prune {
    pub(crate) fn run(self, common: Common) -> Result<Output> {
        Inputs::open_leniently(common, |app| {
            app.engine.cache.storage().ensure_unlocked()?;
            app.engine.cache.encrypt_standing_secrets();
            maintenance::clean_up_after_runs(
                &EngineSettings::of_borrower().engine(Interactive::Never),
            );
            let outcome = maintenance::prune(&app.engine, &|name| app.definition(name));
            list_ended(&outcome);
            Ok(report(app, &outcome))
        })
    }
}

/// Revokes all of one cache. Returns whether all that can be revoked has ended.
pub(super) fn all_scopes(app: &App, engine: &Engine) -> bool {
    let lookup = &|name: &str| app.definition(name);
    let cli_logins = logout::valid_logins(app, None);
    // The default scope comes last, since others may need its logins to revoke.
    let mut scopes = Scope::all(engine.cache.storage());
    scopes.retain(|scope| *scope != Scope::default());
    let mut is_complete = true;
    for scope in scopes.into_iter().chain([Scope::default()]) {
        let mut outcome =
            maintenance::revoke(&Engine { scope, ..engine.clone() }, &[], true, lookup);
        for login in &cli_logins {
            if outcome.unrevocable.extract_if(.., |one| one.name == login.name).count() > 0 {
                warn_of_cli_token(login);
            }
        }
        list_ended(&outcome);
        warn_of_survivors(&outcome, lookup);
        is_complete &= outcome.is_complete();
    }
    is_complete
}

/// What to print once a person's login has been revoked.
fn logout_message(app: &App, name: &str) -> String {
    let logins = next_login::logins(app, name);
    let Some(credential) = logins.iter().find_map(|report| report.entry.credential.as_ref()) else {
        return String::new();
    };
    let who =
        credential.display_name.as_ref().map(|who| format!(" (was {who})")).unwrap_or_default();
    text::printable(&format!("{name} is logged out{who}")) + "\n"
}

/// Tells a person what was ended. A script gets only the exit code.
fn list_ended(outcome: &RevokeReport) {
    if !io::stderr().is_terminal() {
        return;
    }
    let mut counts = BTreeMap::new();
    for name in &outcome.ended {
        *counts.entry(name).or_insert(0) += 1;
    }
    for (name, count) in counts {
        let count = if count > 1 { format!(" ({count} credentials)") } else { String::new() };
        log::say(format_args!("revoked `{name}`{count}"));
    }
}

/// Names everything that is still valid. Only what could have been revoked is a failure.
fn report(app: &App, outcome: &RevokeReport) -> Output {
    warn_of_survivors(outcome, &|name| app.definition(name));
    if let Some(error) = &app.cache_dir_error {
        log::error(error);
        return Output::exit(error.exit_code());
    }
    Output::exit((!outcome.is_complete()).into())
}

pub(super) fn warn_of_survivors(outcome: &RevokeReport, lookup: Lookup) {
    let life = |credential: &StillValid| time_left(credential.expires_at);
    for credential in &outcome.unrevocable {
        let (name, life) = (&credential.name, life(credential));
        if lookup(name).is_some_and(|own| own.source.storing() == Storing::Personal) {
            log::warn(format_args!(
                "`{name}` is forgotten here, but its issuer cannot end a token that it has already given out: any copy stays valid {life}"
            ));
        } else {
            log::warn(format_args!(
                "`{name}` cannot be revoked by freshcred, and stays valid {life}"
            ));
        }
    }
    for (survivor, Error { message, hint, .. }) in &outcome.survivors {
        let (name, life) = (&survivor.name, life(survivor));
        let cause = hint.as_ref().map_or(message.clone(), |hint| format!("{message}; {hint}"));
        log::warn(format_args!("`{name}` is not revoked, and stays valid {life}: {cause}"));
    }
    if outcome.is_unfinished {
        log::say("run `freshcred prune` to retry the revocations that failed");
    }
    if let Some(error) = &outcome.unreadable {
        log::error(error);
    }
}

/// Says how to revoke a token that was pasted into `vault login`. Others may be using it too, so
/// freshcred does not.
fn warn_of_cli_token(login: &CliLogin) {
    let way = match login.accessor.as_str() {
        "" => "to end it, unless it is a batch token, run `vault token revoke TOKEN` with a copy of it".to_owned(),
        accessor => format!(
            "to end it, run `vault token revoke -accessor {accessor}` with a login that may do so"
        ),
    };
    let life = time_left(login.expires_at);
    log::warn(format_args!(
        "the token from `vault login` is forgotten, but stays valid {life}; {way}"
    ));
}

fn time_left(expires_at: Option<Timestamp>) -> String {
    match expires_at {
        Some(expiry) => {
            format!("until {expiry} ({})", duration::format(expiry.since(os::now().wall)))
        }
        None => "with no known end".to_owned(),
    }
}
