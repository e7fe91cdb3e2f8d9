//! Each way to log in to Vault, and what happens when Vault says no.

use freshcred_testkit::jwt::Signer;
use freshcred_testkit::lab::{self, AuthMount};
use freshcred_testkit::{Ca, Sandbox, unix_now};
use serde_json::json;

use crate::support::*;

fn login_as_lab(auth: &AuthMount<'_>, method: &str) -> String {
    login(auth.vault, method) + &format!("mount = '{}'\nrole = 'lab'\n", auth.mount)
}

#[track_caller]
fn assert_logs_in_once(sandbox: &Sandbox, auth: &AuthMount<'_>) -> String {
    let token = sandbox.cmd("freshcred get vault").run().silent().line();
    assert!(auth.vault.accepts(&token));
    assert_eq!(sandbox.get("vault"), token);
    assert_eq!(auth.logins(), 1);
    token
}

#[test]
fn a_wrapped_secret_id_is_unwrapped_once_and_kept_for_later_logins() {
    let Some(vault) = lab::vault() else { return };
    // A batch token cannot be renewed, so `--refresh` has to log in again.
    let role = vault.approle(json!({ "token_type": "batch" }));
    let sandbox =
        configured(approle_without_secret(&role) + "wrapped_secret_id = { file = '~/wrapped' }");
    sandbox.write("wrapped", role.wrapped_secret_id() + "\n");
    for outcome in at_once(8, || sandbox.cmd("freshcred get vault")) {
        outcome.success();
    }
    assert_logs_in_once(&sandbox, &role.auth);
    assert!(vault.accepts(&sandbox.get("vault --refresh")));
    assert_eq!(role.logins(), 2);
}

#[test]
fn a_locally_signed_jwt_logs_in() {
    let Some(vault) = lab::vault() else { return };
    let signer = Signer::generate();
    let auth = vault.jwt_auth(&signer);
    let sandbox = configured(
        login_as_lab(&auth, "jwt")
            + "jwt = { credential = 'own' }
               [credential.own]
               source = 'jwt'
               key_file = '~/key.pem'
               claims = { sub = 'job', aud = 'vault' }
               ttl = '5m'",
    );
    sandbox.write("key.pem", signer.private_key_pem());
    assert_logs_in_once(&sandbox, &auth);
}

#[test]
fn a_jwt_counts_by_its_claims_and_not_by_its_times() {
    let Some(vault) = lab::vault() else { return };
    let signer = Signer::generate();
    let auth = vault.jwt_auth(&signer);
    let sandbox = configured(login_as_lab(&auth, "jwt") + "jwt = { file = '~/jwt' }");
    let token_for = |subject: &str, age: i64| {
        let issued = unix_now() - age;
        let claims = json!({
            "sub": subject, "aud": "vault",
            "iat": issued, "nbf": issued, "exp": issued + 600, "jti": age.to_string(),
        });
        sandbox.write("jwt", signer.sign(&claims));
        sandbox.get("vault")
    };
    let alice = token_for("alice", 60);
    assert_eq!(token_for("alice", 30), alice);
    assert_ne!(token_for("bob", 30), alice);
    assert_eq!(auth.logins(), 2);
}

#[test]
fn a_service_account_logs_in() {
    let Some((_, cluster)) = lab::cluster() else { return };
    let auth = cluster.vault_auth();
    let sandbox = configured(login_as_lab(&auth, "kubernetes") + "jwt = { file = '~/token' }");
    sandbox.write("token", cluster.account_token("lab"));
    assert_logs_in_once(&sandbox, &auth);
}

#[test]
fn a_client_certificate_logs_in_and_renews() {
    let Some(vault) = lab::vault() else { return };
    let ca = Ca::generate();
    let (auth, identity) = (vault.cert_auth(&ca), ca.issue(&["client"]));
    let sandbox = configured(
        login_as_lab(&auth, "cert")
            + "client_cert = '~/cert.pem'
               client_key = { file = '~/key.pem' }
               [env.job]
               VAULT_TOKEN = { credential = 'vault' }",
    );
    sandbox.write("cert.pem", identity.certificate);
    sandbox.write("key.pem", identity.private_key);
    let token = assert_logs_in_once(&sandbox, &auth);

    // Vault wants the certificate for a renewal too.
    sandbox.cmd("freshcred-env job").run().success().silent().stdout_has(&token);
    assert_eq!(vault.count_by(&token, "auth/token/renew-self"), 1);
    assert!(sandbox.status("vault")["last_error"].is_null());
}

#[test]
fn a_given_token_is_used_as_it_is_and_never_renewed() {
    let Some(vault) = lab::vault() else { return };
    let (token, path) = (vault.token(json!({})), vault.kv1(json!({ "token": "from-kv" })));
    let mut sandbox = configured(
        login(vault, "token")
            + "token = { env = 'GIVEN' }\n[env.job]\nVAULT_TOKEN = { credential = 'vault' }\n"
            + &secret(&path),
    );
    sandbox.set_env("GIVEN", &token);
    assert_eq!(sandbox.get("vault"), token);
    assert_eq!(sandbox.get("secret"), "from-kv");
    sandbox.cmd("freshcred-env job").run().success().stdout_has(&token);
    assert_eq!(vault.count_by(&token, "auth/token/renew-self"), 0);
}

#[test]
fn a_stored_login_uses_what_the_helper_saved() {
    let Some(vault) = lab::vault() else { return };
    let (token, path) = (vault.token(json!({})), vault.kv1(json!({ "token": "from-kv" })));
    let mut sandbox = configured(login(vault, "stored") + &secret(&path));
    sandbox.cmd("freshcred get secret").run().code(REFUSED).stderr_has("vault login");

    sandbox.use_vault(vault);
    sandbox.cmd("freshcred-vault store").stdin(&*token).run().success();
    assert_eq!(sandbox.get("secret"), "from-kv");
    assert_eq!(vault.count_by(&token, &path), 1);
}

#[test]
fn a_login_with_no_address_takes_the_usual_variables() {
    let Some(vault) = lab::vault() else { return };
    let role = vault.approle(json!({}));
    let config = approle(&role);
    let lines = config.lines().map(str::trim);
    let rest: Vec<_> =
        lines.filter(|l| !l.starts_with("address") && !l.starts_with("ca_file")).collect();
    let mut sandbox = configured(rest.join("\n"));
    sandbox.use_vault(vault);
    assert_logs_in_once(&sandbox, &role.auth);
}

#[test]
fn twenty_callers_with_a_wrong_secret_id_cause_one_attempt() {
    let Some(vault) = lab::vault() else { return };
    let role = vault.approle(json!({}));
    let mut sandbox =
        configured(approle_without_secret(&role) + "secret_id = { env = 'SECRET_ID' }");
    sandbox.set_env("SECRET_ID", "wrong");
    for outcome in at_once(20, || sandbox.cmd("freshcred get vault")) {
        outcome.code(REFUSED).stdout_is("").stderr_has("credential `vault`").stderr_has("hint: ");
    }
    sandbox.cmd("freshcred get vault --scope other").run().code(REFUSED);
    assert_eq!(role.logins(), 1);

    // Five failures would have locked the role for everyone.
    sandbox.set_env("SECRET_ID", &role.secret_id);
    assert!(vault.accepts(&sandbox.get("vault")));
}

#[test]
fn a_refused_secret_id_is_sent_again_when_a_person_says_so() {
    let Some(vault) = lab::vault() else { return };
    let role = vault.approle(json!({}));
    let sandbox = configured(approle_without_secret(&role) + "secret_id = 'not-yet'");
    sandbox.cmd("freshcred get vault").run().code(REFUSED);
    sandbox.cmd("freshcred get vault --refresh").run().code(REFUSED);
    assert_eq!(role.logins(), 2);

    vault.write(&role.auth.path("role/lab/custom-secret-id"), json!({ "secret_id": "not-yet" }));
    sandbox.cmd("freshcred get vault").run().code(REFUSED);
    sandbox.cmd("freshcred login vault").run().success();
    assert!(vault.accepts(&sandbox.get("vault")));
    assert_eq!(role.logins(), 3);
}
