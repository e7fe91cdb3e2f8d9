//! The errors of OAuth endpoints (RFC 6749, section 5.2).

use freshcred_core::{Kind, Result};
use serde::Deserialize;

use crate::http::{Http, Reply};
use crate::json::Seconds;

/// An error as the provider states it.
#[derive(Deserialize)]
pub(super) struct Failure {
    /// Such as `invalid_grant`.
    #[serde(rename = "error")]
    pub(super) code: String,
    error_description: Option<String>,
    /// With `slow_down`: the new pause between polls.
    pub(super) interval: Option<Seconds>,
}

impl Failure {
    /// The error in a reply, unless it only says to try again later.
    pub(super) fn refusal(reply: &Reply) -> Option<Self> {
        if is_outage(reply) { None } else { reply.parse().ok() }
    }

    pub(super) fn describe(&self) -> String {
        match &self.error_description {
            Some(description) => format!("{}: {description}", self.code),
            None => self.code.clone(),
        }
    }
}

/// Returns an OAuth endpoint's reply if it is a success, or else its error. The body decides, since
/// some providers send errors with status 200. `hint` gives the next step for an error code.
pub fn accept<'h>(http: &Http, reply: Reply, hint: impl FnOnce(&str) -> &'h str) -> Result<Reply> {
    let Ok(failure) = reply.parse::<Failure>() else {
        return if reply.is_success() { Ok(reply) } else { Err(http.foreign(&reply)) };
    };
    let error = reply.error(&failure.describe());
    if is_outage(&reply) {
        return Err(error.kind(Kind::Unavailable).hint("try again later"));
    }
    Err(error.hint(hint(&failure.code)))
}

pub(super) fn is_outage(reply: &Reply) -> bool {
    let is_temporary =
        |failure: Failure| matches!(&*failure.code, "temporarily_unavailable" | "server_error");
    reply.is_outage() || reply.parse().is_ok_and(is_temporary)
}
