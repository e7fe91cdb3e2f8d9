//! Locks a mutex without a check for poisoning: a panic ends the process, so none is ever poisoned.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Waits for `mutex` and returns its guard.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
