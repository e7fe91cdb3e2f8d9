//! The steps of the CI guides, run as their runners would.

use std::fs;

use freshcred_testkit::jwt::Signer;
use freshcred_testkit::lab::{self, Vault};
use freshcred_testkit::{Sandbox, github, programs, unix_now};
use serde_json::json;

use super::page::{Page, indented};
use super::shell::Shell as _;
use crate::support::*;

const GITHUB_GUIDE: &str = include_str!("../../../docs/guides/github-actions.md");

/// A job on GitHub, and its token service. It has the config of the start in CI, which GitHub's
/// guide goes on from, but reads no secret.
fn github_job(vault: &Vault) -> (Sandbox, github::GitHub) {
    let start = Page::read("docs/start/ci.md").with("API_KEY =", "#");
    let config = start.block("toml", "env.deploy");
    let mut sandbox = checkout(GITHUB_GUIDE, config, vault, &github::KEY.public_key_pem());
    let github = github::GitHub::start();
    for (name, value) in github.job("deploy") {
        sandbox.set_env(name, value);
    }
    sandbox.set_env("GITHUB_ENV", sandbox.write("github-env", ""));
    (sandbox, github)
}

/// A checkout for the guide's job, with a login that this key vouches for.
fn checkout(guide: &str, config: &str, vault: &Vault, public_key: &str) -> Sandbox {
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
        config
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
    let mut sandbox = checkout(GUIDE, blocks(GUIDE, "toml")[0], vault, &signer.public_key_pem());
    sandbox.set_env("VAULT_ID_TOKEN", signer.sign(&json!({ "sub": "job", "aud": vault.address, "iat": unix_now(), "exp": unix_now() + 300 })));
    let [export, revoke] = steps(GUIDE)[..] else { panic!("two steps") };
    let token = sandbox.sh(&format!("cd ci; {export}; echo $VAULT_TOKEN")).run().line();
    assert!(vault.accepts(&token));
    sandbox.sh(revoke).run().success().silent();
    assert!(!vault.accepts(&token));
}

#[test]
fn the_github_job_logs_in_and_leaves_nothing() {
    let Some(vault) = lab::vault() else { return };
    if !programs::available(&["openssl"]) {
        return;
    }
    let (mut sandbox, _github) = github_job(vault);
    sandbox.install(&["openssl"]);
    let first =
        blocks(GITHUB_GUIDE, "yaml")[0].lines().find(|line| line.contains("FRESHCRED_SCOPE="));
    sandbox.sh(first.unwrap().split_once("run: ").unwrap().1).run().success().silent();
    let assigned = sandbox.cmd("cat github-env").run().line();
    sandbox.set_env("FRESHCRED_SCOPE", assigned.strip_prefix("FRESHCRED_SCOPE=").unwrap());
    let [export, revoke] = steps(GITHUB_GUIDE)[..] else { panic!("two steps") };
    let token = sandbox.sh(&format!("cd ci; {export}")).run().line().replace("::add-mask::", "");
    assert!(
        vault.accepts(&token)
            && fs::read_to_string(sandbox.path("github-env")).unwrap().contains(&token)
    );
    sandbox.sh(revoke).run().success();
    assert!(!vault.accepts(&token));
}

#[test]
fn the_actions_inputs_export_a_token_that_its_last_step_revokes() {
    let Some(vault) = lab::vault() else { return };
    if !programs::available(&["node"]) {
        return;
    }
    let (mut sandbox, _github) = github_job(vault);
    let inputs = GITHUB_GUIDE.split_once("with: { ").unwrap().1.split_once(" }").unwrap().0;
    for (name, value) in inputs.split(", ").map(|input| input.split_once(": ").unwrap()) {
        sandbox.set_env(&format!("INPUT_{}", name.to_uppercase()), value);
    }
    sandbox.set_env("GITHUB_STATE", sandbox.write("github-state", ""));
    let action = crate::checkout::checkout().join("packaging/action");
    let step = |script| sandbox.cmd("node").arg(action.join(script)).env_remove("FRESHCRED_CONFIG");

    let token = step("main.mjs").run().line().replace("::add-mask::", "");
    assert!(vault.accepts(&token));
    let state = fs::read_to_string(sandbox.path("github-state")).unwrap();
    step("post.mjs").env("STATE_place", state.lines().nth(1).unwrap()).run().success();
    assert!(!vault.accepts(&token));
}

#[test]
fn actionlint_accepts_each_job_and_the_actions_inputs() {
    if !programs::available(&["actionlint"]) {
        return;
    }
    let guide = Page::read("docs/guides/github-actions.md");
    let reference = Page::read("docs/reference/sources/github-actions.md");
    // actionlint knows an action's inputs only if it is in the same repository.
    let action = guide.block("yaml", "packaging/action");
    let name = action.split_whitespace().find(|word| word.contains("packaging/action")).unwrap();
    let jobs = [
        guide.block("yaml", "freshcred revoke").to_owned(),
        action.replace(name, "./action"),
        reference.block("yaml", "permissions:").to_owned() + "steps: [{ run: ./deploy.sh }]",
    ];
    let mut workflow = "on: push\njobs:\n".to_owned();
    for (number, job) in jobs.iter().enumerate() {
        workflow +=
            &format!("  job{number}:\n    runs-on: ubuntu-latest\n{}", indented("    ", job));
    }
    let sandbox = sandbox();
    sandbox.write(".git/HEAD", "");
    sandbox.write(".github/workflows/guide.yml", workflow);
    let folder = crate::checkout::checkout().join("packaging/action");
    sandbox.cmd("cp -R").arg(folder).arg("action").run().success();
    sandbox.cmd("actionlint").run().success();
}

#[test]
fn gitlabs_schema_accepts_the_job() {
    if !programs::available(&["check-jsonschema"]) {
        return;
    }
    let mut sandbox = sandbox();
    let _other_hosts = sandbox.refuse_other_hosts();
    sandbox.write("job.yml", Page::read("docs/guides/gitlab.md").block("yaml", "id_tokens"));
    sandbox.cmd("check-jsonschema --builtin-schema vendor.gitlab-ci job.yml").run().success();
}
