//! Loopback doubles, and a lab of real servers.
