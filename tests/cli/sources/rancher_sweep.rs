//! `freshcred rancher sweep`, against a double.

use freshcred_testkit::http::Response;
use freshcred_testkit::rancher::{Rancher, Token, not_found};
use freshcred_testkit::{eventually, unix_now};

use crate::sources::rancher::{with_password, with_token};
use crate::support::*;

const LIST: &str = "freshcred rancher sweep prod --idle 30d";
const DELETE: &str = "freshcred rancher sweep prod --idle 30d --delete";

/// A kubeconfig token, with its times in days ago.
fn kubeconfig(name: &str, age: i64, last_used: Option<i64>) -> Token {
    let ago = |days| unix_now() - days * 86_400;
    Token {
        kind: "kubeconfig",
        created: ago(age),
        last_used: last_used.map(ago),
        ..Token::named(name)
    }
}

fn pile_of(count: usize) -> Rancher {
    let rancher = Rancher::start();
    (0..count).for_each(|n| drop(rancher.add(kubeconfig(&format!("idle-{n}"), 90, Some(60)))));
    rancher
}

fn deletions(rancher: &Rancher) -> usize {
    rancher.server.requests().iter().filter(|request| request.method == "DELETE").count()
}

#[test]
fn of_32000_tokens_exactly_the_idle_kubeconfig_ones_go_and_only_with_delete() {
    let rancher = Rancher::start();
    for n in 0..3200 {
        let old = |name: &str| kubeconfig(&format!("{name}-{n}"), 400, Some(31));
        let mixed = [
            old("idle"),
            old("ext/idle"),
            kubeconfig(&format!("idle-unused-{n}"), 31, None),
            kubeconfig(&format!("used-{n}"), 400, Some(29)),
            kubeconfig(&format!("new-{n}"), 29, None),
            Token { kind: "session", ..old("session") },
            Token { kind: "provisioning", ..old("provisioning") },
            Token { kind: "", description: "Kubeconfig token".into(), ..old("kubeconfig-u-alice") },
            Token { kind: "", ..old("ext/api") },
            Token { user: "u-bob", ..old("ext/bobs") },
        ];
        mixed.into_iter().for_each(|token| drop(rancher.add(token)));
    }
    let sandbox = configured(with_token(&rancher, kubeconfig("caller", 400, None)));
    let mut kept = rancher.names();
    kept.retain(|name| !name.contains("idle"));

    sandbox.cmd(LIST).run().success().stderr_has("30d: 9600").stderr_has("--delete");
    assert_eq!(deletions(&rancher), 0);
    sandbox.cmd(DELETE).run().success().stderr_has("deleted 500 of").stderr_has("9600 of 9600");
    assert!(rancher.names() == kept, "{} are left, not {}", rancher.names().len(), kept.len());
    assert_eq!(deletions(&rancher), 9600);
}

#[test]
fn the_list_gives_age_and_last_use_and_a_password_leaves_nothing_behind() {
    let rancher = Rancher::start();
    rancher.add(kubeconfig("idle-0", 90, None));
    rancher.add(kubeconfig("used", 50, Some(40)));
    let outcome = configured(with_password(&rancher)).cmd(LIST).run();
    outcome.success().stdout_has("idle-0  90d").stdout_has("none recorded");
    outcome.stdout_has("used    50d").stdout_has("  40d");
    assert_eq!(rancher.names(), ["idle-0", "used"]);
}

#[test]
fn a_token_with_no_recorded_use_is_kept_unless_rancher_was_recording() {
    // Rancher records nothing; it has recorded for a week; it has recorded for long enough.
    for (oldest_use, count) in [(None, 0), (Some(7), 0), (Some(31), 1)] {
        let rancher = Rancher::start();
        rancher.add(kubeconfig("unrecorded", 90, None));
        rancher.add(Token { kind: "session", ..kubeconfig("other", 90, oldest_use) });
        let outcome = configured(with_token(&rancher, Token::named("mine"))).cmd(DELETE).run();
        assert_eq!(outcome.success().stderr.contains("may not have recorded"), count == 0);
        assert_eq!(deletions(&rancher), count);
    }
}

#[test]
fn a_busy_server_is_asked_again() {
    let (rancher, mut requests) = (pile_of(40), 0);
    rancher.state().fault = Some(Box::new(move |_| {
        requests += 1;
        [1, 10, 11, 30].contains(&requests).then(|| Response::empty(429).header("Retry-After", "1"))
    }));
    configured(with_token(&rancher, Token::named("mine"))).cmd(DELETE).run().success();
    assert_eq!(rancher.names(), ["mine"]);
    // Two lists, a look and a deletion for each token, and the four that were turned away.
    assert_eq!(rancher.server.requests().len(), 2 + 2 * 40 + 4);
}

#[test]
fn eight_deletions_run_at_once_and_the_next_sweep_finishes_a_killed_one() {
    let (rancher, mut seen) = (pile_of(100), 0);
    rancher.state().fault = Some(Box::new(move |request| {
        seen += usize::from(request.method == "DELETE");
        (seen > 20 && request.method == "DELETE").then(Response::stall)
    }));
    let sandbox = configured(with_token(&rancher, Token::named("mine")));
    let sweep = sandbox.cmd(DELETE).arg("--timeout=10m").spawn();
    eventually("every thread is stuck", || deletions(&rancher) >= 28);
    sweep.kill();
    assert_eq!(deletions(&rancher), 28);
    rancher.state().fault = None;
    sandbox.cmd(DELETE).run().success().stderr_has("deleted 80 of 80");
    assert_eq!(rancher.names(), ["mine"]);
}

#[test]
fn the_token_of_a_killed_sweep_has_a_record_and_a_finished_one_leaves_none() {
    let rancher = pile_of(1);
    let sandbox = configured(with_password(&rancher));
    sandbox.cmd(LIST).run().success();
    assert!(sandbox.files("record").is_empty());

    rancher.state().fault =
        Some(Box::new(|request| (request.method == "DELETE").then(Response::stall)));
    let sweep = sandbox.cmd(DELETE).arg("--timeout=10m").spawn();
    eventually("it is stuck", || rancher.server.count("/v3/tokens/idle-0") == 2);
    rancher.state().fault = None;
    sandbox.cmd("freshcred prune").run().success();
    sweep.kill();
    assert_eq!(rancher.names().len(), 2, "prune ended a token that was in use");
    sandbox.config("");
    sandbox.cmd("freshcred revoke --all").run().success().silent();
    assert_eq!(rancher.names(), ["idle-0"]);
}

#[test]
fn a_token_that_is_used_after_the_listing_is_kept() {
    let rancher = pile_of(3);
    rancher.add(kubeconfig("ext/woken", 90, Some(60)));
    rancher.state().fault =
        Some(Box::new(|request| request.path().contains("/tokens/").then(|| Response::empty(429))));
    let sandbox = configured(with_token(&rancher, Token::named("mine")));
    let sweep = sandbox.cmd(DELETE).spawn();
    eventually("the listing is over", || rancher.server.requests().len() > 2);
    for name in ["idle-1", "ext/woken"] {
        rancher.state().tokens.get_mut(name).unwrap().last_used = Some(unix_now());
    }
    rancher.state().fault = None;
    let outcome = sweep.wait();
    outcome.success().stderr_has("deleted 2 of 4").stderr_has("idle-1 is kept");
    outcome.stdout_has("idle-0").stdout_lacks("idle-1");
    assert_eq!(rancher.names(), ["ext/woken", "idle-1", "mine"]);
}

#[test]
fn a_token_that_may_not_be_deleted_does_not_stop_the_rest() {
    let rancher = pile_of(30);
    rancher.state().fault = Some(Box::new(|request| {
        let denial = serde_json::json!({ "type": "error", "message": "denied" });
        request.path().ends_with("/idle-0").then(|| Response::json(403, denial))
    }));
    let sandbox = configured(with_token(&rancher, Token::named("mine")));
    sandbox.cmd(DELETE).run().code(1).stderr_has("idle-0 is not deleted");
    assert_eq!(rancher.names(), ["idle-0", "mine"]);
}

#[test]
fn it_needs_an_idle_time_and_a_rancher_credential() {
    let sandbox = configured("[credential.prod]\nsource = 'static'\ntoken = 'x'");
    sandbox.cmd(LIST).run().code(USAGE).stderr_has("is a static credential");
    sandbox.cmd("freshcred rancher sweep prod --idle 0s").run().code(USAGE).stderr_has("zero");
}

#[test]
fn a_404_while_ranchers_api_server_is_away_does_not_count_as_a_deletion() {
    let rancher = pile_of(1);
    let mut faults = vec!["GET", "DELETE"];
    rancher.state().fault = Some(Box::new(move |request| {
        let is_next =
            request.path() == "/v3/tokens/idle-0" && faults.first() == Some(&&*request.method);
        is_next.then(|| not_found(&format!("{}: connection refused", faults.remove(0))))
    }));
    let sandbox = configured(with_token(&rancher, Token::named("caller")));
    sandbox.cmd(DELETE).run().success().stderr_has("1 of 1");
    assert_eq!((rancher.names(), deletions(&rancher)), (vec!["caller".to_owned()], 2));
}
