//! What a secrets engine's reply says about how long it is good. A mount can have any name, so an
//! engine is recognised by its fields. `docs/reference/sources/vault.md` has the rule.

use std::time::Duration;

use freshcred_core::{Fields, Life, Timestamp};
use freshcred_net::expiry;
use freshcred_net::http::Reply;
use freshcred_net::json::Seconds;
use serde::Deserialize;
use serde::de::IgnoredAny;

/// The life of a password whose rotation is due. Vault rotates some seconds late, and until then
/// has no other password to give.
const LIFE_WHEN_DUE: Duration = Duration::from_secs(2);

/// How long data that states no expiry is kept.
const USUAL_CACHE_TIME: Duration = Duration::from_secs(300);

/// All that one reply states, apart from its lease.
pub(super) struct Stated {
    /// It is data that Vault keeps, and gives again until somebody changes it.
    pub(super) is_stored: bool,
    /// It is a secret ID, which is a credential even if it states no expiry.
    is_secret_id: bool,
    /// The end of a credential that was made for this request.
    expiry: Option<Timestamp>,
    /// When Vault replaces a static role's secret.
    pub(super) rotation: Option<Timestamp>,
    /// The earliest end of the JWTs and certificates among its fields.
    pub(super) content_end: Option<Timestamp>,
    /// How soon KV version 1 advises reading it again.
    read_again: Option<Duration>,
    /// It works only once, or only a few times.
    pub(super) has_use_limit: bool,
    /// It is a set of STS keys, which work until they expire whatever happens to their lease.
    pub(super) outlives_lease: bool,
}

#[derive(Default, Deserialize)]
struct Envelope {
    mount_type: Option<String>,
    lease_id: Option<String>,
    lease_duration: Option<Seconds>,
    #[serde(default)]
    data: EngineData,
}

#[derive(Default, Deserialize)]
struct EngineData {
    /// Seconds left. It is 0 or less while a rotation is due.
    ttl: Option<f64>,
    // Database and LDAP static roles.
    rotation_period: Option<Seconds>,
    rotation_schedule: Option<String>,
    // AWS static roles.
    expiration: Option<String>,
    // STS keys of AWS and AliCloud.
    security_token: Option<IgnoredAny>,
    session_token: Option<IgnoredAny>,
    // Identity tokens.
    client_id: Option<String>,
    // Google Cloud access tokens.
    token_ttl: Option<Seconds>,
    expires_at_seconds: Option<Seconds>,
    // AppRole secret IDs.
    secret_id_accessor: Option<String>,
    secret_id_ttl: Option<Seconds>,
    secret_id_num_uses: Option<u64>,
    // One-time SSH passwords.
    key_type: Option<String>,
    // TOTP codes.
    code: Option<IgnoredAny>,
}

impl Stated {
    /// `is_made` says that the request makes something new, such as a certificate.
    pub(super) fn read(reply: &Reply, fields: &Fields, is_made: bool, now: Timestamp) -> Self {
        let envelope: Envelope = reply.parse().unwrap_or_default();
        let read_again = if envelope.lease_id.is_none() { envelope.lease_duration } else { None };
        let is_stored_data = read_again.is_some()
            || matches!(envelope.mount_type.as_deref(), Some("kv" | "cubbyhole"));
        // Users choose the names in what they store, so those names say nothing.
        let data = if is_stored_data { EngineData::default() } else { envelope.data };

        // Stored data may hold an old certificate beside what is still of use.
        let content_end = fields
            .iter()
            .filter_map(|(_, value)| Some(reply.local(expiry::of(value.expose())?)))
            .filter(|end| *end > now)
            .min();
        let stated_end = data.life().map(|life| reply.sent_at + life);
        let is_new = is_made || stated_end.is_some();
        Self {
            is_stored: !is_new,
            is_secret_id: data.secret_id_accessor.is_some(),
            expiry: if is_new { stated_end.into_iter().chain(content_end).min() } else { None },
            rotation: data.rotation(reply),
            content_end,
            read_again: read_again.map(|span| span.0),
            has_use_limit: data.has_use_limit(),
            outlives_lease: data.is_sts(),
        }
    }

    /// Whether Vault may replace the secret at any moment.
    pub(super) fn is_rotation_due(&self, now: Timestamp) -> bool {
        self.rotation.is_some_and(|rotation| rotation < now + LIFE_WHEN_DUE)
    }

    /// The life of a reply that has no lease.
    pub(super) fn life(&self, cache_for: Option<Duration>, now: Timestamp) -> Life {
        if let Some(rotation) = self.rotation {
            return Life::UntilRotation(rotation.max(now + LIFE_WHEN_DUE));
        }
        if let Some(expiry) = self.expiry {
            return Life::Until(expiry);
        }
        // Anything else is new at each request, such as a data key, or may be changed at any time.
        let usual =
            if self.is_stored || self.is_secret_id { USUAL_CACHE_TIME } else { Duration::ZERO };
        let cache_for = cache_for.unwrap_or(usual);
        let span = cache_for.min(self.read_again.unwrap_or(cache_for));
        match self.content_end {
            Some(end) if end < now + span => Life::Until(end),
            _ if span.is_zero() || self.has_use_limit => Life::Once,
            _ => Life::CachedFor(span),
        }
    }
}

impl EngineData {
    fn time_left(&self) -> Option<Duration> {
        Some(Seconds::try_from(self.ttl?).map_or(Duration::ZERO, |ttl| ttl.0))
    }

    /// The life of a new credential that has no lease.
    fn life(&self) -> Option<Duration> {
        if self.client_id.is_some() || self.is_sts() {
            self.time_left().filter(|life| !life.is_zero())
        } else if self.expires_at_seconds.is_some() {
            Some(self.token_ttl?.0)
        } else if self.secret_id_accessor.is_some() {
            Some(self.secret_id_ttl?.0)
        } else {
            None
        }
    }

    fn rotation(&self, reply: &Reply) -> Option<Timestamp> {
        if self.rotation_period.is_some() || self.rotation_schedule.is_some() {
            // `ttl` is rounded to the nearest second.
            let left = self.time_left()?.saturating_sub(Duration::from_millis(500));
            return Some(reply.sent_at + left);
        }
        if self.is_sts() {
            return None;
        }
        Some(reply.local(Timestamp::parse(self.expiration.as_deref()?)?))
    }

    fn has_use_limit(&self) -> bool {
        let is_limited_id = self.secret_id_num_uses.is_some_and(|uses| uses > 0);
        is_limited_id || self.key_type.as_deref() == Some("otp") || self.code.is_some()
    }

    fn is_sts(&self) -> bool {
        self.security_token.is_some() || self.session_token.is_some()
    }
}
