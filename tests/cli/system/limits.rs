//! The umask, and limits on threads, file sizes and memory.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt as _;

use freshcred_testkit::http::Server;

use crate::support::*;

#[test]
fn the_caches_modes_do_not_depend_on_the_umask() {
    for umask in ["177", "777"] {
        let server = Server::http(fake_vault(3600));
        let sandbox = configured(fake_login(server.url()));
        sandbox.sh(&format!("umask {umask}; freshcred get vault")).run().success().silent();
        let files = ["entry", "record", "lock"].map(|ending| sandbox.files(ending).remove(0));
        for file in files {
            assert_eq!(mode(&file), 0o600, "{file:?}");
            let mut folders = file.ancestors().skip(1).take_while(|own| *own != sandbox.root());
            assert!(folders.all(|folder| mode(folder) == 0o700), "{file:?}");
        }
        assert_eq!(sandbox.get("vault"), "token-1");
    }
}

#[test]
fn a_cache_folder_that_nobody_can_enter_is_repaired() {
    for folder in ["cache", "cache/v1"] {
        let server = Server::http(fake_vault(3600));
        let sandbox = configured(fake_login(server.url()));
        let path = sandbox.path(folder);
        fs::create_dir_all(&path).unwrap();
        fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
        assert_eq!(sandbox.get("vault --cache-dir cache"), "token-1");
        assert_eq!(mode(&path), 0o700);
        assert!(sandbox.files("entry")[0].starts_with(&path));
    }
}

#[test]
fn a_valid_token_is_served_when_no_thread_can_start_or_no_file_can_grow() {
    // No system can give a thread a stack of this size.
    for limit in ["export RUST_MIN_STACK=1000000000000000000", "ulimit -f 0"] {
        let server = Server::http(fake_vault(3600));
        let sandbox = configured(fake_login(server.url()) + "check_every = '1m'");
        assert_eq!(sandbox.get("vault"), "token-1");
        age(&sandbox);
        let outcome = sandbox.sh(&format!("{limit}; exec freshcred get vault")).run();
        assert_eq!(outcome.stderr_lacks("internal error").line(), "token-1");
    }
}

#[test]
fn exec_fails_in_its_usual_way_when_no_thread_can_start() {
    let sandbox = sandbox();
    let exec = sandbox.cmd("freshcred exec -- true").env("RUST_MIN_STACK", "1000000000000000000");
    exec.run().code(125).stderr_lacks("internal error");
}

#[test]
fn a_token_is_obtained_when_no_file_can_grow() {
    let server = Server::http(fake_vault(3600));
    let sandbox = configured(fake_login(server.url()));
    assert_eq!(sandbox.sh("ulimit -f 0; exec freshcred get vault").run().line(), "token-1");
}

#[test]
#[cfg(target_os = "linux")]
fn many_copies_of_a_large_input_are_refused_before_they_fill_the_memory() {
    let many = |line: &str| (0..300).map(|n| line.replace('#', &n.to_string())).collect::<String>();
    let sandbox = configured(format!(
        "[env.plain]\n{}[env.paths]\n{}[files.set]\ndir = '~/out'\n{}",
        many("V# = { file = '~/large' }\n"),
        many("V# = { file = '~/large', as_file = true }\n"),
        many("content.f# = { file = '~/large' }\n"),
    ));
    sandbox.write("large", "x".repeat(4 << 20));
    for (command, code, cause) in [
        ("env plain", CONFIG, "128 KiB"),
        ("exec plain -- true", 125, "128 KiB"),
        ("exec paths -- true", 125, "64 MiB"),
        ("sync", CONFIG, "64 MiB"),
    ] {
        let limited = sandbox.sh(&format!("ulimit -d 500000; exec freshcred {command}"));
        limited.run().code(code).stderr_has(cause);
    }
}
