//! When a person is asked, and what `login`, `logout` and `status` tell them.

use std::fs;
use std::time::Duration;

use freshcred_testkit::{Terminal, eventually};
use serde_json::json;

use super::*;

#[test]
fn thirty_two_callers_open_one_browser_and_the_others_say_so_once() {
    let Some(Laptop { sandbox, provider, browser }) = &Laptop::new(HOUR, "") else { return };
    let script = "exec freshcred get sso --interactive always 2>$$.said";
    let callers: Vec<_> = (0..32).map(|_| sandbox.sh(script).without_terminal().spawn()).collect();
    let said = |text: &str| -> usize {
        let files = sandbox.files("said").into_iter();
        files.map(|file| fs::read_to_string(file).unwrap().matches(text).count()).sum()
    };
    eventually("the others wait", || said("waiting for the login") >= 31);
    browser.log_in(&browser.tab(1), "alice");

    let tokens: Vec<_> = callers.into_iter().map(|caller| caller.wait().line()).collect();
    assert!(tokens.iter().all(|token| *token == tokens[0]));
    assert_eq!((said("\n"), said(browser.tab(1).as_str())), (32, 1));
    assert_eq!((browser.tabs(), provider.grants("authorization_code").len()), (1, 1));
}

#[test]
#[cfg(target_os = "linux")] // for setsid, and date with nanoseconds
fn with_nobody_there_a_needed_login_fails_at_once() {
    let Some(Laptop { sandbox, provider, browser }) = &Laptop::new(HOUR, "") else { return };
    // Each runs in a terminal, and takes the person away in its own way.
    let forbidden =
        r#"{"apiVersion":"client.authentication.k8s.io/v1","spec":{"interactive":false}}"#;
    let callers = [
        "setsid -w freshcred-kube sso",
        "CI=true freshcred-kube sso",
        "KUBERNETES_EXEC_INFO=$1 freshcred-kube sso",
        "sh -c 'freshcred-kube sso; exit' kubectl __complete",
    ];
    for caller in callers {
        // A busy machine can slow any one run, but cannot hurry one that waits.
        eventually("a run takes under 100 ms", || {
            let script =
                format!("a=$(date +%s%N); {caller}; echo \"$? after $(($(date +%s%N) - a)) ns\"");
            let terminal = Terminal::run(sandbox.sh(&script).arg(forbidden));
            [HINT, " ns", "77 after "].iter().for_each(|text| terminal.expect(text));
            let nanos = terminal.screen().split_whitespace().nth_back(1).unwrap().parse().unwrap();
            Duration::from_nanos(nanos) < Duration::from_millis(100)
        });
    }
    assert_eq!((browser.tabs(), provider.relay.connections()), (0, 0));
}

#[test]
fn login_works_straight_after_one_that_was_interrupted() {
    let Some(laptop) = Laptop::new(HOUR, "") else { return };
    let mut terminal = Terminal::run(laptop.sandbox.cmd("freshcred get sso"));
    laptop.browser.tab(1);
    terminal.type_keys("\x03");
    assert!(!terminal.wait().success());
    laptop.log_in("alice").stdout_has("as alice");
}

#[test]
fn nothing_obtained_as_the_first_person_is_served_to_the_second() {
    let chain = "[credential.child]
                 source = 'jwt'
                 generate_key = true
                 claims.from = { credential = 'sso' }
                 [credential.grandchild]
                 source = 'jwt'
                 generate_key = true
                 claims.from = { credential = 'child' }";
    let Some(laptop) = Laptop::new(HOUR, chain) else { return };
    let parent = |token: String| text(&jwt::claims(&token)["from"]).to_owned();
    for user in ["alice", "bob"] {
        laptop.log_in(user);
        for scope in ["default", "job"] {
            let get = |name| laptop.sandbox.get(&format!("{name} --scope {scope}"));
            let tokens = [parent(parent(get("grandchild"))), parent(get("child")), get("sso")];
            assert_eq!(tokens.map(|token| subject(&token)), [user; 3]);
        }
    }
    assert_eq!(subject(&laptop.sandbox.get("sso --refresh")), "bob");
}

#[test]
fn logout_ends_every_refresh_token_even_once_the_id_token_and_the_config_are_gone() {
    let Some(laptop) = Laptop::new(HOUR, "") else { return };
    let Laptop { sandbox, provider, .. } = &laptop;
    let mut tokens = Vec::new();
    for user in ["alice", "bob"] {
        laptop.log_in(user);
        provider.set_ttl(BRIEF);
        sandbox.get("sso --refresh");
        tokens.push(stored_refresh_token(sandbox));
    }
    sandbox.wait_for_state("sso", "expired");
    sandbox.cmd("freshcred prune").run().success().silent();
    let is_active = |token: &String| {
        provider.post("/token/introspection", &[("token", token)])["active"] == true
    };
    assert!(tokens.iter().all(is_active));

    sandbox.config("");
    sandbox.cmd("freshcred logout sso").run().success();
    assert!(!tokens.iter().any(is_active));
    let revoked =
        provider.relay.requests().into_iter().filter(|one| one.path() == "/token/revocation");
    let mut revoked: Vec<_> = revoked.filter_map(|request| request.form("token")).collect();
    revoked.sort();
    tokens.sort();
    assert_eq!(revoked, tokens);
    assert!(sandbox.files("record").is_empty());
}

#[test]
fn a_run_borrows_the_session_and_keeps_it_from_a_logout() {
    let Some(laptop) = Laptop::new(HOUR, "[env.job]\nTOKEN = { credential = 'sso' }") else {
        return;
    };
    let run = |args: &str| alone(&laptop.sandbox, args).run();
    laptop.log_in("alice");
    run("exec job --revoke -- true").success().stderr_has("which --revoke does not end");
    run("exec job -- freshcred logout sso").code(1).stdout_is("").stderr_has("--force");
    assert_eq!(laptop.provider.relay.count("/token/revocation"), 0);
    run("get sso --refresh").success();
    run("exec job -- freshcred logout sso --force").success();
    assert_eq!(laptop.provider.relay.count("/token/revocation"), 1);
}

#[test]
fn login_status_and_logout_say_who_you_are_and_what_comes_next() {
    let Some(laptop) = Laptop::new(HOUR, "") else { return };
    let run = |args: &str| alone(&laptop.sandbox, args).run();
    run("status").stdout_has("next login: now");
    let open = "next login: when the issuer ends the session";
    laptop.log_in("alice").stdout_has("sso is valid as alice for ").stdout_has(open);
    run("status").stdout_has("alice").stdout_has(open);
    let status = laptop.sandbox.status("sso");
    assert_eq!(status["identity"], "alice");
    assert_eq!(status["next_login"], json!({ "needed": false, "at": null, "in": null }));

    run("logout --all --scope job").success().stdout_is("");
    run("get sso").success();
    run("logout sso --scope job")
        .success()
        .stdout_is("sso is logged out (was alice)\n")
        .stderr_has("stays valid");
    assert_eq!(laptop.sandbox.status("sso")["next_login"]["needed"], true);
    run("get sso").code(REFUSED).stderr_has(HINT);
}

#[test]
fn with_no_refresh_token_the_next_login_is_when_the_token_ends() {
    let Some(laptop) = Laptop::new(HOUR, "scopes = ['openid']") else { return };
    laptop.log_in("alice").stdout_has("next login: in ");
    let status = laptop.sandbox.status("sso");
    assert_eq!(status["next_login"]["at"], status["expires_at"]);
    assert_about(status["next_login"]["in"].as_i64().unwrap(), 3600);
}
