//! What the CLIs of Vault and OpenBao need of a helper. OpenBao and older Vaults are not at hand,
//! so a shell does what their source code does.

use std::fs;
use std::os::unix::fs::symlink;

use freshcred_testkit::http::{Request, Server};
use freshcred_testkit::{Cmd, Sandbox, eventually, lab};
use serde_json::json;

use crate::support::*;

#[track_caller]
fn store(sandbox: &Sandbox, token: &str) {
    sandbox.cmd("freshcred-vault store").stdin(token).run().success();
}

#[track_caller]
fn served(sandbox: &Sandbox) -> String {
    sandbox.cmd("freshcred-vault get").run().success().stdout.clone()
}

/// OpenBao sets both variables to the address in use.
fn as_openbao(sandbox: &Sandbox, address: &str, verb: &str) -> Cmd {
    let script = sandbox.sh(&format!("freshcred-vault {verb}"));
    script.env("BAO_ADDR", address).env("VAULT_ADDR", address)
}

/// Stores the token `root`, as a development server at `url` does.
fn start_openbao(sandbox: &Sandbox, url: &str) {
    let listener = url.rsplit('/').next().expect("a host and a port");
    let store = as_openbao(sandbox, "dev-server", "store").env("BAO_DEV_LISTEN_ADDRESS", listener);
    store.stdin("root").run().success();
}

#[test]
fn openbaos_development_server_stores_a_token_that_only_its_own_address_gets() {
    let (server, sandbox) = (Server::http(fake_vault(600)), sandbox());
    start_openbao(&sandbox, server.url());
    as_openbao(&sandbox, server.url(), "get").run().success().stdout_is("root");
    for other in ["https://vault.invalid", "http://127.0.0.1:8200"] {
        as_openbao(&sandbox, other, "get").run().success().stdout_is("");
    }
    assert_eq!(server.connections(), 0);

    sandbox.cmd("freshcred logout vault").env("VAULT_ADDR", server.url()).run().success();
    as_openbao(&sandbox, server.url(), "get").run().success().stdout_is("");
}

#[test]
fn a_new_development_server_takes_the_place_of_a_dead_login_at_its_address() {
    let Some(vault) = lab::vault() else { return };
    let (mut sandbox, token) = (sandbox(), vault.token(json!({})));
    sandbox.use_vault(vault);
    store(&sandbox, &token);
    start_openbao(&sandbox, &vault.address);
    assert_eq!(served(&sandbox), token);
    vault.revoke(&token);
    start_openbao(&sandbox, &vault.address);
    eventually("the new token is served", || served(&sandbox) == "root");
}

#[test]
fn nothing_is_sent_to_the_address_that_stands_for_a_socket() {
    // Whatever was sent would go to this proxy, and not to port 80.
    let proxy = Server::http(fake_vault(600));
    let login = "[credential.vault]\nsource = 'vault-login'\nmethod = 'approle'\nrole_id = 'r'\n";
    let mut sandbox = configured(format!("{login}[helpers]\nvault = ['vault']"));
    sandbox.set_env("VAULT_PROXY_ADDR", proxy.url());
    let helper = |address, verb| as_openbao(&sandbox, address, verb);
    helper("http://localhost", "get").run().success().stdout_is("").stderr_has("Unix socket");
    helper("http://localhost", "store").stdin("typed").run().success();
    age(&sandbox);
    helper("http://localhost", "get").run().success().stdout_is("typed");
    assert_eq!(proxy.connections(), 0);

    helper("http://localhost:80", "store").stdin("typed").run().success();
    assert_eq!(proxy.connections(), 1);
}

#[test]
fn the_nearest_namespace_with_a_token_or_a_login_wins() {
    let server = Server::http(fake_vault(600));
    let login = fake_login(server.url()) + "namespace = 'org/team'\n[helpers]\nvault = ['vault']";
    let mut sandbox = configured(login);
    sandbox.set_env("VAULT_ADDR", server.url());
    for namespace in ["root", "org"] {
        sandbox.set_env("VAULT_NAMESPACE", namespace);
        store(&sandbox, namespace);
    }
    let expected = [("org/team/app", "token-1"), ("org/other", "org"), ("organic", "root")];
    for (namespace, token) in expected {
        sandbox.set_env("VAULT_NAMESPACE", namespace);
        assert_eq!(served(&sandbox), token);
    }
    sandbox.cmd("freshcred doctor").run().stdout_lacks("has no token");
}

#[test]
fn a_token_for_a_plain_http_server_is_renewed_and_dropped() {
    let Some(vault) = lab::vault() else { return };
    let proxy = Server::http(move |request: &Request| {
        let target = request.target.trim_start_matches("http://vault.test").to_owned();
        vault.relay(&Request { target, ..request.clone() })
    });
    let (mut sandbox, token) = (sandbox(), vault.token(json!({})));
    sandbox.set_env("VAULT_ADDR", "http://vault.test");
    sandbox.set_env("VAULT_PROXY_ADDR", proxy.url());
    store(&sandbox, &token);
    sandbox.cmd("freshcred-vault get --min-ttl 20m").run().success().stdout_is(&token);
    assert_eq!(vault.count_by(&token, "auth/token/renew-self"), 1);
    vault.revoke(&token);
    sandbox.cmd("freshcred-vault get --min-ttl 2h").run().success().stdout_is("");
    assert_eq!(served(&sandbox), "");
}

#[test]
fn the_life_that_vault_token_renew_gives_is_kept() {
    let Some(vault) = lab::vault() else { return };
    let (mut sandbox, token) = (sandbox(), vault.token(json!({})));
    sandbox.use_vault(vault);
    store(&sandbox, &token);
    vault.write("auth/token/renew", json!({ "token": token, "increment": "24h" }));
    sandbox.cmd("freshcred-vault get --min-ttl 20m").run().success().stdout_is(&token);
    assert_about(vault.lookup(&token).unwrap()["ttl"].as_i64().unwrap(), 86_400);

    let pass_the_known_expiry = || {
        sandbox.change_cached(&sandbox.files("entry")[0], |entry| {
            entry["held"]["expires_at"] = json!(1)
        });
    };
    pass_the_known_expiry();
    assert_eq!(served(&sandbox), token);

    vault.revoke(&token);
    pass_the_known_expiry();
    assert_eq!(served(&sandbox), "");
}

/// Puts the binaries first on `PATH`, in a folder with a space in its name.
fn install_with_a_space(sandbox: &mut Sandbox) {
    let folder = sandbox.path("my tools");
    fs::create_dir(&folder).expect("a folder");
    for name in ["freshcred", "freshcred-vault"] {
        symlink(sandbox.program(name), folder.join(name)).expect("a link");
    }
    let scripts = sandbox.root().join("bin");
    sandbox.set_env("PATH", format!("{}:{}:/usr/bin:/bin", folder.display(), scripts.display()));
}

#[test]
fn a_path_with_a_space_works_through_a_shell() {
    let mut sandbox = sandbox();
    install_with_a_space(&mut sandbox);
    store(&sandbox, "typed");
    for (flag, file) in [("", ".vault"), ("--openbao", ".bao")] {
        let setup = |more| sandbox.cmd(&format!("freshcred setup vault {flag} {more}")).run();
        setup("").success().stdout_lacks("problem");
        setup("").success().stdout_has("Nothing to change");
        let written = fs::read_to_string(sandbox.path(file)).unwrap();
        let call = format!("{} get", written.split('"').nth(1).unwrap());
        sandbox.sh(&call).run().success().stdout_is("typed");
        setup("--undo").success();
        sandbox.sh(&call).run().code(127);
    }
}

#[test]
fn with_no_plain_place_for_a_link_only_a_vault_that_uses_no_shell_is_set_up() {
    for (version, code) in [("1.19.5", CONFIG), ("1.20.0", 0)] {
        let mut sandbox = sandbox();
        install_with_a_space(&mut sandbox);
        sandbox.set_env("XDG_STATE_HOME", sandbox.path("my state"));
        sandbox.script("vault", &format!("echo 'Vault v{version} (abc)'"));
        sandbox.cmd("freshcred setup vault").run().code(code);
    }
}

#[test]
fn openbao_reads_vaults_config_variable_unless_its_own_is_set() {
    for (own, file) in [(None, "shared"), (Some(""), ".bao"), (Some("~/own"), "own")] {
        let mut sandbox = sandbox();
        sandbox.set_env("VAULT_CONFIG_PATH", sandbox.path("shared"));
        if let Some(own) = own {
            sandbox.set_env("BAO_CONFIG_PATH", own);
        }
        sandbox.cmd("freshcred setup vault --openbao").run().success();
        assert!(fs::read_to_string(sandbox.path(file)).unwrap().contains("freshcred-vault"));
    }
}

#[test]
fn the_flags_of_a_cli_that_runs_the_helper_through_a_shell_count_too() {
    let (server, mut sandbox) = (Server::http(fake_vault(600)), sandbox());
    sandbox.set_env("VAULT_ADDR", server.url());
    store(&sandbox, "typed");
    // A shell under the CLI's name, whose "command" is a script.
    symlink("/bin/sh", sandbox.path("vault")).unwrap();
    sandbox.write("read", "sh -c 'freshcred-vault get; true'; true");
    sandbox.sh("./vault read a/b").run().stdout_is("typed");
    sandbox.sh("./vault read -address=http://127.0.0.1:1 a/b").run().stdout_is("");
}
