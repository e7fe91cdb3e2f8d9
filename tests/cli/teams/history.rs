//! `freshcred history` tells what happened, in order, and holds no secret.

use std::fs;
use std::io::Write as _;
use std::os::unix::fs::PermissionsExt as _;

use freshcred_testkit::http::{Response, Server};
use freshcred_testkit::rancher::{Rancher, Token};
use freshcred_testkit::{Sandbox, eventually, lab};
use serde_json::{Value, json};

use crate::keepalive::file_support::{pair_set, watch};
use crate::sources::rancher::{API_TOKEN, PROD, with_token};
use crate::support::*;

const FILE: &str = ".cache/freshcred/v1/@history";
const MARKER: &str = "MARKER-51c0de";

/// A credential that is minted for every call.
const UNCACHED: &str = "[credential.app]\nsource = 'command'\ncommand = ['echo', 'a-token']\n";

fn events(sandbox: &Sandbox, arguments: &str) -> Vec<Value> {
    let outcome = sandbox.cmd(&format!("freshcred history --json {arguments}")).run();
    outcome.success().stdout.lines().map(|line| serde_json::from_str(line).expect("JSON")).collect()
}

/// Each event as `EVENT NAME`, and for a failure also its action and kind.
fn summary(sandbox: &Sandbox, arguments: &str) -> Vec<String> {
    let words = |event: &Value| {
        let parts =
            [&event["event"], &event["name"], &event["cause"]["action"], &event["cause"]["kind"]];
        parts.iter().filter_map(|part| part.as_str()).collect::<Vec<_>>().join(" ")
    };
    events(sandbox, arguments).iter().map(words).collect()
}

fn append(sandbox: &Sandbox, bytes: &[u8]) {
    let mut file = fs::File::options().append(true).open(sandbox.path(FILE)).expect("the history");
    file.write_all(bytes).expect("room on the disk");
}

#[track_caller]
fn assert_absent(sandbox: &Sandbox, secrets: &[&str]) {
    let all =
        sandbox.sh(&format!("cat {FILE} && freshcred history && freshcred history --json")).run();
    for secret in secrets {
        all.success().stdout_lacks(secret);
    }
}

#[test]
fn an_outage_a_refusal_and_a_revocation_are_told_in_order_with_no_secret() {
    let Some(vault) = lab::private_vault() else { return };
    let (role, leases) = (vault.approle(json!({})), vault.leases());
    let mut sandbox = configured(
        approle_without_secret(&role)
            + "secret_id = { env = 'SECRET_ID' }\n"
            + &secret(&leases.path)
            + "[env.job]\nPASSWORD = { credential = 'secret', field = 'password' }",
    );
    sandbox.set_env("SECRET_ID", &role.secret_id);

    vault.seal();
    sandbox.cmd("freshcred get vault").run().code(UNAVAILABLE);
    vault.unseal();
    sandbox.cmd("freshcred get vault --refresh").env("SECRET_ID", MARKER).run().code(REFUSED);
    let token = sandbox.get("vault --refresh");
    let password = sandbox.get("secret --field password");
    let accessor = vault.lookup(&token).unwrap()["accessor"].clone();
    sandbox.cmd("freshcred exec job -- true").run().success();
    vault.seal();
    assert!(!sandbox.cmd("freshcred logout vault").run().status.success());
    vault.unseal();
    sandbox.cmd("freshcred prune").run().success();
    assert!(!vault.accepts(&token) && leases.users().is_empty());

    let expected = [
        "failure vault obtain unavailable",
        "failure vault obtain refused",
        "mint vault",
        "mint secret",
        "renewal vault",
        "renewal secret",
        "failure secret revoke unavailable",
        "failure vault revoke unavailable",
        "revocation secret",
        "revocation vault",
    ];
    assert_eq!(summary(&sandbox, ""), expected);
    let all = events(&sandbox, "");
    assert_eq!(
        (&all[0]["cause"]["status"], &all[1]["cause"]["status"]),
        (&json!(503), &json!(400))
    );
    for event in &all[2..] {
        let handle = if event["name"] == "vault" { &accessor } else { &all[3]["handle"] };
        assert_eq!(text(&event["handle"]), handle);
        assert_eq!(text(&event["identity"]), all[2]["identity"]);
    }
    assert!(text(&all[3]["handle"]).starts_with(&leases.path));
    assert_absent(&sandbox, &[MARKER, &role.secret_id, &token, &password]);
    let table = sandbox.cmd("freshcred history").run();
    table.silent().stdout_has("obtain: refused (HTTP 400)").stdout_has(text(&accessor));
}

#[test]
fn each_mint_is_found_in_an_audit_log_with_the_default_hashing() {
    let Some(vault) = lab::private_vault() else { return };
    let (role, leases) = (vault.approle(json!({})), vault.leases());
    let pki = vault.pki_role();
    let sandbox = configured(approle(&role) + &secret(&leases.path) + &certificate(&pki.name));
    let log = sandbox.path("audit.log");
    vault.write("sys/audit/hashed", json!({ "type": "file", "options": { "file_path": log } }));
    sandbox.get("secret --field username");
    let serial = sandbox.get("cert --field serial_number");

    let log = fs::read_to_string(log).unwrap();
    let entries: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let response_to = |event: &Value| {
        let id = text(&event["request_id"]);
        entries.iter().find(|own| own["type"] == "response" && own["request"]["id"] == id).unwrap()
    };
    let hash = |event: &Value| {
        vault.write("sys/audit-hash/hashed", json!({ "input": event["handle"] }))["data"]["hash"]
            .clone()
    };
    let [login, lease, cert] = &events(&sandbox, "")[..] else { panic!("expected three mints") };
    assert!(!log.contains(text(&login["handle"])));
    assert_eq!(response_to(login)["response"]["auth"]["accessor"], hash(login));
    assert_eq!(response_to(lease)["auth"]["accessor"], hash(login));
    assert_eq!(response_to(lease)["response"]["secret"]["lease_id"], lease["handle"]);
    assert_eq!(response_to(cert)["response"]["data"]["serial_number"], hash(cert));
    assert_eq!(cert["handle"], serial);
}

#[test]
fn a_token_that_was_revoked_elsewhere_is_told_with_its_replacement() {
    let Some(vault) = lab::vault() else { return };
    let (role, path) = (vault.approle(json!({})), vault.kv1(json!({ "token": MARKER })));
    let sandbox = configured(approle(&role) + &secret(&path));
    vault.revoke(&sandbox.get("vault"));
    sandbox.get("secret");
    let expected = ["mint vault", "failure vault use rejected", "mint vault", "mint secret"];
    assert_eq!(summary(&sandbox, ""), expected);
    let all = events(&sandbox, "");
    assert_eq!(all[1]["cause"]["parent"], Value::Null);
    assert!(all[0]["handle"] == all[1]["handle"] && all[1]["handle"] != all[2]["handle"]);
    assert_absent(&sandbox, &[MARKER]);
}

#[test]
fn a_runs_renewals_and_revocation_are_in_its_own_scope() {
    let Some(vault) = lab::vault() else { return };
    let role = vault.approle(json!({ "token_ttl": "6s" }));
    let sandbox = configured(approle(&role) + HALF_WAY + "[env.job]\nT = { credential = 'vault' }");
    sandbox.script("job", "until freshcred history | grep -q renewal; do sleep 0.2; done");
    sandbox.cmd("freshcred exec job --revoke -- job").run().success();
    let mut told = summary(&sandbox, "");
    told.dedup();
    assert_eq!(told, ["mint vault", "renewal vault", "revocation vault"]);
    assert!(events(&sandbox, "").iter().all(|event| text(&event["scope"]).starts_with("exec-")));
}

#[test]
fn a_watchers_certificate_is_recorded_by_its_serial() {
    let Some(vault) = lab::vault() else { return };
    let (role, pki) = (vault.approle(json!({})), vault.pki_role());
    let sandbox = configured(approle(&role) + &certificate(&pki.name) + &pair_set("cert"));
    let _watcher = watch(&sandbox);
    eventually("it is minted", || summary(&sandbox, "cert") == ["mint cert"]);
    assert_eq!(events(&sandbox, "cert")[0]["handle"], sandbox.get("cert --field serial_number"));
    assert_absent(&sandbox, &["PRIVATE KEY"]);
}

#[test]
fn a_rancher_token_is_recorded_by_its_name_alone() {
    let rancher = Rancher::start();
    let sandbox = configured(with_token(&rancher, Token::named(API_TOKEN)) + PROD);
    let token = sandbox.get("prod");
    sandbox.cmd("freshcred revoke prod").run().success();
    let (name, key) = token.split_once(':').unwrap();
    assert_eq!(summary(&sandbox, ""), ["mint prod", "revocation prod"]);
    assert!(events(&sandbox, "").iter().all(|event| event["handle"] == name));
    assert_absent(&sandbox, &[key]);
}

#[test]
fn hits_and_replayed_failures_add_nothing() {
    let server = Server::http(fake_vault(3600));
    let sandbox = configured(fake_login(server.url()));
    for outcome in at_once(8, || sandbox.cmd("freshcred get vault")) {
        outcome.success();
    }
    sandbox.get("vault");
    assert_eq!(summary(&sandbox, ""), ["mint vault"]);

    let server = Server::http(|_| Response::json(400, json!({ "errors": ["invalid secret ID"] })));
    let sandbox = configured(fake_login(server.url()) + &secret("kv/app"));
    for arguments in ["secret", "secret", "vault", "vault --scope other", "secret --scope third"] {
        sandbox.cmd(&format!("freshcred get {arguments}")).run().code(REFUSED);
    }
    assert_eq!(server.requests().len(), 1);
    let expected = ["failure vault obtain refused", "failure secret obtain refused"];
    assert_eq!(summary(&sandbox, ""), expected);
    assert_eq!(events(&sandbox, "secret")[0]["cause"]["parent"], "vault");
}

#[test]
#[cfg(target_os = "linux")] // elsewhere a script's process has its shell's name
fn a_worker_names_the_program_that_started_it_and_no_argument() {
    let server = Server::http(fake_vault(6));
    let sandbox = configured(fake_login(server.url()) + HALF_WAY);
    sandbox.script("deploy", "freshcred-kube vault; true");
    eventually("it is refreshed", || {
        sandbox.cmd("deploy").arg(MARKER).run().stdout.contains("token-2")
    });
    let all = events(&sandbox, "");
    assert_eq!(all.len(), server.count(FAKE_LOGIN));
    for event in all {
        assert_eq!((text(&event["program"]), text(&event["via"])), ("deploy", "freshcred-kube"));
    }
    assert_absent(&sandbox, &[MARKER]);
}

#[test]
fn a_stored_login_has_no_failure_before_it_is_stored_and_a_pattern_finds_it_once() {
    let server = Server::http(fake_vault(600));
    let mut sandbox = configured(format!(
        "helpers.vault = ['vault']
         credential.vault = {{ source = 'vault-login', address = '{}', method = 'stored' }}",
        server.url()
    ));
    sandbox.set_env("VAULT_ADDR", server.url());
    sandbox.cmd("freshcred-vault get").run().success().stdout_is("");
    sandbox.cmd("freshcred-vault store").stdin("a-token").run().success();
    let found = events(&sandbox, "vau*");
    assert_eq!(Vec::from_iter(found.iter().map(|event| text(&event["event"]))), ["import"]);
    let status = sandbox.cmd("freshcred status * --json").run().json();
    assert_eq!(status["credentials"].as_array().unwrap().len(), 1);
}

#[test]
fn a_secret_that_an_error_quotes_from_a_form_is_hidden() {
    let server = Server::http(|_| Response::json(400, json!({ "errors": ["got a%2Bb%2Fc+d%3D"] })));
    let sandbox = configured(fake_login(server.url()).replace("secret-id", "a+b/c d="));
    sandbox.cmd("freshcred get vault").run().code(REFUSED).stderr_has("got [secret]");
}

#[test]
fn an_issuers_text_brings_in_no_secret_and_no_escape() {
    let encoded = MARKER.replace('-', "%2D");
    let quoted = json!({ "errors": [format!("bad {encoded}")] });
    let server = Server::http(move |_| Response::json(400, quoted.clone()));
    let sandbox = configured(fake_login(server.url()).replace("secret-id", MARKER));
    sandbox.cmd("freshcred get vault").run().code(REFUSED).stderr_has("bad [secret]");
    assert_absent(&sandbox, &[&encoded]);

    let server = Server::http(|_| {
        let auth = json!({
            "client_token": MARKER, "accessor": format!("of-{MARKER}"), "lease_duration": 600,
            "metadata": { "username": "eve\x1b[2J\n\u{9b}\u{202e}" },
        });
        Response::json(200, json!({ "auth": auth, "request_id": "x".repeat(100_000) }))
    });
    let sandbox = configured(fake_login(server.url()));
    sandbox.get("vault");
    assert_absent(&sandbox, &[MARKER, "\x1b", "xxxx"]);
    for line in ["freshcred history", "freshcred history --json"] {
        sandbox.cmd(line).run().stdout_has("eve").stdout_lacks("\u{9b}").stdout_lacks("\u{202e}");
    }
}

#[test]
fn names_times_and_scopes_select_events_even_with_no_config() {
    let names = ["prod-eu", "prod-us", "test"];
    let sandbox = configured(names.map(|name| UNCACHED.replace("app", name)).concat());
    sandbox.cmd("freshcred history").run().silent().stdout_has("no such events");
    for arguments in ["prod-eu", "test --scope CI/42", "prod-us"] {
        sandbox.get(arguments);
    }
    let old = json!({ "time": 1000, "event": "renewal", "name": "test", "scope": "default", "via": "freshcred" });
    append(&sandbox, old.to_string().as_bytes());
    fs::remove_file(sandbox.config("")).unwrap();

    assert_eq!(summary(&sandbox, "prod-*"), ["mint prod-eu", "mint prod-us"]);
    assert_eq!(summary(&sandbox, "test *-us"), ["renewal test", "mint test", "mint prod-us"]);
    assert_eq!(summary(&sandbox, "test --since 1h"), ["mint test"]);
    assert_eq!(summary(&sandbox, "--scope CI/42"), ["mint test"]);
    assert_eq!(events(&sandbox, "test")[1]["scope"], "CI/42");
    sandbox.cmd("freshcred history tset").run().success().stderr_has("did you mean `test`?");
    sandbox.cmd("freshcred history --since yesterday").run().code(USAGE);
}

#[test]
fn a_torn_line_loses_only_itself_and_the_file_is_made_private() {
    let sandbox = configured(UNCACHED);
    sandbox.get("app");
    append(&sandbox, b"\n{\"time\":17,\"event\":\"mi\xFF");
    fs::set_permissions(sandbox.path(FILE), fs::Permissions::from_mode(0o644)).unwrap();
    sandbox.get("app");
    assert_eq!(summary(&sandbox, ""), ["mint app"; 2]);
    sandbox.cmd("freshcred history").run().stderr_has("left out: 1");
    assert_eq!(mode(&sandbox.path(FILE)), 0o600);
}

#[test]
fn many_writers_lose_nothing_while_a_full_file_replaces_the_older_one() {
    let sandbox = configured(UNCACHED);
    sandbox.get("app");
    let fill = || append(&sandbox, &vec![b' '; 4 << 20]);
    fill();
    for outcome in at_once(24, || sandbox.cmd("freshcred get app")) {
        outcome.success();
    }
    assert_eq!(events(&sandbox, "").len(), 25);

    fill();
    sandbox.get("app");
    let leftover = sandbox.write(format!("{FILE}.old.0a1b2c3d.tmp"), "");
    sandbox.cmd("freshcred revoke --all").run().success();
    sandbox.cmd("freshcred prune").run().success();
    assert_eq!(events(&sandbox, "").len(), 25, "the first has gone, and one is new");
    assert!(fs::metadata(sandbox.path(FILE)).unwrap().len() < 1000 && !leftover.exists());
}

#[test]
fn a_history_that_cannot_be_written_does_not_fail_a_call() {
    for obstacle in ["mkdir", "mkfifo", "ln -s ~/folder"] {
        let sandbox = configured(UNCACHED);
        let setup = format!("mkdir -p folder .cache/freshcred/v1 && {obstacle} {FILE}");
        sandbox.sh(&setup).run().success();
        assert_eq!(sandbox.cmd("freshcred get app").run().silent().line(), "a-token");
        sandbox.cmd("freshcred history").run().code(1).stderr_has("move it away");
        sandbox.cmd("freshcred doctor").run().stdout_has("cannot read the history");
        // A runtime folder has taken the event.
        sandbox.sh(&format!("mv {FILE} away")).run().success();
        assert_eq!(summary(&sandbox, ""), ["mint app"]);
    }
}

#[test]
fn an_encrypted_cache_encrypts_its_history_and_the_earlier_lines() {
    let server = Server::http(fake_vault(3600));
    let mut sandbox = configured(fake_login(server.url()));
    sandbox.get("vault");
    sandbox.config(fake_login(server.url()) + "[cache]\nencrypt = { env = 'KEY' }");
    sandbox.set_env("KEY", "0123456789abcdef0123456789abcdef");
    sandbox.get("vault --refresh");
    assert_eq!(summary(&sandbox, ""), ["mint vault"; 2]);
    sandbox.sh(&format!("cat {FILE}*")).run().success().stdout_lacks("accessor");

    sandbox.config(fake_login(server.url()));
    sandbox.cmd("freshcred history").run().code(CONFIG).stdout_is("");
}
