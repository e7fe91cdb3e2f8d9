//! `on_approval`: a borrower gets a credential only after a person outside has agreed.

use freshcred_testkit::lab::{self, AppRole};
use freshcred_testkit::{Sandbox, Terminal, eventually};
use serde_json::json;

use super::support::*;
use crate::support::*;

/// `settings` go into the table of `vault`, which is under `on_approval`.
fn with_vault(role: &AppRole<'_>, settings: &str) -> Option<Sandbox> {
    confinable(format!("{STATIC}on_approval = ['vault']\n{}{settings}", approle(role)))
}

#[test]
fn nothing_is_obtained_before_the_approval_and_all_is_revoked_when_its_time_is_over() {
    let Some(vault) = lab::vault() else { return };
    let role = vault.approle(json!({}));
    let Some(sandbox) = with_vault(&role, "confirm = '6s'") else { return };
    let script = "for n in 1 2 3; do freshcred get vault --timeout 90s >token$n & done; wait
        until [ -e go ]; do sleep 0.05; done; freshcred get vault --timeout 1s";
    let run = confined(&sandbox, script).spawn();
    assert!(wait_for_requests(&sandbox, 1).contains("with agent) asks for `vault`, for 6s"));
    sandbox.cmd("freshcred approve vault").without_terminal().run().code(REFUSED);
    assert_eq!(role.logins(), 0);

    let mut terminal = Terminal::run(sandbox.cmd("freshcred approve vault"));
    terminal.expect("Allow it? [y/N]");
    terminal.type_keys("y\n");
    let tokens =
        ["1", "2", "3"].map(|number| wait_for_line(&sandbox, &format!("project/token{number}")));
    assert!(tokens.iter().all(|token| *token == tokens[0]) && vault.accepts(&tokens[0]));
    // It was not the person's own programs that asked.
    sandbox.cmd("freshcred get vault").without_terminal().run().code(REFUSED);
    eventually("it is revoked", || !vault.accepts(&tokens[0]));
    sandbox.write("project/go", "");
    run.wait()
        .code(REFUSED)
        .stderr_has("run `freshcred approve vault` in another terminal")
        .stderr_has("nobody has approved it");
    assert_eq!(role.logins(), 1);
    assert_eq!(
        lending_events(&sandbox).0,
        ["loan staging", "approval vault", "loan vault", "refusal vault unanswered"]
    );
}

#[test]
fn exec_gives_an_approved_credential_to_its_clients_and_the_runs_end_revokes_it() {
    let Some((vault, cluster)) = lab::cluster() else { return };
    let role = vault.approle(json!({}));
    let kube = format!(
        "kube = {{ server = '{}', ca_file = '{}' }}\n",
        cluster.address,
        cluster.ca_file.display()
    );
    let config = format!(
        "{STATIC}on_approval = ['vault', 'cert', 'prod']\n{}{}{}{kube}",
        reading(&["kubectl"]),
        approle(&role),
        certificate(&vault.pki_role().name)
    );
    let Some(sandbox) = confinable(config) else { return };
    let script = r#"set -e; export FRESHCRED_TIMEOUT=90s
        tunnel() { curl -sk -o /dev/null -w '%{http_connect}\n' --noproxy '' "$2" || true; }; tunnel "$@"
        freshcred exec cert -- "$1" get configmaps >/dev/null; tunnel "$@"
        freshcred exec prod -- sh -c 'echo $token $TOKEN'
        freshcred exec vault -- sh -c 'curl -fsS -H "X-Vault-Token: $VAULT_TOKEN" $VAULT_ADDR/v1/auth/token/lookup-self' >own"#;
    let run =
        confined(&sandbox, script).arg(sandbox.program("kubectl")).arg(&cluster.address).spawn();
    for name in ["cert", "prod", "vault"] {
        eventually("it asks", || {
            wait_for_requests(&sandbox, 1).contains(&format!("`{name}`, for 15m"))
        });
        approve(&sandbox, name, "is approved for `sh` in ");
    }
    run.wait().success().stdout_is("403\n200\nof-production of-staging\n");
    let own: serde_json::Value =
        serde_json::from_str(&wait_for_line(&sandbox, "project/own")).unwrap();
    assert!(!accessors(vault).contains(&text(&own["data"]["accessor"]).to_owned()));
    assert_nothing_is_left(&sandbox);
}

#[test]
fn a_no_refuses_at_once_and_takes_an_earlier_yes_back() {
    let Some(vault) = lab::vault() else { return };
    let role = vault.approle(json!({}));
    let Some(sandbox) = with_vault(&role, "") else { return };
    let script = "freshcred get vault --timeout 90s || freshcred get vault --timeout 90s";
    let run = confined(&sandbox, script).spawn();
    wait_for_requests(&sandbox, 1);
    approve(&sandbox, "vault --deny", "is denied to");
    assert_eq!(run.wait().code(REFUSED).stderr.matches("has denied the request").count(), 2);
    assert_eq!(role.logins(), 0);

    let _run = confined(&sandbox, "freshcred get vault --timeout 90s >token; sleep 100").spawn();
    wait_for_requests(&sandbox, 1);
    approve(&sandbox, "vault", "is approved");
    let token = wait_for_line(&sandbox, "project/token");
    approve(&sandbox, "vault --deny", "is denied to");
    eventually("it is revoked", || !vault.accepts(&token));
}

#[test]
fn a_borrower_cannot_approve_and_no_approval_counts_for_another_asker() {
    let config = format!(
        "{STATIC}on_approval = ['guarded']\n[credential.guarded]\nsource = 'static'\ntoken = 'of-guarded'\nconfirm = '1h'"
    );
    let Some(sandbox) = confinable(config) else { return };
    // With no request, it may have been meant for a borrower that has given up.
    let mut terminal = Terminal::run(sandbox.cmd("freshcred approve guarded"));
    terminal.expect("and no borrower, to use `guarded`? [y/N]");
    terminal.type_keys("y\n");
    terminal.expect("is approved for your own programs");
    let script = "freshcred get guarded --timeout 3s & sleep 1; freshcred approve guarded
        FRESHCRED_SOCKET= freshcred approve guarded; wait $!";
    let mut terminal = Terminal::run(confined(&sandbox, script));
    terminal.expect("a borrower cannot approve");
    assert_eq!(terminal.wait().code(), Some(REFUSED));
    wait_for_requests(&sandbox, 0);

    let runs = [(); 2].map(|()| confined(&sandbox, "freshcred get guarded --timeout 90s").spawn());
    wait_for_requests(&sandbox, 2);
    let mut terminal = Terminal::run(sandbox.cmd("freshcred approve guarded"));
    let seen = terminal.expect_after(0, "[y/N]");
    terminal.type_keys("\n");
    terminal.expect_after(seen, "[y/N]");
    terminal.type_keys("y\n");
    let mut outputs = runs.map(|run| run.wait().stdout);
    outputs.sort();
    assert_eq!(outputs, ["", "of-guarded\n"]);
}

#[test]
fn a_request_ends_with_its_asker_and_with_a_killed_run() {
    let sandbox = configured(format!("{STATIC}on_approval = ['prod']"));
    let lender = Lender::start(&sandbox, "agent");
    let ask = || {
        sandbox
            .cmd("freshcred get prod --timeout 1h")
            .env("FRESHCRED_SOCKET", &lender.socket)
            .spawn()
    };
    let asker = ask();
    wait_for_requests(&sandbox, 1);
    asker.kill();
    wait_for_requests(&sandbox, 0);
    let mut late = Terminal::run(sandbox.cmd("freshcred approve prod"));
    late.expect("no borrower is waiting");
    assert!(!late.wait().success());

    let asker = ask();
    wait_for_requests(&sandbox, 1);
    lender.running.kill();
    asker.wait().code(CONFIG).stderr_has("no lender answers");
    wait_for_requests(&sandbox, 0);
    eventually("prune leaves nothing", || {
        sandbox.cmd("freshcred prune").run().success();
        sandbox.files("entry").is_empty() && sandbox.files("lock").is_empty()
    });
    assert_nothing_is_left(&sandbox);
}

#[test]
fn a_run_revokes_what_was_approved_before_it_is_suspended() {
    let Some(vault) = lab::vault() else { return };
    let Some(sandbox) = with_vault(&vault.approle(json!({})), "") else { return };
    sandbox.write(".bashrc", "PS1='[outer] '");
    let mut terminal = Terminal::run(in_project(&sandbox, "bash -i").env("TERM", "dumb"));
    let mut seen = terminal.expect_after(0, "[outer] ");
    // The terminal stops a job in the background that reads from it.
    for (file, stop, ending) in
        [("first", "kill -TSTP 0", ""), ("second", "read line", "& wait $!")]
    {
        let script = format!("freshcred get vault --timeout 90s >{file}; {stop}");
        terminal
            .type_keys(&format!("freshcred exec agent --confine -- sh -c '{script}' {ending}\n"));
        wait_for_requests(&sandbox, 1);
        approve(&sandbox, "vault", "is approved");
        seen = terminal.expect_after(seen, "Stopped");
        assert!(!vault.accepts(&wait_for_line(&sandbox, &format!("project/{file}"))), "{stop}");
        terminal.type_keys("fg\n");
        seen = terminal.expect_after(seen, "sh -c");
        terminal.type_keys("\n");
        seen = terminal.expect_after(seen, "revoked: vault");
    }
}
