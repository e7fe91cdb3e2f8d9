//! Replies of Vault that are easy to misread. Vault is real, and a proxy changes what it says.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use freshcred_testkit::http::{Request, Response, Server};
use freshcred_testkit::lab::{self, AppRole, Vault};
use freshcred_testkit::{Sandbox, eventually, unix_now};
use serde_json::{Value, json};

use crate::support::*;

const EXPORT: &str = "[env.job]\nTOKEN = { credential = 'vault' }\n";

/// Passes a request on, and lets `change` answer in place of a refusal.
fn relay_changing(
    vault: &Vault,
    request: &Request,
    change: fn(u16) -> Option<Response>,
) -> Response {
    let token = request.header("x-vault-token").map(|token| ("X-Vault-Token", token));
    let path = request.target.trim_start_matches("/v1/");
    let reply = vault.send(&request.method, path, token.as_slice(), request.json());
    change(reply.status).unwrap_or_else(|| match reply.status {
        204 => Response::empty(204),
        status => Response::json(status, reply.body),
    })
}

/// OpenBao's `fetchACLTokenEntryAndEntity` gives a dead token the error of any other denial.
fn openbao(vault: &'static Vault) -> Server {
    let plain = |status| {
        (status == 403).then(|| Response::json(403, json!({ "errors": ["permission denied"] })))
    };
    Server::http(move |request| relay_changing(vault, request, plain))
}

fn page(status: u16) -> Response {
    Response::text(status, "<html>Sign in</html>")
}

fn through(proxy: &Server, role: &AppRole<'_>, rest: &str) -> Sandbox {
    configured(approle(role).replace(&role.auth.vault.address, proxy.url()) + rest)
}

fn export(sandbox: &Sandbox) -> String {
    text(&sandbox.cmd("freshcred env job --format json").run().json()["TOKEN"]).to_owned()
}

#[test]
fn a_plain_403_for_a_dead_token_is_noticed_by_a_check_a_renewal_a_child_and_revoke() {
    let Some(vault) = lab::vault() else { return };
    let (proxy, role) = (openbao(vault), vault.approle(json!({})));
    let path = vault.kv1(json!({ "token": "from-kv" }));
    let sandbox = through(&proxy, &role, &format!("check_every = '1h'\n{}{EXPORT}", secret(&path)));

    vault.revoke(&sandbox.get("vault"));
    assert!(vault.accepts(&sandbox.get("vault --min-ttl 20m")));

    vault.revoke(&sandbox.get("vault"));
    assert_eq!(sandbox.get("secret"), "from-kv");

    vault.revoke(&sandbox.get("vault"));
    sandbox.cmd("freshcred revoke --all").run().success();
    assert!(sandbox.files("record").is_empty());

    // A batch token is checked and not renewed. It dies with its parent.
    let parent = vault.token(json!({ "policies": ["root"] }));
    let batch = json!({ "type": "batch", "policies": ["lab"], "ttl": "5m" });
    let made = vault.send("POST", "auth/token/create", &[("X-Vault-Token", &parent)], batch);
    let given = format!("token = {}\n", made.success("a batch token")["auth"]["client_token"]);
    sandbox.config(login(vault, "token").replace(&vault.address, proxy.url()) + &given + EXPORT);
    export(&sandbox);
    vault.revoke(&parent);
    eventually("the dead token is no longer served", || {
        sandbox.cmd("freshcred env job").run().status.code() == Some(REFUSED)
    });
}

#[test]
fn a_plain_403_for_a_live_token_is_only_a_denial() {
    let Some(vault) = lab::vault() else { return };
    let (proxy, role) = (openbao(vault), vault.approle(json!({ "token_no_default_policy": true })));
    let sandbox = through(&proxy, &role, &(secret("closed/path") + EXPORT));
    let token = export(&sandbox);
    sandbox.cmd("freshcred get secret").run().code(REFUSED).stderr_has("a policy allows it");
    sandbox.cmd("freshcred revoke --all").run().code(1).stderr_has("`vault` is not revoked");
    assert!(vault.accepts(&token) && role.logins() == 1);
}

#[test]
fn asking_whether_a_token_is_dead_spends_none_of_its_uses() {
    let Some(vault) = lab::vault() else { return };
    let (proxy, role) = (openbao(vault), vault.approle(json!({ "token_num_uses": 5 })));
    through(&proxy, &role, &secret("closed/path")).cmd("freshcred get secret").run().code(REFUSED);
    let probe = proxy.requests().pop().unwrap();
    assert_eq!(probe.path(), "/v1/sys/internal/ui/mounts");
    assert_eq!(vault.lookup(probe.header("x-vault-token").unwrap()).unwrap()["num_uses"], 4);
}

#[test]
fn a_token_that_is_bound_to_another_address_is_not_reported_as_revoked() {
    let Some(vault) = lab::vault() else { return };
    let role = vault.approle(json!({ "token_bound_cidrs": ["192.0.2.1/32"] }));
    let sandbox = configured(approle(&role));
    let token = sandbox.get("vault");
    sandbox.cmd("freshcred revoke --all").run().code(1).stderr_has("`vault` is not revoked");
    assert!(vault.accepts(&token));
}

#[test]
fn the_helper_stores_no_dead_token_after_a_plain_403() {
    let Some(vault) = lab::vault() else { return };
    let (proxy, mut sandbox) = (openbao(vault), sandbox());
    sandbox.set_env("BAO_ADDR", proxy.url());
    let store = |token: &str| sandbox.cmd("freshcred-vault store").stdin(token).run();
    let live = vault.token(json!({ "no_default_policy": true }));
    store(&live).success();
    assert!(!store("any-text").status.success());
    sandbox.cmd("freshcred-vault get").run().success().stdout_is(&live);
}

#[test]
fn a_token_that_will_never_be_renewed_is_replaced() {
    let Some(vault) = lab::vault() else { return };
    let auth = vault.enable_auth("userpass");
    let user =
        |policies| json!({ "password": "secret", "token_policies": policies, "token_ttl": "10m" });
    vault.write(&auth.path("users/alice"), user("one"));
    let settings = format!("mount = '{}'\nusername = 'alice'\npassword = 'secret'\n", auth.mount);
    let sandbox = configured(login(vault, "userpass") + &settings + EXPORT);
    let first = sandbox.get("vault");
    vault.write(&auth.path("users/alice"), user("one,two"));

    // The refusal is final: it is no outage, and Vault is not asked again.
    assert_eq!(export(&sandbox), first);
    eventually("a renewal is tried", || vault.count_by(&first, "auth/token/renew-self") > 0);
    assert_eq!(sandbox.status("vault")["state"], "fresh");
    assert_ne!(sandbox.get("vault --min-ttl 20m"), first);
    assert_eq!(vault.count_by(&first, "auth/token/renew-self"), 1);
}

#[test]
fn a_wrong_password_behind_a_gateways_page_is_sent_once() {
    let Some(vault) = lab::vault() else { return };
    let hide = |status| (400..500).contains(&status).then(|| page(403));
    let gateway = Server::http(move |request| relay_changing(vault, request, hide));
    let role = AppRole { secret_id: "wrong".into(), ..vault.approle(json!({})) };
    let sandbox = through(&gateway, &role, "");
    for scope in ["one", "two", "three"] {
        sandbox.cmd("freshcred get vault --scope").arg(scope).run().code(REFUSED);
    }
    assert_eq!(gateway.requests().len(), 1);
}

#[test]
fn a_directorys_outage_that_vault_reports_as_400_does_not_pause_the_password() {
    let errors = ["error connecting to host \"ldap://directory\": connection refused"];
    let vault = Server::http(move |_| Response::json(400, json!({ "errors": errors })));
    let sandbox = configured(format!(
        "[credential.vault]
         source = 'vault-login'
         address = '{}'
         method = 'ldap'
         username = 'alice'
         password = 'secret'",
        vault.url()
    ));
    sandbox
        .cmd("freshcred get vault")
        .run()
        .code(UNAVAILABLE)
        .stderr_has("reach the directory")
        .stderr_lacks("lockout");
}

#[test]
fn a_run_renews_its_token_again_after_a_foreign_reply() {
    let Some(vault) = lab::vault() else { return };
    let replies = [page(200), page(403), page(404), Response::redirect(302, "http://127.0.0.1:1/")];
    let runs = replies.len();
    let (unused, renewals) = (Mutex::new(replies.to_vec()), Mutex::new(BTreeMap::new()));
    // The first renewal of each token meets one of the replies.
    let gateway = Server::http(move |request| {
        let token = request.header("x-vault-token").map(str::to_owned);
        if request.path().ends_with("/renew-self")
            && renewals.lock().unwrap().insert(token, ()).is_none()
        {
            return unused.lock().unwrap().pop().expect("one token for each run");
        }
        vault.relay(request)
    });
    let sandbox = through(
        &gateway,
        &vault.approle(json!({ "token_ttl": "12s" })),
        &format!("{HALF_WAY}{EXPORT}"),
    );
    let script = r#"echo "$TOKEN" >"$0.token"; until [ -e done ]; do sleep 0.2; done"#;
    let start = |run| {
        sandbox
            .cmd(&format!("freshcred exec job --scope {run} -- sh -c"))
            .arg(script)
            .arg(format!("{run}"))
            .spawn()
    };
    let running: Vec<_> = (0..runs).map(start).collect();
    let token =
        |run| std::fs::read_to_string(sandbox.path(format!("{run}.token"))).unwrap_or_default();
    eventually("every run has begun", || (0..runs).all(|run| token(run).ends_with('\n')));
    std::thread::sleep(Duration::from_secs(13));
    let alive = (0..runs).filter(|run| vault.accepts(token(*run).trim())).count();
    sandbox.write("done", "");
    for run in running {
        run.wait().success();
    }
    assert_eq!(alive, runs);
}

#[test]
fn the_age_of_a_cached_reply_is_taken_off_the_life() {
    let vault = fake_vault(600);
    let cache = Server::http(move |request| vault(request).header("Age", "400"));
    let got: Value =
        configured(fake_login(cache.url())).cmd("freshcred get vault --format json").run().json();
    assert_about(timestamp(&got["expires_at"]), unix_now() + 200);
}
