//! `[cache] encrypt`, with a key from a value.

use std::fs;

use freshcred_testkit::http::Server;
use freshcred_testkit::lab::{self, AppRole};
use freshcred_testkit::{Sandbox, eventually};
use serde_json::json;

use crate::support::*;

const KEY: &str = "5f0c1d7e9a3b48c6b2e1f4a7d8c90365";
const OTHER_KEY: &str = "another-key-that-is-just-as-long!";
const ENCRYPT: &str = "[cache]\nencrypt = { env = 'CACHE_KEY' }\n";

fn role() -> Option<AppRole<'static>> {
    Some(lab::vault()?.approle(json!({})))
}

fn encrypted(config: &str) -> Sandbox {
    let mut sandbox = configured(format!("{ENCRYPT}{config}"));
    sandbox.set_env("CACHE_KEY", KEY);
    sandbox
}

/// The entries and records, with their content.
fn documents(sandbox: &Sandbox) -> Vec<Vec<u8>> {
    let paths = [sandbox.files("entry"), sandbox.files("record")].concat();
    paths.iter().map(|path| fs::read(path).expect("a file of the cache")).collect()
}

#[test]
fn no_file_holds_a_token_or_the_key_and_everything_still_works() {
    let Some(role) = role() else { return };
    let (vault, wrapped) = (role.auth.vault, role.wrapped_secret_id());
    let mut sandbox = encrypted(&format!(
        "{}wrapped_secret_id = '{wrapped}'\n{}",
        approle_without_secret(&role),
        secret(&vault.kv1(json!({ "token": "marker-token" })))
    ));
    sandbox.use_vault(vault);
    for outcome in at_once(16, || sandbox.cmd("freshcred get secret")) {
        assert_eq!(outcome.silent().line(), "marker-token");
    }
    let (minted, stored) = (sandbox.get("vault"), vault.token(json!({})));
    sandbox.cmd("freshcred-vault store").stdin(&*stored).run().success();
    sandbox.cmd("freshcred-vault get").run().stdout_is(&stored);
    assert_eq!((role.logins(), sandbox.files("record").len()), (1, 1));

    let sent = &vault.requests(&role.auth.path("login"))[0]["request"]["data"]["secret_id"];
    for secret in ["marker-token", &minted, &stored, text(sent), KEY] {
        assert!(!is_on_disk(&sandbox, secret), "{secret}");
    }
    sandbox.cmd("freshcred revoke vault").run().success();
    assert!(!vault.accepts(&minted));
}

#[test]
fn turning_it_on_encrypts_every_scope_and_keeps_what_is_there() {
    let Some(role) = role() else { return };
    let mut sandbox = configured(approle(&role));
    let tokens =
        ["", "--refresh", "--scope job"].map(|flags| sandbox.get(&format!("vault {flags}")));
    // As a writer that was killed leaves it.
    let entry = sandbox.files("entry").pop().expect("the job's comes last");
    fs::copy(&entry, entry.with_added_extension("0a1b2c3d.tmp")).unwrap();
    assert!(is_on_disk(&sandbox, &tokens[2]));

    sandbox.config(approle(&role) + ENCRYPT);
    sandbox.set_env("CACHE_KEY", KEY);
    assert_eq!(sandbox.get("vault"), tokens[1]);
    // Nothing in the cache needs the key file any more.
    fs::remove_file(sandbox.path(".local/state/freshcred/key")).unwrap();
    assert!(!tokens.iter().any(|token| is_on_disk(&sandbox, token)));
    for scope in ["default", "job"] {
        sandbox.cmd("freshcred revoke --all --scope").arg(scope).run().success().silent();
    }
    assert!(!tokens.iter().any(|token| role.auth.vault.accepts(token)));
    assert_eq!(role.logins(), 3);
}

#[test]
fn a_mint_that_is_under_way_when_it_is_turned_on_leaves_no_plain_text() {
    let config = "[credential.slow]\nsource = 'command'\ncommand = ['slow']\ncache_for = '1h'\n";
    let mut sandbox = configured(config);
    let slow =
        sandbox.script("slow", "until [ -e ~/go ]; do sleep 0.05; done; echo \"marker-$RUN\"");
    let running = sandbox.cmd("freshcred get slow").spawn();
    eventually("the command runs", || slow.runs() == 1);
    sandbox.config(format!("{config}{ENCRYPT}"));
    sandbox.set_env("CACHE_KEY", KEY);
    sandbox.cmd("freshcred status").run().success();
    sandbox.write("go", "");
    running.wait().success().stdout_is("marker-1\n").stderr_has("it is encrypted");
    assert!(!is_on_disk(&sandbox, "marker-1"));
}

#[test]
fn without_the_right_key_nothing_is_minted_stored_or_destroyed() {
    let Some(role) = role() else { return };
    let (vault, plain) = (role.auth.vault, approle(&role));
    let (config, mut sandbox) = (format!("{ENCRYPT}{plain}"), encrypted(&plain));
    sandbox.use_vault(vault);
    let (token, offered) = (sandbox.get("vault"), vault.token(json!({})));
    let before = documents(&sandbox);
    for (config, key, said) in [
        (&config, "", "CACHE_KEY is not set"),
        (&config, OTHER_KEY, "encrypted with another key"),
        (&plain, KEY, "gives no key"),
        (&format!("{config}[broken"), KEY, "config.toml"),
        (&format!("{plain}[broken"), KEY, "config.toml"),
    ] {
        sandbox.config(config);
        let run = |line: &str| sandbox.cmd(line).env("CACHE_KEY", key).stdin(&*offered).run();
        for command in
            ["get vault", "login vault", "status", "forget --all", "revoke --all", "prune"]
        {
            run(&format!("freshcred {command}")).code(CONFIG).stderr_has(said).stdout_is("");
        }
        run("freshcred-vault store").code(CONFIG);
        // Or else `vault login` and `vault status` would be blocked too.
        run("freshcred-vault get").success().stdout_is("");
        assert!(documents(&sandbox) == before && !is_on_disk(&sandbox, &offered), "{said}");
    }
    assert_eq!(role.logins(), 1);
    sandbox.config(config);
    sandbox.cmd("freshcred revoke --all").run().success().silent();
    assert!(!vault.accepts(&token));
}

#[test]
fn a_new_cache_gets_no_plain_text_from_a_missing_key_or_a_broken_config() {
    let server = Server::http(fake_vault(600));
    for (config, code) in [(ENCRYPT.to_owned(), CONFIG), (format!("{ENCRYPT}[broken"), 0)] {
        let sandbox = configured(config);
        let store = sandbox.cmd("freshcred-vault store").env("VAULT_ADDR", server.url());
        store.stdin("marker").run().code(code);
        assert!(!is_on_disk(&sandbox, "marker"));
    }
}

#[test]
fn a_lost_marker_lets_no_other_key_take_over() {
    let server = Server::http(fake_vault(600));
    let sandbox = encrypted(&fake_login(server.url()));
    sandbox.get("vault");
    fs::write(sandbox.path(".cache/freshcred/v1/@sealed"), "damaged").unwrap();
    let outcome = sandbox.cmd("freshcred get vault").env("CACHE_KEY", OTHER_KEY).run();
    outcome.code(CONFIG).stderr_has("another key");
    assert_eq!(sandbox.get("vault"), "token-1");
}

#[test]
fn a_changed_entry_is_a_miss() {
    let server = Server::http(fake_vault(600));
    let sandbox = encrypted(&fake_login(server.url()));
    sandbox.get("vault");
    let entry = &sandbox.files("entry").pop().expect("the scope's comes after the shared ones");
    let mut bytes = fs::read(entry).unwrap();
    bytes[100] ^= 1;
    fs::write(entry, bytes).unwrap();
    assert_eq!(sandbox.cmd("freshcred get vault").run().silent().line(), "token-2");
}

#[test]
fn a_worker_encrypts_with_its_callers_key() {
    let server = Server::http(fake_vault(10));
    let encrypt = "[cache]\nencrypt = { command = ['key'] }";
    let sandbox = configured(fake_login(server.url()) + HALF_WAY + encrypt);
    let key = sandbox.script("key", &format!("echo {KEY}"));
    let (mut calls, mut has_delegated) = (0, false);
    eventually("it is replaced", || {
        let outcome = sandbox.cmd("freshcred get vault -v").run();
        calls += 1;
        has_delegated |= outcome.stderr.contains("due for a Refresh");
        outcome.line() == "token-2"
    });
    assert!(has_delegated && !is_on_disk(&sandbox, "token-2"));
    assert_eq!((key.runs(), server.count(FAKE_LOGIN)), (calls, 2));
}

#[test]
fn the_folder_that_stands_in_for_the_cache_is_encrypted_too() {
    let server = Server::http(fake_vault(600));
    let sandbox = encrypted(&fake_login(server.url()));
    sandbox.write(".cache", "a file, where the folder should be");
    assert_eq!([sandbox.get("vault"), sandbox.get("vault")], ["token-1"; 2]);
    assert!(!is_on_disk(&sandbox, "token-1"));
}

#[test]
fn a_key_comes_from_a_file_too_and_a_bad_setting_is_explained() {
    let status = |value: &str| {
        let sandbox = configured(format!("[cache]\nencrypt = {value}"));
        sandbox.write("key", format!("{KEY}\n"));
        sandbox.cmd("freshcred status").env("SHORT", "hunter2").run()
    };
    status("{ file = '~/key' }").success();
    for (value, said) in [
        ("true", "must be \"keyring\", or"),
        (&format!("'{KEY}'"), "must be \"keyring\", or"),
        ("{ env = 'SHORT' }", "openssl rand -hex 32"),
        ("{ file = '~/none' }", "does not exist"),
        ("{ command = ['false'] }", "cannot get the cache's key: `false` failed"),
        ("{ command = ['freshcred', 'status'] }", "which needs that same key"),
    ] {
        status(value).code(CONFIG).stderr_has(said).stderr_lacks(KEY).stderr_lacks("hunter2");
    }
}
