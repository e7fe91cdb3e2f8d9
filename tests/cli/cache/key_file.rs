//! Standing secrets are encrypted with a key file, with no setting.

use std::fs;
use std::path::PathBuf;

use freshcred_testkit::http::{Request, Response, Server};
use freshcred_testkit::{Sandbox, lab};
use serde_json::json;

use crate::support::*;

const KEY_FILE: &str = ".local/state/freshcred/key";
const MONTH: u64 = 30 * 86_400;
const REVOKE: &str = "/v1/auth/token/revoke-self";

fn revoking_vault(ttl: u64) -> Server {
    let vault = fake_vault(ttl);
    Server::http(
        move |request: &Request| {
            if request.path() == REVOKE { Response::empty(204) } else { vault(request) }
        },
    )
}

fn documents(sandbox: &Sandbox) -> Vec<(PathBuf, Vec<u8>)> {
    let paths = [sandbox.files("entry"), sandbox.files("record")].concat();
    let of_scopes = paths.into_iter().filter(|path| !path.to_string_lossy().contains("@shared"));
    of_scopes.map(|path| (path.clone(), fs::read(path).expect("a file of the cache"))).collect()
}

#[test]
fn only_what_lasts_longer_than_a_day_is_encrypted() {
    for (ttl, is_plain) in [(3600, true), (86_400 + 60, false), (0, false)] {
        let server = Server::http(fake_vault(ttl));
        let sandbox = configured(fake_login(server.url()));
        assert_eq!([sandbox.get("vault"), sandbox.get("vault")], ["token-1"; 2]);
        assert_eq!(is_on_disk(&sandbox, "token-1"), is_plain, "{ttl}");
    }
}

#[test]
fn a_token_that_can_be_renewed_is_encrypted_but_another_home_can_end_a_jobs() {
    let Some(vault) = lab::vault() else { return };
    let role = vault.approle(json!({}));
    let mut sandbox =
        configured(approle(&role) + &secret(&vault.kv1(json!({ "token": "from-kv" }))));
    sandbox.set_env("FRESHCRED_CACHE_DIR", sandbox.path("shared"));
    sandbox.get("secret");
    assert!(!is_on_disk(&sandbox, &sandbox.get("vault")) && !is_on_disk(&sandbox, "from-kv"));

    let token = sandbox.get("vault --scope job");
    let revoke = sandbox.cmd("freshcred revoke --all --scope job");
    revoke.env("XDG_STATE_HOME", sandbox.path("elsewhere")).run().success().silent();
    assert!(!vault.accepts(&token));
}

#[test]
fn with_the_key_out_of_reach_calls_work_and_nothing_is_deleted() {
    let mishaps = ["mv $1 saved", "mv $1 saved; echo damaged >$1", "cp -p $1 saved; chmod 644 $1"];
    let another_homes = "mv $1 saved; umask 77; printf %064d 0 >$1";
    for mishap in mishaps.into_iter().chain([another_homes]) {
        let server = revoking_vault(MONTH);
        let sandbox = configured(fake_login(server.url()));
        assert_eq!(sandbox.get("vault"), "token-1");
        let before = documents(&sandbox);
        sandbox.sh(mishap).arg(KEY_FILE).run().success();
        let key = fs::read(sandbox.path(KEY_FILE)).ok();

        assert_eq!([sandbox.get("vault"), sandbox.get("vault")], ["token-2"; 2], "{mishap}");
        assert!(!is_on_disk(&sandbox, "token-2"), "{mishap}");
        sandbox.cmd("freshcred doctor").run().stdout_has("a key that is not here");
        sandbox.cmd("freshcred prune").run().success();
        for name in ["vault", "--all"] {
            let outcome = sandbox.cmd("freshcred revoke").arg(name).run();
            outcome
                .code(1)
                .stderr_has(".record in the cache is encrypted with a key that is not here");
        }
        assert_eq!(server.count(REVOKE), 1, "{mishap}");
        assert!(before.iter().all(|file| documents(&sandbox).contains(file)), "{mishap}");
        assert!(key.is_none() || key == fs::read(sandbox.path(KEY_FILE)).ok(), "{mishap}");

        sandbox.sh("mv saved $1").arg(KEY_FILE).run().success();
        assert_eq!(sandbox.get("vault"), "token-1", "{mishap}");
        sandbox.cmd("freshcred revoke --all").run().success();
        assert_eq!(server.count(REVOKE), 2, "{mishap}");
    }
}

#[test]
fn a_named_cache_works_with_no_state_folder_and_doctor_says_where_the_key_is() {
    let server = Server::http(fake_vault(MONTH));
    let mut sandbox = configured(fake_login(server.url()));
    sandbox.get("vault");
    sandbox.cmd("freshcred doctor").run().stdout_has(KEY_FILE);

    sandbox.set_env("XDG_STATE_HOME", sandbox.write("a-file", ""));
    sandbox.set_env("FRESHCRED_CACHE_DIR", sandbox.path("volume"));
    assert_eq!(sandbox.get("vault"), "token-2");
    // As after a restart.
    sandbox.sh("rm -rf \"$TMPDIR\"/* \"$XDG_RUNTIME_DIR\"/*").run().success();
    assert_eq!(sandbox.get("vault"), "token-2");
    sandbox.cmd("freshcred doctor").run().stdout_has("so the key is in").stdout_has("volume");
}

#[test]
fn emptying_the_cache_loses_no_signing_key_and_no_unwrapped_secret_id() {
    let Some(vault) = lab::vault() else { return };
    let role = vault.approle(json!({}));
    for setting in ["", "[cache]\nencrypt = { env = 'KEY' }"] {
        let mut sandbox = configured(format!(
            "{}wrapped_secret_id = '{}'\n[credential.me]\nsource = 'jwt'\ngenerate_key = true\n{setting}",
            approle_without_secret(&role),
            role.wrapped_secret_id(),
        ));
        sandbox.set_env("KEY", "k".repeat(32));
        let public_key =
            || sandbox.cmd("freshcred get me --field public_key").run().success().stdout.clone();
        let (key, token) = (public_key(), sandbox.get("vault"));
        assert!(!is_on_disk(&sandbox, "PRIVATE KEY"));
        fs::remove_dir_all(sandbox.path(".cache")).unwrap();
        assert_eq!(public_key(), key);
        assert_ne!(sandbox.get("vault"), token);
        assert_eq!(sandbox.path(KEY_FILE).exists(), setting.is_empty());
    }
}

#[test]
fn a_backup_leaves_the_cache_out_but_not_a_folder_that_has_other_files() {
    let server = Server::http(fake_vault(600));
    let sandbox = configured(fake_login(server.url()));
    sandbox.write("work/thesis", "text");
    sandbox.get("vault");
    sandbox.get("vault --cache-dir work");
    let tag = fs::read_to_string(sandbox.path(".cache/freshcred/CACHEDIR.TAG")).unwrap();
    assert!(tag.starts_with("Signature: 8a477f597d28d172789f06886806bc55"));
    assert!(!sandbox.path("work/CACHEDIR.TAG").exists());
}

#[test]
fn a_signing_key_outlasts_a_restart_whatever_is_wrong_with_the_state_folder() {
    for mishap in [
        "mkdir real; ln -s ~/real .local/state/freshcred",
        "touch .local/state/freshcred",
        "mkdir .local/state/freshcred; echo damaged >.local/state/freshcred/key",
    ] {
        let sandbox = configured("[credential.me]\nsource = 'jwt'\ngenerate_key = true");
        sandbox.sh(&format!("mkdir -p .local/state; {mishap}")).run().success();
        let public_key = || {
            sandbox
                .cmd("freshcred get me --field public_key --refresh")
                .run()
                .success()
                .stdout
                .clone()
        };
        let key = public_key();
        sandbox.sh("rm -rf \"$TMPDIR\"/* \"$XDG_RUNTIME_DIR\"/*").run().success();
        assert_eq!(public_key(), key, "{mishap}");
        assert!(!is_on_disk(&sandbox, "PRIVATE KEY"), "{mishap}");
        assert_eq!(sandbox.path("real/key").exists(), mishap.contains("real"));
    }
}

#[test]
fn prune_encrypts_what_an_earlier_release_writes_after_the_conversion() {
    let server = Server::http(fake_vault(MONTH));
    let sandbox = configured(fake_login(server.url()));
    sandbox.get("vault");
    for (path, _) in documents(&sandbox) {
        let plain = path.with_extension("").with_extension(path.extension().unwrap());
        let text = sandbox.read_cached(&path).to_string();
        fs::rename(&path, &plain).and_then(|()| fs::write(&plain, text)).unwrap();
    }
    assert!(is_on_disk(&sandbox, "token-1"));
    sandbox.cmd("freshcred prune").run().success();
    assert!(!is_on_disk(&sandbox, "token-1"));
    assert_eq!(sandbox.get("vault"), "token-1");
}
