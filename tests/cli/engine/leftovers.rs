//! `revoke` takes nothing from a run, sends no needless request, and leaves nothing behind.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use freshcred_testkit::http::{Request, Response, Server};
use freshcred_testkit::{Terminal, eventually, lab};
use serde_json::json;

use crate::keepalive::exec::{VAULT_SET, WAIT, read_when_written};
use crate::support::*;

/// A credential whose command runs until the file `ready` exists.
const SLOW: &str = "[credential.slow]\nsource = 'command'\ncache_for = '1h'
    command = ['sh', '-c', 'echo yes >~/minting; until [ -e ~/ready ]; do sleep 0.05; done; echo x']\n";

#[test]
fn a_run_that_is_still_obtaining_its_set_is_spared() {
    let Some(vault) = lab::vault() else { return };
    let role = vault.approle(json!({}));
    let sandbox = configured(approle(&role) + SLOW + VAULT_SET + "Z = { credential = 'slow' }");
    let token = sandbox.get("vault");
    let script = format!("echo $VAULT_TOKEN >token; {WAIT}");
    let run = sandbox.cmd("freshcred exec run -- sh -c").arg(script).spawn();
    read_when_written(&sandbox, "minting");
    let revoke = sandbox.cmd("freshcred revoke vault").run();
    sandbox.write("ready", "");
    let given = read_when_written(&sandbox, "token");
    assert!(vault.accepts(&given), "{revoke}");
    assert_eq!(revoke.status.success(), given != token, "{revoke}");
    sandbox.write("go", "");
    run.wait().success();
}

#[test]
fn a_run_that_begins_during_a_revocation_is_spared() {
    let Some(vault) = lab::vault() else { return };
    let role = vault.approle(json!({}));
    let sandbox = configured(approle(&role) + SLOW + VAULT_SET);
    sandbox.get("vault");
    let mint = sandbox.cmd("freshcred get slow").spawn();
    read_when_written(&sandbox, "minting");
    let revoke = sandbox.sh("exec freshcred revoke --all -v 2>log").spawn();
    eventually("it waits for the mint", || {
        fs::read_to_string(sandbox.path("log")).is_ok_and(|log| log.contains("waiting for process"))
    });
    let script = format!("echo $VAULT_TOKEN >token; {WAIT}");
    let run = sandbox.cmd("freshcred exec run -- sh -c").arg(script).spawn();
    let token = read_when_written(&sandbox, "token");
    sandbox.write("ready", "");
    mint.wait().success();
    revoke.wait().code(1);
    assert!(vault.accepts(&token));
    sandbox.write("go", "");
    run.wait().success();
}

#[test]
fn runs_that_end_together_each_revoke_their_own_and_leave_no_file() {
    let Some(vault) = lab::vault() else { return };
    let (role, relay) = (vault.approle(json!({})), Server::http(|request| vault.relay(request)));
    let sandbox = configured(approle(&role).replace(&vault.address, relay.url()) + VAULT_SET);
    let start = |_| {
        sandbox
            .cmd("freshcred exec run --revoke -- sh -c")
            .arg(format!("touch $$.on; {WAIT}"))
            .spawn()
    };
    let runs: Vec<_> = (0..20).map(start).collect();
    eventually("all have started", || sandbox.files("on").len() == 20);
    sandbox.write("go", "");
    for run in runs {
        run.wait().success().stderr_lacks("warning");
    }
    assert_eq!(relay.count("/v1/auth/token/revoke-self"), 20);
    assert_eq!(files_of_scopes(&sandbox), "");
}

#[test]
fn a_finished_scope_leaves_no_file_and_no_unwrapped_secret_id() {
    let Some(vault) = lab::vault() else { return };
    let role = vault.approle(json!({}));
    let mut sandbox =
        configured(approle_without_secret(&role) + "wrapped_secret_id = { env = 'W' }");
    sandbox.set_env("W", role.wrapped_secret_id());
    let has_secret_id = || {
        sandbox
            .files("entry")
            .iter()
            .any(|path| sandbox.read_cached(path)["kept"]["secret_id"].is_string())
    };
    sandbox.get("vault --scope a");
    sandbox.get("vault --scope b");
    sandbox.cmd("freshcred revoke --all --scope a").run().silent().success();
    assert!(has_secret_id(), "the other scope may need to log in again");
    sandbox.cmd("freshcred revoke --all --scope b").run().silent().success();
    assert!(!has_secret_id());
    assert_eq!(files_of_scopes(&sandbox), "");
}

#[test]
fn an_unwrapped_secret_id_stays_for_later_runs_while_its_file_is_unchanged() {
    let Some(vault) = lab::vault() else { return };
    let role = vault.approle(json!({}));
    let own = "wrapped_secret_id = { file = '~/wrapped' }\n";
    let sandbox = configured(approle_without_secret(&role) + own + VAULT_SET);
    sandbox.write("wrapped", role.wrapped_secret_id());
    for command in ["exec run --revoke -- true", "prune", "exec run --revoke -- true"] {
        sandbox.cmd(&format!("freshcred {command}")).run().success();
    }
    sandbox.write("wrapped", "another");
    sandbox.cmd("freshcred prune").run().success();
    sandbox.sh("grep -r secret_id .cache").run().code(1);
}

#[test]
fn a_token_that_its_holder_may_have_renewed_keeps_its_record_through_an_outage() {
    let Some(vault) = lab::vault() else { return };
    let is_down = Arc::new(AtomicBool::new(false));
    let shows_page = Arc::clone(&is_down);
    let gateway = Server::http(move |request| {
        if shows_page.load(Ordering::SeqCst) {
            Response::text(403, "<html>")
        } else {
            vault.relay(request)
        }
    });
    let role = vault.approle(json!({}));
    let sandbox = configured(approle(&role).replace(&vault.address, gateway.url()));
    let token = sandbox.get("vault");
    sandbox.change_cached(&sandbox.files("record")[0], |record| {
        record["expires_at"] = ((freshcred_testkit::unix_now() - 60) * 1000).into();
    });

    is_down.store(true, Ordering::SeqCst);
    for command in ["freshcred revoke --all", "freshcred prune"] {
        sandbox.cmd(command).run().code(1).stderr_has("with no known end");
    }
    is_down.store(false, Ordering::SeqCst);
    sandbox.cmd("freshcred prune").run().success();
    assert!(!vault.accepts(&token));
}

#[test]
fn no_request_is_sent_for_a_token_that_has_surely_expired() {
    let server = Server::http(fake_vault(2));
    let sandbox = configured(fake_login(server.url()));
    sandbox.get("vault");
    let expiry = sandbox.read_cached(&sandbox.files("record")[0])["expires_at"].as_i64();
    eventually("it has expired", || Some(freshcred_testkit::unix_now() * 1000) > expiry);
    sandbox.cmd("freshcred revoke --all").run().silent().success();
    assert_eq!((server.requests().len(), sandbox.files("record").len()), (1, 0));
}

#[test]
fn on_a_terminal_revoke_lists_what_it_has_ended() {
    let Some(vault) = lab::vault() else { return };
    let (role, leases) = (vault.approle(json!({})), vault.leases());
    let sandbox = configured(approle(&role) + &leases.wide_set(1));
    sandbox.get("lease0 --field username");
    sandbox.get("lease0 --field username --refresh");
    let mut terminal = Terminal::run(sandbox.cmd("freshcred revoke --all"));
    terminal.expect("revoked `lease0` (2 credentials)");
    terminal.expect("revoked `vault`");
    assert!(terminal.wait().success());
}

#[test]
fn a_recorded_header_that_the_server_quotes_is_not_printed() {
    let vault = fake_vault(600);
    let server = Server::http(move |request: &Request| match request.path() {
        FAKE_LOGIN => vault(request),
        _ => Response::json(500, json!({ "errors": [request.header("x-gate")] })),
    });
    let sandbox = configured(fake_login(server.url()) + "headers = { X-Gate = { env = 'GATE' } }");
    sandbox.cmd("freshcred get vault").env("GATE", "open-sesame").run().success();
    for command in ["freshcred revoke --all", "freshcred prune"] {
        sandbox.cmd(command).run().code(1).stderr_has("answered 500").stderr_lacks("sesame");
    }
}
