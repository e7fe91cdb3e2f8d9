//! The steps of the CI guides, run as their runners would.

use std::fs;

use freshcred_testkit::jwt::Signer;
use freshcred_testkit::lab::{self, Vault};
use freshcred_testkit::{Sandbox, github, unix_now};
use serde_json::json;

use crate::support::*;

/// The guide's config in a checkout, for a login that this key vouches for.
fn checkout(guide: &str, vault: &Vault, public_key: &str) -> Sandbox {
    let auth = vault.jwt_auth(&Signer::generate());
    vault.write(&auth.path("config"), json!({ "jwt_validation_pubkeys": [public_key] }));
    vault.write(
        &auth.path("role/lab"),
        json!({ "role_type": "jwt", "bound_audiences": [&vault.address] }),
    );
    let role = format!("role = 'lab'\nmount = '{}'", auth.mount);
    let mut sandbox = sandbox();
    sandbox.write(
        "ci/freshcred.toml",
        blocks(guide, "toml")[0]
            .replace("https://vault.example.com", &vault.address)
            .replace("role = \"deploy\"", &role),
    );
    sandbox.set_env("VAULT_CACERT", &vault.ca_file);
    let mut lines = blocks(guide, "yaml")[0].lines();
    let config =
        lines.find_map(|line| line.trim().strip_prefix("FRESHCRED_CONFIG: ")?.split(" #").next());
    let folder = sandbox.path("").display().to_string();
    let config = config.expect("a config").replace("$CI_PROJECT_DIR", &folder);
    sandbox.set_env("FRESHCRED_CONFIG", config.replace("${{ github.workspace }}", &folder));
    sandbox.set_env("FRESHCRED_SCOPE", "job-1");
    sandbox
}

/// The commands of the guide's job that mention freshcred.
fn steps(guide: &str) -> Vec<&str> {
    let commands = blocks(guide, "yaml")[0]
        .lines()
        .map(|line| line.trim().trim_start_matches("- ").trim_start_matches("run: "));
    commands
        .filter(|command| command.starts_with("freshcred") || command.starts_with("eval"))
        .collect()
}

#[test]
fn the_gitlab_job_logs_in_and_leaves_nothing() {
    const GUIDE: &str = include_str!("../../../docs/guides/gitlab.md");
    let Some(vault) = lab::vault() else { return };
    let signer = Signer::generate();
    let mut sandbox = checkout(GUIDE, vault, &signer.public_key_pem());
    sandbox.set_env("VAULT_ID_TOKEN", signer.sign(&json!({ "sub": "job", "aud": vault.address, "iat": unix_now(), "exp": unix_now() + 300 })));
    let [export, revoke] = steps(GUIDE)[..] else { panic!("two steps") };
    let token = sandbox.sh(&format!("cd ci; {export}; echo $VAULT_TOKEN")).run().line();
    assert!(vault.accepts(&token));
    sandbox.sh(revoke).run().success().silent();
    assert!(!vault.accepts(&token));
}

#[test]
fn the_github_job_logs_in_and_leaves_nothing() {
    const GUIDE: &str = include_str!("../../../docs/guides/github-actions.md");
    let Some(vault) = lab::vault() else { return };
    let github = github::GitHub::start();
    let mut sandbox = checkout(GUIDE, vault, &github::KEY.public_key_pem());
    github.job("deploy").into_iter().for_each(|(name, value)| sandbox.set_env(name, value));
    sandbox.set_env("GITHUB_ENV", sandbox.write("github-env", ""));
    let [export, revoke] = steps(GUIDE)[..] else { panic!("two steps") };
    let token = sandbox.sh(&format!("cd ci; {export}")).run().line().replace("::add-mask::", "");
    assert!(
        vault.accepts(&token)
            && fs::read_to_string(sandbox.path("github-env")).unwrap().contains(&token)
    );
    sandbox.sh(revoke).run().success();
    assert!(!vault.accepts(&token));
}
