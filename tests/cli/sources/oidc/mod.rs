//! Logins through OpenID Connect, against the real `oidc-provider` and Vault's own provider.

mod callback;
mod kubectl;
mod machines;
mod people;
mod providers;
mod quirks;
mod refresh;
mod runs;
mod vault;

use freshcred_testkit::lab::{self, Provider};
use freshcred_testkit::{Browser, Cmd, Outcome, Sandbox, jwt};

use crate::support::*;

const HOUR: u64 = 3600;
/// A life that is soon due, and soon over.
const BRIEF: u64 = 4;

const HINT: &str = "freshcred login sso";

/// A person's machine, with a credential named `sso`.
struct Laptop {
    sandbox: Sandbox,
    provider: Provider,
    browser: Browser,
}

impl Laptop {
    /// `settings` are added to those of `sso`.
    #[track_caller]
    fn new(ttl: u64, settings: &str) -> Option<Self> {
        let (provider, mut sandbox) = (lab::provider(ttl)?, sandbox());
        let browser = Browser::install(&mut sandbox, &provider.ca_pem);
        let laptop = Self { sandbox, provider, browser };
        laptop.configure(settings);
        Some(laptop)
    }

    fn configure(&self, settings: &str) {
        self.sandbox.write("ca.pem", &self.provider.ca_pem);
        let own = sso(self.provider.issuer(), "cli") + "ca_file = '~/ca.pem'\n";
        self.sandbox.config(own + HALF_WAY + settings);
    }

    /// Runs `cmd`, and logs in as `user` in the tab that it opens.
    #[track_caller]
    fn answer(&self, cmd: Cmd, user: &str) -> Outcome {
        let (next, running) = (self.browser.tabs() + 1, cmd.spawn());
        self.browser.log_in(&self.browser.tab(next), user);
        running.wait()
    }

    /// Any later ID token lasts an hour, so that a slow machine causes no second refresh.
    #[track_caller]
    fn log_in(&self, user: &str) -> Outcome {
        let outcome = self.answer(alone(&self.sandbox, "login sso"), user);
        outcome.success();
        self.provider.set_ttl(HOUR);
        outcome
    }

    fn refreshes(&self) -> usize {
        self.provider.grants("refresh_token").len()
    }
}

fn sso(issuer: &str, client: &str) -> String {
    format!("[credential.sso]\nsource = 'oidc'\nissuer = '{issuer}'\nclient_id = '{client}'\n")
}

/// `freshcred ARGS` away from the terminal of whoever runs the tests, so that it writes to stderr.
fn alone(sandbox: &Sandbox, args: &str) -> Cmd {
    sandbox.cmd(&format!("freshcred {args}")).without_terminal()
}

/// As [`alone`], with a person there.
fn attended(sandbox: &Sandbox, args: &str) -> Cmd {
    alone(sandbox, args).env("FRESHCRED_INTERACTIVE", "always")
}

fn subject(token: &str) -> String {
    text(&jwt::claims(token)["sub"]).to_owned()
}

/// A parameter of the page in a tab.
#[track_caller]
fn parameter(browser: &Browser, tab: usize, name: &str) -> Option<String> {
    browser.tab(tab).query_pairs().find(|(own, _)| own == name).map(|(_, value)| value.into())
}

/// Where a provider would send the browser back to, for a `query` of its own.
#[track_caller]
fn way_back(browser: &Browser, tab: usize, query: &str) -> String {
    let [url, state] =
        ["redirect_uri", "state"].map(|name| parameter(browser, tab, name).expect(name));
    format!("{url}?state={state}&{query}")
}

/// The host and port on which a login waits.
#[track_caller]
fn callback_address(browser: &Browser, tab: usize) -> String {
    way_back(browser, tab, "").split('/').nth(2).expect("a URL").to_owned()
}

/// No command shows it, so it is read from the cache.
#[track_caller]
fn stored_refresh_token(sandbox: &Sandbox) -> String {
    let entry = sandbox.read_cached(&sandbox.files("entry")[0]);
    text(&entry["kept"]["refresh_token"]).to_owned()
}
