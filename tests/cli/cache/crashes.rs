//! Kills, a full disk and a crowd, against real Vault.

use std::collections::BTreeSet;
use std::{fs, thread};

use freshcred_testkit::lab;
use serde_json::json;

use crate::support::*;

#[test]
fn a_thousand_kills_wedge_nothing_tear_nothing_and_lose_no_token_that_was_served() {
    const KILLS: u32 = 1000;
    let Some(vault) = lab::private_vault() else { return };
    let (role, path) = (vault.approle(json!({})), vault.kv1(json!({ "token": "kv" })));
    let sandbox = configured(approle(&role) + &secret(&path));
    let before = accessors(&vault).len();
    let mint = || sandbox.cmd("freshcred get vault --refresh");
    let mut served = BTreeSet::new();
    let mut whole = mint().run().success().elapsed;

    for round in 0..KILLS {
        let doomed = mint().spawn();
        // The delays are shuffled, and run from zero to a little more than a whole call takes.
        thread::sleep(whole * (round * 379 % KILLS) / (KILLS * 9 / 10));
        doomed.kill();
        for entry in sandbox.files("entry") {
            assert!(sandbox.read_cached(&entry).is_object(), "torn in round {round}");
        }
        if round % 20 == 0 {
            assert_eq!(sandbox.get("secret --refresh"), "kv");
            let outcome = mint().run();
            whole = (whole * 3 + outcome.silent().elapsed) / 4;
            served.insert(outcome.line());
        }
    }

    // Each mint has cleared up after the kills before it, so one more leftover is put there.
    fs::write(sandbox.files("entry")[0].with_added_extension("0a1b2c3d.tmp"), "secret").unwrap();
    sandbox.cmd("freshcred prune").run().success();
    assert_eq!(sandbox.files("tmp").first(), None);
    let (records, live) = (sandbox.files("record").len(), accessors(&vault));
    assert!(records > served.len() + 1, "no kill came after a record");
    sandbox.cmd("freshcred revoke --all").run().success();
    assert!(served.iter().all(|token| !vault.accepts(token)));
    let left = accessors(&vault).iter().filter(|accessor| live.contains(accessor)).count();
    assert_eq!(left, live.len() - records, "each record must end its token");
    let (minted, orphans) = (live.len() - before, left - before);
    println!("{KILLS} kills: {minted} tokens minted, {orphans} orphaned");
}

#[test]
fn five_hundred_and_twelve_callers_at_once_cause_one_login_and_one_read() {
    let Some(vault) = lab::vault() else { return };
    let (role, path) = (vault.approle(json!({})), vault.kv1(json!({ "token": "kv" })));
    let sandbox = configured(approle(&role) + &secret(&path));
    // They wait at a gate, so that the first has not finished before the last has started.
    let crowd = "mkfifo gate; exec 3<>gate
        for i in $(seq 512); do (read -r _ <&3; exec freshcred get secret --timeout 80s) & done
        yes '' | head -n 512 >&3; wait";
    let writes = vault.count(&path);
    sandbox.sh(crowd).run().success().silent().stdout_is(&"kv\n".repeat(512));
    assert_eq!((role.logins(), vault.count(&path) - writes), (1, 1));
}

#[test]
fn a_full_disk_costs_no_credential_and_no_record() {
    let Some(vault) = lab::vault() else { return };
    let role = vault.approle(json!({}));
    let sandbox = configured(approle(&role));
    if !has_namespaces(&sandbox) {
        return;
    }
    let story = "set -e; mkdir .cache; mount -t tmpfs -o size=128k none .cache
        freshcred get vault
        cat /dev/zero >.cache/filler 2>/dev/null || true
        freshcred get vault; freshcred get vault --refresh; freshcred get vault
        rm .cache/filler
        freshcred get vault; freshcred revoke --all; freshcred prune
        find .cache ../run -name '*.tmp' -o -name '*.record'";
    let outcome = sandbox.cmd(&format!("{CONTAINED} sh -c")).arg(story).run();
    let tokens: Vec<_> = outcome.success().silent().stdout.lines().collect();
    assert_eq!(tokens, [0, 0, 2, 2, 2].map(|index| tokens[index]));
    assert_eq!(role.logins(), 2);
    assert!(!tokens.iter().any(|token| vault.accepts(token)));
}

#[test]
fn with_no_room_anywhere_the_credential_comes_with_a_warning_and_the_old_entry_is_whole() {
    let Some(vault) = lab::vault() else { return };
    let sandbox = configured(approle(&vault.approle(json!({}))));
    let old = sandbox.get("vault");
    let outcome = sandbox.sh("trap '' XFSZ; ulimit -f 0; freshcred get vault --refresh").run();
    assert!(outcome.stderr_has("warning").line() != old && vault.accepts(&outcome.line()));
    assert_eq!((sandbox.get("vault"), sandbox.files("tmp").len()), (old, 0));
}
