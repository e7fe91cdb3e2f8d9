//! Real botocore, with `freshcred get --format aws` as its `credential_process`.

use freshcred_testkit::{Outcome, Sandbox, Script, programs, unix_now};
use serde_json::json;

use crate::support::*;

/// A credential named `app`, whose made-up keys are `KEY1`, `KEY2` and so on.
pub(crate) fn keys(seconds: i64) -> (Sandbox, Script) {
    let sandbox = configured("[credential.app]\nsource = 'command'\ncommand = ['issuer']");
    let reply = json!({
        "Version": 1, "AccessKeyId": "KEY$RUN", "SecretAccessKey": "made-up",
        "SessionToken": "session", "Expiration": rfc3339(unix_now() + seconds),
    });
    let issuer = sandbox.script("issuer", &format!("cat <<END\n{reply}\nEND"));
    (sandbox, issuer)
}

/// Uses the profile `app` three times in one process.
pub(crate) fn botocore(sandbox: &Sandbox) -> Outcome {
    let script = "import botocore.session as s
found = s.Session(profile='app').get_credentials()
for _ in range(3): keys = found.get_frozen_credentials()
print(keys.access_key, keys.secret_key, keys.token, found.method)";
    sandbox.cmd("python -c").arg(script).run()
}

#[test]
fn botocore_gets_one_key_however_often_it_asks() {
    if !programs::python_with("botocore") {
        return;
    }
    // With under 15 minutes left, it runs the process at every use.
    let (sandbox, issuer) = keys(600);
    sandbox
        .write(".aws/config", "[profile app]\ncredential_process = freshcred get app --format aws");
    for _ in 0..2 {
        assert_eq!(botocore(&sandbox).line(), "KEY1 made-up session custom-process");
    }
    assert_eq!(issuer.runs(), 1);

    sandbox.config("[credential.app]\nsource = 'static'\ntoken = 'not-a-key'");
    botocore(&sandbox).code(1).stderr_has("it is not an AWS key");
}
