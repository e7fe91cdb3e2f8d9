//! Repeats requests while Rancher is busy or unreachable.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use freshcred_core::{Clock, Kind, Result, Timestamp, mutex};

use super::client::Client;

const ATTEMPTS: u32 = 8;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Pauses requests. It is shared, so that one 429 pauses every thread.
pub(super) struct Throttle {
    clock: Arc<dyn Clock>,
    resume_at: Mutex<Timestamp>,
}

impl Throttle {
    pub(super) fn new(client: &Client) -> Self {
        Self { clock: Arc::clone(&client.http.clock), resume_at: Mutex::default() }
    }

    /// Repeats `request` while it meets an outage, and returns the last outcome.
    pub(super) fn retry<T>(&self, request: impl Fn() -> Result<T>) -> Result<T> {
        let mut attempt = 1;
        loop {
            let left = mutex::lock(&self.resume_at).since(self.clock.now().wall);
            self.clock.sleep(left.min(LONGEST_PAUSE));
            let error = match request() {
                Err(error) if error.kind == Kind::Unavailable && attempt < ATTEMPTS => error,
                outcome => return outcome,
            };
            let pause = (FIRST_PAUSE * (1 << attempt)).max(error.retry_after.unwrap_or_default());
            let mut resume_at = mutex::lock(&self.resume_at);
            *resume_at = (*resume_at).max(self.clock.now().wall + pause.min(LONGEST_PAUSE));
            attempt += 1;
        }
    }
}
