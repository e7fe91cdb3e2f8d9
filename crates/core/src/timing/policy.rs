//! When to refresh, check and retry. Everything here is a pure function of time.

use std::time::Duration;

use crate::{Kind, Timestamp};

/// How long a caller with a valid credential waits for a refresh or a check.
pub const WAIT_WHILE_VALID: Duration = Duration::from_millis(1500);

/// The settings that say when a credential is served, refreshed and checked.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Policy {
    pub refresh_before: Option<Lead>,
    pub min_ttl: Duration,
    /// `None` is "never".
    pub check_every: Option<Duration>,
    /// For how long it is served after a person has agreed, if it needs that.
    pub confirm: Option<Duration>,
}

/// How long before its expiry a credential is refreshed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lead {
    Time(Duration),
    /// A share of its life, from 0 to 1.
    Share(f64),
}

/// A random number that is stored with a credential. It spreads the requests of many machines.
pub type Jitter = u16;

impl Default for Policy {
    fn default() -> Self {
        Self {
            refresh_before: None,
            min_ttl: Duration::ZERO,
            check_every: Some(Duration::from_secs(300)),
            confirm: None,
        }
    }
}

impl Policy {
    /// When to refresh: between two thirds and three quarters of the life, or where
    /// `refresh_before` says. Never before half way, and never after the credential is unusable.
    pub fn refresh_at(&self, issued: Timestamp, expires: Timestamp, jitter: Jitter) -> Timestamp {
        let life = expires.since(issued);
        let lead = match self.refresh_before {
            None => life.mul_f64(1.0 / 4.0 + fraction(jitter) / 12.0),
            Some(Lead::Share(share)) => life.mul_f64(share),
            Some(Lead::Time(time)) => time,
        };
        (expires - lead.min(life / 2)).min(usable_until(issued, expires))
    }

    /// When to check next. Checks come up to 25% early, so that many machines do not ask at once.
    pub fn check_at(&self, checked: Timestamp, jitter: Jitter) -> Option<Timestamp> {
        self.check_every.map(|every| checked + (every - (every / 4).mul_f64(fraction(jitter))))
    }
}

/// When a credential starts to count as expired. This is up to 2 s early, so that it does not
/// expire on its way to the server.
pub fn usable_until(issued: Timestamp, expires: Timestamp) -> Timestamp {
    expires - (expires.since(issued) / 20).min(Duration::from_secs(2))
}

/// Whether a renewal gave more than half of a new credential's life. Near a credential's maximum
/// life, each renewal gives less.
pub(crate) fn is_useful_renewal(life: Duration, initial_ttl: Duration) -> bool {
    life > initial_ttl / 2
}

/// The pause after the `count`th failure in a row. It doubles up to a cap, and is drawn from the
/// upper half of that so that hosts that failed together do not return together.
pub fn backoff(kind: Kind, count: u32, jitter: Jitter) -> Duration {
    let (first, cap) = match kind {
        Kind::Refused | Kind::Rejected => (30, 900),
        // Long enough to outlast a consumer that runs a failing plugin five times in a row.
        Kind::LoginNeeded => (10, 60),
        _ => (1, 60),
    };
    spread(Duration::from_secs((first << count.min(10)).min(cap)) / 2, jitter)
}

/// A pause of `least` to twice that.
pub(crate) fn spread(least: Duration, jitter: Jitter) -> Duration {
    least.mul_f64(1.0 + fraction(jitter))
}

/// The pause after a password's `count`th refusal: 20 minutes, doubling up to a day. Servers
/// usually count failed logins over 15 minutes. For a password that has worked before, `count`
/// starts at 0, which gives only 30 s.
pub(crate) fn refusal_pause(count: u32) -> Duration {
    match count {
        0 => Duration::from_secs(30),
        _ => Duration::from_secs((600 << count.min(10)).min(86_400)),
    }
}

/// The latest time at which a pause may end, if it began while there was a valid credential. This
/// is a random short time after that credential expires, so that machines whose credentials expire
/// in the same second do not all retry at once.
pub fn pause_limit(issued: Timestamp, expires: Timestamp, jitter: Jitter) -> Timestamp {
    let spread = (expires.since(issued) / 20).min(Duration::from_secs(60));
    usable_until(issued, expires) + spread.mul_f64(fraction(jitter))
}

fn fraction(jitter: Jitter) -> f64 {
    f64::from(jitter) / f64::from(Jitter::MAX)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn refresh_second(refresh_before: Option<Lead>, jitter: Jitter) -> i64 {
        let policy = Policy { refresh_before, ..Policy::default() };
        policy.refresh_at(Timestamp(0), Timestamp::from_seconds(3600), jitter).seconds()
    }

    #[test]
    fn the_refresh_point_follows_the_setting_but_never_comes_before_half_way() {
        let minutes = |count: u64| Some(Lead::Time(Duration::from_secs(count * 60)));
        assert_eq!((refresh_second(None, Jitter::MAX), refresh_second(None, 0)), (2400, 2700));
        assert_eq!(refresh_second(minutes(5), 7), 3300);
        assert_eq!(refresh_second(Some(Lead::Share(0.2)), 7), 2880);
        assert_eq!(refresh_second(minutes(59), 7), 1800);
    }

    #[test]
    fn back_off_runs_from_the_first_pause_to_the_cap() {
        let range =
            |kind| (backoff(kind, 1, 0).as_secs(), backoff(kind, u32::MAX, Jitter::MAX).as_secs());
        assert_eq!(range(Kind::Unavailable), (1, 60));
        assert_eq!(range(Kind::Refused), (30, 900));
    }

    #[test]
    fn a_refused_password_waits_from_twenty_minutes_to_a_day() {
        let pauses = [0, 1, 2, 7, 8, u32::MAX].map(|count| refusal_pause(count).as_secs());
        assert_eq!(pauses, [30, 1200, 2400, 76_800, 86_400, 86_400]);
    }

    proptest! {
        #[test]
        fn refresh_comes_between_half_way_and_expiry(issued in 0..1_i64 << 50, life in 0..1_i64 << 50, lead: Option<u32>, jitter: Jitter) {
            let refresh_before = lead.map(|lead| Lead::Time(Duration::from_millis(lead.into())));
            let (issued, expires) = (Timestamp(issued), Timestamp(issued + life));
            let at = Policy { refresh_before, ..Policy::default() }.refresh_at(issued, expires, jitter);
            prop_assert!(issued.0 + life / 2 <= at.0 && at <= usable_until(issued, expires));
        }
    }
}
