//! The AWS sources, against the double and against independent programs.

mod ambient;
mod console;
mod faults;
mod hosts;
mod identity_center;
mod judges;
mod mfa;
mod one_login;
mod passing;
mod profile_settings;
mod profiles;
mod roles;
mod stores;
mod tokens;
mod vault;

use std::fs;

use freshcred_testkit::aws::{self, Aws, Principal, START_URL};
use freshcred_testkit::{Browser, Cmd, Outcome, Running, Sandbox};
use serde_json::{Value, json};

use crate::support::*;

/// A sandbox whose AWS is a double.
struct Machine {
    aws: Aws,
    sandbox: Sandbox,
    browser: Browser,
}

impl Machine {
    fn new(config: impl AsRef<str>) -> Self {
        let (aws, mut sandbox) = (Aws::start(), configured(config));
        aws.serve(&mut sandbox);
        let browser = Browser::install(&mut sandbox, "");
        Self { aws, sandbox, browser }
    }

    /// Has no terminal, even if the tests have one.
    fn cmd(&self, args: &str) -> Cmd {
        self.sandbox.cmd(&format!("freshcred {args}")).without_terminal()
    }

    #[track_caller]
    fn run(&self, args: &str) -> Outcome {
        self.cmd(args).run()
    }

    /// Whose keys `freshcred get ARGS` gives.
    #[track_caller]
    fn principal(&self, args: &str) -> Principal {
        self.principal_in(&self.run(&format!("get {args} --format aws")))
    }

    /// Whose keys a `credential_process` has printed.
    #[track_caller]
    fn principal_in(&self, outcome: &Outcome) -> Principal {
        let principal = self.aws.principal(text(&outcome.json()["AccessKeyId"]));
        principal.unwrap_or_else(|| panic!("these keys do not work\n{outcome}"))
    }

    /// Runs a command that opens a browser, and logs in there.
    #[track_caller]
    fn with_login(&self, command: Cmd) -> Outcome {
        let number = self.browser.tabs() + 1;
        let running = command.spawn();
        self.approve(number);
        running.wait()
    }

    #[track_caller]
    fn approve(&self, tab: usize) {
        let page = self.browser.tab(tab);
        assert!(page.as_str().starts_with(self.aws.server.url()), "{page}");
        self.browser.log_in(&page, "");
    }

    #[track_caller]
    fn log_in(&self, name: &str) -> Outcome {
        let outcome = self.with_login(self.cmd(&format!("login {name}")));
        outcome.success();
        outcome
    }

    /// Starts four callers for each of the credentials `role0` to `role7`.
    fn start_callers(&self, flags: &str) -> Vec<Running> {
        let get = |number| self.cmd(&format!("get role{} --format aws {flags}", number % 8));
        (0..32).map(|number| get(number).spawn()).collect()
    }

    #[track_caller]
    fn assert_each_got_its_role(&self, callers: Vec<Running>) {
        for (number, caller) in callers.into_iter().enumerate() {
            let arn = self.principal_in(&caller.wait()).arn;
            assert!(arn.contains(&format!("role{}/", number % 8)), "caller {number} is {arn}");
        }
    }

    /// Makes the cache take a credential for expired, in place of waiting.
    #[track_caller]
    fn expire(&self, name: &str) {
        set_life(&self.sandbox, name, -7200, -3600);
    }

    /// Makes a credential due for a refresh, with ten minutes left.
    #[track_caller]
    fn make_due(&self, name: &str) {
        set_life(&self.sandbox, name, -7200, 600);
    }
}

/// A credential with alice's long-term keys, open for more settings.
fn keys(name: &str) -> String {
    let (id, secret) = aws::user("alice");
    format!(
        "[credential.{name}]\nsource = 'aws'\naccess_key_id = '{id}'\nsecret_access_key = '{secret}'\n"
    )
}

/// A credential named `role`, which alice assumes. It is open for more settings.
fn role(name: &str) -> String {
    keys("role") + &format!("role_arn = '{}'\n", aws::role_arn(name))
}

/// A credential of the source `aws-SOURCE`, named for it, and open for more settings.
fn child(source: &str, parent: &str) -> String {
    let more = match source {
        "eks" => "cluster = 'prod'\n",
        "rds" => "host = 'db.example.com'\nport = 5432\nuser = 'app'\n",
        "codeartifact" => "domain = 'acme'\n",
        _ => "",
    };
    format!("[credential.{source}]\nsource = 'aws-{source}'\naws = '{parent}'\n{more}")
}

fn of_profile(name: &str) -> String {
    format!("[credential.{name}]\nsource = 'aws'\nprofile = '{name}'\n")
}

/// The lines of a profile that give it a user's keys.
fn key_lines(user: &str) -> String {
    let (id, secret) = aws::user(user);
    format!("aws_access_key_id = {id}\naws_secret_access_key = {secret}\n")
}

/// The section of `~/.aws/config` for the session `corp`.
fn sso_session() -> String {
    format!(
        "[sso-session corp]\nsso_start_url = {START_URL}\nsso_region = us-east-2\n\
         sso_registration_scopes = sso:account:access\n"
    )
}

/// What `make` gives for each of `role0` to `role7`.
fn eight(make: impl Fn(&str) -> String) -> String {
    (0..8).map(|number| make(&format!("role{number}"))).collect()
}
