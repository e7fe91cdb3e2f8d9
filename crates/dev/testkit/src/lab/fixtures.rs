//! Mounts and roles that belong to one test.

use serde_json::{Value, json};

use super::{Provider, Vault, text, unique};
use crate::jwt::Signer;
use crate::{Ca, eventually};

/// An auth method's mount, whose only role is named `lab`.
pub struct AuthMount<'a> {
    pub vault: &'a Vault,
    pub mount: String,
}

/// An AppRole on a mount of its own, since Vault locks out a whole role after failed logins.
pub struct AppRole<'a> {
    pub auth: AuthMount<'a>,
    pub role_id: String,
    pub secret_id: String,
}

/// A role on the intermediate CA at `pki_int`. The cluster trusts its certificates.
pub struct PkiRole<'a> {
    vault: &'a Vault,
    pub name: String,
}

impl Vault {
    /// Every login and token below gets this policy, which covers every engine below.
    pub(super) fn write_lab_policy(&self) {
        let (read, update) =
            (json!({ "capabilities": ["read"] }), json!({ "capabilities": ["update"] }));
        let policy = json!({ "path": {
            "kv-*": read,
            "engine-*": { "capabilities": ["read", "update"] },
            "pki_int/issue/*": update,
            "pki_int/sign/*": update,
            "sys/leases/revoke/engine-*": update,
            "kubernetes/creds/*": update,
            "sys/leases/revoke/kubernetes/creds/*": update,
        } });
        self.write("sys/policies/acl/lab", json!({ "policy": policy.to_string() }));
    }

    /// A token that lasts ten minutes, unless `settings` say otherwise.
    pub fn token(&self, settings: Value) -> String {
        let body = merged(json!({ "policies": ["lab"], "ttl": "10m" }), settings);
        text(&self.write("auth/token/create-orphan", body)["auth"]["client_token"])
    }

    /// Its tokens last ten minutes and at most an hour, unless `settings` say otherwise.
    pub fn approle(&self, settings: Value) -> AppRole<'_> {
        let auth = self.enable_auth("approle");
        auth.write_role("role", settings);
        let role_id = text(&self.read(&auth.path("role/lab/role-id"))["data"]["role_id"]);
        let mut role = AppRole { auth, role_id, secret_id: String::new() };
        role.secret_id = role.new_secret_id();
        role
    }

    /// Accepts any subject that `signer` vouches for, with the audience `vault`.
    pub fn jwt_auth(&self, signer: &Signer) -> AuthMount<'_> {
        let auth = self.enable_auth("jwt");
        let keys = json!({ "jwt_validation_pubkeys": [signer.public_key_pem()] });
        self.write(&auth.path("config"), keys);
        let role = json!({ "role_type": "jwt", "user_claim": "sub", "bound_audiences": ["vault"] });
        auth.write_role("role", role);
        auth
    }

    /// Lets people log in through `provider`, with a browser.
    pub fn oidc_auth(&self, provider: &Provider) -> AuthMount<'_> {
        let auth = self.enable_auth("oidc");
        let config = json!({
            "oidc_discovery_url": provider.issuer(), "oidc_discovery_ca_pem": provider.ca_pem,
            "oidc_client_id": "vault", "oidc_client_secret": Provider::SECRET,
        });
        self.write(&auth.path("config"), config);
        let allowed = ["http://localhost:8250/oidc/callback"];
        auth.write_role("role", json!({ "user_claim": "sub", "allowed_redirect_uris": allowed }));
        auth
    }

    /// Accepts any client certificate from `ca`.
    pub fn cert_auth(&self, ca: &Ca) -> AuthMount<'_> {
        let auth = self.enable_auth("cert");
        auth.write_role("certs", json!({ "certificate": ca.pem() }));
        auth
    }

    pub fn enable_auth(&self, kind: &str) -> AuthMount<'_> {
        let mount = unique(kind);
        self.write(&format!("sys/auth/{mount}"), json!({ "type": kind }));
        AuthMount { vault: self, mount }
    }

    /// Puts `data` in a new KV version 1 mount, and returns its path.
    pub fn kv1(&self, data: Value) -> String {
        let path = format!("{}/app", self.mount_kv("1"));
        self.write(&path, data);
        path
    }

    /// Puts `data` in a new KV version 2 mount, and returns its API path, `MOUNT/data/app`.
    pub fn kv2(&self, data: Value) -> String {
        let path = format!("{}/data/app", self.mount_kv("2"));
        let (root, body) = ([("X-Vault-Token", self.root_token.as_str())], json!({ "data": data }));
        // A new mount refuses writes for a moment, while it upgrades itself.
        eventually("the mount is ready", || {
            self.send("POST", &path, &root, body.clone()).status == 200
        });
        path
    }

    /// Mounts a new secrets engine, and returns its path.
    pub fn enable_engine(&self, kind: &str) -> String {
        let mount = unique("engine");
        self.write(&format!("sys/mounts/{mount}"), json!({ "type": kind }));
        mount
    }

    fn mount_kv(&self, version: &str) -> String {
        let mount = unique("kv");
        let settings = json!({ "type": "kv", "options": { "version": version } });
        self.write(&format!("sys/mounts/{mount}"), settings);
        mount
    }

    /// Issues EC certificates for any name, in the group `lab-users`.
    pub fn pki_role(&self) -> PkiRole<'_> {
        self.pki_root();
        let name = unique("pki");
        let role = json!({
            "allow_any_name": true, "enforce_hostnames": false, "key_type": "ec",
            "organization": ["lab-users"], "ttl": "10m", "max_ttl": "1h",
        });
        self.write(&format!("pki_int/roles/{name}"), role);
        PkiRole { vault: self, name }
    }

    /// The root above `pki_int`, in PEM. Both are made on first use.
    pub fn pki_root(&self) -> &str {
        self.pki_root.get_or_init(|| {
            for (mount, ttl) in [("pki", "8760h"), ("pki_int", "720h")] {
                let settings = json!({ "type": "pki", "config": { "max_lease_ttl": ttl } });
                self.write(&format!("sys/mounts/{mount}"), settings);
            }
            let field = |path, body, name: &str| text(&self.write(path, body)["data"][name]);
            let subject = |name| json!({ "common_name": name, "key_type": "ec", "ttl": "8760h" });
            let root = field("pki/root/generate/internal", subject("lab root"), "certificate");
            let csr = field("pki_int/intermediate/generate/internal", subject("lab issuer"), "csr");
            let request = json!({ "csr": csr, "ttl": "720h" });
            let intermediate = field("pki/root/sign-intermediate", request, "certificate");
            let chain = json!({ "certificate": format!("{intermediate}\n{root}\n") });
            self.write("pki_int/intermediate/set-signed", chain);
            root + "\n"
        })
    }
}

impl AuthMount<'_> {
    /// Login attempts so far, refused ones included.
    pub fn logins(&self) -> usize {
        self.vault.count(&self.path("login"))
    }

    /// `auth/MOUNT/rest`.
    pub fn path(&self, rest: &str) -> String {
        format!("auth/{}/{rest}", self.mount)
    }

    pub(super) fn write_role(&self, folder: &str, settings: Value) {
        let usual = json!({ "token_policies": ["lab"], "token_ttl": "10m", "token_max_ttl": "1h" });
        self.vault.write(&self.path(&format!("{folder}/lab")), merged(usual, settings));
    }
}

impl AppRole<'_> {
    pub fn logins(&self) -> usize {
        self.auth.logins()
    }

    /// Changes the role. Lifetimes that `settings` leave out go back to the usual ones.
    pub fn update(&self, settings: Value) {
        self.auth.write_role("role", settings);
    }

    pub fn new_secret_id(&self) -> String {
        let reply = self.auth.vault.write(&self.auth.path("role/lab/secret-id"), json!({}));
        text(&reply["data"]["secret_id"])
    }

    /// A wrapping token that gives a new secret ID, once.
    pub fn wrapped_secret_id(&self) -> String {
        let (vault, path) = (self.auth.vault, self.auth.path("role/lab/secret-id"));
        let headers = [("X-Vault-Token", vault.root_token.as_str()), ("X-Vault-Wrap-TTL", "10m")];
        text(&vault.send("POST", &path, &headers, json!({})).success(&path)["wrap_info"]["token"])
    }
}

impl PkiRole<'_> {
    /// Requests for a certificate with a key that Vault makes.
    pub fn issued(&self) -> usize {
        self.vault.count(&format!("pki_int/issue/{}", self.name))
    }

    /// Requests to sign the caller's own key.
    pub fn signed(&self) -> usize {
        self.vault.count(&format!("pki_int/sign/{}", self.name))
    }
}

fn merged(mut base: Value, overrides: Value) -> Value {
    for (key, value) in overrides.as_object().expect("a JSON object") {
        base[key] = value.clone();
    }
    base
}
