//! The doubles accept what Microsoft's own clients send, so they share no mistake with freshcred.

use freshcred_testkit::azure::{AKS, APP_SERVICE_SECRET, PIPELINE_TOKEN, SECRET, TRUSTED_SUBJECT};
use freshcred_testkit::programs;

use super::*;

const MSAL: &str = r#"
import msal, os, requests, sys
authority, client, secret = sys.argv[1:]
common = dict(authority=authority, instance_discovery=False)
pem = open("app.pem").read()
certificate = {"private_key": pem[pem.index("-----BEGIN PRIVATE"):], "public_certificate": pem[:pem.index("-----BEGIN PRIVATE")]}
for proof in [secret, certificate, {"client_assertion": open("token").read()}]:
    app = msal.ConfidentialClientApplication(client, client_credential=proof, **common)
    print(app.acquire_token_for_client(["api://app/.default"])["access_token"])

app = msal.PublicClientApplication(client, **common)
app.acquire_token_by_device_flow(app.initiate_device_flow(["api://first/.default"]))
for scope in ["api://second/.default", "api://third/.default"]:
    print(app.acquire_token_silent([scope], app.get_accounts()[0])["access_token"])

for _ in range(2):
    identity = msal.UserAssignedManagedIdentity(resource_id="picked")
    managed = msal.ManagedIdentityClient(identity, http_client=requests.Session())
    print(managed.acquire_token_for_client(resource="api://managed")["access_token"])
    os.environ["IDENTITY_ENDPOINT"] = os.environ["AZURE_POD_IDENTITY_AUTHORITY_HOST"] + "/msi/token"
"#;

/// A world in which a request for any other host ends at the returned server.
fn fenced_world() -> (World, Server) {
    let mut world = World::new();
    let fence = world.sandbox.refuse_other_hosts();
    world.write_certificate();
    world.write_assertion(TRUSTED_SUBJECT, 600);
    world.azure.state().device_user = Some("alice".to_owned());
    (world, fence)
}

#[test]
fn msal_logs_in_every_way_and_refreshes_for_other_scopes() {
    if !programs::python_with("msal") {
        return;
    }
    let (world, fence) = fenced_world();
    let authority = format!("{}/{TENANT}", world.azure.server.url());
    let python = world.sandbox.cmd(&format!("python - {authority} {CLIENT} {SECRET}")).stdin(MSAL);
    let python = python.env("REQUESTS_CA_BUNDLE", world.sandbox.path("ca.pem"));
    let outcome = python.env("IDENTITY_HEADER", APP_SERVICE_SECRET).run();
    let subjects: Vec<_> = outcome
        .success()
        .stdout
        .lines()
        .map(|token| azure::verified(token)["oid"].take())
        .collect();
    assert_eq!(subjects, [CLIENT, CLIENT, CLIENT, "alice", "alice", "picked", "picked"]);
    assert_eq!(world.azure.grants("refresh_token").len(), 2);
    assert_eq!((world.metadata.count("/msi/token"), fence.connections()), (1, 0));
}

#[test]
fn kubelogin_logs_in_every_way() {
    if !programs::available(&["kubelogin"]) {
        return;
    }
    for (way, subject) in [
        (format!("spn --client-secret {SECRET}"), Some(CLIENT)),
        ("spn --client-secret wrong".to_owned(), None),
        ("spn --client-certificate app.pem".to_owned(), Some(CLIENT)),
        ("workloadidentity --federated-token-file token".to_owned(), Some(CLIENT)),
        (
            format!("azurepipelines --azure-pipelines-service-connection-id {TRUSTED_SUBJECT}"),
            Some(CLIENT),
        ),
        ("devicecode".to_owned(), Some("alice")),
    ] {
        // A new home each time, since kubelogin's cache does not tell these logins apart.
        let (world, fence) = fenced_world();
        let url = world.azure.server.url();
        let kubelogin = world.sandbox.cmd(&format!(
            "kubelogin get-token --server-id {AKS} --client-id {CLIENT} --tenant-id {TENANT}
             --authority-host {url}/ --disable-instance-discovery --login {way}"
        ));
        let outcome = kubelogin
            .env("SSL_CERT_FILE", world.sandbox.path("ca.pem"))
            .env("SYSTEM_OIDCREQUESTURI", format!("{url}/pipelines/oidctoken"))
            .env("SYSTEM_ACCESSTOKEN", PIPELINE_TOKEN)
            .run();
        assert_eq!(fence.connections(), 0);
        let Some(subject) = subject else {
            outcome.code(1).stderr_has("AADSTS7000215");
            continue;
        };
        let claims = azure::verified(text(&outcome.json()["status"]["token"]));
        assert_eq!([&claims["aud"], &claims["oid"]], [AKS, subject]);
    }
}
