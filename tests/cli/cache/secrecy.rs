//! A marker is planted in every kind of secret, and must show up on stdout alone.

use std::fs;

use freshcred_testkit::http::{Response, Server};
use freshcred_testkit::{Sandbox, lab};
use serde_json::json;

use crate::support::*;

const MARKER: &str = "MARKER-7f3a9c";

/// Runs each line with and without logging, and then each form of `status`.
#[track_caller]
fn assert_kept(sandbox: &Sandbox, lines: &[&str], secrets: &[&str]) {
    for line in lines {
        for flag in ["-v", ""] {
            let outcome = sandbox.cmd(&format!("{line} {flag}")).run();
            for secret in secrets {
                outcome.stderr_lacks(secret);
            }
        }
    }
    for line in ["freshcred status", "freshcred status --json -v"] {
        let outcome = sandbox.cmd(line).run();
        for secret in secrets {
            outcome.stdout_lacks(secret).stderr_lacks(secret);
        }
    }
}

#[test]
fn a_working_chain_logs_no_secret() {
    let Some(vault) = lab::vault() else { return };
    let (role, path) = (vault.approle(json!({})), vault.kv2(json!({ "token": MARKER })));
    let mut sandbox = configured(
        approle(&role)
            + &secret(&path)
            + "[env.job]
               A = { credential = 'secret' }
               B = { credential = 'vault' }
               [helpers]
               vault = ['vault']",
    );
    sandbox.use_vault(vault);
    let lines = [
        "freshcred get secret",
        "freshcred get vault --refresh",
        "freshcred login secret",
        "freshcred-kube secret",
        "freshcred-env job",
        "freshcred-vault get",
    ];
    // Every Vault token starts with `hvs.`.
    assert_kept(&sandbox, &lines, &[MARKER, &role.secret_id, "hvs."]);
    assert_eq!(sandbox.get("secret"), MARKER);
}

#[test]
fn a_refusal_or_a_bad_reply_repeats_no_secret() {
    let replies = [
        Response::json(400, json!({ "errors": [format!("invalid secret ID {MARKER}")] })),
        Response::json(
            200,
            json!({ "auth": { "client_token": MARKER, "lease_duration": MARKER } }),
        ),
        Response::text(200, format!("{{\"auth\":{{\"client_token\":\"{MARKER}")),
    ];
    for response in replies {
        let server = Server::http(move |_| response.clone());
        let sandbox = configured(fake_login(server.url()).replace("secret-id", MARKER));
        assert_kept(&sandbox, &["freshcred get vault"], &[MARKER]);
        assert!(server.count(FAKE_LOGIN) > 0);
    }
}

#[test]
fn a_config_error_does_not_quote_a_secret() {
    for line in ["token = 'MARKER", "token = MARKER", "tokn = 'MARKER'", "token = ['MARKER']"] {
        let line = line.replace("MARKER", MARKER);
        let sandbox = configured(format!("[credential.app]\nsource = 'static'\n{line}\n"));
        sandbox.cmd("freshcred get app").run().code(CONFIG);
        assert_kept(&sandbox, &["freshcred get app"], &[MARKER]);
    }
}

#[test]
fn a_failing_commands_output_and_arguments_are_not_repeated() {
    let sandbox = configured(format!(
        "[credential.app]\nsource = 'command'\ncommand = ['issuer', '--password={MARKER}']"
    ));
    let issuer = sandbox.script("issuer", &format!("echo {MARKER}; exit 3"));
    assert_kept(&sandbox, &["freshcred get app"], &[MARKER]);
    assert!(issuer.runs() > 0);
}

#[test]
fn a_command_value_is_run_only_when_needed_and_never_stored() {
    let server = Server::http(fake_vault(600));
    let sandbox =
        configured(fake_login(server.url()).replace("'secret-id'", "{ command = ['pass'] }"));
    let pass = sandbox.script("pass", &format!("echo {MARKER}"));
    assert_kept(&sandbox, &["freshcred get vault"], &[MARKER]);
    assert_eq!(server.requests()[0].json()["secret_id"], MARKER);
    assert_eq!(pass.runs(), 1);
    for file in ["entry", "record"].into_iter().flat_map(|kind| sandbox.files(kind)) {
        assert!(!sandbox.read_cached(&file).to_string().contains(MARKER), "{}", file.display());
    }
}

#[test]
#[cfg(target_os = "linux")] // for /proc
fn no_child_has_a_secret_in_its_arguments() {
    let server = Server::http(fake_vault(10));
    let mut sandbox = configured(
        fake_login(server.url())
            .replace("'role-id'", "{ command = ['spy'] }")
            .replace("'secret-id'", "{ env = 'SECRET_ID' }")
            + HALF_WAY,
    );
    sandbox.set_env("SECRET_ID", MARKER);
    // Its parent is first the caller, and at the refresh point the detached worker.
    let spy = sandbox.script("spy", "cat /proc/$$/cmdline /proc/$PPID/cmdline >>~/seen; echo id");
    sandbox.get("vault");
    freshcred_testkit::eventually("it is refreshed", || sandbox.get("vault") != "token-1");

    assert_eq!(spy.runs(), 2);
    let seen = fs::read_to_string(sandbox.path("seen")).unwrap();
    assert!(seen.contains("freshcred"), "{seen:?}");
    assert!(!seen.contains(MARKER) && !seen.contains("token-1"), "{seen:?}");
}

#[test]
fn a_secret_that_real_vault_quotes_with_escapes_is_removed() {
    let Some(vault) = lab::vault() else { return };
    let root = login(vault, "token") + &format!("token = '{}'\n", vault.root_token);
    let sandbox =
        configured(root + &secret("auth/token/create") + "data = { ttl = { env = 'VALUE' } }");
    let get = sandbox.cmd("freshcred get secret").env("VALUE", format!("a \"b\"\n<{MARKER}>"));
    get.run().stderr_has("[secret]").stderr_lacks(MARKER);
    assert!(!is_on_disk(&sandbox, MARKER));
}

#[test]
#[cfg(target_os = "linux")]
fn a_fatal_signal_dumps_no_core_but_a_runs_command_still_may() {
    use std::os::unix::process::ExitStatusExt as _;

    let sandbox =
        configured("[credential.a]\nsource = 'command'\ncommand = ['quit']\n[env.e]\nA = 'a'");
    sandbox.script("quit", "kill -ABRT $PPID");
    let dumps = |line: &str| {
        sandbox.sh(&format!("ulimit -c unlimited; exec {line}")).run().status.core_dumped()
    };
    if !dumps("sh -c 'kill -ABRT $$'") {
        return freshcred_testkit::programs::not_run("core dumps");
    }
    assert!(!dumps("freshcred get a"));
    sandbox
        .sh("ulimit -c unlimited; freshcred exec e -- sh -c 'ulimit -c'")
        .run()
        .stdout_is("unlimited\n");
}
