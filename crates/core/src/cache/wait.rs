//! The one loop that waits for a lock. Kernel locks have no timeout, so it polls.

use std::time::Duration;

use crate::{Clock, Result};

/// How long a person gets to log in.
pub const PERSON_TIMEOUT: Duration = Duration::from_secs(300);

/// What came of one attempt to take a lock.
pub enum LockAttempt<T> {
    Taken(T),
    Busy,
    /// The holder is waiting for a person. Up to [`PERSON_TIMEOUT`] of this does not count as waiting.
    BusyWithPerson,
}

impl<T> From<Option<T>> for LockAttempt<T> {
    fn from(lock: Option<T>) -> Self {
        lock.map_or(Self::Busy, Self::Taken)
    }
}

/// Repeats `attempt` until it takes the lock or fails. Returns `None` after `timeout`.
pub fn wait_for_lock<T>(
    clock: &dyn Clock,
    timeout: Duration,
    mut attempt: impl FnMut() -> Result<LockAttempt<T>>,
) -> Result<Option<T>> {
    let (mut waited, mut waited_for_person) = (Duration::ZERO, Duration::ZERO);
    let mut pause = Duration::from_millis(1);
    loop {
        let counter = match attempt()? {
            LockAttempt::Taken(lock) => return Ok(Some(lock)),
            _ if waited >= timeout => return Ok(None),
            LockAttempt::BusyWithPerson if waited_for_person < PERSON_TIMEOUT => {
                &mut waited_for_person
            }
            _ => &mut waited,
        };
        let before = clock.now();
        clock.sleep(pause);
        *counter += clock.elapsed(before).max(pause);
        pause = (pause + pause / 2).min(Duration::from_millis(50));
    }
}
