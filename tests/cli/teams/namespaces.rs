//! `namespace` on a secret or a certificate. The free Vault has none, so a double reads the header.

use freshcred_testkit::http::{Request, Response, Server};
use freshcred_testkit::lab;
use serde_json::json;

use crate::support::*;

fn namespace_of(server: &Server, path: &str) -> Vec<String> {
    let requests = server.requests().into_iter().filter(|request| request.path().contains(path));
    let mut found = Vec::from_iter(
        requests.map(|own| own.header("x-vault-namespace").unwrap_or("").to_owned()),
    );
    found.dedup();
    found
}

#[test]
fn a_lease_is_read_renewed_and_revoked_in_its_own_namespace() {
    let login = fake_vault(36_000);
    let server = Server::http(move |request: &Request| match request.path() {
        "/v1/db/creds/app" | "/v1/sys/leases/renew" => {
            let ttl = if request.path().ends_with("renew") { 3600 } else { 600 };
            let lease = json!({
                "lease_id": "db/creds/app/1", "lease_duration": ttl, "renewable": true,
                "data": { "token": "leased" },
            });
            Response::json(200, lease)
        }
        path if path.contains("revoke") => Response::empty(204),
        _ => login(request),
    });
    let config = fake_login(server.url()) + "namespace = 'corp'\n" + &secret("db/creds/app");
    let sandbox = configured(config + "namespace = 'corp/shop'");
    assert_eq!(sandbox.get("secret"), "leased");
    sandbox.get("secret --min-ttl 20m");
    // The record alone must be enough.
    sandbox.config("");
    sandbox.cmd("freshcred revoke secret").run().success();
    assert_eq!(namespace_of(&server, FAKE_LOGIN), ["corp"]);
    for path in ["/v1/db/creds/app", "leases/renew", "leases/revoke"] {
        assert_eq!(namespace_of(&server, path), ["corp/shop"], "{path}");
    }
}

#[test]
fn a_certificate_is_issued_in_its_own_namespace() {
    let Some(vault) = lab::vault() else { return };
    let server = Server::http(|request: &Request| vault.relay(request));
    let login = approle(&vault.approle(json!({}))).replace(&vault.address, server.url());
    let sandbox = configured(login + &certificate(&vault.pki_role().name) + "namespace = 'shop'");
    sandbox.cmd("freshcred get cert --field certificate").run().success();
    assert_eq!(namespace_of(&server, "/login"), [""]);
    assert_eq!(namespace_of(&server, "pki_int/issue"), ["shop"]);
}
