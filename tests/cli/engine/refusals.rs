//! A refused secret is not sent again soon, and is not given up for good.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use freshcred_testkit::Sandbox;
use freshcred_testkit::http::{Request, Response, Server};
use serde_json::{Value, json};

use crate::support::*;

/// A Vault that refuses logins while the flag is set.
fn refusing(at_first: bool) -> (Server, Arc<AtomicBool>, Sandbox) {
    let (vault, refuses) = (fake_vault(600), Arc::new(AtomicBool::new(at_first)));
    let is_refusing = Arc::clone(&refuses);
    let server = Server::http(move |request: &Request| {
        if is_refusing.load(Ordering::SeqCst) {
            return Response::json(400, json!({ "errors": ["invalid role or secret ID"] }));
        }
        vault(request)
    });
    let sandbox = configured(fake_login(server.url()));
    (server, refuses, sandbox)
}

fn pass_minutes(sandbox: &Sandbox, minutes: u32) {
    for _ in 0..minutes / 2 {
        age(sandbox);
    }
}

#[track_caller]
fn assert_refused(sandbox: &Sandbox, scope: &str) {
    let outcome = sandbox.cmd(&format!("freshcred get vault --scope {scope}")).run();
    outcome.code(REFUSED).stderr_has("to avoid a lockout it is not sent again for");
}

#[test]
fn a_refusal_lapses_after_twenty_minutes_and_then_after_forty() {
    let (server, refuses, sandbox) = refusing(true);
    for (minutes, scope, sent) in [(0, "a", 1), (16, "b", 1), (6, "a", 2), (36, "c", 2)] {
        pass_minutes(&sandbox, minutes);
        assert_refused(&sandbox, scope);
        assert_eq!(server.count(FAKE_LOGIN), sent);
    }
    refuses.store(false, Ordering::SeqCst);
    pass_minutes(&sandbox, 6);
    assert_eq!(sandbox.get("vault --scope a"), "token-1");
}

#[test]
fn a_secret_that_has_worked_gets_one_early_retry() {
    let (server, refuses, sandbox) = refusing(false);
    sandbox.get("vault");
    refuses.store(true, Ordering::SeqCst);
    for (minutes, sent) in [(0, 2), (2, 3), (16, 3)] {
        pass_minutes(&sandbox, minutes);
        assert_refused(&sandbox, "job");
        assert_eq!(server.count(FAKE_LOGIN), sent);
    }
}

#[test]
fn a_refusal_that_the_first_release_stored_lapses_too() {
    let (server, refuses, sandbox) = refusing(true);
    assert_refused(&sandbox, "a");
    for path in sandbox.files("entry") {
        let mut entry: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        entry["failure"]["retry_at"] = entry["failure"]["at"].clone();
        fs::write(path, entry.to_string()).unwrap();
    }
    refuses.store(false, Ordering::SeqCst);
    assert_refused(&sandbox, "b");
    pass_minutes(&sandbox, 20);
    assert_eq!((sandbox.get("vault").as_str(), server.count(FAKE_LOGIN)), ("token-1", 2));
}
