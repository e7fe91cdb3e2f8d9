//! A request, and its reply.

use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use freshcred_core::{Error, Fields, Kind, Result, SIZE_LIMIT, Secret, Timestamp, text};
use reqwest::Method;
use reqwest::header::HeaderMap;
use serde_json::Value;
use url::{Url, form_urlencoded};

const LISTING_LIMIT: usize = 64 << 20;

pub struct Call {
    pub(super) method: Method,
    pub(super) url: Url,
    pub(super) headers: Fields,
    pub(super) body: Option<Secret>,
    pub(super) limit: usize,
    pub(super) follows_standby: bool,
}

pub struct Reply {
    pub status: u16,
    /// Who sent it, for messages.
    pub origin: String,
    /// Lifetimes count from here, so they are never overstated.
    pub sent_at: Timestamp,
    /// `Null` if the body is not JSON.
    pub json: Value,
    /// The body, if it is not JSON.
    pub text: Secret,
    headers: HeaderMap,
}

impl Call {
    pub fn get(url: Url) -> Self {
        let headers = Fields::default().with("accept", "application/json");
        Self {
            method: Method::GET,
            url,
            headers,
            body: None,
            limit: SIZE_LIMIT,
            follows_standby: false,
        }
    }

    /// A GET whose reply may be far larger than any other.
    pub fn list(url: Url) -> Self {
        Self { limit: LISTING_LIMIT, ..Self::get(url) }
    }

    pub fn delete(url: Url) -> Self {
        Self { method: Method::DELETE, ..Self::get(url) }
    }

    pub fn post(url: Url, body: &Value) -> Self {
        Self { method: Method::POST, body: Some(body.to_string().into()), ..Self::get(url) }
            .header("content-type", "application/json")
    }

    /// A POST of URL-encoded fields. Empty ones are left out, as OAuth reads them (RFC 6749, 3.2).
    pub fn form(url: Url, fields: &[(&str, &str)]) -> Self {
        let given = fields.iter().filter(|(_, value)| !value.is_empty());
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
        Self { method: Method::POST, body: Some(body.into()), ..Self::get(url) }
            .header("content-type", "application/x-www-form-urlencoded")
    }

    #[must_use]
    pub fn bearer(self, token: &Secret) -> Self {
        self.header("authorization", format!("Bearer {}", token.expose()))
    }

    #[must_use]
    pub fn basic(self, user: &str, password: &Secret) -> Self {
        let pair = STANDARD.encode(format!("{user}:{}", password.expose()));
        self.header("authorization", format!("Basic {pair}"))
    }

    #[must_use]
    pub fn header(mut self, name: &str, value: impl Into<Secret>) -> Self {
        self.headers.set(name, value);
        self
    }

    /// Allows one 307 to another `https` origin, as a Vault standby sends.
    #[must_use]
    pub fn following_standby(self) -> Self {
        Self { follows_standby: true, ..self }
    }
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

    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The text at a JSON pointer, unless it is empty.
    pub fn find(&self, pointer: &str) -> Option<&str> {
        self.json.pointer(pointer)?.as_str().filter(|text| !text.is_empty())
    }

    pub fn require(&self, pointer: &str) -> Result<&str> {
        let missing =
            || Error::other(format!("the reply of {} has no `{}`", self.origin, &pointer[1..]));
        self.find(pointer).ok_or_else(|| missing().hint("check that the address is the issuer's"))
    }

    pub fn flag(&self, pointer: &str) -> bool {
        self.json.pointer(pointer).is_some_and(|flag| flag == true)
    }

    /// A positive number of seconds, which some issuers put in quotes.
    pub fn seconds(&self, pointer: &str) -> Option<Duration> {
        let number = self.json.pointer(pointer)?;
        let seconds = number.as_f64().or_else(|| number.as_str()?.trim().parse().ok())?;
        (seconds > 0.0).then(|| Duration::from_secs_f64(seconds.min(3e9)))
    }

    /// A time of the issuer's clock on the local one, so that skew makes no credential look expired.
    pub fn local(&self, time: Timestamp) -> Timestamp {
        let date = self.header("date").and_then(Timestamp::parse);
        // The header has whole seconds, so a small difference proves nothing.
        match date.filter(|date| {
            date.since(self.sent_at).max(self.sent_at.since(*date)) > Duration::from_secs(2)
        }) {
            Some(date) => self.sent_at + time.since(date + Duration::from_secs(1)),
            None => time,
        }
    }

    /// The error for this status: an outage, or else a refusal.
    pub fn error(&self, detail: &str) -> Error {
        let is_outage = matches!(self.status, 408 | 412 | 425 | 429 | 500..);
        let message = format!("{} answered {}: {detail}", self.origin, self.status);
        let retry_after = self.header("retry-after").and_then(|after| {
            after
                .trim()
                .parse()
                .ok()
                .map(Duration::from_secs)
                .or_else(|| Some(self.local(Timestamp::parse(after)?).since(self.sent_at)))
        });
        Error {
            retry_after,
            ..Error::new(if is_outage { Kind::Unavailable } else { Kind::Refused }, message)
        }
    }
}
