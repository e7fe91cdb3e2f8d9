//! The Vault CLI, with `freshcred-vault` as its token helper.

use freshcred_testkit::Sandbox;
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
