//! Ports for servers that cannot be handed an open socket.

use std::net::{Ipv4Addr, TcpListener, TcpStream, UdpSocket};
use std::sync::atomic::{AtomicU32, Ordering};
use std::{fmt, process};

// Below the range that the kernel assigns by itself, so that no outgoing connection or double can
// take the port before its server has started.
const FIRST: u32 = 20_000;
const COUNT: u32 = 10_000;

/// A free TCP port. Holding the UDP port of the same number keeps other test processes off it.
pub struct Port {
    number: u16,
    _claim: Option<UdpSocket>,
}

impl Port {
    pub fn claim() -> Self {
        static TRIED: AtomicU32 = AtomicU32::new(0);
        let next = || {
            let offset =
                process::id().wrapping_mul(61) % COUNT + TRIED.fetch_add(1, Ordering::Relaxed);
            let number = u16::try_from(FIRST + offset % COUNT).ok()?;
            let claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            Some(Self { number, _claim: Some(claim) })
        };
        (0..COUNT).find_map(|_| next()).expect("a free port")
    }

    /// Two ports that follow each other.
    pub fn claim_pair() -> [Self; 2] {
        loop {
            let pair = [Self::claim(), Self::claim()];
            if pair[0].number + 1 == pair[1].number {
                return pair;
            }
        }
    }

    /// For a server that binds the UDP port too, and so holds the claim itself.
    #[must_use]
    pub fn with_udp(self) -> Self {
        Self { _claim: None, ..self }
    }

    pub fn number(&self) -> u16 {
        self.number
    }

    pub fn is_open(&self) -> bool {
        TcpStream::connect((Ipv4Addr::LOCALHOST, self.number)).is_ok()
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.number.fmt(f)
    }
}
