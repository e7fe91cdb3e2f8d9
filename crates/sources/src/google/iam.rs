//! Impersonation, through the IAM Credentials API.

use std::time::Duration;

use freshcred_core::config::Item;
use freshcred_core::{Life, Result, Secret, Timestamp};
use freshcred_net::http::{self, Address, Call, Reply, segment};
use freshcred_net::oauth::Token;
use serde::Deserialize;
use serde_json::{Value, json};

use super::connection::Connection;

const IAM: &str = "https://iamcredentials.googleapis.com";
const ACCOUNTS: &str = "projects/-/serviceAccounts/";

/// The service account to act as.
#[derive(Clone)]
pub(super) struct Target {
    pub(super) email: String,
    pub(super) base: String,
    pub(super) delegates: Vec<String>,
    pub(super) scopes: Vec<String>,
    pub(super) lifetime: Option<Duration>,
}

/// The identity that asks to act as the target.
pub(super) struct Caller {
    pub(super) token: Secret,
    pub(super) quota_project: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AccessToken {
    access_token: Secret,
    expire_time: String,
}

#[derive(Deserialize)]
struct IdToken {
    token: Secret,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SignedJwt {
    signed_jwt: Secret,
}

#[derive(Deserialize)]
struct Failure {
    error: Status,
}

#[derive(Deserialize)]
struct Status {
    message: String,
}

impl http::Failure for Failure {
    fn read(reply: &Reply) -> Option<Self> {
        reply.parse().ok()
    }

    fn message(&self) -> String {
        self.error.message.clone()
    }
}

impl Target {
    pub(super) fn new(email: String) -> Self {
        Self { email, base: IAM.into(), delegates: Vec::new(), scopes: Vec::new(), lifetime: None }
    }

    /// The last account of a list, as in gcloud's `--impersonate-service-account`.
    pub(super) fn read(item: &Item) -> Result<Self> {
        let mut delegates = item.texts()?;
        let are_emails = delegates.iter().all(|account| account.contains('@'));
        match delegates.pop() {
            Some(email) if are_emails => Ok(Self { delegates, ..Self::new(email) }),
            _ => Err(item.expected("a service account's email, or a list of them")),
        }
    }

    /// Reads the URL of `generateAccessToken`, which is how a credentials file names the account.
    pub(super) fn from_url(url: &str) -> Option<Self> {
        let account = url.strip_suffix(":generateAccessToken")?;
        let (base, email) = account.split_once(&format!("/v1/{ACCOUNTS}"))?;
        Some(Self { base: base.into(), ..Self::new(email.replace("%40", "@")) })
    }

    pub(super) fn access_token(
        &self,
        caller: &Caller,
        google: &Connection,
        scopes: &[&str],
    ) -> Result<Token> {
        let mut body = json!({ "scope": scopes });
        if let Some(lifetime) = self.lifetime {
            body["lifetime"] = format!("{}s", lifetime.as_secs()).into();
        }
        let reply = self.call(caller, google, "generateAccessToken", body)?;
        let AccessToken { access_token, expire_time } = reply.parse()?;
        let expiry = Timestamp::parse(&expire_time).ok_or_else(|| reply.missing("expireTime"))?;
        Ok(Token { secret: access_token, life: Life::Until(reply.local(expiry)) })
    }

    pub(super) fn id_token(
        &self,
        caller: &Caller,
        google: &Connection,
        audience: &str,
    ) -> Result<Token> {
        // Identity-Aware Proxy refuses a token that has no email.
        let body = json!({ "audience": audience, "includeEmail": true });
        let reply = self.call(caller, google, "generateIdToken", body)?;
        Token::jwt(&reply, reply.parse::<IdToken>()?.token.expose())
    }

    pub(super) fn sign(
        &self,
        caller: &Caller,
        google: &Connection,
        claims: &Value,
    ) -> Result<Secret> {
        let reply =
            self.call(caller, google, "signJwt", json!({ "payload": claims.to_string() }))?;
        Ok(reply.parse::<SignedJwt>()?.signed_jwt)
    }

    fn call(
        &self,
        caller: &Caller,
        google: &Connection,
        method: &str,
        mut body: Value,
    ) -> Result<Reply> {
        let base = match &google.endpoints.iam {
            Some(base) => base.clone(),
            None => Address::parse(google.endpoint("IAM's address", &self.base)?.as_str())?,
        };
        let url = base.join(&format!("/v1/{ACCOUNTS}{}:{method}", segment(&self.email)));
        if !self.delegates.is_empty() {
            let full = |name: &String| format!("{ACCOUNTS}{}", name.trim_start_matches(ACCOUNTS));
            body["delegates"] = self.delegates.iter().map(full).collect();
        }
        let mut call = Call::post(url, &body).bearer(&caller.token);
        if let Some(project) = &caller.quota_project {
            call = call.header("x-goog-user-project", project.as_str());
        }
        let has_token = |reply: &Reply| reply.has_any(&["accessToken", "token", "signedJwt"]);
        google.http.ask::<Failure>(&call, has_token)?.or_explain(|_, error| {
            let hint = match error.status {
                Some(403) => {
                    "grant the caller roles/iam.serviceAccountTokenCreator on that account, and enable the IAM Credentials API"
                }
                _ => "check `impersonate`, `scopes` and `ttl`",
            };
            error.hint(hint).context(format!("cannot act as {}", self.email))
        })
    }
}
