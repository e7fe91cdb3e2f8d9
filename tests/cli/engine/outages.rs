//! An outage costs nothing while the credential lasts.

use std::time::{Duration, Instant};

use freshcred_testkit::http::{Request, Response, Server};
use freshcred_testkit::{Sandbox, eventually, lab, unix_now};
use serde_json::json;

use crate::support::*;

/// A call that waited for the server would take the whole minute, and ten calls that each gave a
/// refresh its 1.5 s would take fifteen seconds. The bounds only have to tell those apart.
#[track_caller]
fn assert_served_without_waiting(sandbox: &Sandbox, token: &str) {
    let call = || sandbox.cmd("freshcred get vault --timeout 60s").run();
    assert_eq!(call().within_secs(8).line(), token);
    let start = Instant::now();
    (0..10).for_each(|_| assert_eq!(call().line(), token));
    assert!(start.elapsed() < Duration::from_secs(8), "later callers took {:?}", start.elapsed());
}

#[test]
#[cfg(unix)]
fn a_valid_token_is_served_while_vault_is_sealed_or_stopped() {
    let Some(vault) = lab::private_vault() else { return };
    let role = vault.approle(json!({ "token_ttl": "26s" }));
    // Two caches, so that the back-off from the first outage cannot hide the second.
    let [sealed, stopped] = [(); 2].map(|()| configured(approle(&role) + HALF_WAY));
    let tokens = [sealed.get("vault"), stopped.get("vault")];
    let expiry = timestamp(&stopped.status("vault")["expires_at"]);

    vault.seal();
    sealed.wait_for_state("vault", "due");
    assert_served_without_waiting(&sealed, &tokens[0]);
    eventually("the failure is on record", || sealed.status("vault")["last_error"].is_string());

    vault.pause();
    stopped.wait_for_state("vault", "due");
    assert_served_without_waiting(&stopped, &tokens[1]);

    eventually("both tokens have expired", || unix_now() > expiry + 1);
    stopped.cmd("freshcred get vault --timeout 2s").run().code(UNAVAILABLE).stdout_is("");
    vault.resume();
    sealed.cmd("freshcred get vault").run().code(UNAVAILABLE).stdout_is("");
}

#[test]
fn callers_back_off_together_for_as_long_as_the_server_asks() {
    let server = Server::http(|_| {
        Response::json(429, json!({ "errors": ["rate limit"] })).header("Retry-After", "50")
    });
    let sandbox = configured(fake_login(server.url()));
    sandbox.cmd("freshcred get vault").run().code(UNAVAILABLE);
    let sent = server.requests().len();
    for outcome in at_once(10, || sandbox.cmd("freshcred get vault")) {
        outcome.code(UNAVAILABLE);
    }
    sandbox.cmd("freshcred get vault --scope new-job").run().code(UNAVAILABLE);
    assert_eq!(server.requests().len(), sent);
}

#[test]
fn a_server_that_stalls_or_drips_is_given_up_on() {
    let drip = Response::text(200, " ".repeat(1000)).drip(Duration::from_millis(200));
    for response in [Response::stall(), drip] {
        let server = Server::http(move |_| response.clone());
        let outcome =
            configured(fake_login(server.url())).cmd("freshcred get vault --timeout 1s").run();
        outcome.code(UNAVAILABLE).within_secs(20).stdout_is("");
    }
}

#[test]
fn a_nonsense_reply_is_an_error_and_not_a_panic() {
    let replies = [
        Response::raw(""),
        Response::raw("not HTTP\r\n\r\n"),
        Response::text(200, "<html>"),
        Response::json(200, json!({ "auth": null })),
        Response::json(200, json!({ "auth": { "client_token": "", "lease_duration": 60 } })),
        Response::text(200, vec![b' '; 5 << 20]),
    ];
    for response in replies {
        let server = Server::http(move |_| response.clone());
        let outcome = configured(fake_login(server.url())).cmd("freshcred get vault").run();
        outcome.stdout_is("").stderr_has("credential `vault`").stderr_lacks("panicked");
        assert!(matches!(outcome.status.code(), Some(1 | UNAVAILABLE | REFUSED)), "{outcome}");
    }
}

#[test]
#[cfg(unix)]
fn a_valid_token_is_served_when_the_issuer_hangs_and_nothing_can_be_written() {
    let vault = fake_vault(600);
    let server = Server::http(move |request: &Request| match request.path() {
        FAKE_LOGIN => vault(request),
        "/v1/lease" => Response::json(
            200,
            json!({ "lease_id": "l", "lease_duration": 600, "data": { "token": "t" } }),
        ),
        _ => Response::stall(),
    });
    let lease = |name| secret("lease").replace("credential.secret", &format!("credential.{name}"));
    let uses = ["a", "b", "c", "vault"].map(|name| format!("{name}.credential = '{name}'\n"));
    let leases = ["a", "b", "c"].map(lease).concat();
    let sandbox = configured(fake_login(server.url()) + &leases + "[env.all]\n" + &uses.concat());
    sandbox.cmd("freshcred env all").run().success();
    let outcome = sandbox.sh("trap '' XFSZ; ulimit -f 0; freshcred env all --timeout 80s").run();
    outcome.success().stdout_has("token-1").within_secs(40);
}

/// A Vault behind a gateway that wants the header in `GATE`.
fn gated() -> (Server, String) {
    let vault = fake_vault(600);
    let server = Server::http(move |request: &Request| match request.header("x-gate") {
        Some("right") => vault(request),
        _ => Response::text(403, "<html>"),
    });
    let config = format!(
        "[credential.vault]
         source = 'vault-login'
         address = '{}'
         method = 'jwt'
         mount = 'approle'
         role = 'role'
         jwt = 'a.b.c'
         headers = {{ X-Gate = {{ env = 'GATE', rotates = true }} }}\n",
        server.url()
    );
    (server, config)
}

#[test]
fn a_job_that_a_gateway_turns_away_pauses_no_other() {
    let (_server, config) = gated();
    let sandbox = configured(config);
    sandbox.cmd("freshcred get vault --scope a").env("GATE", "wrong").run().code(UNAVAILABLE);
    for scope in ["b", "a"] {
        sandbox.cmd("freshcred get vault --scope").arg(scope).env("GATE", "right").run().success();
    }
}

#[test]
fn first_of_does_not_change_identity_because_a_gateway_turns_it_away() {
    let (_server, config) = gated();
    let others = "[credential.spare]\nsource = 'static'\ntoken = 'spare'
        [credential.any]\nsource = 'first-of'\ncredentials = ['vault', 'spare']\non_unavailable = 'next'";
    let sandbox = configured(config + others);
    // The second call meets the stored failure.
    for _ in 0..2 {
        sandbox.cmd("freshcred get any").env("GATE", "wrong").run().code(UNAVAILABLE);
    }
}

#[test]
fn env_says_so_when_the_issuer_has_not_confirmed_a_credential() {
    let (_server, config) = gated();
    let sandbox = configured(config + "[env.set]\nTOKEN = { credential = 'vault' }");
    let env = |gate| sandbox.cmd("freshcred env set").env("GATE", gate).run();
    env("right").silent().success();
    env("wrong").success().stdout_has("token-1").stderr_has("has not confirmed `vault`");
}

#[test]
fn a_mint_that_may_have_happened_is_not_repeated() {
    for (status, attempts) in [(502, 1), (503, 3)] {
        let server = Server::http(move |_| Response::text(status, "<html>"));
        configured(fake_login(server.url())).cmd("freshcred get vault").run().code(UNAVAILABLE);
        assert_eq!(server.count(FAKE_LOGIN), attempts, "after {status}");
    }
}
