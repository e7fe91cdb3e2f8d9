//! A real Vault: in memory, over TLS, with an audit log.

use std::fs;
use std::path::PathBuf;
use std::sync::OnceLock;

use serde_json::{Value, json};

use super::daemon::Daemon;
use super::port::Port;
use super::text;
use crate::Ca;
use crate::http::{Client, Reply, Request, Response};

/// Paths given to its methods are relative to `/v1/`.
pub struct Vault {
    pub address: String,
    /// The root of its TLS certificate.
    pub ca_file: PathBuf,
    pub root_token: String,
    unseal_key: String,
    client: Client,
    pub(super) pki_root: OnceLock<String>,
    daemon: Daemon,
    _ports: [Port; 2],
}

impl Vault {
    pub(super) fn start() -> Self {
        let ca = Ca::generate();
        let identity = ca.issue_loopback();
        let ports = [Port::claim(), Port::claim()];
        let address = format!("https://127.0.0.1:{}", ports[0]);
        let config = json!({
            "disable_mlock": true,
            "api_addr": address,
            "storage": { "inmem": {} },
            "listener": [{ "tcp": {
                "address": format!("127.0.0.1:{}", ports[0]),
                // The default is the next port up, which may be another server's.
                "cluster_address": format!("127.0.0.1:{}", ports[1]),
                "tls_cert_file": "tls.pem",
                "tls_key_file": "tls.key",
            } }],
        });
        let files = [
            ("vault.json", &*config.to_string()),
            ("ca.pem", &ca.pem()),
            ("tls.pem", &identity.certificate),
            ("tls.key", &identity.private_key),
        ];
        let mut daemon = Daemon::start("vault", &files, &["server", "-config=vault.json"]);
        let client = Client::new(&address, &ca.pem());
        daemon.wait_until(|| client.is_ok("/v1/sys/seal-status", &[]));

        let shares = json!({ "secret_shares": 1, "secret_threshold": 1 });
        let init = client.send("POST", "/v1/sys/init", &[], &shares);
        let init = init.expect("a reply from Vault").success("sys/init");
        let vault = Self {
            address,
            ca_file: daemon.path("ca.pem"),
            root_token: text(&init["root_token"]),
            unseal_key: text(&init["keys"][0]),
            client,
            pki_root: OnceLock::new(),
            daemon,
            _ports: ports,
        };
        vault.unseal();
        // Raw, so that a test can find its own token there.
        let options = json!({ "file_path": vault.daemon.path("audit.log"), "log_raw": "true" });
        vault.write("sys/audit/file", json!({ "type": "file", "options": options }));
        vault.write_lab_policy();
        vault
    }

    /// Returns the reply, whatever its status.
    #[track_caller]
    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: Value) -> Reply {
        self.client
            .send(method, &format!("/v1/{path}"), headers, &body)
            .expect("a reply from Vault")
    }

    /// A GET as root, which must succeed.
    #[track_caller]
    pub fn read(&self, path: &str) -> Value {
        self.send("GET", path, &[("X-Vault-Token", &self.root_token)], Value::Null).success(path)
    }

    /// A POST as root, which must succeed.
    #[track_caller]
    pub fn write(&self, path: &str, body: Value) -> Value {
        self.send("POST", path, &[("X-Vault-Token", &self.root_token)], body).success(path)
    }

    /// What Vault knows of `token`, or `None` if it is dead. This spends none of its uses.
    pub fn lookup(&self, token: &str) -> Option<Value> {
        let root = [("X-Vault-Token", self.root_token.as_str())];
        let reply = self.send("POST", "auth/token/lookup", &root, json!({ "token": token }));
        (reply.status == 200).then(|| reply.body["data"].clone())
    }

    pub fn accepts(&self, token: &str) -> bool {
        self.lookup(token).is_some()
    }

    pub fn revoke(&self, token: &str) {
        self.write("auth/token/revoke", json!({ "token": token }));
    }

    /// Passes on a request that a double received, so that the double can delay a real answer.
    pub fn relay(&self, request: &Request) -> Response {
        let token = request.header("x-vault-token").or(request.bearer());
        let headers: Vec<_> = token.map(|token| ("X-Vault-Token", token)).into_iter().collect();
        let path = request.target.trim_start_matches("/v1/");
        match self.send(&request.method, path, &headers, request.json()) {
            Reply { status: 204, .. } => Response::empty(204),
            Reply { status, body } => Response::json(status, body),
        }
    }

    /// The audit log's entries for requests to `path`, refused ones included.
    pub fn requests(&self, path: &str) -> Vec<Value> {
        let log = fs::read(self.daemon.path("audit.log")).expect("the audit log");
        let quoted = format!("\"{path}\"");
        String::from_utf8_lossy(&log)
            .lines()
            .filter(|line| line.contains(&quoted))
            // The last line may be half written, for some other test's request.
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
            .filter(|entry| entry["type"] == "request" && entry["request"]["path"] == path)
            .collect()
    }

    pub fn count(&self, path: &str) -> usize {
        self.requests(path).len()
    }

    /// Requests made with `token` while it was alive, for paths that all tests share.
    pub fn count_by(&self, token: &str, path: &str) -> usize {
        let own = |entry: &&Value| entry["auth"]["client_token"] == token;
        self.requests(path).iter().filter(own).count()
    }

    /// For a private Vault only, like [`Vault::pause`].
    pub fn seal(&self) {
        self.write("sys/seal", Value::Null);
    }

    pub fn unseal(&self) {
        self.send("POST", "sys/unseal", &[], json!({ "key": self.unseal_key })).success("unseal");
        crate::eventually("Vault is unsealed", || self.client.is_ok("/v1/sys/health", &[]));
    }

    /// SIGSTOP: connections are still accepted by the kernel, and never answered.
    #[cfg(unix)]
    pub fn pause(&self) {
        self.daemon.signal(rustix::process::Signal::STOP);
    }

    #[cfg(unix)]
    pub fn resume(&self) {
        self.daemon.signal(rustix::process::Signal::CONT);
    }
}
