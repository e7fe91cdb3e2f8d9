//! Repeats requests while Rancher is busy or unreachable.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use freshcred_core::{Kind, Result};

const ATTEMPTS: u32 = 8;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// When requests may go on. It is shared, so that one 429 pauses every thread.
#[derive(Default)]
pub(super) struct Throttle(Mutex<Option<Instant>>);

impl Throttle {
    /// Repeats `request` while it meets an outage, and returns the last outcome.
    pub(super) fn retry<T>(&self, request: impl Fn() -> Result<T>) -> Result<T> {
        let mut attempt = 1;
        loop {
            let resume_at = *lock(&self.0);
            if let Some(resume_at) = resume_at {
                thread::sleep(resume_at.saturating_duration_since(Instant::now()));
            }
            let error = match request() {
                Err(error) if error.kind == Kind::Unavailable && attempt < ATTEMPTS => error,
                outcome => return outcome,
            };
            let pause = (FIRST_PAUSE * (1 << attempt)).max(error.retry_after.unwrap_or_default());
            let mut resume_at = lock(&self.0);
            *resume_at = resume_at.max(Some(Instant::now() + pause.min(LONGEST_PAUSE)));
            attempt += 1;
        }
    }
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
