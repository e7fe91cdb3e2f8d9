//! A token from a reply, and how long it lives.

use std::time::Duration;

use freshcred_core::jwt::Claims;
use freshcred_core::{Error, Fields, Grant, Life, Result, Secret, Timestamp};
use serde::Deserialize;

use crate::http::Reply;
use crate::json::Seconds;

/// How long to use a token whose reply has no `expires_in`.
const UNSTATED_LIFE: Duration = Duration::from_secs(300);

#[derive(Deserialize)]
struct AccessToken {
    access_token: Secret,
    expires_in: Option<Seconds>,
}

/// A token, with its life on the local clock.
pub struct Token {
    pub secret: Secret,
    pub life: Life,
}

impl Token {
    /// Reads the access token in a token endpoint's reply.
    pub fn access(reply: &Reply) -> Result<Self> {
        let AccessToken { access_token, expires_in } = reply.parse()?;
        let life = expires_in.map(|life| Life::Until(reply.sent_at + life.0));
        Ok(Self { secret: access_token, life: life.unwrap_or(Life::CachedFor(UNSTATED_LIFE)) })
    }

    /// Takes a JWT that came in `reply`, and reads its life from its claims.
    pub fn jwt(reply: &Reply, jwt: &str) -> Result<Self> {
        let expiry = Claims::of(jwt).and_then(|claims| local_expiry(reply, &claims));
        let expiry = expiry.ok_or_else(|| {
            Error::unavailable(format!("the reply of {} holds no JWT with an expiry", reply.origin))
                .hint("check that the address is the issuer's")
        })?;
        Ok(Self { secret: jwt.trim().into(), life: Life::Until(expiry) })
    }

    /// The credential whose only field is this token.
    pub fn grant(self) -> Grant {
        Grant::new(Fields::token(self.secret), self.life)
    }
}

fn local_expiry(reply: &Reply, claims: &Claims) -> Option<Timestamp> {
    let stated = reply.local(claims.expires_at()?);
    let Some(lifetime) = claims.lifetime() else { return Some(stated) };
    // `iat` is rounded down, so up to a second of the life has already gone.
    let if_new = reply.sent_at + lifetime.saturating_sub(Duration::from_secs(1));
    // Only the reply's date tells a skewed clock from a token that the issuer had cached.
    Some(if reply.header("date").is_some() { stated.min(if_new) } else { if_new })
}
