//! git's helpers for each host. git itself is asked, since only it knows every file and include.

use freshcred_core::{Program, Result, os, text};

use super::findings::Findings;
use crate::account::Account;
use crate::app::App;
use crate::helpers::Helpers;
use crate::wiring::{self, GIT_HELPER};

pub(super) fn check(app: &App, findings: &mut Findings) -> Result<()> {
    let accounts = Helpers::read(&app.catalog)?.git_accounts()?;
    if accounts.is_empty() {
        return Ok(());
    }
    let arguments = ["config", "--list", "--null"].map(str::to_owned).to_vec();
    let program = Program { name: "git".into(), arguments, folder: None, vary: Default::default() };
    let run =
        os::Run { program: &program, env: &[], interactive: false, timeout: app.engine.timeout() };
    let listing = os::run_for_bytes(&run)?;
    let listing = String::from_utf8_lossy(&listing);

    for url in accounts.iter().flat_map(Account::urls) {
        let helpers = helpers(&listing, &url);
        let Some(own) = helpers.iter().find(|helper| wiring::is_git_helper(helper)) else {
            findings.unwired(true, format!("git does not ask freshcred for {url}"), "");
            continue;
        };
        let program = match wiring::words(own.trim_start_matches('!')).into_iter().next() {
            Some(path) if path != "freshcred" => path,
            _ => GIT_HELPER.to_owned(),
        };
        if os::find_program(program.as_ref()).is_none() {
            let message = format!("git runs {program}, which is not there");
            findings.problem("no-program", message, "run `freshcred setup git`");
        } else if helpers.len() > 1 {
            // It is not named: a helper can be a line of shell with a password in it.
            findings.warning(
                "other-helper",
                format!("another helper is asked for {url} too, and may keep each token and serve it stale"),
                "run `freshcred setup git`, and keep its sections below any other `helper`",
            );
        } else {
            findings.ok(format!("git asks freshcred for {url}"));
        }
    }
    Ok(())
}

/// The helpers for every repository of a host, in order. An empty one clears the list.
fn helpers<'l>(listing: &'l str, url: &str) -> Vec<&'l str> {
    let host = url.split_once("://").map_or(url, |(_, host)| host);
    let applies = |key: &str| {
        let scope = key.strip_prefix("credential.").and_then(|key| key.strip_suffix(".helper"));
        let scope = scope.map(|scope| scope.trim_end_matches('/').to_lowercase());
        key == "credential.helper"
            || scope.is_some_and(|scope| scope == host || text::glob(&scope, url))
    };
    let settings = listing.split('\0').filter_map(|setting| setting.split_once('\n'));
    let all: Vec<_> = settings.filter(|(key, _)| applies(key)).map(|(_, value)| value).collect();
    all.rsplit(|helper| helper.is_empty()).next().unwrap_or_default().to_vec()
}
