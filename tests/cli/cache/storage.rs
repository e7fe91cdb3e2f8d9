//! No state of the cache keeps a caller from its credential.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};

use freshcred_testkit::http::Server;
use freshcred_testkit::{Sandbox, lab, programs};
use serde_json::json;

use crate::support::*;

const CACHE: &str = ".cache/freshcred";

fn with_issuer() -> (Server, Sandbox) {
    let server = Server::http(fake_vault(600));
    let sandbox = configured(fake_login(server.url()));
    (server, sandbox)
}

#[track_caller]
fn only_entry(sandbox: &Sandbox) -> PathBuf {
    let mut entries = sandbox.files("entry");
    entries.retain(|path| !path.to_string_lossy().contains("/@shared/"));
    assert_eq!(entries.len(), 1, "{entries:?}");
    entries.remove(0)
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).expect("a file");
}

/// The credential is served, and kept in the runtime folder.
#[track_caller]
fn assert_falls_back(sandbox: &Sandbox) {
    assert_eq!([sandbox.get("vault"), sandbox.get("vault")], ["token-1", "token-1"]);
    assert!(only_entry(sandbox).starts_with(sandbox.root().join("run")));
}

#[test]
fn a_damaged_entry_is_a_miss() {
    let Some(vault) = lab::vault() else { return };
    let role = vault.approle(json!({}));
    let sandbox = configured(approle(&role));
    sandbox.get("vault");
    let entry = only_entry(&sandbox);
    let whole = fs::read(&entry).unwrap();
    let damage: [&[u8]; 5] = [&whole[..whole.len() / 2], b"", b"\xff\0garbage", b"{}", b"null"];
    for (round, content) in damage.into_iter().enumerate() {
        fs::write(&entry, content).unwrap();
        let token = sandbox.get("vault");
        assert!(vault.accepts(&token));
        assert_eq!(sandbox.get("vault"), token);
        assert_eq!(role.logins(), round + 2);
    }
}

#[test]
fn the_cache_is_private_whatever_the_umask() {
    let (_server, sandbox) = with_issuer();
    sandbox.sh("umask 0; freshcred get vault").run().success();
    for kind in ["entry", "lock", "record"] {
        let files = sandbox.files(kind);
        assert!(!files.is_empty() && files.iter().all(|file| mode(file) == 0o600), "{files:?}");
    }
    let entry = only_entry(&sandbox);
    assert!(entry.starts_with(sandbox.path(CACHE).join("v1/default/vault")));
    for folder in entry.ancestors().skip(1).take(4) {
        assert_eq!(mode(folder), 0o700, "{}", folder.display());
    }
}

#[test]
fn an_entry_that_others_could_have_written_is_not_served() {
    let (_server, sandbox) = with_issuer();
    assert_eq!(sandbox.get("vault"), "token-1");
    set_mode(&only_entry(&sandbox), 0o666);
    assert_eq!(sandbox.get("vault"), "token-2");
}

#[test]
fn a_read_only_cache_still_gives_a_credential() {
    let (_server, sandbox) = with_issuer();
    fs::create_dir_all(sandbox.path(CACHE)).unwrap();
    // This does not stop root, so where the entry ends up is not checked.
    set_mode(&sandbox.path(CACHE), 0o500);
    assert_eq!([sandbox.get("vault"), sandbox.get("vault")], ["token-1", "token-1"]);
}

#[test]
fn a_file_in_place_of_the_cache_gives_way_to_the_runtime_folder() {
    let (_server, sandbox) = with_issuer();
    sandbox.write(CACHE, "in the way");
    assert_falls_back(&sandbox);
}

#[test]
fn another_users_cache_is_left_untouched() {
    let (_server, sandbox) = with_issuer();
    let cache = sandbox.path(CACHE);
    fs::create_dir_all(&cache).unwrap();
    set_mode(&cache, 0o700);
    if chown(&cache, Some(65_534), None).is_err() {
        return programs::not_run("root, to give a folder away");
    }
    assert_falls_back(&sandbox);
    assert_eq!(fs::read_dir(&cache).unwrap().count(), 0);
}

#[test]
fn with_no_home_the_runtime_folder_is_the_cache() {
    let (_server, sandbox) = with_issuer();
    let config = sandbox.path(".config/freshcred/config.toml");
    for _ in 0..2 {
        let get = sandbox.cmd("freshcred get vault --config").arg(&config).env_remove("HOME");
        assert_eq!(get.env_remove("XDG_CACHE_HOME").run().line(), "token-1");
    }
    assert!(only_entry(&sandbox).starts_with(sandbox.root().join("run")));
}

#[test]
fn with_nowhere_to_write_the_credential_comes_with_a_warning() {
    let (_server, mut sandbox) = with_issuer();
    let file = sandbox.write(CACHE, "in the way");
    sandbox.set_env("XDG_RUNTIME_DIR", &file);
    sandbox.set_env("TMPDIR", &file);
    assert_eq!(sandbox.cmd("freshcred get vault").run().stderr_has("warning").line(), "token-1");
}

#[test]
fn the_cache_is_in_the_systems_usual_folder() {
    let (_server, sandbox) = with_issuer();
    sandbox.cmd("freshcred get vault").env_remove("XDG_CACHE_HOME").run().success();
    let usual = if cfg!(target_os = "macos") { "Library/Caches/freshcred" } else { CACHE };
    assert!(only_entry(&sandbox).starts_with(sandbox.path(usual)));
}

#[test]
fn the_cache_can_be_moved() {
    for variable in ["XDG_CACHE_HOME", "FRESHCRED_CACHE_DIR"] {
        let (_server, mut sandbox) = with_issuer();
        sandbox.set_env(variable, sandbox.path("elsewhere"));
        sandbox.get("vault");
        assert!(only_entry(&sandbox).starts_with(sandbox.path("elsewhere")), "with {variable}");
    }
}
