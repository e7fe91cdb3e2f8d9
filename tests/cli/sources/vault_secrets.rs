//! Secrets and certificates read with a Vault login.

use freshcred_testkit::{eventually, lab, unix_now};
use serde_json::json;

use crate::support::*;

#[test]
fn both_kv_versions_give_their_fields_from_one_read() {
    let Some(vault) = lab::vault() else { return };
    let data = json!({ "user": "app", "password": "hunter2" });
    for path in [vault.kv1(data.clone()), vault.kv2(data)] {
        let role = vault.approle(json!({}));
        let sandbox = configured(approle(&role) + &secret(&path) + "token_field = 'password'");
        assert_eq!(sandbox.get("secret"), "hunter2");
        assert_eq!(sandbox.get("secret --field user"), "app");
        assert_eq!(vault.count_by(&sandbox.get("vault"), &path), 1);
    }
}

#[test]
fn a_changed_secret_is_seen_once_cache_for_has_passed() {
    let Some(vault) = lab::vault() else { return };
    let (role, path) = (vault.approle(json!({})), vault.kv1(json!({ "token": "old" })));
    let sandbox = configured(approle(&role) + &secret(&path) + "cache_for = '2s'");
    assert_eq!(sandbox.get("secret"), "old");
    vault.write(&path, json!({ "token": "new" }));
    freshcred_testkit::eventually("it is read again", || sandbox.get("secret") == "new");
    assert_eq!(role.logins(), 1);
}

#[test]
fn a_certificate_comes_with_its_intermediate_key_and_ca() {
    let Some(vault) = lab::vault() else { return };
    let (role, pki) = (vault.approle(json!({})), vault.pki_role());
    for local_key in [false, true] {
        let settings = format!("ttl = '20m'\nlocal_key = {local_key}");
        let sandbox = configured(approle(&role) + &certificate(&pki.name) + &settings);
        let issued = sandbox.cmd("freshcred get cert --format json").run().json();
        let field = |name: &str| text(&issued["fields"][name]);
        assert!(field("certificate").matches("-----BEGIN CERTIFICATE-----\n").count() >= 2);
        assert!(field("private_key").contains("PRIVATE KEY-----\n"));
        assert!(field("ca").starts_with("-----BEGIN CERTIFICATE-----\n"));
        assert_about(timestamp(&issued["expires_at"]), unix_now() + 20 * 60);
    }
    assert_eq!((pki.issued(), pki.signed()), (1, 1));
}

#[test]
fn a_child_does_not_expose_its_parent() {
    let Some(vault) = lab::vault() else { return };
    let (role, path) = (vault.approle(json!({})), vault.kv1(json!({ "token": "from-kv" })));
    let sandbox = configured(approle(&role) + &secret(&path));
    let parent = sandbox.get("vault");
    sandbox.cmd("freshcred get secret --format json").run().success().stdout_lacks(&parent);
}

#[test]
fn a_run_reads_a_stored_secret_anew_and_gets_the_cached_one_only_in_an_outage() {
    let Some(vault) = lab::private_vault() else { return };
    let (role, path) = (vault.approle(json!({})), vault.kv2(json!({ "token": "first" })));
    let sandbox =
        configured(approle(&role) + &secret(&path) + "[env.app]\nKEY = { credential = 'secret' }");
    let env = || sandbox.cmd("freshcred env app --format json").run();
    // On a slow machine the answer may come only after the call has stopped waiting for it.
    let is_served = |value: &str| env().json()["KEY"] == value;
    assert!(is_served("first"));
    vault.write(&path, json!({ "data": { "token": "second" } }));
    assert_eq!(sandbox.get("secret"), "first");
    eventually("the new value is served", || is_served("second"));

    vault.seal();
    env().success().stdout_has("second").stderr_has("has not confirmed");
    vault.unseal();
    vault.write(&path.replace("/data/", "/delete/"), json!({ "versions": [2] }));
    eventually("the deleted value is not served", || !env().status.success());
    sandbox.cmd("freshcred get secret").run().code(REFUSED);
    vault.write(&path, json!({ "data": { "token": "third" } }));
    assert!(is_served("third"));
}

#[test]
fn a_reply_that_is_new_at_each_request_is_never_repeated() {
    let Some(vault) = lab::vault() else { return };
    let transit = vault.enable_engine("transit");
    vault.write(&format!("{transit}/keys/app"), json!({}));
    let policy = "length = 20\nrule \"charset\" { charset = \"abcdefghijklmnop\" }";
    vault.write("sys/policies/password/letters", json!({ "policy": policy }));
    let root = login(vault, "token") + &format!("token = '{}'\n", vault.root_token);
    for settings in [
        secret(&format!("{transit}/datakey/plaintext/app"))
            + "data = {}\ntoken_field = 'plaintext'",
        secret("sys/tools/random/16") + "data = {}",
        secret("sys/policies/password/letters/generate"),
    ] {
        let sandbox = configured(format!("{root}{settings}"));
        assert_ne!(sandbox.get("secret"), sandbox.get("secret"), "{settings}");
    }
}
