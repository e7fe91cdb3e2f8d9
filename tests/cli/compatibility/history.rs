//! The history, plain and encrypted, with what `history --json` printed of it.

use std::fs;

use super::{
    CACHES, copy_folder, issuer, machine, new_stored_path, stored_folders, use_callers_clock,
    use_everything,
};

#[test]
fn every_stored_history_is_read_whole_and_added_to() {
    for stored in stored_folders("history") {
        for (cache, setting) in CACHES {
            let issuer = issuer();
            let sandbox = machine(stored.parent().unwrap(), setting, &issuer);
            copy_folder(&sandbox, &stored.join(cache), &sandbox.path("cache"));
            let events = fs::read_to_string(stored.join(format!("{cache}.jsonl"))).unwrap();
            let history = || sandbox.cmd("freshcred history --json").run();
            history().success().silent().stdout_is(&events);

            sandbox.cmd("freshcred get vault").run().success();
            let later = history().success().silent().stdout.clone();
            assert_eq!(later.strip_prefix(&events).map(|new| new.lines().count()), Some(1));
        }
    }
}

#[test]
#[ignore = "run once for a release that changes the format, with the clock set years back"]
fn store_this_releases_history() {
    let stored = new_stored_path("history");
    for (cache, setting) in CACHES {
        let issuer = issuer();
        let mut sandbox = machine(stored.parent().unwrap(), setting, &issuer);
        use_callers_clock(&mut sandbox);
        use_everything(&sandbox);
        sandbox.cmd("freshcred-vault store").stdin("typed").run().success();
        sandbox.cmd("freshcred revoke --all").run().success();
        let events = sandbox.cmd("freshcred history --json").run();
        let others = "find cache -type f ! -name @history ! -name @sealed -delete";
        sandbox.sh(&format!("{others} && find cache -type d -empty -delete")).run().success();
        copy_folder(&sandbox, &sandbox.path("cache"), &stored.join(cache));
        fs::write(stored.join(format!("{cache}.jsonl")), &events.success().stdout).unwrap();
    }
}
