//! Refresh tokens, at a provider that rotates them and ends the grant when one is used twice.

use std::sync::{Arc, Barrier};

use freshcred_testkit::http::Response;
use freshcred_testkit::{PATIENCE, eventually, poll};

use super::*;

/// Logged in as alice, with the token in `state`.
#[track_caller]
fn logged_in(ttl: u64, state: &str) -> Option<Laptop> {
    let laptop = Laptop::new(ttl, "")?;
    laptop.log_in("alice");
    // A slow machine may miss `due`.
    eventually(state, || {
        [state, "expired"].contains(&text(&laptop.sandbox.status("sso")["state"]))
    });
    Some(laptop)
}

#[track_caller]
fn assert_one_refresh_and_a_live_grant(laptop: &Laptop) {
    laptop.sandbox.wait_for_state("sso", "fresh");
    assert_eq!(laptop.refreshes(), 1);
    let token = attended(&laptop.sandbox, "get sso --refresh").run().line();
    assert_eq!((subject(&token).as_str(), laptop.refreshes()), ("alice", 2));
    assert_eq!(laptop.browser.tabs(), 1);
}

#[test]
fn thirty_two_callers_cause_one_refresh() {
    for state in ["due", "expired"] {
        let Some(laptop) = logged_in(BRIEF, state) else { return };
        for outcome in at_once(32, || attended(&laptop.sandbox, "get sso")) {
            assert_eq!(subject(&outcome.silent().line()), "alice");
        }
        assert_one_refresh_and_a_live_grant(&laptop);
    }
}

#[test]
fn the_grant_survives_a_caller_that_is_killed_while_the_reply_is_on_its_way() {
    for state in ["due", "expired"] {
        let Some(laptop) = logged_in(BRIEF, state) else { return };
        let (rotated, has_rotated) = std::sync::mpsc::channel();
        let killed = Arc::new(Barrier::new(2));
        let is_killed = Arc::clone(&killed);
        laptop.provider.meddle(move |request, ask| {
            let reply = ask();
            if request.path() == "/token" && rotated.send(()).is_ok() {
                is_killed.wait();
            }
            reply
        });
        let caller = attended(&laptop.sandbox, "get sso").spawn();
        has_rotated.recv_timeout(PATIENCE).unwrap();
        drop(has_rotated);
        caller.kill();
        killed.wait();
        assert_one_refresh_and_a_live_grant(&laptop);
    }
}

#[test]
fn a_session_that_has_ended_leads_to_one_new_login() {
    let Some(laptop) = logged_in(BRIEF, "expired") else { return };
    let Laptop { sandbox, provider, browser } = &laptop;
    provider.post("/token/revocation", &[("token", &stored_refresh_token(sandbox))]);
    let callers: Vec<_> = (0..8).map(|_| attended(sandbox, "get sso").spawn()).collect();
    browser.log_in(&browser.tab(2), "alice");
    callers.into_iter().for_each(|caller| assert_eq!(subject(&caller.wait().line()), "alice"));
    assert_eq!((laptop.refreshes(), browser.tabs()), (1, 2));
    assert_eq!(sandbox.files("record").len(), 1);
}

#[test]
fn a_token_whose_session_has_ended_is_used_to_its_end() {
    let Some(laptop) = logged_in(16, "due") else { return };
    let Laptop { sandbox, provider, browser } = &laptop;
    provider.post("/token/revocation", &[("token", &stored_refresh_token(sandbox))]);
    let token = attended(sandbox, "get sso").run().line();
    sandbox.wait_for_state("sso", "fresh");
    let status = sandbox.status("sso");
    assert_eq!(status["next_login"]["at"], status["expires_at"]);
    assert_eq!(attended(sandbox, "get sso").run().line(), token);
    assert_eq!((laptop.refreshes(), browser.tabs()), (1, 1));
}

#[test]
fn an_outage_never_leads_to_a_login() {
    let Some(laptop) = logged_in(12, "due") else { return };
    let Laptop { sandbox, provider, browser } = &laptop;
    provider.meddle(|request, ask| match request.path() {
        "/token" => Response::text(503, "down"),
        _ => ask(),
    });
    attended(sandbox, "get sso").run().success().silent();
    sandbox.wait_for_state("sso", "failing");
    let get = || Some(attended(sandbox, "get sso").run()).filter(|run| !run.status.success());
    poll("the token expires", get).code(UNAVAILABLE);

    provider.meddle(|_, ask| ask());
    assert_eq!(subject(&attended(sandbox, "get sso --refresh").run().line()), "alice");
    assert_eq!(browser.tabs(), 1);
}

#[test]
fn a_revocation_counts_whatever_body_the_provider_gives_it() {
    let Some(laptop) = Laptop::new(HOUR, "") else { return };
    laptop.log_in("alice");
    laptop.provider.meddle(|request, ask| {
        let reply = ask();
        if request.path() == "/token/revocation" { Response::text(200, "OK") } else { reply }
    });
    alone(&laptop.sandbox, "logout sso").run().success();
    assert!(laptop.sandbox.files("record").is_empty());
}
