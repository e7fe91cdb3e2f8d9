//! Independent work is done side by side and once, and nobody waits for another scope.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Barrier};
use std::time::Duration;

use freshcred_testkit::http::{Request, Response, Server};
use freshcred_testkit::lab::{self, Leases, SlowLink, Vault};
use freshcred_testkit::{Sandbox, eventually};
use serde_json::json;

use crate::keepalive::exec::{VAULT_SET, WAIT, read_when_written, signal};
use crate::support::*;

/// The users that `env` hands out, or `None` if it warns that Vault did not confirm them in time.
fn users_in_set(sandbox: &Sandbox) -> Option<BTreeSet<String>> {
    let outcome = sandbox.cmd("freshcred env wide --format json").run();
    let variables = outcome.success().json();
    let users =
        variables.as_object().expect("an object").values().map(|user| text(user).to_owned());
    (!outcome.stderr.contains("has not confirmed")).then(|| users.collect())
}

/// Revokes all leases, and expects `get_set` to give their replacements. A busy machine can keep
/// Vault from answering in time, so it has three attempts.
#[track_caller]
fn assert_all_replaced(
    vault: &Vault,
    leases: &Leases,
    get_set: impl Fn() -> Option<BTreeSet<String>>,
) {
    let count = leases.users().len();
    for _ in 0..3 {
        vault.write(&format!("sys/leases/revoke-prefix/{}", leases.path), json!({ "sync": true }));
        assert!(leases.users().is_empty());
        match get_set() {
            Some(users) => return assert_eq!((users.len(), users), (count, leases.users())),
            None => eventually("the worker has finished", || leases.users().len() == count),
        }
    }
    panic!("it never waited for all checks");
}

#[test]
fn fifty_revoked_leases_behind_a_slow_link_are_all_replaced() {
    let Some(vault) = lab::vault() else { return };
    let (role, leases) = (vault.approle(json!({})), vault.leases());
    let link = SlowLink::new(vault, Duration::from_millis(100));
    let login = approle(&role).replace(&vault.address, link.server.url());
    let sandbox = configured(login + &leases.wide_set(50));
    let assert_side_by_side = || assert!((2..=16).contains(&link.take_peak()));

    assert_eq!(users_in_set(&sandbox), Some(leases.users()));
    assert_side_by_side();
    assert_eq!((role.logins(), vault.count(&leases.path)), (1, 50));

    assert_all_replaced(vault, &leases, || users_in_set(&sandbox));
    assert!(link.take_peak() > 1);

    sandbox.cmd("freshcred revoke --all").run().success();
    assert_side_by_side();
    assert!(leases.users().is_empty());
}

#[test]
fn a_second_caller_waits_for_the_checks_that_the_first_has_begun() {
    let Some(vault) = lab::vault() else { return };
    let (role, leases) = (vault.approle(json!({})), vault.leases());
    let link = SlowLink::new(vault, Duration::from_millis(200));
    let login = approle(&role).replace(&vault.address, link.server.url());
    let sandbox = configured(login + &leases.wide_set(64));
    users_in_set(&sandbox);
    assert_all_replaced(vault, &leases, || {
        let sent = link.server.requests().len();
        let first = sandbox.cmd("freshcred env wide").spawn();
        eventually("its worker has begun", || link.server.requests().len() > sent);
        let users = users_in_set(&sandbox);
        first.wait().success();
        users
    });
}

#[test]
fn each_credential_of_a_diamond_is_worked_out_once() {
    let layer = |depth: usize, body: String| -> String {
        (0..3).map(|n| format!("[credential.c{depth}-{n}]\n{body}\n")).collect()
    };
    let mut config = layer(0, "source = 'static'\ntoken = { env = 'UNSET' }".to_owned());
    for depth in 1..16 {
        let members = [0, 1, 2].map(|n| format!("c{}-{n}", depth - 1));
        config += &layer(depth, format!("source = 'first-of'\ncredentials = {members:?}"));
    }
    // There are 14 million paths, so following each would pass this limit on processor time.
    configured(config).sh("ulimit -t 5; freshcred get c15-0").run().code(CONFIG);
}

#[test]
fn scopes_log_in_side_by_side_once_the_secret_has_worked() {
    let (vault, logins, together) = (fake_vault(600), AtomicUsize::new(0), Barrier::new(8));
    let server = Server::http(move |request: &Request| {
        if logins.fetch_add(1, Ordering::SeqCst) > 0 {
            together.wait();
        }
        vault(request)
    });
    let (sandbox, jobs) = (configured(fake_login(server.url())), AtomicUsize::new(0));
    sandbox.get("vault");
    let job = || {
        sandbox.cmd(&format!("freshcred get vault --scope {}", jobs.fetch_add(1, Ordering::SeqCst)))
    };
    let tokens: BTreeSet<_> = at_once(8, job).iter().map(|outcome| outcome.line()).collect();
    assert_eq!(tokens.len(), 8);
}

#[test]
fn a_stopped_lock_holder_delays_neither_another_scope_nor_a_runs_renewal() {
    let Some(vault) = lab::vault() else { return };
    let (role, hangs) =
        (vault.approle(json!({ "token_ttl": "10s" })), Arc::new(AtomicBool::new(false)));
    let is_hanging = Arc::clone(&hangs);
    let relay = Server::http(move |request| {
        if request.path().ends_with("/login") && is_hanging.swap(false, Ordering::SeqCst) {
            return Response::stall();
        }
        vault.relay(request)
    });
    let sandbox =
        configured(approle(&role).replace(&vault.address, relay.url()) + HALF_WAY + VAULT_SET);
    let script = format!("echo $VAULT_TOKEN >token; {WAIT}");
    let run = sandbox.cmd("freshcred exec run -- sh -c").arg(script).spawn();
    let token = read_when_written(&sandbox, "token");

    hangs.store(true, Ordering::SeqCst);
    let holder = sandbox.cmd("freshcred get vault --refresh").spawn();
    eventually("it is logging in", || !hangs.load(Ordering::SeqCst));
    signal(&sandbox, "STOP", holder.pid());
    assert!(vault.accepts(&sandbox.get("vault --scope other")));
    let renewals = || vault.count_by(&token, "auth/token/renew-self");
    let before = renewals();
    eventually("the run has renewed its token", || renewals() > before);
    holder.kill();
    sandbox.write("go", "");
    run.wait().success();
}
