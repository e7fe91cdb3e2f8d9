//! Vault behind Identity-Aware Proxy: a key, two Google tokens, a login and a secret.

use std::collections::BTreeSet;

use freshcred_testkit::google::{CLIENT_ID, Google, Iap, ROBOT, account_key, gcp_auth};
use freshcred_testkit::http::{Proxy, Server, Tls};
use freshcred_testkit::jwt::Signer;
use freshcred_testkit::lab::{self, Vault};
use freshcred_testkit::{Ca, Sandbox, eventually, programs};
use serde_json::{Value, json};

use crate::support::*;

const GUIDE: &str = include_str!("../../../docs/guides/vault-behind-iap.md");
const GCP_LOGIN: &str = "/v1/auth/gcp/login";

/// The guide's world. A proxy leads `vault.example.com`, and every other name, to the gate.
struct Site {
    sandbox: Sandbox,
    google: Google,
    iap: Iap,
    gate: Server,
    _proxy: Proxy,
}

impl Site {
    fn new(vault: &'static Vault, google: Google, token_settings: Value) -> Self {
        let (ca, iap) = (Ca::generate(), Iap::default());
        let tls = Tls::presenting(&ca.issue(&["vault.example.com"]));
        let gate = Server::https(tls, iap.guard(gcp_auth(vault, token_settings)));
        let proxy = Proxy::to(&gate);
        let mut sandbox = configured(guide_config());
        sandbox.set_env("HTTPS_PROXY", proxy.url());
        sandbox.set_env("VAULT_CACERT", sandbox.write("ca.pem", ca.pem()));
        let key = sandbox.write("deploy-key.json", google.key_file().to_string());
        sandbox.set_env("GOOGLE_APPLICATION_CREDENTIALS", key);
        Self { sandbox, google, iap, gate, _proxy: proxy }
    }

    fn usual(vault: &'static Vault) -> Self {
        Self::new(vault, Google::start(), json!({ "ttl": "10m" }))
    }

    /// The guide's config, with each text replaced once.
    fn vary(&self, changes: &[(&str, &str)]) {
        self.sandbox.config(changes.iter().fold(
            guide_config().to_owned(),
            |config, (old, new)| {
                assert!(config.contains(old), "the guide has no {old}");
                config.replacen(old, new, 1)
            },
        ));
    }
}

fn guide_config() -> &'static str {
    blocks(GUIDE, "toml")[0]
}

#[test]
fn the_guide_reads_a_secret_and_gives_terraform_its_header() {
    let Some(vault) = lab::vault() else { return };
    vault.write("sys/mounts/kv-apps", json!({ "type": "kv-v2" }));
    let (root, secret) = (
        [("X-Vault-Token", vault.root_token.as_str())],
        json!({ "data": { "password": "hunter2" } }),
    );
    eventually("the mount is ready", || {
        vault.send("POST", "kv-apps/data/db", &root, secret.clone()).status == 200
    });
    let Site { sandbox, gate, .. } = &Site::usual(vault);
    let read =
        sandbox.sh(blocks(GUIDE, "sh")[0]).env_remove("GOOGLE_APPLICATION_CREDENTIALS").run();
    read.silent().stdout_is("hunter2\n");

    let Some(plugins) = programs::terraform_plugins(&["vault"]) else { return };
    sandbox.write("main.tf", blocks(GUIDE, "hcl")[0]);
    sandbox.cmd("terraform init -plugin-dir").arg(plugins).run().success();
    let reads = gate.count("/v1/kv-apps/data/db");
    let apply = sandbox.sh(r#"freshcred exec deploy --revoke -- "$1" apply -auto-approve"#);
    apply.arg(sandbox.program("terraform")).run().success();
    assert!(gate.count("/v1/kv-apps/data/db") > reads, "the provider read nothing");
    let state = std::fs::read_to_string(sandbox.path("terraform.tfstate")).expect("a state");
    assert!(!state.contains(&sandbox.get("iap")) && !state.contains("hunter2"), "{state}");
}

#[test]
fn each_link_to_a_real_jwt_login_refreshes_by_itself() {
    let Some(vault) = lab::vault() else { return };
    let auth = vault.jwt_auth(&Signer::generate());
    let key = account_key(ROBOT).expect("a key").public_key_pem();
    vault.write(&auth.path("config"), json!({ "jwt_validation_pubkeys": [key] }));
    let role = json!({ "role_type": "jwt", "token_ttl": "8s", "token_max_ttl": "8s" });
    vault.write(&auth.path("role/lab"), role);
    let site = Site::new(vault, Google::with(6, 0), json!({}));
    site.vary(&[
        ("\"http://vault/deploy\"", "'vault'\nttl = '4s'"),
        ("\"gcp\"\nrole = \"deploy\"", &format!("'jwt'\nrole = 'lab'\nmount = '{}'", auth.mount)),
        (
            "\"kv-apps/data/db\"",
            &format!("'{}'\ncache_for = '2s'", vault.kv2(json!({ "token": "s3cret" }))),
        ),
    ]);
    assert_each_link_refreshes(&site, &format!("/v1/{}", auth.path("login")));
}

#[test]
fn each_link_to_a_gcp_login_refreshes_by_itself() {
    let Some(vault) = lab::vault() else { return };
    let site = Site::new(vault, Google::with(6, 0), json!({ "ttl": "8s", "renewable": false }));
    site.vary(&[
        ("\"http://vault/deploy\"", "'vault/deploy'\nttl = '4s'"),
        (
            "\"kv-apps/data/db\"",
            &format!("'{}'\ncache_for = '2s'", vault.kv2(json!({ "token": "s3cret" }))),
        ),
    ]);
    assert_each_link_refreshes(&site, GCP_LOGIN);
}

/// Asks only for the secret, until the gate has seen a second of everything above it.
fn assert_each_link_refreshes(site: &Site, login: &str) {
    eventually("every link has been replaced", || {
        assert_eq!(site.sandbox.get("db"), "s3cret");
        let requests = site.gate.requests();
        let distinct = |header| {
            requests
                .iter()
                .filter_map(|request| request.header(header))
                .collect::<BTreeSet<_>>()
                .len()
        };
        let logins = requests.iter().filter(|request| request.path() == login);
        let jwts: BTreeSet<_> = logins.map(|request| &request.body).collect();
        distinct("proxy-authorization") > 1 && distinct("x-vault-token") > 1 && jwts.len() > 1
    });
}

#[test]
fn a_token_that_the_gateway_rejects_is_replaced_and_the_login_is_kept() {
    let Some(vault) = lab::vault() else { return };
    let site = Site::usual(vault);
    site.vary(&[("kv-apps/data/db", &vault.kv2(json!({ "token": "s3cret" })))]);
    let token = site.sandbox.get("vault");
    site.iap.ban(&site.sandbox.get("iap"));
    assert_eq!(site.sandbox.get("db"), "s3cret");
    assert_eq!(site.sandbox.get("vault"), token);
    assert_eq!((site.google.server.count("/token"), site.gate.count(GCP_LOGIN)), (2, 1));
}

#[test]
fn a_gateway_that_rejects_every_token_causes_no_loop() {
    let Some(vault) = lab::vault() else { return };
    let site = Site::usual(vault);
    site.vary(&[(CLIENT_ID, "another-client")]);
    for _ in 0..3 {
        site.sandbox
            .cmd("freshcred get vault")
            .run()
            .code(REFUSED)
            .stderr_has("a gateway rejects `iap`");
    }
    assert_eq!((site.google.server.count("/token"), site.gate.count(GCP_LOGIN)), (2, 2));
}

#[test]
fn the_guides_variations_log_in() {
    let Some(vault) = lab::vault() else { return };
    let mut site = Site::usual(vault);
    site.vary(&[("id-token", "signed-jwt"), (CLIENT_ID, "https://vault.example.com/*")]);
    assert!(vault.accepts(&site.sandbox.get("vault")));
    assert_eq!(site.google.server.connections(), 0);

    site.sandbox.set_env("GOOGLE_APPLICATION_CREDENTIALS", "");
    site.sandbox.set_env("GCE_METADATA_HOST", site.google.host());
    site.vary(&[
        ("signed-jwt", "id-token"),
        ("vault/deploy", "vault/machine"),
        ("\"deploy\"", "'machine'"),
    ]);
    assert!(vault.accepts(&site.sandbox.get("vault")));
}

#[test]
fn a_bad_gcp_login_is_explained() {
    let Some(vault) = lab::vault() else { return };
    let site = Site::usual(vault);
    for (change, code, said) in [
        (("vault/deploy", "vault/other"), REFUSED, "must end in"),
        (("\"signed-jwt\"", "'signed-jwt'\nttl = '1h'"), REFUSED, "within 900 seconds"),
        (("role = \"deploy\"", ""), CONFIG, "`role` is missing"),
        (("headers.", "# "), UNAVAILABLE, "`headers`"),
    ] {
        site.vary(&[change]);
        site.sandbox.cmd("freshcred get vault").run().code(code).stderr_has(said);
    }
}

#[test]
fn revocation_gets_past_the_gateway_after_the_recorded_token_has_ended() {
    let Some(vault) = lab::vault() else { return };
    let Site { sandbox, iap, .. } = &Site::usual(vault);
    let token = sandbox.get("vault");
    iap.ban(&sandbox.get("iap"));
    sandbox.cmd("freshcred forget iap").run().success();
    sandbox.cmd("freshcred revoke vault").run().success();
    assert!(!vault.accepts(&token));
}
