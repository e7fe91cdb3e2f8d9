//! The journal of `setup kube --all`, which later runs read to tell their entries from the person's.

use std::fs;

use super::setup::{store, wired_home};
use super::stored_folders;

const CONFIG: &str = ".config/freshcred/config.toml";

#[test]
fn every_stored_setup_of_all_clusters_is_undone_byte_for_byte() {
    for stored in stored_folders("setup-all") {
        let sandbox = wired_home(&stored);
        sandbox.cmd("freshcred setup kube --all --undo").run().success();
        sandbox.sh(r#"diff -r -x .local "$1" ."#).arg(stored.join("before")).run().success();
    }
}

#[test]
fn every_stored_setup_of_all_clusters_still_follows_the_config() {
    for stored in stored_folders("setup-all") {
        let sandbox = wired_home(&stored);
        let read = |file| fs::read_to_string(sandbox.path(file)).unwrap();
        let moved = read(CONFIG).replace(", \"gone\"", "").replace("old.test", "new.test");
        sandbox.write(CONFIG, moved);
        sandbox.cmd("freshcred setup kube --all").run().success();
        let kubeconfig = read(".kube/config");
        let has = |text| kubeconfig.contains(text);
        assert!(has("https://eu.new.test") && has("token: hunter2"), "{kubeconfig}");
        assert!(!has("old.test") && !has("gone"), "{kubeconfig}");

        sandbox.cmd("freshcred setup kube --undo").run().success();
        let before = fs::read_to_string(stored.join("before/.kube/config")).unwrap();
        assert_eq!(read(".kube/config"), before);
    }
}

#[test]
#[ignore = "run once for a release that changes the format, after adding its `before`"]
fn store_this_releases_setup_of_all_clusters() {
    store("setup-all", &["kube --all"]);
}
