//! A credential that was revoked behind the cache's back is replaced, and only then.

use freshcred_testkit::http::{Response, Server};
use freshcred_testkit::{lab, poll};
use serde_json::json;

use crate::support::*;

const JOB: &str = "[env.job]\nVAULT_TOKEN = { credential = 'vault' }\n";

#[test]
fn env_replaces_a_revoked_token_at_once() {
    let Some(vault) = lab::vault() else { return };
    let role = vault.approle(json!({}));
    let sandbox = configured(approle(&role) + JOB);
    let export = || {
        text(&sandbox.cmd("freshcred-env job --format json").run().json()["VAULT_TOKEN"]).to_owned()
    };
    let first = export();
    assert_eq!(export(), first);
    vault.revoke(&first);
    assert!(vault.accepts(&export()));
    assert_eq!(role.logins(), 2);
}

#[test]
fn get_replaces_a_revoked_token_once_a_check_is_due() {
    let Some(vault) = lab::vault() else { return };
    let role = vault.approle(json!({}));
    let sandbox = configured(approle(&role) + "check_every = '2s'");
    let first = sandbox.get("vault");
    vault.revoke(&first);
    let second = poll("it is replaced", || Some(sandbox.get("vault")).filter(|t| *t != first));
    assert!(vault.accepts(&second));
    assert_eq!(role.logins(), 2);
}

#[test]
fn a_hit_with_no_check_due_makes_no_connection() {
    let server = Server::http(fake_vault(600));
    let sandbox = configured(fake_login(server.url()) + &secret("kv/app"));
    sandbox.get("secret");
    let connections = server.connections();
    (0..10).for_each(|_| assert_eq!(sandbox.get("secret"), "from-kv"));
    assert_eq!(server.connections(), connections);
}

#[test]
fn a_limited_use_token_is_never_spent_on_a_check() {
    let Some(vault) = lab::vault() else { return };
    let role = vault.approle(json!({ "token_num_uses": 3 }));
    let sandbox = configured(approle(&role) + "check_every = '0s'\n" + JOB);
    let token = sandbox.get("vault");
    let exported = sandbox.cmd("freshcred-env job --format json").run().json();
    let exported = text(&exported["VAULT_TOKEN"]);
    assert_ne!(exported, token);
    for token in [&token, exported] {
        assert_eq!(vault.lookup(token).unwrap()["num_uses"], 3);
    }
}

#[test]
fn a_parent_found_invalid_is_replaced_and_the_request_sent_again() {
    let Some(vault) = lab::vault() else { return };
    let (role, path) = (vault.approle(json!({})), vault.kv1(json!({ "token": "from-kv" })));
    let sandbox = configured(approle(&role) + &secret(&path));
    vault.revoke(&sandbox.get("vault"));
    assert_eq!(sandbox.get("secret"), "from-kv");
    assert_eq!(role.logins(), 2);
}

#[test]
fn a_parent_is_replaced_only_once() {
    let answer = fake_vault(600);
    let server = Server::http(move |request| match request.path() {
        FAKE_LOGIN => answer(request),
        _ => Response::json(403, json!({ "errors": ["permission denied", "invalid token"] })),
    });
    let sandbox = configured(fake_login(server.url()) + &secret("kv/app"));
    sandbox.get("vault");
    for _ in 0..3 {
        sandbox.cmd("freshcred get secret").run().code(REFUSED);
    }
    assert_eq!(server.count(FAKE_LOGIN), 2);
}

#[test]
fn a_policy_denial_does_not_cost_the_parent() {
    let Some(vault) = lab::vault() else { return };
    let role = vault.approle(json!({}));
    let sandbox = configured(approle(&role) + &secret("forbidden/app"));
    let token = sandbox.get("vault");
    sandbox.cmd("freshcred get secret").run().code(REFUSED).stderr_has("credential `secret`");
    assert_eq!(sandbox.get("vault"), token);
    assert_eq!(role.logins(), 1);
}
