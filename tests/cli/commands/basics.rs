//! `get`, `login`, `status` and `forget`, and the exit codes that all programs share.

use freshcred_testkit::http::{Response, Server};
use freshcred_testkit::{lab, unix_now};
use serde_json::json;

use crate::support::*;

#[test]
fn a_usage_error_exits_64_and_never_2() {
    let sandbox = sandbox();
    for line in [
        "freshcred frobnicate",
        "freshcred get",
        "freshcred get app --timeout soon",
        "freshcred forget",
        "freshcred-kube",
        "freshcred-env --no-such-flag",
        "freshcred-vault frobnicate",
        "terraform-credentials-freshcred",
    ] {
        sandbox.cmd(line).run().code(USAGE);
    }
    sandbox.cmd("freshcred --help").run().success().stdout_has("status");
}

#[test]
fn each_kind_of_failure_has_its_exit_code() {
    let sealed = Server::http(|_| Response::json(503, json!({ "errors": ["Vault is sealed"] })));
    let refusing =
        Server::http(|_| Response::json(400, json!({ "errors": ["invalid role or secret ID"] })));
    let own = |settings| format!("[credential.vault]\n{settings}");
    for (config, code, cause) in [
        (fake_login(sealed.url()), UNAVAILABLE, "sealed"),
        (fake_login(refusing.url()), REFUSED, "invalid role or secret ID"),
        (own("source = 'static'\ntoken = { env = 'NOT_SET' }"), CONFIG, "NOT_SET"),
        (own("source = 'static'\ntoken = { file = 'no-such-file' }"), CONFIG, "no-such-file"),
        (own("source = 'command'\ncommand = ['freshcred', 'frobnicate']"), 1, "`freshcred` failed"),
    ] {
        for (program, args) in [("freshcred", "get vault"), ("freshcred-kube", "vault")] {
            let outcome = configured(&config).cmd(&format!("{program} {args}")).run();
            let prefix = format!("{program}: credential `vault`: ");
            outcome.code(code).stdout_is("").stderr_has(&prefix).stderr_has(cause);
        }
    }
}

#[test]
fn a_missing_field_is_an_error_that_lists_the_others() {
    let sandbox = configured("[credential.app]\nsource = 'static'\nfields = { user = 'me' }");
    let outcome = sandbox.cmd("freshcred get app --field password").run();
    outcome.code(CONFIG).stdout_is("").stderr_has("password").stderr_has("user");
}

#[test]
fn status_follows_a_chain_without_the_network() {
    let server = Server::http(fake_vault(600));
    let sandbox = configured(fake_login(server.url()) + &secret("kv/app"));
    assert_eq!(sandbox.status("secret")["state"], "empty");
    assert_eq!(server.connections(), 0);

    sandbox.cmd("freshcred login secret").run().success().stdout_lacks("from-kv");
    let connections = server.connections();
    let (parent, child) = (sandbox.status("vault"), sandbox.status("secret"));
    assert_eq!((text(&parent["source"]), text(&parent["state"])), ("vault-login", "fresh"));
    assert_about(timestamp(&parent["expires_at"]), unix_now() + 600);
    assert_about(parent["expires_in"].as_i64().unwrap(), 600);
    assert_eq!(child["parents"], json!(["vault"]));
    sandbox.cmd("freshcred status").run().success().stdout_has("secret").stdout_has("fresh");
    assert_eq!(server.connections(), connections);
}

#[test]
fn status_shows_the_last_error() {
    let server = Server::http(|_| Response::json(503, json!({ "errors": ["Vault is sealed"] })));
    let sandbox = configured(fake_login(server.url()));
    sandbox.cmd("freshcred get vault").run().code(UNAVAILABLE);
    let status = sandbox.status("vault");
    assert_eq!(status["state"], "failing");
    assert!(text(&status["last_error"]).contains("sealed"), "{status}");
}

#[test]
fn status_shows_what_has_expired() {
    let server = Server::http(fake_vault(3));
    let sandbox = configured(fake_login(server.url()));
    sandbox.get("vault");
    sandbox.wait_for_state("vault", "expired");
}

#[test]
fn forget_stops_serving_a_token_and_leaves_it_alive_and_on_record() {
    let Some(vault) = lab::vault() else { return };
    let sandbox = configured(approle(&vault.approle(json!({}))));
    let first = sandbox.get("vault");
    sandbox.cmd("freshcred forget vault").run().success();
    assert_eq!(sandbox.status("vault")["state"], "empty");
    assert_ne!(sandbox.get("vault"), first);
    assert!(vault.accepts(&first));
    assert_eq!(sandbox.files("record").len(), 2);
}

#[test]
fn forget_covers_every_identity_of_a_name() {
    for forget in ["freshcred forget vault", "freshcred forget --all"] {
        let server = Server::http(fake_vault(600));
        let sandbox = configured(fake_login(server.url()).replace("'role-id'", "{ env = 'ROLE' }"));
        let tokens =
            || ["a", "b"].map(|id| sandbox.cmd("freshcred get vault").env("ROLE", id).run().line());
        assert_eq!(tokens(), ["token-1", "token-2"]);
        sandbox.cmd(forget).run().success();
        assert_eq!(tokens(), ["token-3", "token-4"]);
    }
}
