//! `confirm`: a credential and its children are served only for a while after a person has agreed.

use freshcred_testkit::http::Server;
use freshcred_testkit::{Sandbox, Terminal, eventually};

use super::support::*;
use crate::support::*;

/// `vault` has `confirm`, and `secret` is its child.
fn guarded(span: &str, more: &str) -> (Server, Sandbox) {
    let vault = Server::http(fake_vault(600));
    let config =
        format!("{}confirm = '{span}'\n{}{more}", fake_login(vault.url()), secret("kv/app"));
    (vault, configured(config))
}

#[test]
fn with_no_terminal_every_way_to_it_or_its_child_exits_77_and_obtains_nothing() {
    let more = "[env.both]\nA = { credential = 'secret' }\nB = { credential = 'vault' }
        [helpers]\nterraform.'a.test' = 'secret'\n[files.f]\ndir = '~/f'\ncontent.t = { credential = 'secret' }";
    let (vault, sandbox) = guarded("1h", more);
    for line in [
        "freshcred get vault",
        "freshcred get secret --interactive always",
        "freshcred-kube secret",
        "freshcred env both",
        "freshcred login secret",
        "terraform-credentials-freshcred get a.test",
    ] {
        sandbox
            .cmd(line)
            .without_terminal()
            .run()
            .code(REFUSED)
            .stderr_has("freshcred approve vault");
    }
    sandbox.cmd("freshcred exec both -- true").without_terminal().run().code(125);
    assert!(
        !sandbox
            .cmd("freshcred sync")
            .without_terminal()
            .run()
            .stderr_has("freshcred approve vault")
            .status
            .success()
    );
    assert_eq!(vault.connections(), 0);
    assert!(wait_for_requests(&sandbox, 1).contains("asks for `vault`, for 1h"));

    approve(&sandbox, "secret", "`vault` is approved for your own programs, for 1h");
    sandbox.cmd("freshcred prune").run().success();
    assert_eq!(sandbox.get("secret --scope job"), "from-kv");
    approve(&sandbox, "vault --deny", "denied");
    sandbox.cmd("freshcred get secret --scope job").without_terminal().run().code(REFUSED);
    assert_eq!(lending_events(&sandbox).0, ["approval vault", "refusal vault denied"]);
}

#[test]
fn a_call_on_a_terminal_asks_once_and_only_yes_agrees() {
    let (vault, sandbox) =
        guarded("1h", "[env.both]\nA = { credential = 'secret' }\nB = { credential = 'vault' }");
    for (keys, code) in [("\n", REFUSED), ("no\n", REFUSED), ("y\n", 0)] {
        assert_eq!(vault.connections(), 0);
        let mut terminal = Terminal::run(sandbox.cmd("freshcred env both"));
        terminal.expect("wants `vault`. Allow it for 1h? [y/N]");
        terminal.type_keys(keys);
        assert_eq!(terminal.wait().code(), Some(code));
    }
    assert!(Terminal::run(sandbox.cmd("freshcred get secret")).wait().success());
}

#[test]
fn the_cached_credential_is_no_longer_served_when_the_time_is_over_and_prompt_shows_that() {
    let (vault, sandbox) = guarded("5s", "[env.one]\nA = { credential = 'secret' }");
    let prompt = || sandbox.cmd("freshcred prompt").env("FRESHCRED_SETS", "one").run().line();
    assert_eq!(prompt(), "one unapproved");
    approve(&sandbox, "vault", "approved");
    assert!(prompt().starts_with("one approved:"));
    let told = sandbox.cmd("freshcred-kube vault").run().json();
    assert!(timestamp(&told["status"]["expirationTimestamp"]) <= freshcred_testkit::unix_now() + 5);
    eventually("it has ended", || prompt() == "one unapproved");
    sandbox.cmd("freshcred get vault").without_terminal().run().code(REFUSED);
    approve(&sandbox, "vault", "approved");
    assert_eq!((sandbox.get("vault"), vault.count(FAKE_LOGIN)), ("token-1".to_owned(), 1));
}

#[test]
fn a_run_stops_serving_it_and_goes_on_after_the_next_approval() {
    let (_vault, sandbox) = guarded("5s", "[env.run]\nrefreshing.vault = 'vault'");
    approve(&sandbox, "vault", "approved");
    let script = r#"ask() { curl -s -H "X-Vault-Token: $VAULT_TOKEN" $VAULT_ADDR/v1/kv/app | tee said | grep -q from-kv; }
        ask || exit; while ask; do sleep 0.1; done; (cat said; echo) >refusal; until ask; do sleep 0.1; done"#;
    let run = sandbox.cmd("freshcred exec run -- sh -c").arg(script).without_terminal().spawn();
    assert!(wait_for_line(&sandbox, "refusal").contains("after a person has agreed"));
    approve(&sandbox, "vault", "approved");
    run.wait().success();
}

#[test]
fn a_member_of_a_first_of_needs_an_approval_only_where_it_is_chosen() {
    let vault = Server::http(fake_vault(600));
    let sandbox = configured(format!(
        "credential.ci = {{ source = 'static', token = {{ env = 'CI_TOKEN' }} }}
         credential.any = {{ source = 'first-of', credentials = ['ci', 'vault'] }}\n{}confirm = '1h'",
        fake_login(vault.url())
    ));
    let get = || sandbox.cmd("freshcred get any").without_terminal();
    assert_eq!(get().env("CI_TOKEN", "of-ci").run().line(), "of-ci");
    get().run().code(REFUSED).stderr_has("freshcred approve vault");
    assert_eq!(vault.connections(), 0);
}

#[test]
fn a_worker_does_not_obtain_a_member_of_a_first_of_whose_approval_has_ended() {
    let (vault, sandbox) = guarded(
        "1h",
        r#"[credential.any]
        source = 'first-of'
        credentials = ['vault']
        [credential.child]
        source = 'command'
        command = ['echo', '{"token": "t", "life": 3600}']
        env.PARENT = { credential = 'any' }
        fields.token = '/token'
        expiry = '/life'"#,
    );
    approve(&sandbox, "vault", "approved");
    sandbox.get("child");
    approve(&sandbox, "vault --deny", "denied");
    set_life(&sandbox, "vault", -3000, 600);
    set_life(&sandbox, "child", -3000, 600);
    let before = vault.requests().len();
    sandbox.cmd("freshcred get child").without_terminal().run().code(REFUSED);
    assert_eq!(vault.requests().len(), before);

    approve(&sandbox, "vault", "approved");
    assert_eq!(sandbox.get("child"), "t");
}

#[test]
fn a_revocation_needs_no_approval() {
    let Some(vault) = freshcred_testkit::lab::vault() else { return };
    let sandbox = configured(approle(&vault.approle(serde_json::json!({}))) + "confirm = '1h'");
    approve(&sandbox, "vault", "approved");
    let token = sandbox.get("vault");
    approve(&sandbox, "vault --deny", "denied");
    sandbox.cmd("freshcred revoke vault").without_terminal().run().success();
    assert!(!vault.accepts(&token));
}

#[test]
fn a_later_borrower_gets_no_file_once_the_approval_is_taken_back() {
    let sandbox = configured(
        "credential.g = { source = 'static', token = 'guarded', confirm = '1h' }
         env.f.FILE = { credential = 'g', as_file = true }",
    );
    approve(&sandbox, "g", "approved");
    let lender = Lender::start(&sandbox, "f");
    lender.borrow(&sandbox, "cat $FILE").run().success().stdout_is("guarded");
    approve(&sandbox, "g --deny", "denied");
    lender.borrow(&sandbox, "cat $FILE").run().code(125).stdout_is("");
    assert_eq!(sandbox.status("g")["state"], "unstored");
}
