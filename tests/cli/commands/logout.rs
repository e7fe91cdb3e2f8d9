//! What `logout`, `revoke` and the helpers' `forget` cover, and what they say of the rest.

use freshcred_testkit::http::Server;
use freshcred_testkit::lab;
use serde_json::json;

use crate::support::*;

#[test]
fn logout_covers_the_token_from_vault_login_and_says_how_to_revoke_it() {
    let Some(vault) = lab::vault() else { return };
    let role = vault.approle(json!({}));
    let with_login = approle(&role) + "[helpers]\nvault = ['vault']";
    for (config, logout) in [("", "vault"), ("", "--all"), (&with_login, "vault")] {
        let (mut sandbox, token) = (configured(config), vault.token(json!({})));
        sandbox.use_vault(vault);
        sandbox.cmd("freshcred setup vault").run().success();
        sandbox.cmd("vault login -no-print -").stdin(&*token).run().success();
        sandbox.cmd("freshcred doctor").run().stdout_has("gets the token from `vault login`");

        // A job's scope only borrows it.
        sandbox.cmd("freshcred logout --all --scope job").run().success();
        sandbox.cmd("freshcred-vault get").run().stdout_is(&token);

        let outcome = sandbox.cmd("freshcred logout").arg(logout).run();
        outcome.success().stdout_has("the Vault CLI is logged out").stderr_lacks(&token);
        sandbox.cmd("freshcred-vault get").run().success().stdout_lacks(&token);
        assert!(vault.accepts(&token), "freshcred did not mint it");

        let mut quoted = outcome.stderr.split('`');
        let advice = quoted.find(|words| words.starts_with("vault token revoke")).unwrap();
        sandbox.cmd(advice).env("VAULT_TOKEN", &vault.root_token).run().success();
        assert!(!vault.accepts(&token));
    }
}

#[test]
fn terraforms_forget_reaches_the_members_of_a_first_of() {
    let sandbox = configured(
        "[credential.member]\nsource = 'command'\ncommand = ['mint']\ncache_for = '1h'
         [credential.any]\nsource = 'first-of'\ncredentials = ['member']
         [helpers]\nterraform.'registry.invalid' = 'any'",
    );
    sandbox.script("mint", "echo token-$RUN");
    let helper = |verb: &str| {
        sandbox.cmd(&format!("terraform-credentials-freshcred {verb} registry.invalid")).run()
    };
    helper("get").stdout_has("token-1");
    helper("get").stdout_has("token-1");
    helper("forget").success();
    helper("get").stdout_has("token-2");
}

#[test]
fn revoke_fails_if_a_broken_config_may_name_another_cache() {
    let server = Server::http(fake_vault(3600));
    let sandbox = configured(fake_login(server.url()) + "[cache]\ndir = '~/own'\n");
    sandbox.get("vault");
    for broken in
        ["[cache]\ndir = '~/own'\noops", "[cache]\ndri = '~/own'", "[cach]\ndir = '~/own'"]
    {
        sandbox.config(broken);
        for command in ["freshcred revoke --all", "freshcred prune"] {
            sandbox.cmd(command).run().code(CONFIG).stderr_has("--cache-dir");
        }
    }
    sandbox.cmd("freshcred prune --cache-dir own").run().success();
    sandbox.config("[credential.a]\ncache_for = oops");
    sandbox.cmd("freshcred revoke --all").run().success();
}

#[test]
fn revoke_fails_if_it_cannot_list_the_records() {
    let server = Server::http(fake_vault(3600));
    let sandbox = configured(fake_login(server.url()));
    sandbox.get("vault");
    // Root can list any folder, but does not use another user's.
    let hide = "if [ $(id -u) = 0 ]; then chown 54321 \"$1\"; else chmod 0 \"$1\"; fi";
    let entry = sandbox.files("entry").remove(0);
    let root = entry.ancestors().find(|folder| folder.ends_with("v1")).unwrap();
    sandbox.sh(hide).arg(root).run().success();
    let outcome = sandbox.cmd("freshcred revoke --all").run();
    sandbox.cmd("chmod 700").arg(root).run().success();
    outcome.code(1).stderr_has("the user who owns that folder");
}
