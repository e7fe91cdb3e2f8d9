//! The replies of OAuth token endpoints (RFC 6749, section 5), and the lives of tokens in them.

use std::time::Duration;

use freshcred_core::jwt::Claims;
use freshcred_core::{Error, Fields, Grant, Kind, Life, Result, Secret, Timestamp};

use crate::http::{Call, Http, Reply};

/// `expires_in` is optional, and a token without it is soon replaced.
const UNSTATED_LIFE: Duration = Duration::from_secs(300);

pub const TOKEN_EXCHANGE: &str = "urn:ietf:params:oauth:grant-type:token-exchange";

pub struct Token {
    pub secret: Secret,
    pub life: Life,
}

impl Token {
    pub fn access(reply: &Reply) -> Result<Self> {
        let life = reply.seconds("/expires_in").map(|span| Life::Until(reply.sent_at + span));
        Ok(Self {
            secret: reply.require("/access_token")?.into(),
            life: life.unwrap_or(Life::Kept(UNSTATED_LIFE)),
        })
    }

    /// A JWT that came in `reply`.
    pub fn jwt(reply: &Reply, jwt: &str) -> Result<Self> {
        let expiry = Claims::of(jwt).and_then(|claims| local_expiry(reply, &claims));
        let expiry = expiry.ok_or_else(|| {
            Error::other(format!("the reply of {} holds no JWT with an expiry", reply.origin))
                .hint("check that the address is the issuer's")
        })?;
        Ok(Self { secret: jwt.trim().into(), life: Life::Until(expiry) })
    }

    pub fn grant(self) -> Grant {
        Grant::new(Fields::token(self.secret), self.life)
    }
}

/// Sends a request to a token endpoint. `hint` is the next step after a refusal.
pub fn request(http: &Http, call: &Call, hint: &str) -> Result<Reply> {
    accept(http, http.send(call)?, hint)
}

/// As [`request`], for a caller that looks at the [`code`] first.
pub fn accept(http: &Http, reply: Reply, hint: &str) -> Result<Reply> {
    if reply.is_success() {
        return Ok(reply);
    }
    if code(&reply).is_none() {
        return Err(http.foreign(&reply));
    }
    Err(failure(&reply, &said(&reply), hint))
}

/// The [`code`], with its description.
pub fn said(reply: &Reply) -> String {
    [code(reply), reply.find("/error_description")]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(": ")
}

/// Such as `invalid_grant`.
pub fn code(reply: &Reply) -> Option<&str> {
    reply.find("/error")
}

/// The error for an issuer's own reply. `hint` would mislead in an outage, so it is for refusals.
pub fn failure(reply: &Reply, said: &str, hint: &str) -> Error {
    let error = reply.error(said);
    let hint = if error.kind == Kind::Unavailable { "try again later" } else { hint };
    error.hint(hint)
}

fn local_expiry(reply: &Reply, claims: &Claims) -> Option<Timestamp> {
    let stated = reply.local(claims.expires_at()?);
    let Some(lifetime) = claims.lifetime() else { return Some(stated) };
    // `iat` is rounded down, so up to a second of the life has already gone.
    let if_new = reply.sent_at + lifetime.saturating_sub(Duration::from_secs(1));
    // Only the reply's date tells a skewed clock from a token that the issuer had cached.
    Some(if reply.header("date").is_some() { stated.min(if_new) } else { if_new })
}
