//! A real kube-apiserver on etcd, wired to Vault's Kubernetes engine and PKI.

use std::fs;
use std::path::PathBuf;
use std::sync::Mutex;

use serde_json::{Value, json};

use super::daemon::Daemon;
use super::port::Port;
use super::{AuthMount, Vault, text, unique};
use crate::Ca;
use crate::http::Client;
use crate::jwt::Signer;

const ACCOUNTS: &str = "/api/v1/namespaces/default/serviceaccounts";
const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";

/// The service account `lab` and the group `lab-users` may read namespaces, pods and config maps.
pub struct Cluster {
    pub address: String,
    /// The root of its TLS certificate, which also covers `localhost`.
    pub ca_file: PathBuf,
    pub admin_token: String,
    ca_pem: String,
    vault: &'static Vault,
    client: Client,
    issuers: Mutex<Vec<Value>>,
    daemons: [Daemon; 2],
    _ports: [Port; 3],
}

impl Cluster {
    /// `webhook` is the URL of a server that is asked about tokens which the cluster does not know.
    pub(super) fn start(vault: &'static Vault, webhook: Option<&str>) -> Self {
        let ports = [Port::claim(), Port::claim(), Port::claim()];
        let [port, etcd_port, peer_port] = &ports;
        let (ca, account_key) = (Ca::generate(), Signer::generate());
        let etcd_url = format!("http://127.0.0.1:{etcd_port}");
        let etcd = start_etcd(&etcd_url, &format!("http://127.0.0.1:{peer_port}"), &ca);

        let address = format!("https://127.0.0.1:{port}");
        let identity = ca.issue_loopback();
        let admin_token = random_token();
        let files = [
            ("ca.pem", &*ca.pem()),
            ("tls.pem", &identity.certificate),
            ("tls.key", &identity.private_key),
            // The root alone, so a client that leaves out its intermediate is refused.
            ("clients.pem", vault.pki_root()),
            ("accounts.key", &account_key.private_key_pem()),
            ("accounts.pub", &account_key.public_key_pem()),
            ("issuers.json", &issuers(&[])),
            ("tokens.csv", &format!("{admin_token},admin,admin,system:masters\n")),
            ("webhook.json", &kubeconfig(json!({ "server": webhook }), json!({}))),
        ];
        let args = [
            &format!("--etcd-servers={etcd_url}"),
            &format!("--secure-port={port}"),
            &format!("--service-account-issuer={address}"),
            "--bind-address=127.0.0.1",
            // It accepts a loopback address here only if it need not publish it.
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--tls-cert-file=tls.pem",
            "--tls-private-key-file=tls.key",
            "--client-ca-file=clients.pem",
            "--token-auth-file=tokens.csv",
            "--authentication-config=issuers.json",
            &format!(
                "--authentication-token-webhook-config-file={}",
                webhook.map_or("", |_| "webhook.json")
            ),
            "--authorization-mode=RBAC",
            "--service-account-key-file=accounts.pub",
            "--service-account-signing-key-file=accounts.key",
        ];
        let mut server = Daemon::start("kube-apiserver", &files, &args);
        let client = Client::new(&address, &ca.pem());
        for path in ["/readyz", "/api/v1/namespaces/default"] {
            server.wait_until(|| client.is_ok(path, &[("Authorization", &bearer(&admin_token))]));
        }
        let cluster = Self {
            address,
            ca_file: server.path("ca.pem"),
            admin_token,
            ca_pem: ca.pem(),
            vault,
            client,
            issuers: Mutex::default(),
            daemons: [server, etcd],
            _ports: ports,
        };
        cluster.grant_access();
        cluster
    }

    /// Lets Vault issue its tokens.
    pub(super) fn mounted(self) -> Self {
        self.vault.write("sys/mounts/kubernetes", json!({ "type": "kubernetes" }));
        self.vault.write("kubernetes/config", self.vault_settings("service_account_jwt"));
        self
    }

    /// A POST as the administrator, which must succeed.
    #[track_caller]
    pub fn create(&self, path: &str, object: Value) -> Value {
        let admin = [("Authorization", &*bearer(&self.admin_token))];
        self.client.send("POST", path, &admin, &object).expect("a reply").success(path)
    }

    /// A token for a service account in `default`, good for a day.
    pub fn account_token(&self, account: &str) -> String {
        let request = json!({ "spec": { "expirationSeconds": 86_400 } });
        text(&self.create(&format!("{ACCOUNTS}/{account}/token"), request)["status"]["token"])
    }

    /// Whether `token` can list pods in `default`. The server remembers a good token for 10 s.
    pub fn accepts(&self, token: &str) -> bool {
        self.client.is_ok("/api/v1/namespaces/default/pods", &[("Authorization", &bearer(token))])
    }

    /// A new Vault path that gives tokens for the account `lab`. They outlive their lease.
    pub fn existing_account_creds(&self) -> String {
        self.creds(json!({ "service_account_name": "lab" }))
    }

    /// A new Vault path that makes an account for each lease, and deletes it when the lease ends.
    /// The account's rights stop at `default`, so it cannot list namespaces.
    pub fn generated_account_creds(&self) -> String {
        self.creds(
            json!({ "kubernetes_role_type": "ClusterRole", "kubernetes_role_name": "lab-read" }),
        )
    }

    /// Lets the account `lab` log in to Vault.
    pub fn vault_auth(&self) -> AuthMount<'static> {
        let auth = self.vault.enable_auth("kubernetes");
        self.vault.write(&auth.path("config"), self.vault_settings("token_reviewer_jwt"));
        let role = json!({
            "bound_service_account_names": ["lab"],
            "bound_service_account_namespaces": ["default"],
            "audience": self.address,
        });
        auth.write_role("role", role);
        auth
    }

    /// Lets in an issuer's ID tokens, as `oidc:SUBJECT` in `lab-users`, after a few seconds.
    /// That lasts until the result is dropped, since the server rejects a list with a dead issuer.
    #[must_use]
    pub fn trust(&self, issuer: &str, ca_pem: &str, audience: &str) -> impl Drop + use<'_> {
        struct Trust<'c>(&'c Cluster, Value);
        impl Drop for Trust<'_> {
            fn drop(&mut self) {
                self.0.change_issuers(|trusted| trusted.retain(|own| *own != self.1));
            }
        }
        let settings = json!({
            "issuer": { "url": issuer, "certificateAuthority": ca_pem, "audiences": [audience] },
            "claimMappings": {
                "username": { "claim": "sub", "prefix": "oidc:" },
                "groups": { "expression": "'lab-users'" },
            },
        });
        self.change_issuers(|trusted| trusted.push(settings.clone()));
        Trust(self, settings)
    }

    fn change_issuers(&self, change: impl FnOnce(&mut Vec<Value>)) {
        let mut trusted = self.issuers.lock().expect("no panic under the lock");
        change(&mut trusted);
        let [next, watched] = ["next.json", "issuers.json"].map(|file| self.daemons[0].path(file));
        let written = fs::write(&next, issuers(&trusted));
        written.and_then(|()| fs::rename(next, watched)).expect("the server's file");
    }

    /// A kubeconfig whose only user is `user`.
    pub fn kubeconfig(&self, user: Value) -> String {
        let cluster = json!({ "server": self.address, "certificate-authority": self.ca_file });
        kubeconfig(cluster, user)
    }

    /// As [`Self::generated_account_creds`], for accounts that may do anything in `default`.
    pub fn admin_creds(&self) -> String {
        self.creds(json!({ "kubernetes_role_type": "ClusterRole", "kubernetes_role_name": "cluster-admin" }))
    }

    fn creds(&self, mut role: Value) -> String {
        let name = unique("role");
        role["allowed_kubernetes_namespaces"] = json!(["default"]);
        role["token_default_ttl"] = json!("10m"); // the shortest that Kubernetes grants
        role["token_max_ttl"] = json!("1h");
        self.vault.write(&format!("kubernetes/roles/{name}"), role);
        format!("kubernetes/creds/{name}")
    }

    /// How Vault reaches this cluster. The engine and the auth method name the token differently.
    fn vault_settings(&self, token_key: &str) -> Value {
        json!({
            "kubernetes_host": self.address,
            "kubernetes_ca_cert": self.ca_pem,
            "disable_local_ca_jwt": true,
            token_key: self.account_token("vault"),
        })
    }

    /// A new service account that may do anything.
    pub fn admin_account(&self) -> String {
        let name = unique("admin");
        self.create(ACCOUNTS, json!({ "metadata": { "name": name } }));
        let binding = json!({
            "metadata": { "name": name },
            "roleRef": { "kind": "ClusterRole", "name": "cluster-admin" },
            "subjects": [{ "kind": "ServiceAccount", "name": name, "namespace": "default" }],
        });
        self.create(&format!("{RBAC}/clusterrolebindings"), binding);
        name
    }

    /// Deletes a service account and makes it again, which ends all of its tokens.
    pub fn recreate_account(&self, name: &str) {
        let admin = bearer(&self.admin_token);
        self.client
            .send(
                "DELETE",
                &format!("{ACCOUNTS}/{name}"),
                &[("Authorization", &admin)],
                &Value::Null,
            )
            .expect("a reply")
            .success(name);
        self.create(ACCOUNTS, json!({ "metadata": { "name": name } }));
    }

    fn grant_access(&self) {
        // With no controller manager the built-in `view` role stays empty.
        let resources = ["namespaces", "pods", "configmaps"];
        let rule =
            json!({ "apiGroups": [""], "resources": resources, "verbs": ["get", "list", "watch"] });
        let role = json!({ "metadata": { "name": "lab-read" }, "rules": [rule] });
        self.create(&format!("{RBAC}/clusterroles"), role);

        let account = |name: &str| {
            self.create(ACCOUNTS, json!({ "metadata": { "name": name } }));
            json!({ "kind": "ServiceAccount", "name": name, "namespace": "default" })
        };
        let readers = vec![account("lab"), json!({ "kind": "Group", "name": "lab-users" })];
        for (role, subjects) in [("cluster-admin", vec![account("vault")]), ("lab-read", readers)] {
            let binding = json!({
                "metadata": { "name": unique("lab") },
                "roleRef": { "kind": "ClusterRole", "name": role },
                "subjects": subjects,
            });
            self.create(&format!("{RBAC}/clusterrolebindings"), binding);
        }
        let token = self.account_token("lab");
        crate::eventually("the bindings take effect", || self.accepts(&token));
    }
}

fn kubeconfig(cluster: Value, user: Value) -> String {
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{ "name": "lab", "cluster": cluster }],
        "users": [{ "name": "lab", "user": user }],
        "contexts": [{ "name": "lab", "context": { "cluster": "lab", "user": "lab" } }],
        "current-context": "lab",
    });
    config.to_string()
}

fn start_etcd(url: &str, peer: &str, ca: &Ca) -> Daemon {
    let args = [
        "--data-dir=data",
        &format!("--listen-client-urls={url}"),
        &format!("--advertise-client-urls={url}"),
        &format!("--listen-peer-urls={peer}"),
        &format!("--initial-advertise-peer-urls={peer}"),
        &format!("--initial-cluster=default={peer}"),
    ];
    let mut etcd = Daemon::start("etcd", &[], &args);
    let client = Client::new(url, &ca.pem());
    etcd.wait_until(|| client.is_ok("/health", &[]));
    etcd
}

fn issuers(trusted: &[Value]) -> String {
    let kind = "AuthenticationConfiguration";
    json!({ "apiVersion": "apiserver.config.k8s.io/v1", "kind": kind, "jwt": trusted }).to_string()
}

fn bearer(token: &str) -> String {
    format!("Bearer {token}")
}

/// Random, because other users of this machine can reach the port.
fn random_token() -> String {
    let random = ring::rand::generate(&ring::rand::SystemRandom::new()).expect("randomness");
    format!("{:032x}", u128::from_le_bytes(random.expose()))
}
