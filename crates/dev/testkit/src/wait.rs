//! Waiting for a condition, in place of sleeping for a guessed time.

use std::thread;
use std::time::{Duration, Instant};

/// How long anything may take. Only a failing test waits this long, so it can be generous.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Asks `probe` until it gives a value. `what` completes "gave up waiting until …".
#[track_caller]
pub fn poll<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    let mut pause = Duration::from_millis(1);
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(200));
    }
}

/// Asks `probe` until it says yes.
#[track_caller]
pub fn eventually(what: &str, mut probe: impl FnMut() -> bool) {
    poll(what, || probe().then_some(()));
}
