//! Times in Unix seconds, and the forms in which servers write them.

use time::OffsetDateTime;
use time::format_description::well_known::{Rfc2822, Rfc3339};

/// Seconds since the Unix epoch.
pub fn unix_now() -> i64 {
    OffsetDateTime::now_utc().unix_timestamp()
}

pub fn rfc3339(unix: i64) -> String {
    moment(unix).format(&Rfc3339).expect("a time in range")
}

/// For a `Date` header.
pub(crate) fn http_date(unix: i64) -> String {
    moment(unix).format(&Rfc2822).expect("a time in range").replace("+0000", "GMT")
}

fn moment(unix: i64) -> OffsetDateTime {
    OffsetDateTime::from_unix_timestamp(unix).expect("a time in range")
}
