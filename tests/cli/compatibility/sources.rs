//! An entry of each source under its cache key, and a revocation record of each kind.
//!
//! A key covers the config's folder and the paths of inputs. Commands run in the home folder and
//! reach it as `/proc/self/cwd`, so these paths are the same in every sandbox.

use std::fs;
use std::path::Path;

use freshcred_testkit::http::{Request, Response, Server};
use freshcred_testkit::jwt::Signer;
use freshcred_testkit::{Ca, Sandbox, unix_now};
use serde_json::{Value, json};

use super::{CENTURY, copy_folder, new_stored_path, stored_folders};
use crate::support::*;

/// `static` and `first-of` store nothing, but count in the keys of `vault-login` and `rancher`.
const CREDENTIALS: [&str; 11] = [
    "command",
    "jwt",
    "vault-login",
    "vault-secret",
    "vault-pki",
    "rancher",
    "kubernetes",
    "github-actions",
    "google",
    "google-federated",
    "oidc",
];

/// With these, a wrapped plugin's key has neither the folder nor the machine.
const WRAP_FLAGS: &str = "--vary-env 'ACCOUNT*' --vary-file /proc/self/cwd/account --cache-for 1h";

const EXEC_INFO: &str = r#"{"kind":"ExecCredential","apiVersion":"client.authentication.k8s.io/v1",
    "spec":{"interactive":false,"cluster":{"server":"https://cluster.test"}}}"#;

/// A proxy that answers for every issuer, so that the stored addresses need no port.
fn issuers() -> Server {
    Server::http(|request: &Request| match request.route() {
        ("DELETE", url) if url.contains("/secrets/") => {
            Response::json(200, json!({ "kind": "Status", "status": "Success" }))
        }
        ("DELETE", _) => Response::empty(204),
        (_, url) if url.starts_with("http://vault.test/") && url.contains("/revoke") => {
            Response::empty(204)
        }
        _ => Response::json(200, reply(request)),
    })
}

fn reply(request: &Request) -> Value {
    let (now, end) = (unix_now(), unix_now() + CENTURY.cast_signed());
    let sign = |claims| Signer::generate().sign(&claims);
    match request.path().trim_start_matches("http://") {
        "vault.test/v1/auth/approle/login" => json!({
            "auth": { "client_token": "vault-token", "accessor": "a", "lease_duration": CENTURY },
        }),
        "vault.test/v1/auth/token/lookup-self" => {
            json!({ "data": { "ttl": CENTURY, "num_uses": 0 } })
        }
        "vault.test/v1/consul/creds/web" => json!({
            "lease_id": "consul/creds/web/1", "lease_duration": CENTURY, "data": { "token": "lease" },
        }),
        "vault.test/v1/pki/issue/web" => {
            let ca = Ca::lasting(99 * 365);
            let leaf = ca.issue(&["web.test"]);
            json!({ "data": {
                "certificate": leaf.certificate, "private_key": leaf.private_key, "issuing_ca": ca.pem(),
            } })
        }
        "rancher.test/v3/clusters/local" => json!({ "id": "local" }),
        "rancher.test/v3/tokens" => json!({ "token": "token-made:secret", "ttl": CENTURY * 1000 }),
        "cluster.test/api/v1/namespaces/default/secrets" => {
            json!({ "metadata": { "name": "freshcred-1", "uid": "1" }, "items": [] })
        }
        "cluster.test/api/v1/namespaces/default/serviceaccounts/deploy/token" => {
            json!({ "status": { "token": "account-token", "expirationTimestamp": rfc3339(end) } })
        }
        "github.test/token" => {
            json!({ "value": sign(json!({ "sub": "job", "iat": now, "exp": end })) })
        }
        "google.test/token" | "google.test/v1/token" => {
            json!({ "access_token": "google-token", "expires_in": CENTURY })
        }
        "oidc.test/.well-known/openid-configuration" => json!({
            "issuer": "http://oidc.test",
            "device_authorization_endpoint": "http://oidc.test/device",
            "token_endpoint": "http://oidc.test/token",
            "revocation_endpoint": "http://oidc.test/revoke",
        }),
        "oidc.test/device" => json!({
            "device_code": "device", "user_code": "user", "interval": 1,
            "verification_uri": "http://oidc.test/verify",
        }),
        "oidc.test/token" => json!({
            "access_token": request.form("refresh_token").map_or("first".into(), |token| format!("from-{token}")),
            "refresh_token": "refresh-token",
            "expires_in": CENTURY,
            "id_token": sign(json!({
                "iss": "http://oidc.test", "aud": "cli", "sub": "alice", "iat": now, "exp": end,
            })),
        }),
        _ => json!({}),
    }
}

/// A pod's projected token. Each is new, as after a rotation, but stands for the same pod.
fn pod_token() -> String {
    let now = unix_now();
    Signer::generate().sign(&json!({
        "iss": "https://kubernetes.default.svc", "aud": ["https://kubernetes.default.svc"],
        "sub": "system:serviceaccount:default:runner",
        "iat": now, "nbf": now, "exp": now + 3600, "jti": now.to_string(),
        "kubernetes.io": {
            "namespace": "default", "pod": { "name": "runner-1", "uid": "2" }, "warnafter": now + 3000,
        },
    }))
}

fn machine(stored: &Path, issuers: &Server) -> Sandbox {
    let mut sandbox = sandbox();
    sandbox.write("config.toml", fs::read(stored.join("config.toml")).expect("a config"));
    sandbox.write("account", "alice\n");
    sandbox.write("pod-token", pod_token());
    sandbox.write(
        "google.json",
        r#"{"type":"authorized_user","client_id":"id","client_secret":"secret","refresh_token":"login"}"#,
    );
    sandbox.set_env("FRESHCRED_CONFIG", "/proc/self/cwd/config.toml");
    sandbox.set_env("FRESHCRED_CACHE_DIR", sandbox.path("cache"));
    sandbox.set_env("HTTP_PROXY", issuers.url());
    sandbox.set_env("ACCOUNT", "alice");
    sandbox.set_env("ROLE_ID", "deploy");
    sandbox.set_env("ACTIONS_ID_TOKEN_REQUEST_URL", "http://github.test/token");
    sandbox.set_env("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "request-token");
    sandbox
}

fn restored(stored: &Path, issuers: &Server) -> Sandbox {
    let sandbox = machine(stored, issuers);
    copy_folder(&sandbox, &stored.join("cache"), &sandbox.path("cache"));
    sandbox
}

/// The fields of every credential, and the token of a wrapped plugin. The commands print
/// `~/answer`, and so fail where only the cache has been restored.
fn serve_everything(sandbox: &Sandbox) -> Value {
    let mut served = json!({});
    for name in CREDENTIALS {
        let get = sandbox.cmd(&format!("freshcred get {name} --format json"));
        served[name] = get.run().json()["fields"].take();
    }
    let wrap = sandbox.sh(&format!(
        r#"env -i ACCOUNT=alice TERM="$$" FRESHCRED_CACHE_DIR="$PWD/cache" KUBERNETES_EXEC_INFO="$1" \
           XDG_STATE_HOME="$HOME/.local/state" \
           "$(command -v freshcred-kube)" {WRAP_FLAGS} -- /bin/sh -c 'cat answer'"#
    ));
    served["wrapped-1"] = wrap.arg(EXEC_INFO).run().json()["status"]["token"].take();
    served
}

fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).expect("a stored file")).expect("JSON")
}

#[test]
fn every_sources_stored_entry_is_found_under_the_same_key() {
    for stored in stored_folders("sources") {
        let issuers = issuers();
        let sandbox = restored(&stored, &issuers);
        let entries = sandbox.files("entry").len();
        let mut expected = read_json(&stored.join("served.json"));
        // Its key counted too little. `variables.rs` tests such an entry.
        expected.as_object_mut().unwrap().remove("wrapped-0");
        assert_eq!(serve_everything(&sandbox), expected);
        assert_eq!(issuers.requests().len(), 0, "something was not found in {stored:?}");
        assert_eq!(sandbox.files("entry").len(), entries);
    }
}

#[test]
fn the_first_call_encrypts_every_stored_secret() {
    for stored in stored_folders("sources") {
        let sandbox = restored(&stored, &issuers());
        let documents = || [sandbox.files("entry"), sandbox.files("record")].concat();
        let before: Vec<_> = documents().iter().map(|path| read_json(path)).collect();
        sandbox.get("jwt");
        assert!(
            documents().iter().all(|path| fs::read(path).unwrap().starts_with(b"freshcred sealed"))
        );
        let after: Vec<_> = documents().iter().map(|path| sandbox.read_cached(path)).collect();
        assert!(before.iter().all(|document| after.contains(document)));
    }
}

#[test]
fn a_stored_session_is_refreshed_without_a_login() {
    for stored in stored_folders("sources") {
        let issuers = issuers();
        assert_eq!(restored(&stored, &issuers).get("oidc --refresh"), "from-refresh-token");
    }
}

#[test]
fn every_kind_of_stored_record_is_revoked_with_no_config() {
    for stored in stored_folders("sources") {
        let issuers = issuers();
        let sandbox = restored(&stored, &issuers);
        let revoke = sandbox.cmd("freshcred revoke --all").env_remove("FRESHCRED_CONFIG");
        revoke.run().success();

        let describe = |request: &Request| {
            let (method, url) = request.route();
            let header = request.bearer().or(request.header("x-vault-token"));
            let token = request.form("token").or(header.map(str::to_owned)).unwrap_or_default();
            format!("{method} {url} {token}")
        };
        let mut requests: Vec<_> = issuers.requests().iter().map(describe).collect();
        requests.sort();
        let pod_token = fs::read_to_string(stored.join("pod-token")).unwrap();
        let secret = "http://cluster.test/api/v1/namespaces/default/secrets/freshcred-1";
        assert_eq!(
            requests,
            [
                &format!("DELETE {secret} {pod_token}"),
                "DELETE http://rancher.test/v3/tokens/token-made token-made:secret",
                "POST http://oidc.test/revoke first",
                "POST http://oidc.test/revoke refresh-token",
                "POST http://vault.test/v1/auth/token/revoke-self vault-token",
                "POST http://vault.test/v1/sys/leases/revoke/consul/creds/web/1 vault-token",
            ]
        );
        assert!(sandbox.files("record").is_empty());
    }
}

#[test]
#[ignore = "run once for a release that changes the format, after adding its config.toml, with the clock set years back"]
fn store_this_releases_sources() {
    let cache = new_stored_path("sources/cache");
    let (stored, issuers) = (cache.parent().unwrap(), issuers());
    let sandbox = machine(stored, &issuers);
    let end = rfc3339(unix_now() + CENTURY.cast_signed());
    let answer = json!({
        "kind": "ExecCredential", "apiVersion": "client.authentication.k8s.io/v1",
        "status": { "token": "printed", "expirationTimestamp": end },
    });
    sandbox.write("answer", answer.to_string());
    sandbox.cmd("freshcred login oidc --interactive always").run().success();
    fs::write(stored.join("served.json"), format!("{:#}\n", serve_everything(&sandbox))).unwrap();
    fs::copy(sandbox.path("pod-token"), stored.join("pod-token")).unwrap();
    sandbox.sh("find cache -type f ! -name '*.entry' ! -name '*.record' -delete").run().success();
    copy_folder(&sandbox, &sandbox.path("cache"), &cache);
}
