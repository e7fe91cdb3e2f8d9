//! Checks the Google double with Google's own client, so that it cannot share our misreadings.

use freshcred_testkit::google::{Google, ROBOT, TARGET, USER};
use freshcred_testkit::programs;
use serde_json::json;

use crate::sources::google::subject_token;
use crate::support::*;

const CLIENT: &str = r#"
import json, sys
from google.auth import compute_engine, identity_pool, impersonated_credentials as acting
from google.auth.transport.requests import Request
from google.oauth2 import credentials, service_account

files, request = json.load(sys.stdin), Request()
scopes = ["https://www.googleapis.com/auth/cloud-platform"]
user = credentials.Credentials.from_authorized_user_info(files["user"])
user = user.with_token_uri(files["user"]["token_uri"])
key = service_account.Credentials.from_service_account_info(files["key"], scopes=scopes)
everyone = {
    "key": key,
    "user": user,
    "external": identity_pool.Credentials.from_info(files["external"], scopes=scopes),
    "acting": acting.Credentials(key, files["target"], scopes, iam_endpoint_override=files["iam"]),
    "machine": compute_engine.Credentials(),
    "key id": service_account.IDTokenCredentials.from_service_account_info(files["key"], target_audience="app"),
    "machine id": compute_engine.IDTokenCredentials(request, "app", use_metadata_identity_endpoint=True),
}
for each in everyone.values():
    each.refresh(request)
    assert each.valid
print(json.dumps({name: each.token for name, each in everyone.items()}))
"#;

#[test]
fn googles_python_client_gets_its_tokens_from_the_double() {
    if !programs::python_with("google.auth") {
        return;
    }
    let (google, sandbox) = (Google::start(), sandbox());
    let subject = sandbox.write("subject", subject_token("build", 0));
    let files = json!({
        "key": google.key_file(), "user": google.user_file(),
        "external": google.external_file(&json!({ "file": subject })),
        "target": TARGET, "iam": google.impersonation_url(),
    });
    let mut python = sandbox.cmd("python -c").arg(CLIENT).stdin(files.to_string());
    for name in ["GCE_METADATA_HOST", "GCE_METADATA_IP"] {
        python = python.env(name, google.host());
    }
    // Anything that it sends to Google's own hosts ends on loopback.
    let tokens = python.env("HTTPS_PROXY", google.server.url()).run().json();
    for (name, principal) in [
        ("key", ROBOT),
        ("user", USER),
        ("external", "build"),
        ("acting", TARGET),
        ("machine", ROBOT),
    ] {
        assert_eq!(google.access(text(&tokens[name])).principal, principal, "{name}");
    }
    for name in ["key id", "machine id"] {
        assert_eq!(google.id_claims(text(&tokens[name]))["aud"], "app", "{name}");
    }
}
