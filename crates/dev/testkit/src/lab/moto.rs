//! moto, an independent stand-in for AWS that can verify signatures.

use serde_json::json;

use super::{Daemon, Port};
use crate::http::{Client, with_form};

pub struct Moto {
    pub url: String,
    /// The ID and the secret of a user who may do anything.
    pub user: (String, String),
    /// A role that trusts that user.
    pub role_arn: String,
    _daemon: Daemon,
    _port: Port,
}

impl Moto {
    /// It takes any request until [`Self::verify_signatures`].
    pub(super) fn start() -> Self {
        let port = Port::claim();
        let args = ["--host", "127.0.0.1", "--port", &port.to_string()];
        let mut daemon = Daemon::start("moto_server", &[], &args);
        daemon.wait_until(|| port.is_open());
        let url = format!("http://127.0.0.1:{port}");

        let policy = |statement| json!({ "Version": "2012-10-17", "Statement": [statement] });
        let all = policy(json!({ "Effect": "Allow", "Action": "*", "Resource": "*" })).to_string();
        let trust =
            json!({ "Effect": "Allow", "Action": "sts:AssumeRole", "Principal": { "AWS": "*" } });
        let trust = policy(trust).to_string();
        let (user, role) = (("UserName", "alice"), ("RoleName", "deploy"));
        iam(&url, "CreateUser", &[user]);
        iam(&url, "PutUserPolicy", &[user, ("PolicyName", "all"), ("PolicyDocument", &all)]);
        let created = iam(&url, "CreateRole", &[role, ("AssumeRolePolicyDocument", &trust)]);
        iam(&url, "PutRolePolicy", &[role, ("PolicyName", "all"), ("PolicyDocument", &all)]);
        let key = iam(&url, "CreateAccessKey", &[user]);
        let user = (element(&key, "AccessKeyId"), element(&key, "SecretAccessKey"));
        Self { url, user, role_arn: element(&created, "Arn"), _daemon: daemon, _port: port }
    }

    /// From now on it also fails at any request that is not signed.
    pub fn verify_signatures(&self) {
        let call = client().post(format!("{}/moto-api/reset-auth", self.url));
        let reply = call.header("content-type", "text/plain").body("0").send();
        assert!(reply.expect("a reply").status().is_success());
    }
}

fn iam(url: &str, action: &str, fields: &[(&str, &str)]) -> String {
    // moto tells the service by this header.
    let scope = "AWS4-HMAC-SHA256 Credential=setup/20260101/us-east-1/iam/aws4_request";
    let call = client().post(url).header("authorization", scope);
    let fields = [&[("Action", action), ("Version", "2010-05-08")], fields].concat();
    let reply = with_form(call, &fields).send().expect("a reply");
    let (status, text) = (reply.status(), reply.text().expect("a reply"));
    assert!(status.is_success(), "{action} gave {status}: {text}");
    text
}

fn client() -> reqwest::blocking::Client {
    Client::builder("").build().expect("an HTTP client")
}

fn element(xml: &str, name: &str) -> String {
    let rest = xml.split_once(&format!("<{name}>")).unwrap_or_else(|| panic!("no {name} in {xml}"));
    rest.1.split('<').next().unwrap_or_default().to_owned()
}
