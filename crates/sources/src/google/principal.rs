//! Somebody whom Google knows, and which way each of them gets each kind of token.

use std::time::Duration;

use freshcred_core::engine::Context;
use freshcred_core::{Error, Life, Result, Timestamp};
use freshcred_net::http::{self, Http, Transport};
use freshcred_net::oauth::Token;
use url::Url;

use super::Endpoints;
use super::federation::Federation;
use super::iam::{Caller, Target};
use super::key::AccountKey;
use super::metadata::Metadata;
use super::user::User;

pub(super) const TOKEN_URL: &str = "https://oauth2.googleapis.com/token";
pub(super) const CLOUD_PLATFORM: &str = "https://www.googleapis.com/auth/cloud-platform";
/// Without it, GKE knows a service account only by its number.
const EMAIL: &str = "https://www.googleapis.com/auth/userinfo.email";

pub(super) enum Principal {
    Key(AccountKey),
    User(User),
    Federated(Federation),
    Machine(Metadata),
    Impersonated { caller: Box<Self>, target: Target },
}

/// What the requests for one token share.
pub(super) struct Session<'a, 'cx> {
    pub(super) cx: &'a mut Context<'cx>,
    pub(super) http: Http,
    pub(super) transport: &'a Transport,
    pub(super) endpoints: &'a Endpoints,
}

/// A JWT that lacks only its signer.
pub(super) struct Unsigned {
    pub(super) claims: serde_json::Value,
    pub(super) issued: Timestamp,
    pub(super) ttl: Duration,
}

impl Principal {
    pub(super) fn acting_as(self, target: Option<Target>) -> Self {
        match target {
            Some(target) => Self::Impersonated { caller: Box::new(self), target },
            None => self,
        }
    }

    pub(super) fn email(&self) -> Option<&str> {
        match self {
            Self::Key(key) => Some(&key.email),
            Self::Impersonated { target, .. } => Some(&target.email),
            _ => None,
        }
    }

    /// With no `scopes`, a user and a machine have those that they were set up with.
    pub(super) fn access_token(&self, session: &mut Session, scopes: &[String]) -> Result<Token> {
        match self {
            Self::Key(key) => key.access_token(session, &or_usual(scopes).join(" ")),
            Self::User(user) => user.access_token(session, &scopes.join(" ")),
            Self::Federated(federation) => federation.access_token(session, &scopes.join(" ")),
            Self::Machine(metadata) => metadata.access_token(session.cx, scopes),
            Self::Impersonated { caller, target } => {
                let scopes = or_usual(if scopes.is_empty() { &target.scopes } else { scopes });
                target.access_token(&caller.as_caller(session)?, session, &scopes)
            }
        }
    }

    pub(super) fn id_token(&self, session: &mut Session, audience: &str) -> Result<Token> {
        match self {
            Self::Key(key) => key.id_token(session, audience),
            Self::Machine(metadata) => metadata.id_token(session.cx, audience),
            Self::Impersonated { caller, target } => {
                target.id_token(&caller.as_caller(session)?, session, audience)
            }
            Self::User(_) | Self::Federated(_) => Err(needs_account("an ID token")),
        }
    }

    pub(super) fn sign(&self, session: &mut Session, jwt: &Unsigned) -> Result<Token> {
        let secret = match self {
            Self::Key(key) => key.sign(&jwt.claims_of(&key.email))?,
            // A machine has no key, so it asks IAM to sign as its own account.
            Self::Machine(metadata) => {
                let own = Target::new(metadata.email(session.cx)?);
                own.sign(&self.as_caller(session)?, session, &jwt.claims_of(&own.email))?
            }
            Self::Impersonated { caller, target } => {
                target.sign(&caller.as_caller(session)?, session, &jwt.claims_of(&target.email))?
            }
            Self::User(_) | Self::Federated(_) => return Err(needs_account("a signed JWT")),
        };
        Ok(Token { secret, life: Life::Until(jwt.expiry()) })
    }

    fn as_caller(&self, session: &mut Session) -> Result<Caller> {
        let token = self.access_token(session, &[])?.secret;
        session.cx.conceal(&token);
        let quota_project = match self {
            Self::User(user) => user.quota_project.clone(),
            _ => None,
        };
        Ok(Caller { token, quota_project })
    }
}

impl Session<'_, '_> {
    /// Where a key or a user gets tokens, given what their file says.
    pub(super) fn token_url(&self, in_file: Option<&str>) -> Result<Url> {
        match &self.endpoints.oauth {
            Some(base) => Ok(base.join("/token")),
            None => http::endpoint("`token_uri`", in_file.unwrap_or(TOKEN_URL)),
        }
    }
}

impl Unsigned {
    fn claims_of(&self, email: &str) -> serde_json::Value {
        let mut claims = self.claims.clone();
        for name in ["iss", "sub"] {
            if claims[name].is_null() {
                claims[name] = email.into();
            }
        }
        claims["iat"] = self.issued.seconds().into();
        claims["exp"] = self.expiry().seconds().into();
        claims
    }

    /// Claims have whole seconds, which would leave next to nothing of a 1 s life.
    fn expiry(&self) -> Timestamp {
        self.issued + Duration::from_secs(self.ttl.as_secs().max(2))
    }
}

fn or_usual(scopes: &[String]) -> Vec<&str> {
    match scopes {
        [] => vec![CLOUD_PLATFORM, EMAIL],
        _ => scopes.iter().map(String::as_str).collect(),
    }
}

fn needs_account(what: &str) -> Error {
    Error::config(format!(
        "only a service account can have {what}, and these credentials are not one's"
    ))
    .hint("set `impersonate` to a service account's email")
}
