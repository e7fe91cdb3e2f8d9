use freshcred_testkit::http::{Client, Server};
use freshcred_testkit::jwt::Signer;
use freshcred_testkit::lab::{self, AuthMount};
use freshcred_testkit::{Ca, Sandbox, eventually, unix_now};
use serde_json::{Value, json};

fn log_in(auth: &AuthMount<'_>, body: Value) -> String {
    let reply = auth.vault.send("POST", &auth.path("login"), &[], body).success("the login");
    reply["auth"]["client_token"].as_str().expect("a token").to_owned()
}

#[test]
fn the_audit_log_tells_one_tests_requests_from_the_rest() {
    let Some(vault) = lab::vault() else { return };
    let role = vault.approle(json!({}));
    let token = log_in(&role.auth, json!({ "role_id": role.role_id, "secret_id": role.secret_id }));
    let own = [("X-Vault-Token", token.as_str())];
    for path in [vault.kv1(json!({ "a": "b" })), vault.kv2(json!({ "a": "b" }))] {
        vault.send("GET", &path, &own, Value::Null).success(&path);
        assert_eq!(vault.count_by(&token, &path), 1);
    }
    assert_eq!(role.logins(), 1);
    assert!(vault.accepts(&token));
    vault.revoke(&token);
    assert!(!vault.accepts(&token));
}

#[test]
fn vault_accepts_the_kits_jwts_and_the_clusters() {
    let Some((vault, cluster)) = lab::cluster() else { return };
    let signer = Signer::generate();
    let jwt = signer.sign(&json!({ "sub": "job", "aud": "vault", "iat": unix_now() }));
    log_in(&vault.jwt_auth(&signer), json!({ "role": "lab", "jwt": jwt }));
    log_in(&cluster.vault_auth(), json!({ "role": "lab", "jwt": cluster.account_token("lab") }));
}

#[test]
fn the_cluster_accepts_what_vault_issues() {
    let Some((vault, cluster)) = lab::cluster() else { return };
    for path in [cluster.existing_account_creds(), cluster.generated_account_creds()] {
        let lease = vault.write(&path, json!({ "kubernetes_namespace": "default" }));
        let token = lease["data"]["service_account_token"].as_str().unwrap();
        eventually("the token works", || cluster.accepts(token));
    }

    let path = format!("pki_int/issue/{}", vault.pki_role().name);
    let issued = vault.write(&path, json!({ "common_name": "someone" }));
    let pem = |field: &str| format!("{}\n", issued["data"][field].as_str().unwrap());
    let sandbox = Sandbox::new("/nonexistent");
    let user = json!({
        "client-certificate": sandbox.write("cert.pem", pem("certificate") + &pem("issuing_ca")),
        "client-key": sandbox.write("key.pem", pem("private_key")),
    });
    sandbox.write(".kube/config", cluster.kubeconfig(user));
    sandbox.cmd("kubectl get namespaces").run().success().stdout_has("default");
}

#[test]
#[cfg(unix)]
fn a_private_vault_can_be_sealed_and_paused() {
    let Some(vault) = lab::private_vault() else { return };
    vault.seal();
    vault.pause();
    vault.resume();
    assert_eq!(vault.send("GET", "sys/health", &[], Value::Null).status, 503);
    vault.unseal();
    assert!(vault.accepts(&vault.token(json!({}))));
}

#[test]
fn a_wrapped_secret_id_logs_in_through_a_relay() {
    let Some(vault) = lab::vault() else { return };
    let role = vault.approle(json!({ "token_type": "batch", "token_ttl": "16s" }));
    role.update(json!({}));
    let wrapping = role.wrapped_secret_id();
    let unwrapped =
        vault.send("POST", "sys/wrapping/unwrap", &[("X-Vault-Token", &wrapping)], Value::Null);
    let body = json!({ "role_id": role.role_id, "secret_id": unwrapped.body["data"]["secret_id"] });

    let relay = Server::http(|request| vault.relay(request));
    let client = Client::new(relay.url(), &Ca::generate().pem());
    let reply = client.send("POST", &format!("/v1/{}", role.auth.path("login")), &[], &body);
    let auth = &reply.unwrap().success("the login")["auth"];
    assert_eq!((&auth["token_type"], &auth["lease_duration"]), (&json!("batch"), &json!(600)));
    assert!(vault.accepts(auth["client_token"].as_str().unwrap()));
}

#[test]
fn the_vault_cli_logs_in_with_the_kits_certificates() {
    let Some(vault) = lab::vault() else { return };
    let (ca, sandbox) = (Ca::generate(), Sandbox::new("/nonexistent"));
    let (auth, identity) = (vault.cert_auth(&ca), ca.issue(&["client"]));
    sandbox
        .cmd(&format!("vault login -no-print -method=cert -path={} name=lab", auth.mount))
        .env("VAULT_ADDR", &vault.address)
        .env("VAULT_CACERT", &vault.ca_file)
        .env("VAULT_CLIENT_CERT", sandbox.write("cert.pem", identity.certificate))
        .env("VAULT_CLIENT_KEY", sandbox.write("key.pem", identity.private_key))
        .run()
        .success();
    assert_eq!(auth.logins(), 1);
}
