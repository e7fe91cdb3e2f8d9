//! Programs that share no code with freshcred verify its signatures.

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use freshcred_testkit::{RsaKey, github, lab, programs, unix_now};

use super::*;

/// Signs as botocore's clients do, at the time of each token that it is given.
const SIGNER: &str = "import base64, datetime, json, re, sys
import botocore.auth as auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
def sign(ours, keys, service, seconds, url, params, headers):
    time = datetime.datetime.strptime(re.search('X-Amz-Date=([^&]+)', ours)[1], '%Y%m%dT%H%M%SZ')
    auth.get_current_datetime = lambda: time
    request = AWSRequest('GET', url, headers, params=params).prepare()
    request = AWSRequest('GET', request.url, headers)
    auth.SigV4QueryAuth(Credentials(*keys), service, 'eu-west-1', seconds).add_auth(request)
    return request.url
def tokens(keys, user, eks, rds):
    eks = sign(eks, keys, 'sts', 60, 'https://sts.eu-west-1.amazonaws.com/',
        {'Action': 'GetCallerIdentity', 'Version': '2011-06-15'}, {'x-k8s-aws-id': 'prod'})
    rds = sign(rds, keys, 'rds-db', 900, 'https://db.example.com:5432/', {'Action': 'connect', 'DBUser': user}, {})
    return ['k8s-aws-v1.' + base64.urlsafe_b64encode(eks.encode()).decode().rstrip('='), rds[len('https://'):]]
print(json.dumps([tokens(*case) for case in json.load(sys.stdin)]))";

#[test]
fn botocore_gives_the_same_eks_and_rds_tokens() {
    if !programs::python_with("botocore") {
        return;
    }
    let (id, secret) = aws::user("alice");
    let (mut cases, mut ours) = (Vec::new(), Vec::new());
    for (token, user) in [(None, "app"), (Some("a/b+c=="), "zoë o~*+@x")] {
        let more = token.map(|token| format!("session_token = '{token}'\n")).unwrap_or_default();
        let rds = child("rds", "keys").replace("'app'", &format!("'{user}'"));
        let Machine { sandbox, .. } =
            Machine::new(keys("keys") + &more + &child("eks", "keys") + &rds);
        let (eks, rds) = (sandbox.get("eks"), sandbox.get("rds"));
        let url = URL_SAFE_NO_PAD.decode(eks.trim_start_matches("k8s-aws-v1.")).unwrap();
        cases.push(json!([[id, secret, token], user, String::from_utf8(url).unwrap(), rds]));
        ours.push([eks, rds]);
    }
    let sandbox = sandbox();
    let theirs = sandbox.cmd("python -c").arg(SIGNER).stdin(json!(cases).to_string()).run().json();
    assert_eq!(json!(ours), theirs);
}

/// A credential that assumes `role_arn` at the server `url`.
fn assuming(name: &str, url: &str, role_arn: &str, origin: &str) -> String {
    format!(
        "[credential.{name}]\nsource = 'aws'\nregion = '{}'\nrole_arn = '{role_arn}'
         endpoints = {{ sts = '{url}', ecr = '{url}' }}\n{origin}\n",
        aws::REGION,
    )
}

fn with_keys(id: &str, secret: &str) -> String {
    format!("access_key_id = '{id}'\nsecret_access_key = '{secret}'")
}

#[test]
fn moto_accepts_our_signatures_and_refuses_wrong_ones() {
    let Some(moto) = lab::moto() else { return };
    let credential = |name, origin: &str| assuming(name, &moto.url, &moto.role_arn, origin);
    let (id, secret) = &moto.user;
    let config = [
        credential("web", "web_identity_token = 'any.token.at-all'"),
        credential("role", &(with_keys(id, secret) + "\ntags = { team = 'a b+c' }")),
        credential("chained", "aws = 'role'"),
        credential("wrong", &with_keys(id, "wrong-secret")),
        child("ecr", "role"),
    ];
    let sandbox = configured(config.concat());
    let get = |name| sandbox.cmd(&format!("freshcred get {name} --format json")).run();
    get("web").success();
    moto.verify_signatures();
    get("chained").success();
    assert!(text(&sandbox.status("chained")["identity"]).contains("assumed-role/deploy/"));
    get("wrong").code(REFUSED).stderr_has("SignatureDoesNotMatch");
    // It has taken the signature, but each of its ECR tokens expired in 2015.
    get("ecr").code(1).stderr_has("has already expired");
}

#[test]
fn minio_accepts_our_signatures_and_web_identity_and_refuses_wrong_ones() {
    let Some(minio) = lab::minio() else { return };
    let (id, secret) = aws::user("alice");
    let token = |key: &RsaKey, audience| {
        let claims = json!({ "sub": "job", "aud": audience, "exp": unix_now() + 3600 });
        format!("web_identity_token = '{}'", key.sign(&claims))
    };
    let get = |origin: &str| {
        let sandbox = configured(assuming("it", &minio.url, &minio.role_arn, origin));
        sandbox.cmd("freshcred get it --format aws").run()
    };
    for right in [with_keys(&id, &secret), token(&github::KEY, "sts.amazonaws.com")] {
        assert!(get(&right).json()["SessionToken"].is_string());
    }
    let wrong = [
        with_keys(&id, "wrong-secret"),
        token(&github::KEY, "another"),
        token(&RsaKey::generate("github"), "sts.amazonaws.com"),
    ];
    for origin in wrong {
        get(&origin).code(REFUSED).stdout_is("");
    }
}
