//! A lender trusts nothing that comes over its socket.

use std::io::{Read as _, Write as _};
use std::os::unix::net::UnixStream;

use freshcred_testkit::http::Server;
use serde_json::{Value, json};

use super::support::*;
use crate::support::*;

fn exchange(lender: &Lender, request: &str) -> Value {
    let mut stream = UnixStream::connect(&lender.socket).expect("the lender listens");
    // The lender may answer before it has read all.
    let _ = stream.write_all(request.as_bytes());
    let mut reply = Vec::new();
    let _ = stream.read_to_end(&mut reply);
    serde_json::from_slice(&reply).expect("JSON")
}

fn question(name: &str) -> Value {
    let demand = json!({
        "min_ttl": { "secs": 0, "nanos": 0 }, "verify": true, "recheck": true, "force": "Retry",
        "new_login": true, "is_for_parent": true,
    });
    json!({ "name": name, "demand": demand, "parameters": { "repository": "other" }, "caller": null, "server": null })
}

#[test]
fn no_field_of_a_question_chooses_another_scope_or_causes_a_request() {
    let vault = Server::http(revoking_vault(600));
    let sandbox = configured(format!(
        "{STATIC}OWN = {{ credential = 'vault' }}\n{}",
        fake_login(vault.url())
    ));
    assert_eq!(sandbox.get("vault"), "token-1");
    let lender = Lender::start(&sandbox, "agent");
    let before = vault.requests().len();
    let withheld =
        json!({ "variables": ["HOME"], "scope": "default", "other_inputs": "0".repeat(32) });
    let ask = |name: &str| {
        let mut question = question(name);
        question["withheld"] = withheld.clone();
        exchange(&lender, &format!("freshcred-run 1\n{question}\n"))
    };
    assert_eq!(ask("vault")["Ok"]["fields"], json!({ "token": "token-2" }));
    assert_eq!(ask("prod")["Err"]["kind"], "refused");
    assert_eq!(vault.requests().len(), before);
}

#[test]
fn another_version_an_oversized_request_and_nonsense_each_get_a_message() {
    let sandbox = configured(STATIC);
    let lender = Lender::start(&sandbox, "agent");
    for (request, cause) in [
        ("freshcred-borrow 9.9.9\n{}\n".to_owned(), "another version of freshcred, 0."),
        ("GET / HTTP/1.1\r\n\r\n".to_owned(), "another version"),
        ("freshcred-run 1\n{\n".to_owned(), "cannot read the request"),
        (format!("freshcred-run 1\n{}\n", question(&"x".repeat(2 << 20))), "limit of 1 MiB"),
    ] {
        assert!(text(&exchange(&lender, &request)["Err"]["message"]).contains(cause), "{cause}");
    }
    lender.borrow(&sandbox, "echo $TOKEN").run().stdout_is("of-staging\n");
}

#[test]
fn a_flood_of_names_cannot_fill_the_history_or_reach_the_terminal() {
    let sandbox = configured(STATIC);
    let lender = Lender::start(&sandbox, "agent");
    for number in 0..300 {
        let name = format!("\x1b[2J{number}{}", "x".repeat(5000));
        exchange(&lender, &format!("freshcred-run 1\n{}\n", question(&name)));
    }
    let history = sandbox.cmd("freshcred history").run();
    assert_eq!(history.stdout_lacks("\x1b").stdout.matches("not-lent").count(), 100);
    assert!(history.stdout.len() < 40_000);
}

#[test]
fn doctor_asks_a_borrower_for_no_config() {
    let sandbox = configured(
        "credential.k = { source = 'static', token = 't', kube.server = 'https://127.0.0.1:1' }\nenv.run.refreshing.kube = 'k'",
    );
    let lender = Lender::start(&sandbox, "run");
    let script = "unset FRESHCRED_CONFIG; mkdir other; HOME=$PWD/other freshcred doctor";
    let doctor = lender.borrow(&sandbox, script).run();
    doctor
        .success()
        .stdout_has("come from a lender")
        .stdout_lacks("warning")
        .stdout_lacks("freshcred init");
}

#[test]
fn the_socket_of_a_plain_run_lends_nothing() {
    let sandbox = configured(
        "credential.k = { source = 'static', token = 't', kube.server = 'https://127.0.0.1:1' }\nenv.run.refreshing.kube = 'k'",
    );
    let script = r#"freshcred borrow --socket "$(dirname "$KUBECONFIG")/socket" -- true"#;
    sandbox
        .cmd("freshcred exec run -- sh -c")
        .arg(script)
        .run()
        .code(125)
        .stderr_has("lends nothing");
}
