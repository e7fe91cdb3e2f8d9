//! `sync` destroys and signals only what is its own, and `status` tells when its files are dead.

use std::fs::File;
use std::time::{Duration, SystemTime};

use freshcred_testkit::{Sandbox, lab};
use serde_json::json;

use crate::keepalive::file_support::read;
use crate::support::*;

const SET: &str = "[files.web]\ndir = '~/tls'\ncontent.key = { env = 'KEY' }\n";

fn sync(sandbox: &Sandbox, key: &str) -> freshcred_testkit::Outcome {
    sandbox.cmd("freshcred sync").env("KEY", key).run()
}

#[test]
fn a_file_that_the_set_did_not_write_is_kept_for_good() {
    let sandbox = configured(SET);
    sandbox.write("tls/key", "before the first sync\n");
    sync(&sandbox, "1").success().stderr_has("..replaced/key.");
    sandbox.sh("rm tls/key; echo in place of the link >tls/key").run().success();
    sync(&sandbox, "1").success();
    sandbox.sh("echo through the link >tls/key").run().success();
    sync(&sandbox, "2").success();
    sync(&sandbox, "3").success().silent();
    let kept = sandbox.sh("cat tls/..replaced/* | sort").run();
    kept.stdout_is("before the first sync\nin place of the link\nthrough the link\n");
    assert_eq!(read(sandbox.path("tls/key")), "3");
    assert_eq!(mode(&sandbox.path("tls/..replaced")), 0o700);
}

#[test]
fn a_folder_of_another_config_or_program_is_refused() {
    let sandbox = configured(SET);
    let other = sandbox.write("other.toml", "[files.web]\ndir = '~/tls'\ncontent.theirs = 'x'");
    sandbox.cmd("freshcred sync --config other.toml").run().success();
    sync(&sandbox, "1").code(CONFIG).stderr_has("other.toml").stderr_has("written.json");
    assert_eq!(read(sandbox.path("tls/theirs")), "x");
    std::fs::rename(other, sandbox.path("moved.toml")).unwrap();
    sandbox.cmd("freshcred sync --config moved.toml").run().success().silent();

    // With no note, as after an upgrade, the other config's file is kept.
    std::fs::remove_file(sandbox.path("tls/..freshcred/written.json")).unwrap();
    sync(&sandbox, "1").success().stderr_has("..replaced/theirs.");

    let sandbox = configured(SET);
    sandbox.write("tls/..2031_01_01/ca", "of a volume");
    sandbox.sh("cd tls; ln -s ..2031_01_01 ..data; ln -s ..data/ca ca").run().success();
    sync(&sandbox, "1").code(CONFIG).stderr_has("not made by freshcred");
    assert_eq!(read(sandbox.path("tls/ca")), "of a volume");
}

#[test]
fn a_process_that_is_younger_than_the_pid_file_is_not_signalled() {
    let sandbox =
        configured(SET.to_owned() + "on_change = { signal = 'TERM', pid_file = '~/pid' }");
    let process = sandbox.cmd("sleep 600").spawn();
    let pid_file =
        File::options().write(true).open(sandbox.write("pid", process.pid().to_string()));
    let pid_file = pid_file.unwrap();
    pid_file.set_modified(SystemTime::now() - Duration::from_secs(3600)).unwrap();
    sync(&sandbox, "1").code(1).stderr_has("is older than process");
    pid_file.set_modified(SystemTime::now()).unwrap();
    sync(&sandbox, "1").success();
    assert!(!process.wait().status.success());
}

#[test]
fn a_set_whose_credential_was_revoked_is_not_healthy() {
    let Some(vault) = lab::vault() else { return };
    let set = "[files.web]\ndir = '~/tls'\ncontent.token = { credential = 'vault' }";
    let sandbox = configured(approle(&vault.approle(json!({}))) + set);
    let check = || sandbox.cmd("freshcred status web --check 1s").run();
    for ending in ["exec --files web --revoke -- true", "revoke vault", "revoke --all"] {
        // A token that has only been replaced still works.
        sandbox.sh("freshcred sync && freshcred get vault --refresh").run().success();
        check().success();
        sandbox.cmd(&format!("freshcred {ending}")).run().success();
        check().code(1).stderr_has("it holds `vault`, which was revoked");
    }
    sandbox.cmd("freshcred sync --cache-dir elsewhere").run().success();
    check().success();
}
