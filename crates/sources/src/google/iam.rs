//! Impersonation, through the IAM Credentials API.

use std::time::Duration;

use freshcred_core::config::Item;
use freshcred_core::{Error, Life, Result, Secret, Timestamp};
use freshcred_net::http::{Address, Call, Reply, segment};
use freshcred_net::oauth::{self, Token};
use serde_json::{Value, json};

use super::file::malformed;
use super::principal::Session;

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

/// Who asks to.
pub(super) struct Caller {
    pub(super) token: Secret,
    pub(super) quota_project: Option<String>,
}

impl Target {
    pub(super) fn new(email: String) -> Self {
        Self { email, base: IAM.into(), delegates: Vec::new(), scopes: Vec::new(), lifetime: None }
    }

    /// The last account of a list, as in gcloud's `--impersonate-service-account`.
    pub(super) fn read(item: &Item) -> Result<Self> {
        let mut delegates = item.texts()?;
        let are_emails = delegates.iter().all(|account| account.contains('@'));
        let email = delegates.pop().filter(|_| are_emails);
        let email =
            email.ok_or_else(|| item.expected("a service account's email, or a list of them"))?;
        Ok(Self { delegates, ..Self::new(email) })
    }

    /// A credentials file has the URL of one method, and the others lie beside it.
    pub(super) fn from_url(url: &str) -> Result<Self> {
        let account = url.strip_suffix(":generateAccessToken");
        let (base, email) = account
            .and_then(|account| account.split_once(&format!("/v1/{ACCOUNTS}")))
            .ok_or_else(|| malformed("`service_account_impersonation_url` names no account"))?;
        Ok(Self { base: base.into(), ..Self::new(email.replace("%40", "@")) })
    }

    pub(super) fn access_token(
        &self,
        caller: &Caller,
        session: &Session,
        scopes: &[&str],
    ) -> Result<Token> {
        let mut body = json!({ "scope": scopes });
        if let Some(lifetime) = self.lifetime {
            body["lifetime"] = format!("{}s", lifetime.as_secs()).into();
        }
        let reply = self.call(caller, session, "generateAccessToken", body)?;
        let expiry = Timestamp::parse(reply.require("/expireTime")?).ok_or_else(|| {
            Error::other(format!("the `expireTime` from {} is not a time", reply.origin))
                .hint("check that the address is the issuer's")
        })?;
        Ok(Token {
            secret: reply.require("/accessToken")?.into(),
            life: Life::Until(reply.local(expiry)),
        })
    }

    pub(super) fn id_token(
        &self,
        caller: &Caller,
        session: &Session,
        audience: &str,
    ) -> Result<Token> {
        // Identity-Aware Proxy refuses a token that has no email.
        let body = json!({ "audience": audience, "includeEmail": true });
        let reply = self.call(caller, session, "generateIdToken", body)?;
        Token::jwt(&reply, reply.require("/token")?)
    }

    pub(super) fn sign(
        &self,
        caller: &Caller,
        session: &Session,
        claims: &Value,
    ) -> Result<Secret> {
        let reply =
            self.call(caller, session, "signJwt", json!({ "payload": claims.to_string() }))?;
        Ok(reply.require("/signedJwt")?.into())
    }

    fn call(
        &self,
        caller: &Caller,
        session: &Session,
        method: &str,
        mut body: Value,
    ) -> Result<Reply> {
        let base = session.endpoints.iam.clone().map_or_else(|| Address::parse(&self.base), Ok)?;
        let url = base.join(&format!("/v1/{ACCOUNTS}{}:{method}", segment(&self.email)));
        if !self.delegates.is_empty() {
            let full = |name: &String| format!("{ACCOUNTS}{}", name.trim_start_matches(ACCOUNTS));
            body["delegates"] = self.delegates.iter().map(full).collect();
        }
        let mut call = Call::post(url, &body).bearer(&caller.token);
        if let Some(project) = &caller.quota_project {
            call = call.header("x-goog-user-project", project.as_str());
        }
        let reply = session.http.send(&call)?;
        if reply.is_success() {
            return Ok(reply);
        }
        let Some(said) = reply.find("/error/message") else {
            return Err(session.http.foreign(&reply));
        };
        let hint = match reply.status {
            403 => {
                "grant the caller roles/iam.serviceAccountTokenCreator on that account, and enable the IAM Credentials API"
            }
            _ => "check `impersonate`, `scopes` and `ttl`",
        };
        Err(oauth::failure(&reply, said, hint).context(format!("cannot act as {}", self.email)))
    }
}
