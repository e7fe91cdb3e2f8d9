//! The Vault CLI, with `freshcred-vault` as its token helper.

use freshcred_testkit::Sandbox;
use freshcred_testkit::http::Server;
use freshcred_testkit::lab::{self, Vault};
use serde_json::json;

use crate::support::*;

const HELPERS: &str = "[helpers]\nvault = ['vault']\n";

fn with_helper(vault: &Vault) -> Sandbox {
    let mut sandbox = sandbox();
    let helper = sandbox.program("freshcred-vault");
    sandbox.write(".vault", format!("token_helper = {}\n", json!(helper)));
    sandbox.use_vault(vault);
    sandbox
}

#[track_caller]
fn log_in(sandbox: &Sandbox, token: &str) {
    sandbox.cmd("vault login -no-print -").stdin(token).run().success();
}

#[track_caller]
fn assert_helper_gives(sandbox: &Sandbox, token: &str) {
    // With no newline: the CLI does not trim it.
    sandbox.cmd("freshcred-vault get").run().success().stdout_is(token);
}

#[test]
fn kv_get_works_with_no_login_by_hand() {
    let Some(vault) = lab::vault() else { return };
    let (role, path) = (vault.approle(json!({})), vault.kv2(json!({ "password": "hunter2" })));
    let sandbox = with_helper(vault);
    sandbox.config(approle(&role) + HELPERS);
    for _ in 0..3 {
        let read = sandbox.cmd("vault kv get -field=password").arg(path.replace("/data/", "/"));
        read.run().success().stdout_is("hunter2");
    }
    assert_eq!(role.logins(), 1);
}

#[test]
fn two_servers_keep_two_tokens() {
    let (Some(first), Some(second)) = (lab::vault(), lab::private_vault()) else { return };
    let mut sandbox = with_helper(first);
    let logins = [first, &second].map(|vault| (vault, vault.token(json!({}))));
    for (vault, token) in &logins {
        sandbox.use_vault(vault);
        log_in(&sandbox, token);
    }
    for (vault, token) in &logins {
        sandbox.use_vault(vault);
        assert_eq!(
            sandbox.cmd("vault token lookup -format=json").run().json()["data"]["id"],
            *token
        );
    }
    assert!(!sandbox.path(".vault-token").exists());
}

#[test]
fn status_and_login_work_with_nothing_to_give() {
    let Some(vault) = lab::vault() else { return };
    let role = vault.approle(json!({}));
    let refused = approle_without_secret(&role) + "secret_id = 'wrong'\n" + HELPERS;
    for config in [None, Some("this is not TOML"), Some(&refused)] {
        let sandbox = with_helper(vault);
        if let Some(config) = config {
            sandbox.config(config);
        }
        assert_helper_gives(&sandbox, "");
        sandbox.cmd("vault status").run().success();
        log_in(&sandbox, &vault.token(json!({})));
    }
}

#[test]
fn a_stored_token_wins_until_it_is_erased() {
    let Some(vault) = lab::vault() else { return };
    let (role, token) = (vault.approle(json!({})), vault.token(json!({})));
    let sandbox = with_helper(vault);
    sandbox.config(approle(&role) + HELPERS);
    log_in(&sandbox, &token);
    assert_helper_gives(&sandbox, &token);
    sandbox.cmd("freshcred-vault erase").run().success();
    assert_helper_gives(&sandbox, &sandbox.get("vault"));
    assert!(vault.accepts(&token), "erasing must not revoke");
}

#[test]
fn a_token_that_the_server_rejects_does_not_replace_a_good_one() {
    let Some(vault) = lab::vault() else { return };
    let (sandbox, token) = (with_helper(vault), vault.token(json!({})));
    sandbox.cmd("freshcred-vault store").stdin(&*token).run().success();
    sandbox.cmd("freshcred-vault store").stdin("hvs.nonsense").run().code(REFUSED);
    assert_helper_gives(&sandbox, &token);
}

#[test]
fn a_token_is_given_only_for_its_own_address() {
    let Some(vault) = lab::vault() else { return };
    let (role, sandbox) = (vault.approle(json!({})), with_helper(vault));
    sandbox.config(approle(&role) + HELPERS);
    let get = || sandbox.cmd("freshcred-vault get");
    let token = sandbox.get("vault");
    get().env("VAULT_ADDR", format!("{}/", vault.address)).run().success().stdout_is(&token);
    get().env("VAULT_ADDR", format!("{}/other", vault.address)).run().success().stdout_is("");
    get().env("VAULT_NAMESPACE", "child").run().success().stdout_is(&token);
    get().env_remove("VAULT_ADDR").run().success().stdout_is("");
}

#[test]
fn a_flag_that_names_another_server_gets_that_servers_token_or_none() {
    let Some(vault) = lab::vault() else { return };
    let (other, sandbox) = (Server::http(fake_vault(600)), with_helper(vault));
    let (token, url) = (vault.token(json!({})), other.url());
    log_in(&sandbox, &token);
    let sent = |line: &str, agent: &str| {
        let before = other.count("/v1/kv/app");
        sandbox.cmd(line).env("VAULT_AGENT_ADDR", agent).run().success();
        assert_eq!(other.count("/v1/kv/app"), before + 1, "{line}");
        other.requests().pop().unwrap().header("x-vault-token").map(str::to_owned)
    };
    let flags =
        [format!("-address={url}"), format!("--address {url}"), format!("-agent-address={url}")];
    for flag in &flags {
        assert_eq!(sent(&format!("vault read {flag} kv/app"), ""), None, "{flag}");
    }
    assert_eq!(sent(&format!("vault read -address={} kv/app", vault.address), url), None);

    sandbox.cmd("freshcred-vault store").env("VAULT_ADDR", url).stdin("of-other").run().success();
    assert_eq!(sent(&format!("vault read {} kv/app", flags[0]), "").as_deref(), Some("of-other"));
    assert_helper_gives(&sandbox, &token);
    // The CLI takes a late flag for data, and asks the server in VAULT_ADDR.
    let late = sandbox.cmd(&format!("vault read kv/app -address={}", vault.address));
    late.env("VAULT_ADDR", url).run();
    assert_eq!(other.requests().pop().unwrap().header("x-vault-token"), None);
}

#[test]
#[cfg(unix)]
fn a_development_servers_root_token_goes_only_to_its_own_port() {
    if lab::vault().is_none() {
        return;
    }
    let (tunnel, sandbox) = (Server::http(fake_vault(600)), sandbox());
    sandbox.cmd("freshcred setup vault").run().success();
    let port = lab::Port::claim();
    let line = format!(
        "vault server -dev -dev-listen-address=127.0.0.1:{} -dev-root-token-id=dev-root",
        port.number()
    );
    let server = sandbox.cmd(&line).env("VAULT_ADDR", tunnel.url()).spawn();
    let lookup = || {
        sandbox
            .cmd("vault token lookup")
            .env("VAULT_ADDR", format!("http://localhost:{}", port.number()))
    };
    freshcred_testkit::eventually("the root token works", || lookup().run().status.success());
    sandbox.cmd("vault read kv/app").env("VAULT_ADDR", tunnel.url()).run().success();
    server.kill();
    assert!(tunnel.requests().iter().all(|request| request.header("x-vault-token").is_none()));
}

#[test]
fn the_configs_login_does_not_take_the_place_of_a_token_that_has_ended() {
    let Some(vault) = lab::vault() else { return };
    let role = vault.approle(json!({}));
    for way_out in ["freshcred logout vault", "freshcred login vault", "freshcred-vault erase"] {
        let (sandbox, token) = (with_helper(vault), vault.token(json!({})));
        sandbox.config(approle(&role) + HELPERS);
        log_in(&sandbox, &token);
        vault.revoke(&token);
        sandbox.cmd("freshcred-vault get --min-ttl 2h").run().success().stdout_is("");
        assert_helper_gives(&sandbox, "");
        sandbox.cmd("freshcred doctor").run().stdout_has("has expired, was revoked or is lost");
        sandbox.cmd(way_out).run().success();
        assert_helper_gives(&sandbox, &sandbox.get("vault"));
    }
}

#[test]
#[cfg(unix)]
fn the_configs_login_does_not_take_the_place_of_a_token_that_is_lost() {
    let Some(vault) = lab::vault() else { return };
    let role = vault.approle(json!({}));
    for (mishap, code) in [("rm -r .cache", 0), ("rm -r .local/state", 1)] {
        let sandbox = with_helper(vault);
        sandbox.config(approle(&role) + HELPERS);
        log_in(&sandbox, &vault.token(json!({})));
        sandbox.sh(mishap).run().success();
        assert_helper_gives(&sandbox, "");
        sandbox.cmd("freshcred logout vault").run().code(code);
        assert_helper_gives(&sandbox, &sandbox.get("vault"));
    }
}
