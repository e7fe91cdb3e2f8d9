//! MinIO, whose STS verifies signatures and web identity tokens.

use std::fs;

use serde_json::json;

use super::{Daemon, Port};
use crate::http::{Client, Response, Server};
use crate::{aws, github, programs};

pub struct Minio {
    pub url: String,
    /// The role for tokens that [`github::KEY`] has signed for `sts.amazonaws.com`.
    pub role_arn: String,
    _daemon: Daemon,
    _provider: Server,
    _port: Port,
}

impl Minio {
    /// Its region is [`aws::REGION`], and its user is `alice` of [`aws::user`].
    pub(super) fn start() -> Self {
        let provider = Server::http(|request| {
            let origin = format!("http://{}", request.header("host").unwrap_or_default());
            let body = match request.path() {
                "/keys" => json!({ "keys": [github::KEY.public_jwk()] }),
                _ => json!({ "issuer": origin, "jwks_uri": format!("{origin}/keys") }),
            };
            Response::json(200, body)
        });
        let (port, (id, secret)) = (Port::claim(), aws::user("alice"));
        let program = programs::find("minio").expect("a program that was checked for");
        let args = [
            &*format!("MINIO_ROOT_USER={id}"),
            &format!("MINIO_ROOT_PASSWORD={secret}"),
            &format!("MINIO_SITE_REGION={}", aws::REGION),
            "MINIO_UPDATE=off",
            "MINIO_BROWSER=off",
            &format!("MINIO_IDENTITY_OPENID_CONFIG_URL={}/discovery", provider.url()),
            "MINIO_IDENTITY_OPENID_CLIENT_ID=sts.amazonaws.com",
            "MINIO_IDENTITY_OPENID_ROLE_POLICY=readwrite",
            &program.to_string_lossy(),
            "server",
            &format!("--address=127.0.0.1:{port}"),
            "data",
        ];
        let mut daemon = Daemon::start("env", &[], &args);
        let (url, log) = (format!("http://127.0.0.1:{port}"), daemon.path("log"));
        let role_arn = || {
            let log = fs::read_to_string(&log).ok()?;
            log.split_whitespace().find(|word| word.starts_with("arn:minio:")).map(str::to_owned)
        };
        let client = Client::new(&url, "");
        daemon.wait_until(|| role_arn().is_some() && client.is_ok("/minio/health/cluster", &[]));
        let role_arn = role_arn().expect("it was waited for");
        Self { url, role_arn, _daemon: daemon, _provider: provider, _port: port }
    }
}
