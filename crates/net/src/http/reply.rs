//! A server's reply.

use std::time::Duration;

use freshcred_core::{Error, Kind, Result, Secret, Timestamp, text};
use reqwest::header::HeaderMap;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::json;

/// A complete HTTP reply, of any status.
pub struct Reply {
    pub status: u16,
    /// The server that sent it, for messages.
    pub origin: String,
    /// When the request was sent. Lifetimes count from here, so they are never overstated.
    pub sent_at: Timestamp,
    /// The body, or `Null` if it is not JSON. Only for free-form data: see [`Self::parse`].
    pub json: Value,
    /// The body, if it is not JSON.
    pub text: Secret,
    headers: HeaderMap,
}

impl Reply {
    pub(super) fn new(
        origin: String,
        status: u16,
        headers: HeaderMap,
        body: Vec<u8>,
        sent_at: Timestamp,
    ) -> Self {
        let body = Secret::from(text::decode(body).unwrap_or_default());
        let (json, text) = serde_json::from_str(body.expose())
            .map_or((Value::Null, body), |json| (json, Secret::default()));
        Self { status, origin, sent_at, json, text, headers }
    }

    /// True if the status is 2xx.
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// A header's value, if it is present and is text.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Reads the body as `T`, by the rules of [`json::parse`]. The error names the missing field.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        json::parse(&self.json).map_err(|field| self.missing(&field))
    }

    /// The error for a field that the reply should have.
    pub fn missing(&self, field: &str) -> Error {
        Error::other(format!("the reply of {} has no `{field}`", self.origin))
            .hint("check that the address is the issuer's")
    }

    /// Converts a time from the issuer's clock to the local one, so that skew makes no credential
    /// look expired.
    pub fn local(&self, time: Timestamp) -> Timestamp {
        let Some(date) = self.header("date").and_then(Timestamp::parse) else { return time };
        // The header has whole seconds, so a small difference proves nothing.
        if date.since(self.sent_at).max(self.sent_at.since(date)) <= Duration::from_secs(2) {
            return time;
        }
        self.sent_at + time.since(date + Duration::from_secs(1))
    }

    /// True if the status says that a later attempt may work.
    pub fn is_outage(&self) -> bool {
        matches!(self.status, 408 | 412 | 425 | 429 | 500..)
    }

    /// The error for the issuer's own reply: an outage or a refusal, by its status.
    pub fn error(&self, detail: &str) -> Error {
        let kind = if self.is_outage() { Kind::Unavailable } else { Kind::Refused };
        let error = Error::new(kind, format!("{} answered {}: {detail}", self.origin, self.status));
        Error { status: Some(self.status), retry_after: self.retry_after(), ..error }
    }

    /// As [`Self::error`], with `hint` as the next step after a refusal.
    pub fn error_with_hint(&self, detail: &str, hint: &str) -> Error {
        self.error(detail).hint(if self.is_outage() { "try again later" } else { hint })
    }

    /// The error for a successful status with no answer in the body, as a maintenance page has.
    pub fn not_an_answer(&self) -> Error {
        Error::unavailable(format!("{} sent a page in place of an answer", self.origin))
            .hint("try again later")
    }

    fn retry_after(&self) -> Option<Duration> {
        let after = self.header("retry-after")?;
        match after.trim().parse() {
            Ok(seconds) => Some(Duration::from_secs(seconds)),
            Err(_) => Some(self.local(Timestamp::parse(after)?).since(self.sent_at)),
        }
    }
}
