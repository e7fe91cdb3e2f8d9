//! A double of the OIDC token service of GitHub Actions.

use std::sync::LazyLock;

use serde_json::json;

use crate::http::{Request, Response, Server};
use crate::{RsaKey, jwt, unix_now};

/// Signs the jobs' ID tokens. The Google double's provider trusts it.
pub static KEY: LazyLock<RsaKey> = LazyLock::new(|| RsaKey::generate("github"));

pub struct GitHub {
    pub server: Server,
    started: i64,
}

impl GitHub {
    pub fn start() -> Self {
        Self::with_skew(0)
    }

    /// Its clock is this many seconds ahead.
    pub fn with_skew(skew: i64) -> Self {
        let server = Server::http(move |request| answer(request, unix_now() + skew));
        Self { server, started: unix_now() }
    }

    /// The variables of a job. All jobs get the same URL, and request tokens that differ only in
    /// `jti`, which is the hardest case for keeping their credentials apart.
    pub fn job(&self, name: &str) -> [(&'static str, String); 2] {
        let token =
            KEY.sign(&json!({ "aud": "runner", "jti": name, "exp": self.started + 86_400 }));
        [
            (
                "ACTIONS_ID_TOKEN_REQUEST_URL",
                format!("{}/idtoken?api-version=2.0", self.server.url()),
            ),
            ("ACTIONS_ID_TOKEN_REQUEST_TOKEN", token),
        ]
    }
}

/// The job that an ID token was issued to.
#[track_caller]
pub fn job_of(token: &str) -> String {
    jwt::claims(token)["sub"].as_str().expect("a subject").to_owned()
}

fn answer(request: &Request, now: i64) -> Response {
    if request.route() != ("GET", "/idtoken") || request.query("api-version").is_none() {
        return Response::empty(404);
    }
    let job = request.bearer().and_then(|token| KEY.verify(token, now));
    let Some(job) = job.filter(|job| job["aud"] == "runner") else { return Response::empty(401) };
    let token = KEY.sign(&json!({
        "iss": "https://token.actions.githubusercontent.com",
        "aud": request.query("audience").unwrap_or_else(|| "https://github.com/acme".into()),
        "repository": "acme/shop", "sub": job["jti"],
        "iat": now, "nbf": now - 600, "exp": now + 300,
    }));
    Response::json(200, json!({ "value": token }))
}
