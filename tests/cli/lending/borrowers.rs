//! What a borrower gets, who can be one, and what each side leaves.

use freshcred_testkit::http::Server;
use freshcred_testkit::{eventually, lab};
use serde_json::json;

use super::support::*;
use crate::support::*;

#[test]
fn a_borrower_gets_the_fields_in_the_set_and_no_other_field_credential_or_parent() {
    let vault = Server::http(revoking_vault(600));
    let secret = secret("kv/app") + "[env.more]\nSECRET = { template = 'is-${secret.token}' }\n";
    let sandbox = configured(format!("{STATIC}{}{secret}", fake_login(vault.url())));
    let lender = Lender::start(&sandbox, "agent more");
    let script = "echo $TOKEN $SECRET $FRESHCRED_SETS; freshcred get secret; freshcred get staging --format json";
    let json = r#"{"expires_at":null,"fields":{"token":"of-staging"}}"#;
    lender
        .borrow(&sandbox, script)
        .run()
        .success()
        .silent()
        .stdout_is(&format!("of-staging is-from-kv agent more\nfrom-kv\n{json}\n"));

    let refusal = |name: &str| {
        let outcome = lender.borrow(&sandbox, &format!("freshcred get {name}")).run();
        outcome.code(REFUSED).stdout_is("").stderr.replace(name, "NAME")
    };
    assert_eq!([refusal("prod"), refusal("vault")], [refusal("unknown"), refusal("unknown")]);
    lender.borrow(&sandbox, "freshcred get staging --field other").run().code(CONFIG).stdout_is("");
    lender.borrow(&sandbox, "freshcred get secret --refresh").run().code(USAGE);
    lender.borrow(&sandbox, "freshcred exec more -- true").run().code(125).stderr_has("not lent");
    lender.stop(&sandbox).success();
    assert_eq!(vault.count(FAKE_LOGIN), 1);
}

#[test]
fn a_borrower_with_the_lenders_own_config_still_gets_only_the_set() {
    let helpers = "[helpers]\nterraform.'a.test' = 'prod'\nterraform.'b.test' = 'staging'";
    let sandbox = configured(format!("{STATIC}{helpers}"));
    let lender = Lender::start(&sandbox, "agent");
    let borrow = |line: &str| {
        sandbox
            .cmd(&format!("freshcred borrow -- {line}"))
            .env("FRESHCRED_SOCKET", &lender.socket)
            .run()
    };
    borrow("terraform-credentials-freshcred get b.test").success().stdout_has("of-staging");
    for line in
        ["terraform-credentials-freshcred get a.test", "freshcred-kube prod", "freshcred get prod"]
    {
        borrow(line).code(REFUSED).stdout_lacks("of-production").stderr_has("not lent");
    }
}

#[test]
fn what_stands_behind_the_listener_or_the_proxy_is_never_handed_out() {
    let vault = Server::http(revoking_vault(600));
    let set =
        "refreshing = { vault = 'vault', hosts.'a.test'.headers.Key = { credential = 'prod' } }\n";
    let sandbox = configured(format!("{STATIC}{set}{}", fake_login(vault.url())));
    let lender = Lender::start(&sandbox, "agent");
    let script = r#"freshcred get vault; freshcred get prod; env; cat "$(dirname "$SSL_CERT_FILE")"/*
        curl -fsS -H "X-Vault-Token: $VAULT_TOKEN" $VAULT_ADDR/v1/kv/app"#;
    let outcome = lender.borrow(&sandbox, script).run();
    outcome.success().stdout_has("from-kv").stdout_lacks("token-1").stdout_lacks("of-production");
    assert_eq!(outcome.stderr.matches("not lent").count(), 2);
    assert_eq!(vault.requests().last().unwrap().header("x-vault-token"), Some("token-1"));
}

#[test]
fn a_failure_tells_the_lenders_owner_the_cause_and_the_borrower_nothing_of_the_config() {
    let sandbox = configured(
        "credential.c = { source = 'static', token = { file = '~/private-name' } }\nenv.agent.TOKEN = { credential = 'c' }",
    );
    let input = sandbox.write("private-name", "t");
    let lender = Lender::start(&sandbox, "agent");
    std::fs::remove_file(input).unwrap();
    lender
        .borrow(&sandbox, "true")
        .run()
        .code(125)
        .stderr_has("the lender has no valid one")
        .stderr_lacks("private-name");
    lender.stop(&sandbox).stderr_has("private-name");
}

#[test]
fn files_are_private_and_stay_current_and_a_later_borrower_gets_new_variables() {
    let sandbox = configured(
        "env.agent = { FILE = { file = '~/input', as_file = true }, NOW = { file = '~/input' }, unset = ['OLD'] }",
    );
    sandbox.write("input", "first");
    let lender = Lender::start(&sandbox, "agent");
    let script = r#"echo $FILE >path; until [ "$(cat $FILE)" = second ]; do sleep 0.05; done; echo $NOW$OLD"#;
    let borrower = lender.borrow(&sandbox, script).env("OLD", "inherited").spawn();
    let path = wait_for_line(&sandbox, "path");
    assert_eq!(mode(path.as_ref()), 0o600);
    sandbox.write("input", "second");
    borrower.wait().success().stdout_is("first\n");
    lender.borrow(&sandbox, "echo $NOW; exit 7").run().code(7).stdout_is("second\n");
    lender.stop(&sandbox).success();
    assert_nothing_is_left(&sandbox);
}

#[test]
fn a_loan_ends_after_its_time_and_is_revoked_and_the_borrower_says_so() {
    let Some(vault) = lab::vault() else { return };
    let sandbox = configured(
        approle(&vault.approle(json!({}))) + "[env.agent]\nTOKEN = { credential = 'vault' }",
    );
    let lender = Lender::start(&sandbox, "agent --for 5s");
    let script =
        "echo $TOKEN >token; while freshcred get vault >/dev/null; do sleep 0.1; done; sleep 1";
    let borrower = lender.borrow(&sandbox, script).spawn();
    let token = wait_for_line(&sandbox, "token");
    lender.running.wait().success();
    assert!(!vault.accepts(&token));
    borrower.wait().success().stderr_has("warning: the lender has ended");
    assert_nothing_is_left(&sandbox);
}

#[test]
fn if_either_side_is_killed_the_other_says_so_and_nothing_is_left() {
    let Some(vault) = lab::vault() else { return };
    let set = "[env.agent]\nFILE = { credential = 'vault', as_file = true }";
    let sandbox = configured(approle(&vault.approle(json!({}))) + set);
    let lender = Lender::start(&sandbox, "agent --socket ~/lent/socket 2>said");
    let script = "(cat $FILE; echo) >token$1; until [ -e end ]; do sleep 0.05; done";
    let [first, second] =
        ["1", "2"].map(|number| lender.borrow(&sandbox, script).arg(number).spawn());
    let [token, _] = ["token1", "token2"].map(|file| wait_for_line(&sandbox, file));
    first.kill();
    eventually("the lender notices", || {
        wait_for_line(&sandbox, "said").contains("a borrower has left")
    });
    assert!(vault.accepts(&token));

    lender.running.kill();
    // A borrower that is still running does not put the revocation off.
    eventually("the token is revoked", || !vault.accepts(&token));
    sandbox.write("end", "");
    second.wait().success().stderr_has("the lender has ended");
    eventually("the socket and the files are gone", || {
        sandbox.cmd("freshcred prune").run().success();
        sandbox.sh("find ../run lent -type s -o -name 'run-*'").run().stdout.is_empty()
    });
}

#[test]
fn a_socket_is_open_to_other_users_only_below_a_private_folder_and_replaces_no_file() {
    let sandbox = configured(STATIC);
    let lender = Lender::start(&sandbox, "agent");
    let modes = Vec::from_iter(lender.socket.ancestors().take(3).map(mode));
    assert_eq!(modes, [0o666, 0o755, 0o700]);
    let again = sandbox.cmd("freshcred lend agent --socket").arg(&lender.socket).run();
    again.code(125).stderr_has("no other lender");
    lender.borrow(&sandbox, "true").run().success();

    sandbox.sh("chmod 755 ..").run().success();
    assert_eq!(mode(&Lender::start(&sandbox, "agent --socket ../open/socket").socket), 0o600);
    let file = sandbox.write("notes", "mine");
    sandbox.cmd("freshcred lend agent --socket notes").run().code(125);
    assert_eq!(std::fs::read_to_string(file).unwrap(), "mine");
}

#[test]
fn a_missing_lender_is_explained() {
    let sandbox = sandbox();
    sandbox.cmd("freshcred borrow -- true").run().code(125).stderr_has("FRESHCRED_SOCKET");
    sandbox
        .cmd("freshcred borrow --socket none -- true")
        .run()
        .code(125)
        .stderr_has("no lender answers");
}

#[test]
fn status_asks_no_lender_and_logout_says_that_a_loan_has_its_own() {
    let vault = Server::http(revoking_vault(600));
    let set = "on_approval = ['prod']\nrefreshing.vault = 'vault'\n";
    let sandbox = configured(format!("{STATIC}{set}{}", fake_login(vault.url())));
    let lender = Lender::start(&sandbox, "agent");
    sandbox
        .cmd("freshcred status")
        .env("FRESHCRED_SOCKET", &lender.socket)
        .run()
        .success()
        .stdout_lacks("failing");
    sandbox.cmd("freshcred logout vault").run().success().stderr_has("has its own `vault`");
    sandbox.write("empty.toml", "");
    let login = sandbox
        .cmd("freshcred login vault --config empty.toml")
        .env("FRESHCRED_SOCKET", &lender.socket);
    login.run().code(CONFIG).stderr_has("beside the lender");
    lender.stop(&sandbox).success().stderr_lacks("asks for");
}
