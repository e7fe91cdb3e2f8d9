//! The three starts, each followed from its second step to its last. `scripts/check-release` tests
//! the ways to install.

use std::fs;

use freshcred_testkit::lab::{self, Port, Vault};
use freshcred_testkit::{Browser, Sandbox, eventually, github, programs};
use serde_json::json;

use super::page::Page;
use super::shell::Shell as _;
use crate::keepalive::file_support::nginx;
use crate::support::*;

const LAPTOP: &str = "docs/start/laptop.md";
const VAULT: &str = "https://vault.example.com";

/// A home whose Vault CLI is logged in as an administrator.
fn administrator(vault: &Vault) -> Sandbox {
    let mut sandbox = sandbox();
    sandbox.install(&["vault"]);
    sandbox.use_vault(vault);
    sandbox.write(".vault-token", &vault.root_token);
    sandbox
}

#[test]
fn a_laptop_reaches_a_cluster_through_vault_and_can_go_back() {
    let (Some(provider), Some((vault, cluster))) = (lab::provider(3600), lab::cluster()) else {
        return;
    };
    let (auth, creds) = (vault.oidc_auth(&provider), cluster.existing_account_creds());
    let login =
        format!("method = 'oidc'\nmount = '{}'\nrole = 'lab'\nredirect_port = 0", auth.mount);
    let page = Page::read(LAPTOP)
        .with(VAULT, &vault.address)
        .with("method = \"oidc\"", login)
        .with("https://k8s.example.com", &cluster.address)
        .with("kubernetes/creds/developer", &creds)
        .with("\"web\"", "'default'");
    let mut sandbox = configured(page.block("toml", "credential.prod"));
    sandbox.write(".config/freshcred/prod-ca.pem", fs::read(&cluster.ca_file).unwrap());
    sandbox.set_env("VAULT_CACERT", &vault.ca_file);
    sandbox.install(&["kubectl"]);
    let browser = Browser::install(&mut sandbox, &provider.ca_pem);

    sandbox.typed(page.block("sh", "use-context")).run().success();
    let login = sandbox.typed(page.block("sh", "login --all")).spawn();
    browser.log_in(&browser.tab(1), "alice");
    login.wait().success();
    for _ in 0..2 {
        let used = sandbox.typed(page.block("sh", "get pods")).run();
        used.success().stderr_has("No resources found").stdout_has("fresh");
    }
    assert_eq!((browser.tabs(), vault.count(&creds)), (1, 1));

    sandbox.typed(page.block("sh", "doctor")).run().success();
    sandbox.cmd("kubectl config get-users").run().success().stdout_lacks("prod");
}

#[test]
fn a_ci_job_reads_its_secret_and_leaves_no_token() {
    let Some(vault) = lab::private_vault().filter(|_| programs::available(&["actionlint"])) else {
        return;
    };
    let admin = administrator(&vault);
    let page = Page::read("docs/start/ci.md").with(VAULT, &vault.address).with(
        "oidc_discovery_url=https://token.actions.githubusercontent.com",
        "jwt_validation_pubkeys=@github.pem",
    );
    admin.write("github.pem", github::KEY.public_key_pem());
    admin.cmd("vault secrets enable -path=secret kv-v2").run().success();
    eventually("the engine is ready", || {
        admin.cmd("vault kv put secret/other a=b").run().status.success()
    });
    admin.typed(page.block("sh", "vault auth enable")).run().success();

    let (mut runner, github) = (sandbox(), github::GitHub::start());
    for (name, value) in github.job("deploy") {
        runner.set_env(name, value);
    }
    runner.write("ci/vault-ca.pem", fs::read(&vault.ca_file).unwrap());
    let config = page.block("toml", "env.deploy");
    let config = config.replace("method =", "ca_file = 'vault-ca.pem'\nmethod =");
    runner.write("ci/freshcred.toml", config);
    let workflow = page.block("yaml", "jobs:");
    runner.cmd("actionlint").arg(runner.write("deploy.yml", workflow)).run().success();

    let steps = workflow.lines().filter_map(|line| line.trim().strip_prefix("- run: "));
    let steps: Vec<_> = steps.filter(|step| step.starts_with("freshcred")).collect();
    let log = runner.typed(&steps.join("\n")).run();
    log.success().stdout_has("the key has 7 characters").stdout_has("revocation");
    assert_eq!((vault.count("auth/jwt/login"), accessors(&vault).len()), (1, 1), "root's is left");
}

#[test]
fn nginx_presents_the_first_certificate_and_a_renewed_one() {
    let Some(vault) = lab::private_vault().filter(|_| programs::available(&["nginx"])) else {
        return;
    };
    let (sandbox, port) = (administrator(&vault), Port::claim());
    vault.write("sys/mounts/pki", json!({ "type": "pki" }));
    let root = json!({ "common_name": "root", "key_type": "ec", "ttl": "720h" });
    vault.write("pki/root/generate/internal", root);
    let home = sandbox.path("").display().to_string();
    let page = Page::read("docs/start/certificate.md")
        .with(VAULT, &vault.address)
        .with("/etc/freshcred", format!("{home}.config/freshcred"))
        .with("/etc/nginx/", &home)
        .with("/var/cache/", &home)
        .with("/run/", &home)
        .with("127.0.0.1:443", format!("127.0.0.1:{port}"))
        .with("listen 443", format!("listen 127.0.0.1:{port}"));
    let _nginx = nginx(&sandbox, &format!("include {home}conf.d/*.conf;"));

    sandbox.typed(page.block("sh", "vault auth enable")).run().success();
    sandbox.config(page.block("toml", "files.nginx"));
    sandbox.write("conf.d/web.conf", page.block("nginx", "server"));
    // `sync` succeeds only if nginx presents the certificate that it has just written.
    sandbox.typed(page.block("sh", "sync\n")).run().success().stdout_has("nginx");
    sandbox.typed(page.block("sh", "sync --refresh")).run().success();
    assert_eq!((vault.count("auth/approle/login"), vault.count("pki/issue/web")), (1, 2));
}
