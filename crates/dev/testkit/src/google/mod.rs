//! Doubles of Google's services, which verify signatures and claims.
//!
//! One project is set up. [`ROBOT`] has a key file and runs the machine. It, [`USER`] and whoever
//! comes through [`PROVIDER`] may act as [`ROBOT`] and [`TARGET`], and as nobody else.

mod iam;
mod iap;
mod metadata;
mod tokens;
mod vault;

use std::sync::{Arc, LazyLock, Mutex};

use serde_json::{Value, json};
use time::OffsetDateTime;

pub use iap::{CLIENT_ID, Iap};
pub use vault::gcp_auth;

use crate::dates::http_date;
use crate::http::{Request, Response, Server};
use crate::{RsaKey, unix_now};

pub const ROBOT: &str = "robot@acme.iam.gserviceaccount.com";
pub const TARGET: &str = "target@acme.iam.gserviceaccount.com";
pub const USER: &str = "alice@example.com";
/// Trusts the GitHub double's key, for the audience `https://iam.googleapis.com/PROVIDER`.
pub const PROVIDER: &str =
    "projects/123/locations/global/workloadIdentityPools/ci/providers/github";

const REFRESH_TOKEN: &str = "1//refresh-token";
const CLIENT: (&str, &str) = ("gcloud.apps.googleusercontent.com", "client-secret");
const CLOUD_PLATFORM: &str = "https://www.googleapis.com/auth/cloud-platform";

/// Signs ID tokens.
static GOOGLE_KEY: LazyLock<RsaKey> = LazyLock::new(|| RsaKey::generate("google"));

/// The token endpoint, STS, IAM Credentials and the metadata server, on one port.
pub struct Google {
    pub server: Server,
    state: Arc<State>,
}

/// What an access token stands for.
#[derive(Clone, Debug)]
pub struct Access {
    pub principal: String,
    pub scopes: Vec<String>,
    expires: i64,
}

struct State {
    life: i64,
    skew: i64,
    issued: Mutex<Vec<Access>>,
}

impl Google {
    pub fn start() -> Self {
        Self::with(3600, 0)
    }

    /// Its tokens last `life` seconds, and its clock is `skew` seconds ahead.
    pub fn with(life: i64, skew: i64) -> Self {
        let state = Arc::new(State { life, skew, issued: Mutex::default() });
        let shared = Arc::clone(&state);
        Self { server: Server::http(move |request| shared.answer(request)), state }
    }

    /// For `GCE_METADATA_HOST`.
    pub fn host(&self) -> String {
        format!("127.0.0.1:{}", self.server.port())
    }

    #[track_caller]
    pub fn access(&self, token: &str) -> Access {
        self.state.access(token).unwrap_or_else(|| panic!("not a live access token: {token}"))
    }

    #[track_caller]
    pub fn id_claims(&self, token: &str) -> Value {
        GOOGLE_KEY
            .verify(token, self.state.now())
            .unwrap_or_else(|| panic!("not a live ID token: {token}"))
    }

    pub fn key_file(&self) -> Value {
        let key = account_key(ROBOT).expect("a key");
        json!({
            "type": "service_account", "project_id": "acme", "client_email": ROBOT,
            "private_key_id": key.id, "private_key": key.private_key_pem(),
            "token_uri": format!("{}/token", self.server.url()),
        })
    }

    pub fn user_file(&self) -> Value {
        json!({
            "type": "authorized_user", "client_id": CLIENT.0, "client_secret": CLIENT.1,
            "refresh_token": REFRESH_TOKEN, "quota_project_id": "acme",
            "token_uri": format!("{}/token", self.server.url()),
        })
    }

    pub fn impersonated_file(&self, source: &Value) -> Value {
        json!({
            "type": "impersonated_service_account", "source_credentials": source, "delegates": [],
            "service_account_impersonation_url": self.impersonation_url(),
        })
    }

    pub fn external_file(&self, credential_source: &Value) -> Value {
        json!({
            "type": "external_account", "audience": format!("//iam.googleapis.com/{PROVIDER}"),
            "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
            "token_url": format!("{}/v1/token", self.server.url()),
            "credential_source": credential_source,
        })
    }

    /// For acting as [`TARGET`].
    pub fn impersonation_url(&self) -> String {
        format!("{}/v1/{}{TARGET}:generateAccessToken", self.server.url(), iam::ACCOUNTS)
    }
}

/// The key of a service account that exists.
pub fn account_key(email: &str) -> Option<&'static RsaKey> {
    static ROBOT_KEY: LazyLock<RsaKey> = LazyLock::new(|| RsaKey::generate("robot-key"));
    static TARGET_KEY: LazyLock<RsaKey> = LazyLock::new(|| RsaKey::generate("target-key"));
    match email {
        ROBOT => Some(&ROBOT_KEY),
        TARGET => Some(&TARGET_KEY),
        _ => None,
    }
}

/// The account whose key signed a live JWT, and its claims.
pub fn signed_by_account(token: &str, now: i64) -> Option<(&'static str, Value)> {
    [ROBOT, TARGET]
        .into_iter()
        .find_map(|email| Some((email, account_key(email)?.verify(token, now)?)))
}

impl State {
    fn answer(&self, request: &Request) -> Response {
        let response = match request.route() {
            ("POST", "/token") => tokens::grant(self, request),
            ("POST", "/v1/token") => tokens::exchange(self, request),
            ("POST", _) => iam::answer(self, request),
            _ => metadata::answer(self, request),
        };
        response.header("Date", &http_date(self.now()))
    }

    fn now(&self) -> i64 {
        unix_now() + self.skew
    }

    fn access_token<'a>(
        &self,
        principal: &str,
        scopes: impl Iterator<Item = &'a str>,
        life: i64,
    ) -> String {
        let mut issued = self.issued.lock().expect("no panic under the lock");
        let scopes = scopes.map(str::to_owned).collect();
        issued.push(Access { principal: principal.to_owned(), scopes, expires: self.now() + life });
        format!("ya29.{}", issued.len() - 1)
    }

    fn access(&self, token: &str) -> Option<Access> {
        let index: usize = token.strip_prefix("ya29.")?.parse().ok()?;
        let issued = self.issued.lock().expect("no panic under the lock");
        issued.get(index).filter(|access| access.expires >= self.now()).cloned()
    }

    fn id_token(&self, audience: &str, mut claims: Value) -> String {
        let now = self.now();
        (claims["iss"], claims["sub"]) =
            ("https://accounts.google.com".into(), "1234567890".into());
        (claims["aud"], claims["iat"], claims["exp"]) =
            (audience.into(), now.into(), (now + self.life).into());
        // RS256 is deterministic, and a test must tell apart two tokens of the same second.
        claims["jti"] = OffsetDateTime::now_utc().nanosecond().into();
        GOOGLE_KEY.sign(&claims)
    }
}
