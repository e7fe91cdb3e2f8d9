//! The cache never answers with somebody else's credential.

use freshcred_testkit::http::Server;
use freshcred_testkit::{Sandbox, lab};
use serde_json::json;

use crate::support::*;

fn with_secret_id(server: &Server, value: &str) -> Sandbox {
    configured(fake_login(server.url()).replace("'secret-id'", value))
}

#[test]
fn each_value_of_a_variable_is_its_own_identity() {
    let server = Server::http(fake_vault(600));
    let sandbox = with_secret_id(&server, "{ env = 'SECRET_ID' }");
    let token = |id| sandbox.cmd("freshcred get vault").env("SECRET_ID", id).run().line();
    assert_eq!([token("a"), token("b"), token("a")], ["token-1", "token-2", "token-1"]);
}

#[test]
fn each_value_of_vaults_headers_is_its_own_identity() {
    let server = Server::http(fake_vault(600));
    let mut sandbox = configured(fake_login("").replace("address = ''", ""));
    sandbox.set_env("VAULT_ADDR", server.url());
    let token = |who| {
        let headers = format!(r#"{{"X-Client": "{who}"}}"#);
        sandbox.cmd("freshcred get vault").env("VAULT_HEADERS", headers).run().line()
    };
    assert_eq!([token("a"), token("b"), token("a")], ["token-1", "token-2", "token-1"]);
}

#[test]
fn a_changed_file_is_a_new_identity_unless_it_rotates() {
    for (rotates, second) in [(false, "token-2"), (true, "token-1")] {
        let server = Server::http(fake_vault(600));
        let sandbox = with_secret_id(&server, &format!("{{ file = '~/id', rotates = {rotates} }}"));
        sandbox.write("id", "a\n");
        assert_eq!(sandbox.get("vault"), "token-1");
        sandbox.write("id", "b\n");
        assert_eq!(sandbox.get("vault"), second);

        // Either way, the next login sends what the file holds now, less its line ending.
        sandbox.get("vault --refresh");
        let login = server.requests().into_iter().rfind(|request| request.path() == FAKE_LOGIN);
        assert_eq!(login.unwrap().json()["secret_id"], "b");
    }
}

#[test]
fn a_changed_setting_is_a_new_identity() {
    let server = Server::http(fake_vault(600));
    let sandbox = configured(fake_login(server.url()));
    assert_eq!(sandbox.get("vault"), "token-1");
    sandbox.config(fake_login(server.url()) + "namespace = 'other'");
    assert_eq!(sandbox.get("vault"), "token-2");
}

#[test]
fn a_child_is_fetched_again_for_another_parent() {
    let Some(vault) = lab::vault() else { return };
    let (role, pki) = (vault.approle(json!({})), vault.pki_role());
    let sandbox = configured(
        approle_without_secret(&role)
            + "secret_id = { env = 'SECRET_ID' }\n"
            + &certificate(&pki.name),
    );
    for id in [&role.secret_id, &role.new_secret_id(), &role.secret_id] {
        sandbox.cmd("freshcred get cert --format json").env("SECRET_ID", id).run().success();
    }
    assert_eq!(pki.issued(), 2);
}

#[test]
fn scopes_do_not_share_credentials() {
    let server = Server::http(fake_vault(600));
    let sandbox = configured(fake_login(server.url()));
    assert_eq!(sandbox.get("vault"), "token-1");
    assert_eq!(sandbox.get("vault --scope job"), "token-2");
    assert_eq!(
        sandbox.cmd("freshcred get vault").env("FRESHCRED_SCOPE", "job").run().line(),
        "token-2"
    );
}

#[test]
fn a_command_depends_on_the_environment_but_not_on_shell_noise() {
    let sandbox =
        configured("[credential.own]\nsource = 'command'\ncommand = ['issuer']\ncache_for = '1h'");
    sandbox.script("issuer", "echo token-$RUN");
    let token = |name| sandbox.cmd("freshcred get own").env(name, "2").run().line();
    for noise in ["SHLVL", "OLDPWD", "TERM"] {
        assert_eq!(token(noise), "token-1", "with {noise}");
    }
    assert_eq!(token("SOME_ACCOUNT"), "token-2");
}

#[test]
fn a_child_of_a_token_that_a_command_printed_is_not_served_to_its_successor() {
    let Some(vault) = freshcred_testkit::lab::vault() else { return };
    let sandbox = configured(
        login(vault, "token")
            + "token = { command = ['cat', 'token'] }\n"
            + &secret("cubbyhole/me"),
    );
    for person in ["alice", "bob"] {
        let token = vault.token(serde_json::json!({}));
        vault.send(
            "POST",
            "cubbyhole/me",
            &[("X-Vault-Token", &token)],
            serde_json::json!({ "token": person }),
        );
        sandbox.write(".config/freshcred/token", token);
        sandbox.get("vault --refresh");
        assert_eq!(sandbox.get("secret"), person);
    }
}

#[test]
fn a_wrapped_script_is_told_from_its_namesake_in_another_folder() {
    let sandbox = sandbox();
    for folder in ["a", "b", "a"] {
        sandbox.write(format!("{folder}/get.sh"), format!("echo token-{folder}"));
        let reply = sandbox
            .sh("cd $1 && freshcred-kube --cache-for 1h -- sh get.sh")
            .arg(folder)
            .run()
            .json();
        assert_eq!(reply["status"]["token"], format!("token-{folder}"));
    }
}
