//! Any number of callers cause one request.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use freshcred_testkit::http::{Response, Server};
use freshcred_testkit::lab::{self, AppRole, Vault};
use freshcred_testkit::{Outcome, Sandbox, eventually, poll};
use serde_json::json;

use crate::support::*;

/// The real Vault, made to take two seconds over each answer.
fn slow(vault: &'static Vault, role: &AppRole<'_>) -> (Server, Sandbox) {
    let relay = Server::http(|request| vault.relay(request).after(Duration::from_secs(2)));
    let sandbox = configured(approle(role).replace(&vault.address, relay.url()) + HALF_WAY);
    (relay, sandbox)
}

fn stampede(sandbox: &Sandbox) -> BTreeSet<String> {
    at_once(64, || sandbox.cmd("freshcred get vault")).iter().map(Outcome::line).collect()
}

#[test]
fn sixty_four_callers_on_an_empty_cache_cause_one_login() {
    let Some(vault) = lab::vault() else { return };
    let role = vault.approle(json!({}));
    let (_relay, sandbox) = slow(vault, &role);
    let tokens = stampede(&sandbox);
    assert_eq!((tokens.len(), role.logins()), (1, 1));
    assert!(tokens.iter().all(|token| vault.accepts(token)));
}

#[test]
fn sixty_four_callers_at_the_refresh_point_cause_one_login() {
    let Some(vault) = lab::vault() else { return };
    // A batch token cannot be renewed, so its refresh is a login.
    let role = vault.approle(json!({ "token_type": "batch", "token_ttl": "16s" }));
    let (_relay, sandbox) = slow(vault, &role);
    let old = sandbox.get("vault");
    role.update(json!({ "token_ttl": "10m" }));
    sandbox.wait_for_state("vault", "due");

    let served = stampede(&sandbox);
    sandbox.wait_for_state("vault", "fresh");
    let new = sandbox.get("vault");
    assert_ne!(new, old);
    assert!(served.is_subset(&BTreeSet::from([old, new])), "a third token was served");
    assert_eq!(role.logins(), 2);
}

/// Leaves the first caller waiting, with the lock held.
fn stalls_once() -> Server {
    let (answer, stalled) = (fake_vault(600), AtomicBool::new(false));
    Server::http(move |request| {
        if stalled.swap(true, Ordering::SeqCst) { answer(request) } else { Response::stall() }
    })
}

#[test]
fn killing_the_lock_holder_frees_the_next_caller() {
    let server = stalls_once();
    let sandbox = configured(fake_login(server.url()));
    let holder = sandbox.cmd("freshcred get vault --timeout 5m").spawn();
    eventually("the holder has sent its login", || server.count(FAKE_LOGIN) == 1);
    assert_eq!(sandbox.lock_holder(), holder.pid());

    let next = sandbox.cmd("freshcred get vault --timeout 5m").spawn();
    holder.kill();
    assert_eq!(next.wait().line(), "token-1");
}

#[test]
fn a_wait_for_the_lock_ends_at_the_timeout_and_names_the_holder() {
    let server = stalls_once();
    let sandbox = configured(fake_login(server.url()));
    let holder = sandbox.cmd("freshcred get vault --timeout 5m").spawn();
    eventually("the holder has sent its login", || server.count(FAKE_LOGIN) == 1);

    let waiter = sandbox.cmd("freshcred get vault --timeout 1s").run();
    waiter.code(UNAVAILABLE).stdout_is("").stderr_has(&holder.pid().to_string());
    assert_eq!(server.count(FAKE_LOGIN), 1);
}

#[test]
fn a_hit_does_not_wait_for_a_forced_refresh() {
    let (answer, served) = (fake_vault(600), AtomicBool::new(false));
    let server = Server::http(move |request| {
        if served.swap(true, Ordering::SeqCst) { Response::stall() } else { answer(request) }
    });
    let sandbox = configured(fake_login(server.url()));
    let token = sandbox.get("vault");
    let _refresh = sandbox.cmd("freshcred get vault --refresh --timeout 5m").spawn();
    poll("the refresh has been sent", || server.requests().get(1).cloned());
    assert_eq!(sandbox.get("vault --timeout 5m"), token);
}
