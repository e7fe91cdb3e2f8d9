//! The main jobs from end to end, with only the binaries and a double, so that they run on every
//! system.

use std::fs;
use std::time::Duration;

use freshcred_testkit::http::{Request, Response, Server};
use freshcred_testkit::{Sandbox, eventually};
use serde_json::json;

use crate::support::*;

const REVOKE: &str = "/v1/auth/token/revoke-self";

/// The set `run` gives the login's token to a command. `freshcred get given` prints it back.
const RUN: &str = "
    [env.run]
    GIVEN = { credential = 'vault' }
    FILE = { credential = 'vault', as_file = true }
    [credential.given]
    source = 'static'
    token = { env = 'GIVEN' }
    fields.path = { env = 'FILE' }
    fields.content = { file = '${env:FILE}' }";

fn with_vault(ttl: u64, more: &str) -> (Server, Sandbox) {
    let vault = fake_vault(ttl);
    let server = Server::http(move |request: &Request| match request.path() {
        REVOKE => Response::empty(204),
        _ => vault(request),
    });
    let sandbox = configured(fake_login(server.url()) + more);
    (server, sandbox)
}

fn revoked(server: &Server) -> Vec<String> {
    let requests = server.requests().into_iter().filter(|request| request.path() == REVOKE);
    requests.map(|request| request.header("x-vault-token").expect("a token").to_owned()).collect()
}

#[test]
fn many_processes_cause_one_login() {
    let vault = fake_vault(600);
    let server = Server::http(move |request| vault(request).after(Duration::from_secs(1)));
    let sandbox = configured(fake_login(server.url()));
    for outcome in at_once(16, || sandbox.cmd("freshcred get vault")) {
        assert_eq!(outcome.silent().line(), "token-1");
    }
    assert_eq!(server.count(FAKE_LOGIN), 1);
}

/// A worker that kept its caller's output open would make `get` hang along with the issuer.
#[test]
fn a_worker_finishes_a_refresh_after_its_caller_has_ended() {
    let (vault, gate) = (fake_vault(3600), sandbox());
    let hold = gate.path("hold");
    let server = Server::http(move |request| {
        eventually("the issuer may answer", || !hold.exists());
        vault(request)
    });
    let sandbox = configured(fake_login(server.url()));
    sandbox.get("vault");
    set_life(&sandbox, "vault", -7200, 600);

    let hold = gate.write("hold", "");
    assert_eq!(sandbox.get("vault --timeout 5m"), "token-1");
    eventually("the worker has sent its login", || server.count(FAKE_LOGIN) == 2);
    fs::remove_file(hold).unwrap();
    sandbox.wait_for_state("vault", "fresh");
    assert_eq!((sandbox.get("vault").as_str(), server.count(FAKE_LOGIN)), ("token-2", 2));
}

#[test]
fn revoke_ends_every_token_and_the_next_call_logs_in() {
    let (server, sandbox) = with_vault(600, "");
    sandbox.get("vault");
    sandbox.get("vault --refresh");
    sandbox.cmd("freshcred revoke --all").run().success().silent();
    let mut tokens = revoked(&server);
    tokens.sort();
    assert_eq!(tokens, ["token-1", "token-2"]);
    assert!(sandbox.files("record").is_empty());
    assert_eq!(sandbox.get("vault"), "token-3");
}

#[test]
fn a_command_gets_a_variable_and_a_file_and_the_end_of_its_run_takes_both_away() {
    let (server, sandbox) = with_vault(7200, RUN);
    let run = sandbox.cmd("freshcred exec run --revoke -- freshcred get given --format json").run();
    let given = run.silent().json()["fields"].take();
    assert_eq!([&given["token"], &given["content"]], ["token-1"; 2]);
    assert!(!fs::exists(text(&given["path"])).unwrap());
    assert_eq!(revoked(&server), ["token-1"]);

    sandbox.cmd("freshcred exec run -- freshcred frobnicate").run().code(USAGE);
    sandbox.cmd("freshcred exec run -- no-such-program").run().code(127);
}

#[test]
fn every_helper_serves_the_same_login_in_its_own_protocol() {
    let helpers = "[helpers]
        vault = ['vault']
        terraform.'own.invalid' = 'vault'
        git.'own.invalid' = { username = 'me', password = { credential = 'vault' } }
        docker.'own.invalid' = { username = 'me', password = { credential = 'vault' } }";
    let (server, mut sandbox) = with_vault(600, helpers);
    sandbox.set_env("VAULT_ADDR", server.url());
    let ask = |line, request: &str| sandbox.cmd(line).stdin(request).run();

    assert_eq!(ask("freshcred-kube vault", "").json()["status"]["token"], "token-1");
    ask("freshcred-vault get", "").success().stdout_is("token-1");
    let terraform = ask("terraform-credentials-freshcred get own.invalid", "").json();
    assert_eq!(terraform, json!({ "token": "token-1" }));
    let git = ask("git-credential-freshcred get", "protocol=https\nhost=own.invalid\n");
    git.success().stdout_has("username=me\npassword=token-1\n");
    let docker = ask("docker-credential-freshcred get", "own.invalid").json();
    assert_eq!([&docker["Username"], &docker["Secret"]], ["me", "token-1"]);

    ask("freshcred-vault store", "typed").success();
    ask("freshcred-vault get", "").stdout_is("typed");
    ask("freshcred-vault erase", "").success();
    ask("freshcred-vault get", "").stdout_is("token-1");
    assert_eq!(server.count(FAKE_LOGIN), 1);
}
