//! A relay that slows down requests to a real Vault.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use super::Vault;
use crate::http::Server;

/// Delays each request, and counts how many are on their way at once.
pub struct SlowLink {
    pub server: Server,
    peak: Arc<AtomicUsize>,
}

impl SlowLink {
    pub fn new(vault: &'static Vault, delay: Duration) -> Self {
        let (in_flight, peak) = (AtomicUsize::new(0), Arc::<AtomicUsize>::default());
        let seen = Arc::clone(&peak);
        let server = Server::http(move |request| {
            seen.fetch_max(in_flight.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
            thread::sleep(delay);
            let response = vault.relay(request);
            in_flight.fetch_sub(1, Ordering::SeqCst);
            response
        });
        Self { server, peak }
    }

    /// The most requests at once since the last call.
    pub fn take_peak(&self) -> usize {
        self.peak.swap(0, Ordering::SeqCst)
    }
}
