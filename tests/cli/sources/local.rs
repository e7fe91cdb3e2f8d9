//! The sources that need no server: `static`, `command` and `jwt`.

use freshcred_testkit::jwt::{self, Signer};
use freshcred_testkit::{Ca, Sandbox, Script, unix_now};
use serde_json::{Value, json};

use crate::support::*;

fn as_json(sandbox: &Sandbox) -> Value {
    sandbox.cmd("freshcred get app --format json").run().json()
}

fn command(settings: &str, body: &str) -> (Sandbox, Script) {
    let sandbox = configured(format!(
        "[credential.app]\nsource = 'command'\ncommand = ['issuer']\n{settings}"
    ));
    let script = sandbox.script("issuer", body);
    (sandbox, script)
}

#[test]
fn a_static_token_is_read_at_each_use_and_never_stored() {
    let sandbox = configured("[credential.app]\nsource = 'static'\ntoken = { file = '~/token' }");
    for token in ["first", "second"] {
        sandbox.write("token", format!("{token}\n"));
        assert_eq!(as_json(&sandbox), json!({ "fields": { "token": token }, "expires_at": null }));
    }
    assert!(sandbox.files("entry").is_empty());
}

#[test]
fn a_static_jwt_is_served_until_its_own_expiry() {
    let sandbox = configured("[credential.app]\nsource = 'static'\ntoken = { file = '~/token' }");
    let (signer, expiry) = (Signer::generate(), unix_now() + 600);
    sandbox.write("token", signer.sign(&json!({ "exp": expiry })));
    assert_about(timestamp(&as_json(&sandbox)["expires_at"]), expiry);

    sandbox.write("token", signer.sign(&json!({ "exp": unix_now() - 600 })));
    let outcome = sandbox.cmd("freshcred get app").run();
    assert!(!outcome.stdout_is("").stderr_has("expired").status.success(), "{outcome}");
}

#[test]
fn a_static_certificate_expires_when_it_says() {
    let sandbox = configured(
        "[credential.app]
         source = 'static'
         certificate = { file = '~/cert' }
         private_key = { file = '~/key' }",
    );
    let identity = Ca::generate().issue(&["client"]);
    sandbox.write("cert", &identity.certificate);
    sandbox.write("key", &identity.private_key);
    assert_about(timestamp(&as_json(&sandbox)["expires_at"]), identity.not_after);
}

#[test]
fn each_kind_of_output_is_recognised_and_kept_until_its_expiry() {
    let expiry = unix_now() + 3600;
    let (time, jwt) = (rfc3339(expiry), Signer::generate().sign(&json!({ "exp": expiry })));
    let exec = json!({
        "apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential",
        "status": { "token": "abc", "expirationTimestamp": time },
    });
    let oauth = json!({ "access_token": "abc", "token_type": "Bearer", "expires_in": 3600 });
    let other = json!({ "result": { "key": "abc", "until": time } });
    for (settings, output, token) in [
        ("", exec.to_string(), "abc"),
        ("", oauth.to_string(), "abc"),
        ("", jwt.clone(), &jwt),
        ("fields = { token = '/result/key' }\nexpiry = '/result/until'", other.to_string(), "abc"),
    ] {
        let (sandbox, script) = command(settings, &format!("echo '{output}'"));
        assert_eq!(sandbox.get("app"), token);
        assert_about(timestamp(&as_json(&sandbox)["expires_at"]), expiry);
        assert_eq!(script.runs(), 1, "for {output}");
    }
}

#[test]
fn aws_process_output_is_cached_and_given_back() {
    let output = json!({
        "Version": 1, "AccessKeyId": "id", "SecretAccessKey": "key", "SessionToken": "session",
        "Expiration": rfc3339(unix_now() + 3600),
    });
    let (sandbox, script) = command("", &format!("echo '{output}'"));
    assert_about(timestamp(&as_json(&sandbox)["expires_at"]), timestamp(&output["Expiration"]));
    let served = sandbox.cmd("freshcred get app --format aws").run().json();
    for key in ["Version", "AccessKeyId", "SecretAccessKey", "SessionToken"] {
        assert_eq!(served[key], output[key]);
    }
    assert_eq!(script.runs(), 1);
}

#[test]
fn plain_text_is_stored_only_with_cache_for() {
    for (settings, second) in [("", "token-2"), ("cache_for = '1h'", "token-1")] {
        let (sandbox, _) = command(settings, "echo token-$RUN");
        assert_eq!([sandbox.get("app"), sandbox.get("app")], ["token-1", second]);
    }
}

#[test]
fn a_command_that_calls_back_into_itself_fails_at_once() {
    let (sandbox, script) = command("cache_for = '1h'", "exec freshcred get app --timeout 60s");
    let outcome = sandbox.cmd("freshcred get app --timeout 60s").run();
    outcome.code(1).within_secs(20).stdout_is("").stderr_has("credential `app`");
    assert_eq!(script.runs(), 1);
}

#[test]
fn a_command_that_hangs_is_given_up_on() {
    let (sandbox, _) = command("", "exec sleep 60");
    sandbox.cmd("freshcred get app --timeout 1s").run().code(UNAVAILABLE).within_secs(20);
}

#[test]
fn empty_or_endless_output_is_an_error() {
    command("", "true").0.cmd("freshcred get app").run().code(1).stdout_is("");
    command("", "exec yes").0.cmd("freshcred get app").run().code(1).stderr_has("4 MiB");
}

#[test]
fn a_generated_key_outlives_the_tokens_that_it_signs() {
    let sandbox = configured(
        "[credential.app]
         source = 'jwt'
         generate_key = true
         claims = { sub = 'me' }
         ttl = '10m'",
    );
    let first = as_json(&sandbox)["fields"].clone();
    let claims = jwt::claims(text(&first["token"]));
    assert_eq!(claims["sub"], "me");
    assert_about(claims["exp"].as_i64().unwrap(), unix_now() + 600);
    assert_eq!(sandbox.get("app"), text(&first["token"]));

    sandbox.get("app --refresh");
    assert!(text(&first["public_key"]).contains("PUBLIC KEY"));
    assert_eq!(as_json(&sandbox)["fields"]["public_key"], first["public_key"]);
}
