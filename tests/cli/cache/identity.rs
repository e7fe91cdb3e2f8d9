//! The cache never answers with somebody else's credential.

use freshcred_testkit::http::{Request, Response, Server};
use freshcred_testkit::jwt::Signer;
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

#[test]
fn a_jwt_counts_whole_unless_its_claims_say_whose_it_is() {
    for (claims, second) in [
        (json!({ "iss": "keys", "exp": 4_000_000_000_u64 }), "token-2"),
        (json!({ "sub": "one-key-for-each-role" }), "token-2"),
        (json!({ "sub": "alice", "exp": 4_000_000_000_u64 }), "token-1"),
    ] {
        let server = Server::http(fake_vault(600));
        let sandbox = with_secret_id(&server, "{ env = 'KEY' }");
        let token = |jti| {
            let mut claims = claims.clone();
            claims["jti"] = json!(jti);
            let get = sandbox.cmd("freshcred get vault");
            get.env("KEY", Signer::generate().sign(&claims)).run().line()
        };
        assert_eq!([token("a"), token("b")], ["token-1", second], "{claims}");
    }
}

#[test]
fn a_child_is_not_served_after_a_logout_from_its_parents_plugin() {
    let server = Server::http(fake_vault(600));
    let sandbox = configured(
        fake_login(server.url()).replace("'secret-id'", "{ credential = 'plugin' }")
            + "[credential.plugin]\nsource = 'command'\ncommand = ['tsh']\ncache_for = '1h'",
    );
    sandbox.script("tsh", "cat ~/.tsh/current-profile");
    sandbox.write(".tsh/current-profile", "alice");
    assert_eq!([sandbox.get("vault"), sandbox.get("vault")], ["token-1"; 2]);
    sandbox.write(".tsh/current-profile", "carol");
    assert_eq!(sandbox.get("vault"), "token-2");
}

/// The metadata servers of all three clouds, and a source of Google's subject tokens.
fn metadata(request: &Request) -> Response {
    let reply = json!({
        "access_token": "token", "expires_in": 3600,
        "AccessKeyId": "ASIA", "SecretAccessKey": "secret", "Token": "token",
        "Expiration": "2099-01-01T00:00:00Z",
    });
    match request.path() {
        "/latest/api/token" | "/latest/meta-data/iam/security-credentials/" | "/subject" => {
            Response::text(200, "word")
        }
        _ => Response::json(200, reply).header("metadata-flavor", "Google"),
    }
}

#[test]
fn machines_that_share_a_home_each_ask_for_their_own_identity() {
    let (server, mut sandbox) = (Server::http(metadata), sandbox());
    if !has_namespaces(&sandbox) {
        return;
    }
    let url = server.url();
    for name in [
        "AWS_EC2_METADATA_SERVICE_ENDPOINT",
        "AWS_CONTAINER_CREDENTIALS_FULL_URI",
        "AZURE_POD_IDENTITY_AUTHORITY_HOST",
    ] {
        sandbox.set_env(name, url);
    }
    sandbox.set_env("AWS_EC2_METADATA_DISABLED", "false");
    sandbox.set_env("GCE_METADATA_HOST", url.trim_start_matches("http://"));
    let federated = json!({
        "type": "external_account", "audience": "a", "subject_token_type": "jwt",
        "token_url": format!("{url}/token"), "credential_source": { "url": format!("{url}/subject") },
    });
    sandbox.write("federated.json", federated.to_string());
    let script = sandbox.script("ask-metadata", "echo token");
    for settings in [
        "source = 'aws'\nambient = 'instance'",
        "source = 'aws'\nambient = 'container'",
        "source = 'azure'\nmanaged_identity = true",
        "source = 'google'",
        "source = 'google'\ncredentials_file = '~/federated.json'",
        "source = 'command'\ncommand = ['ask-metadata']\ncache_for = '1h'",
    ] {
        sandbox.config(format!("[credential.own]\n{settings}"));
        let asks_on = |host: &str| {
            let count = || server.requests().len() + script.runs();
            let (before, get) = (count(), "freshcred get own --format json");
            let on_host = format!("{CONTAINED} --uts sh -c 'hostname {host} && {get}'");
            sandbox.sh(&on_host).run().success();
            count() > before
        };
        assert_eq!(["one", "two", "one"].map(asks_on), [true, true, false], "{settings}");
    }
}

#[test]
fn a_broken_link_to_googles_default_credentials_does_not_lead_to_the_machines() {
    let server = Server::http(metadata);
    let mut sandbox = configured("[credential.own]\nsource = 'google'");
    sandbox.set_env("GCE_METADATA_HOST", server.url().trim_start_matches("http://"));
    let link =
        "mkdir .config/gcloud && ln -s gone .config/gcloud/application_default_credentials.json";
    sandbox.sh(link).run().success();
    sandbox.cmd("freshcred get own").run().code(CONFIG);
    assert_eq!(server.connections(), 0);
}
