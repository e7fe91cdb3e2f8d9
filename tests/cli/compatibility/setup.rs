//! The journal of `setup`, with a home as it was `before` and `after` every consumer was wired.

use std::fs;
use std::path::Path;

use freshcred_testkit::Sandbox;

use super::{copy_folder, new_stored_path, stored_folders};
use crate::support::*;

/// The journal names files by their absolute path, so it is written in a home that has a fixed one.
const ROOT: &str = "/tmp/freshcred";
const JOURNAL: &str = ".local/state/freshcred/setup.json";

const COMMANDS: [&str; 9] = [
    "kube --wrap",
    "kube app --server https://k8s.test",
    "kube app --user old --force",
    "vault --force",
    "vault --openbao",
    "terraform",
    "git",
    "docker",
    "aws app --profile ci",
];

pub(super) fn wired_home(stored: &Path) -> Sandbox {
    let sandbox = sandbox();
    let home = sandbox.path("").canonicalize().expect("a home");
    copy_folder(&sandbox, &stored.join("after"), &home);
    let journal = fs::read_to_string(sandbox.path(JOURNAL)).expect("a journal");
    sandbox.write(JOURNAL, journal.replace(&format!("{ROOT}/home"), &home.to_string_lossy()));
    sandbox
}

#[test]
fn every_stored_setup_is_undone_byte_for_byte() {
    for stored in stored_folders("setup") {
        let sandbox = wired_home(&stored);
        for consumer in ["kube", "vault", "terraform", "git", "docker", "aws"] {
            sandbox.cmd(&format!("freshcred setup {consumer} --undo")).run().success();
        }
        assert!(!fs::read_to_string(sandbox.path(JOURNAL)).unwrap_or_default().contains("hunter2"));
        sandbox.sh(r#"diff -r -x .local "$1" ."#).arg(stored.join("before")).run().success();
    }
}

/// A file that has changed since cannot be given back whole, so this reads the journal's edits.
#[test]
fn every_stored_setup_is_undone_after_a_later_edit() {
    for stored in stored_folders("setup") {
        let sandbox = wired_home(&stored);
        for (consumer, file, addition, original) in [
            ("kube", ".kube/config", "# later\n", "token: hunter2"),
            ("vault", ".vault", "# later\n", "/bin/other"),
            ("git", ".gitconfig", "# later\n", "name = Alice"),
            ("docker", ".docker/config.json", "\n\n", "other.test"),
            ("aws", ".aws/config", "# later\n", "region = eu-west-1"),
        ] {
            let read = || fs::read_to_string(sandbox.path(file)).unwrap();
            assert!(read().contains("freshcred"));
            sandbox.write(file, read() + addition);
            sandbox.cmd(&format!("freshcred setup {consumer} --undo")).run().success();
            let text = read();
            assert!(text.contains(addition) && text.contains(original), "{text}");
            assert!(!text.contains("freshcred"), "{text}");
        }
    }
}

#[test]
#[ignore = "run once for a release that changes the format, after adding its `before`"]
fn store_this_releases_setup() {
    store("setup", &COMMANDS);
}

/// Runs each `freshcred setup COMMAND` in the `before` of the folder `name`, and stores its `after`.
pub(super) fn store(name: &str, commands: &[&str]) {
    let after = new_stored_path(&format!("{name}/after"));
    let (sandbox, home) = (sandbox(), Path::new(ROOT).join("home"));
    fs::create_dir(ROOT).expect("a new folder");
    copy_folder(&sandbox, &after.with_file_name("before"), &home);
    for name in crate::checkout::binaries() {
        fs::copy(sandbox.program(&name), Path::new(ROOT).join(&name)).expect("a binary");
    }
    for command in commands {
        let setup = sandbox.sh(&format!("cd && freshcred setup {command}"));
        setup.env("HOME", &home).env("PATH", ROOT).run().success();
    }
    copy_folder(&sandbox, &home, &after);
    fs::remove_dir_all(ROOT).expect("the folder");
}
