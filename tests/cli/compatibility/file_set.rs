//! A file set's folder, with its links, its record of notifications and its health.

use std::fs;
use std::path::Path;

use freshcred_testkit::Sandbox;

use super::{copy_folder, new_stored_path, stored_folders};
use crate::support::*;

/// The set's hook adds a line to `~/reloads`, and fails while `~/broken` exists.
fn machine(stored: &Path, token: &str) -> Sandbox {
    let mut sandbox = configured(fs::read_to_string(stored.join("config.toml")).expect("a config"));
    sandbox.set_env("TOKEN", token);
    sandbox
}

fn reloads(sandbox: &Sandbox) -> usize {
    fs::read_to_string(sandbox.path("reloads")).unwrap_or_default().lines().count()
}

#[test]
fn a_stored_file_set_is_current_until_its_content_changes() {
    for stored in stored_folders("file-set") {
        let sandbox = machine(&stored, "first");
        copy_folder(&sandbox, &stored.join("notified"), &sandbox.path("web"));
        let generation = || fs::read_link(sandbox.path("web/..data")).unwrap();
        let first = generation();
        sandbox.cmd("freshcred status").run().success().stdout_has("fresh");
        sandbox.sh("freshcred sync && cat web/token web/user").run().stdout_is("firstci");
        assert_eq!((generation(), reloads(&sandbox)), (first.clone(), 0));

        let sync = sandbox.sh("freshcred sync && cat web/token web/user").env("TOKEN", "second");
        sync.run().stdout_is("secondci");
        assert_eq!(reloads(&sandbox), 1);
        assert!(!sandbox.path("web").join(first).exists());
    }
}

#[test]
fn a_stored_file_set_whose_hook_failed_runs_it_once_more() {
    for stored in stored_folders("file-set") {
        let sandbox = machine(&stored, "first");
        copy_folder(&sandbox, &stored.join("hook-failed"), &sandbox.path("web"));
        let generation = || fs::read_link(sandbox.path("web/..data")).unwrap();
        let first = generation();
        // This runs no hook, so the failure must stay on record.
        sandbox.cmd("freshcred sync --write-only").run().success();
        sandbox.cmd("freshcred status").run().stdout_has("failing");
        sandbox.sh("freshcred sync && freshcred sync").run().success();
        assert_eq!((generation(), reloads(&sandbox)), (first, 1));
        sandbox.cmd("freshcred status").run().success().stdout_lacks("failing");
    }
}

#[test]
#[ignore = "run once for a release that changes the format, after adding its config.toml"]
fn store_this_releases_file_sets() {
    for (name, code) in [("notified", 0), ("hook-failed", 1)] {
        let target = new_stored_path(&format!("file-set/{name}"));
        let sandbox = machine(target.parent().unwrap(), "first");
        if code != 0 {
            sandbox.write("broken", "");
        }
        sandbox.cmd("freshcred sync").run().code(code);
        copy_folder(&sandbox, &sandbox.path("web"), &target);
    }
}
