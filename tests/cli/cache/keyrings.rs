//! `[cache] encrypt = "keyring"`: the real kernel keyring, and a double of `secret-tool`.
#![cfg(target_os = "linux")]

use std::fs;

use freshcred_testkit::http::Server;
use freshcred_testkit::{Cmd, Sandbox, programs};
use serde_json::Value;

use crate::support::*;

/// Runs its arguments with a new, empty session keyring, so that the developer's is not touched.
const NEW_SESSION: &str = "
import ctypes, os, platform, sys
keyctl, join = {'x86_64': 250, 'aarch64': 219}[platform.machine()], 1
assert ctypes.CDLL(None).syscall(keyctl, join, None) > 0
os.execvp(sys.argv[1], sys.argv[1:])";

const GET: &str = "freshcred get vault";

fn with_keyring() -> (Server, Sandbox) {
    let server = Server::http(fake_vault(600));
    let sandbox = configured(fake_login(server.url()) + "[cache]\nencrypt = 'keyring'");
    (server, sandbox)
}

fn in_new_session(sandbox: &Sandbox, script: &str) -> Cmd {
    sandbox.cmd("python -c").arg(NEW_SESSION).arg("sh").arg("-c").arg(script)
}

/// Containers often block the kernel's keyrings, so unlike a missing program this is no failure.
fn has_kernel_keyring() -> bool {
    let works = programs::available(&["python"])
        && in_new_session(&sandbox(), "true").run().status.success();
    if !works {
        programs::not_run("the kernel's keyrings");
    }
    works
}

#[test]
fn the_kernel_keeps_the_key_for_its_session_and_another_destroys_nothing() {
    if !has_kernel_keyring() {
        return;
    }
    let (server, sandbox) = with_keyring();
    let script = format!("for n in 1 2 3 4; do {GET} & done; wait; {GET}");
    in_new_session(&sandbox, &script).run().silent().stdout_is(&"token-1\n".repeat(5));
    sandbox.cmd("grep -rq token-1 .cache").run().code(1);

    let outcome = in_new_session(&sandbox, &format!("freshcred prune; {GET}")).run();
    outcome.code(CONFIG).stderr_has("the kernel keyring has no key for the cache");
    assert_eq!((sandbox.files("record").len(), server.count(FAKE_LOGIN)), (1, 1));
}

#[test]
fn a_restart_empties_a_cache_whose_key_was_in_this_machines_kernel() {
    if !has_kernel_keyring() {
        return;
    }
    let (_server, sandbox) = with_keyring();
    in_new_session(&sandbox, GET).run().success();
    let path = sandbox.path(".cache/freshcred/v1/@sealed");
    let mut marker: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    let own = marker["place"]["machine_id"].take();
    marker["place"]["boot_id"] = "an earlier one".into();
    let mut get_on = |machine: Value| {
        marker["place"]["machine_id"] = machine;
        fs::write(&path, marker.to_string()).unwrap();
        in_new_session(&sandbox, GET).run()
    };
    get_on("another, which shares the folder".into()).code(CONFIG);
    let outcome = get_on(own.clone());
    if own == "" {
        outcome.code(CONFIG);
    } else {
        outcome.stdout_is("token-2\n").stderr_has("lost the cache's key in a restart");
    }
}

#[test]
fn secret_service_gets_one_key_on_stdin_and_a_locked_one_is_not_replaced() {
    let (server, mut sandbox) = with_keyring();
    sandbox.set_env("DBUS_SESSION_BUS_ADDRESS", "unix:path=/nonexistent");
    sandbox.script(
        "secret-tool",
        r#"echo "$*" >>~/calls
           [ -e ~/locked ] && exit 1
           case $1 in store) cat >~/stored ;; lookup) cat ~/stored 2>/dev/null ;; esac"#,
    );
    for outcome in at_once(8, || sandbox.cmd(GET)) {
        assert_eq!(outcome.silent().line(), "token-1");
    }
    sandbox.cmd("grep -rqF -f stored -e token-1 .cache calls").run().code(1);

    let lock = sandbox.write("locked", "");
    sandbox.cmd(GET).run().code(CONFIG).stderr_has("unlock the keyring");
    fs::remove_file(lock).unwrap();
    assert_eq!(sandbox.get("vault"), "token-1");
    assert_eq!(sandbox.cmd("grep -c ^store calls").run().line(), "1");
    assert_eq!(server.count(FAKE_LOGIN), 1);
}
