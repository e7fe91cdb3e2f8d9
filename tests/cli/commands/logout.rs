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

#[test]
fn logout_revokes_each_token_that_a_login_method_has_made() {
    let Some(vault) = lab::vault() else { return };
    let (auth, mut sandbox) = (vault.enable_auth("userpass"), sandbox());
    vault.write(&auth.path("users/me"), json!({ "password": "hunter2" }));
    sandbox.use_vault(vault);
    sandbox.cmd("freshcred setup vault").run().success();
    let login = format!(
        "vault login -field=token -method userpass -path={} username=me password=hunter2",
        auth.mount
    );
    for logout in ["vault", "vault --scope job", "--all"] {
        let tokens = [(); 2].map(|()| sandbox.cmd(&login).run().success().stdout.trim().to_owned());
        assert!(tokens.iter().all(|token| vault.accepts(token)));
        let outcome = sandbox.cmd(&format!("freshcred logout {logout}")).run();
        outcome.success().silent().stdout_has("the Vault CLI is logged out");
        assert!(!tokens.iter().any(|token| vault.accepts(token)), "{logout}");
    }
}

#[test]
fn a_token_that_another_login_passes_on_is_revoked_under_either_name() {
    let Some(vault) = lab::vault() else { return };
    let parent = login(vault, "token") + &format!("token = '{}'\n", vault.root_token);
    let child = secret("auth/token/create") + "data = { policies = ['default'], ttl = '10m' }\n";
    // One name sorts before the child's, and one after it.
    for name in ["agent", "worker"] {
        let user = login(vault, "token").replace("credential.vault", &format!("credential.{name}"));
        let sandbox =
            configured(format!("{parent}{child}{user}token = {{ credential = 'secret' }}"));
        for revoked in ["secret", name] {
            let token = sandbox.get(name);
            sandbox.cmd("freshcred revoke").arg(revoked).run().success().silent();
            assert!(!vault.accepts(&token), "{name}, after `revoke {revoked}`");
        }
        let token = sandbox.get(name);
        sandbox.cmd("freshcred revoke --all").run().success();
        assert!(!vault.accepts(&token), "{name}");
    }
}

#[test]
#[cfg(unix)]
fn a_named_credential_that_cannot_be_revoked_is_reported_even_if_it_is_no_longer_cached() {
    let sandbox = configured(
        "[credential.signed]\nsource = 'jwt'\ngenerate_key = true
        [credential.printed]\nsource = 'command'\ncommand = ['echo', 'token']\ncache_for = '1h'",
    );
    sandbox
        .sh("freshcred get signed && freshcred get printed && freshcred forget signed")
        .run()
        .success();
    sandbox.cmd("freshcred revoke signed").run().success().stderr_has("stays valid until");
    sandbox.cmd("freshcred revoke printed").run().success().stderr_has("with no known end");
}
