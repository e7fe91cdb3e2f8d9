//! Obtaining, checking and revoking a token.

use std::fs;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use freshcred_testkit::github_app::{APP_ID, CLIENT_ID, KEY};
use freshcred_testkit::{eventually, programs, unix_now};
use serde_json::json;

use super::{config, revoked, start};
use crate::support::*;

#[test]
fn thirty_two_callers_get_one_narrowed_token() {
    let (github, sandbox) =
        start("owner = 'acme'\nrepositories = ['web']\npermissions = { contents = 'read' }");
    for outcome in at_once(32, || sandbox.cmd("freshcred get app")) {
        assert_eq!(outcome.silent().line(), "ghs_4711_acme-1");
    }
    assert_eq!(github.server.requests().len(), 3, "a look-up, a token and its check");
    let narrowing = json!({ "repositories": ["web"], "permissions": { "contents": "read" } });
    assert_eq!(github.state().tokens[0].narrowing, narrowing);

    let status = sandbox.status("app");
    assert_eq!(status["identity"], "deployer on acme");
    assert_about(timestamp(&status["expires_at"]), unix_now() + 3600);
}

#[test]
fn a_key_works_in_every_form_that_a_variable_gives_it() {
    if !programs::available(&["openssl"]) {
        return;
    }
    let (github, sandbox) = start("");
    let settings = config(&github, "owner = { env = 'OWNER' }")
        .replace("'~/app.pem'", "{ env = 'KEY' }")
        .replace(&format!("'{CLIENT_ID}'"), "{ env = 'ID' }");
    sandbox.config(settings);
    let get = |id: &str, key: &str| {
        let command = sandbox.cmd("freshcred get app --refresh").env("OWNER", "globex");
        command.env("ID", id).env("KEY", key).run()
    };
    let download = sandbox.cmd("openssl rsa -traditional -in app.pem").run().stdout;
    assert!(download.starts_with("-----BEGIN RSA PRIVATE KEY-----"));
    for key in [
        download.clone(),
        download.replace('\n', "\r\n"),
        download.replace('\n', " "),
        download.replace('\n', ""),
        json!(download).to_string(),
        download.replace('\n', "\\n"),
        STANDARD.encode(&download),
        KEY.private_key_pem(),
    ] {
        get(CLIENT_ID, &key).success().stdout_has("ghs_4711_globex-");
    }
    get(&format!("{APP_ID}\n"), &download).success();
    assert_eq!(github.state().tokens.len(), 9);

    get(CLIENT_ID, &download[..200]).code(CONFIG).stderr_has("`private_key`: a PEM block is cut");
    get(CLIENT_ID, "a-client-secret").code(CONFIG).stderr_lacks("a-client-secret");
}

#[test]
fn a_mistake_in_the_settings_is_refused_before_any_request() {
    for (settings, cause) in [
        ("owner = 'acme'\nrepositories = []", "`repositories` is empty"),
        ("owner = 'acme'\npermissions = {}", "`permissions` is empty"),
        ("owner = 'acme'\nrepositories = ['']", "not the name of one repository"),
        ("owner = 'acme'\nrepositories = ['acme/web']", "without its owner"),
        ("owner = 'acme'\npermissions = { contents = 'none' }", "`contents` must be \"read\""),
        ("owner = 'acme/web'", "only the OWNER"),
        ("", "set `owner`"),
    ] {
        let (github, sandbox) = start(settings);
        sandbox.cmd("freshcred get app").run().code(CONFIG).stderr_has(cause);
        assert_eq!(github.server.connections(), 0);
    }
}

#[test]
fn a_revoked_token_is_replaced() {
    let (github, sandbox) = start("owner = 'acme'");
    sandbox.get("app");
    age(&sandbox);
    github.state().tokens[0].is_revoked = true;
    sandbox.cmd("freshcred env app").run().success();
    eventually("there is another token", || sandbox.get("app") == "ghs_4711_acme-2");
    assert_eq!(revoked(&github), [true, false]);
}

#[test]
fn a_401_for_a_new_token_is_no_verdict() {
    let (github, sandbox) = start("owner = 'acme'");
    for command in ["get app", "env app", "revoke app"] {
        github.state().lagging_replies = 1;
        sandbox.cmd(&format!("freshcred {command}")).run().success();
        eventually("the token is presented", || github.state().lagging_replies == 0);
    }
    assert_eq!(github.server.count("/api/v3/installation/repositories"), 4);
    assert_eq!(github.server.count("/api/v3/installation/token"), 2);
    assert_eq!(revoked(&github), [true]);
}

#[test]
fn a_dead_token_counts_as_revoked_once_it_is_old_enough_to_tell() {
    let (github, sandbox) = start("owner = 'acme'");
    sandbox.get("app");
    github.state().tokens[0].is_revoked = true;
    let revoke = || sandbox.cmd("freshcred revoke app --timeout 1s").run();
    revoke().code(1).stderr_has("does not know the new token yet");

    sandbox.change_cached(&sandbox.files("record")[0], |record| {
        *record.pointer_mut("/revocation/details/issued_at").unwrap() =
            rfc3339(unix_now() - 60).into();
    });
    revoke().success();
    assert!(sandbox.files("record").is_empty());
}

#[test]
fn revocation_needs_neither_the_config_nor_the_key() {
    let (github, sandbox) = start("owner = 'acme'");
    sandbox.get("app");
    sandbox.config("");
    fs::remove_file(sandbox.path("app.pem")).unwrap();
    sandbox.cmd("freshcred revoke --all").run().success();
    assert_eq!(revoked(&github), [true]);
}

#[test]
fn doctor_reaches_github_without_a_credential() {
    let (github, sandbox) = start("");
    github.state().skew = 600;
    let outcome = sandbox.cmd("freshcred doctor --online").run();
    outcome
        .stdout_has(&format!("{} answers", github.address()))
        .stdout_has("ahead of this machine");
    let requests = github.server.requests();
    assert_eq!((requests.len(), requests[0].header("authorization")), (1, None));
}
