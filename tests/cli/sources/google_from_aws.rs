//! Google's federation from AWS, against the request that google-auth signs.

use freshcred_testkit::google::PROVIDER;
use freshcred_testkit::http::{Request, Response, Server};
use freshcred_testkit::{Sandbox, programs};
use serde_json::json;

use crate::support::*;

/// Signs the subject token's request again with google-auth, at its time, and compares.
const VERIFIER: &str = r#"
import datetime, json, sys, urllib.parse
from unittest import mock
from google.auth import aws
request = json.loads(urllib.parse.unquote(sys.stdin.read()))
sent = {one["key"]: one["value"] for one in request["headers"]}
keys = aws.AwsSecurityCredentials(sys.argv[1], "test-secret", sent.get("x-amz-security-token"))
target = {"x-goog-cloud-target-resource": sent["x-goog-cloud-target-resource"]}
with mock.patch("google.auth._helpers.utcnow") as now:
    now.return_value = datetime.datetime.strptime(sent["x-amz-date"], "%Y%m%dT%H%M%SZ")
    own = aws.RequestSigner(sys.argv[2]).get_request_options(keys, request["url"], "POST", additional_headers=target)
assert own["headers"] == sent, (own["headers"], sent)
print(request["url"], target["x-goog-cloud-target-resource"])
"#;

const INSTANCE_KEYS: &str = "/latest/meta-data/iam/security-credentials/web";

/// Google's token service and an instance's metadata service, on one port.
fn servers() -> Server {
    Server::http(|request: &Request| match request.route() {
        ("POST", "/v1/token") => {
            Response::json(200, json!({ "access_token": "g", "expires_in": 600 }))
        }
        ("PUT", "/latest/api/token") => Response::text(200, "session"),
        _ if request.header("x-aws-ec2-metadata-token") != Some("session") => Response::empty(401),
        (_, INSTANCE_KEYS) => Response::json(
            200,
            json!({
                "AccessKeyId": "ASIAINSTANCE", "SecretAccessKey": "test-secret", "Token": "a/b+c==",
                "Expiration": "2099-01-01T00:00:00Z",
            }),
        ),
        _ => Response::text(200, "web"),
    })
}

#[track_caller]
fn verify_last(sandbox: &Sandbox, server: &Server, key_id: &str, region: &str) {
    let exchange = server.requests().pop().expect("a request");
    assert_eq!(
        exchange.form("subject_token_type").as_deref(),
        Some("urn:ietf:params:aws:token-type:aws4_request")
    );
    let python = sandbox.cmd("python -c").arg(VERIFIER).arg(key_id).arg(region);
    assert_eq!(
        python.stdin(exchange.form("subject_token").expect("a token")).run().line(),
        format!(
            "https://sts.{region}.amazonaws.com?Action=GetCallerIdentity&Version=2011-06-15 //iam.googleapis.com/{PROVIDER}"
        )
    );
}

#[test]
fn a_provider_takes_the_keys_of_any_credential() {
    if !programs::python_with("google.auth") {
        return;
    }
    let server = servers();
    let sandbox = configured(format!(
        "[credential.keys]
         source = 'aws'
         access_key_id = 'AKIDEXAMPLE'
         secret_access_key = 'test-secret'
         [credential.gcp]
         source = 'google'
         workload_identity_provider = '{PROVIDER}'
         aws = 'keys'
         endpoints.sts = '{}'",
        server.url()
    ));
    assert_eq!(sandbox.get("gcp"), "g");
    verify_last(&sandbox, &server, "AKIDEXAMPLE", "us-east-1");
}

#[test]
fn gclouds_file_takes_the_variables_keys_or_else_the_instances() {
    if !programs::python_with("google.auth") {
        return;
    }
    let (server, url) = (servers(), |server: &Server, path| format!("{}{path}", server.url()));
    let sandbox =
        configured("[credential.gcp]\nsource = 'google'\ncredentials_file = '~/aws.json'");
    let file = json!({
        "type": "external_account", "audience": format!("//iam.googleapis.com/{PROVIDER}"),
        "subject_token_type": "urn:ietf:params:aws:token-type:aws4_request",
        "token_url": url(&server, "/v1/token"),
        "credential_source": {
            "environment_id": "aws1", "url": url(&server, "/latest/meta-data/iam/security-credentials"),
            "regional_cred_verification_url":
                "https://sts.{region}.amazonaws.com?Action=GetCallerIdentity&Version=2011-06-15",
        },
    });
    sandbox.write("aws.json", file.to_string());
    let get = || sandbox.cmd("freshcred get gcp").env("AWS_REGION", "eu-west-1");
    for id in ["AKIDFIRST", "AKIDSECOND"] {
        get()
            .env("AWS_ACCESS_KEY_ID", id)
            .env("AWS_SECRET_ACCESS_KEY", "test-secret")
            .run()
            .success();
        verify_last(&sandbox, &server, id, "eu-west-1");
    }
    assert_eq!(server.count(INSTANCE_KEYS), 0);
    get().run().success();
    verify_last(&sandbox, &server, "ASIAINSTANCE", "eu-west-1");
}

#[test]
#[cfg(unix)]
fn a_token_is_not_cached_for_keys_that_a_program_prints_at_each_use() {
    let server = servers();
    let sandbox = configured(format!(
        "[credential.keys]\nsource = 'command'\ncommand = ['keys']
         [credential.google]\nsource = 'google'\naws = 'keys'
         workload_identity_provider = '{PROVIDER}'\nendpoints.sts = '{}'",
        server.url()
    ));
    let keys = json!({ "Version": 1, "AccessKeyId": "AKIA$RUN", "SecretAccessKey": "test-secret" });
    sandbox.script("keys", &format!("cat <<END\n{keys}\nEND"));
    for id in ["AKIA1", "AKIA2"] {
        sandbox.get("google");
        assert!(server.requests().pop().unwrap().form("subject_token").unwrap().contains(id));
    }
}

#[test]
fn half_a_key_pair_does_not_lead_to_the_instances_role() {
    let server = servers();
    let sandbox =
        configured("[credential.google]\nsource = 'google'\ncredentials_file = '~/aws.json'");
    let file = json!({
        "type": "external_account", "audience": PROVIDER, "subject_token_type": "aws",
        "token_url": format!("{}/v1/token", server.url()),
        "credential_source": {
            "environment_id": "aws1", "url": server.url(),
            "regional_cred_verification_url": "https://sts.{region}.amazonaws.com",
        },
    });
    sandbox.write("aws.json", file.to_string());
    let get = sandbox.cmd("freshcred get google").env("AWS_ACCESS_KEY_ID", "AKIA");
    get.run().code(CONFIG).stderr_has("set both, or neither");
    assert_eq!(server.connections(), 0);
}
