//! What sources need to talk to an issuer: HTTP, TLS, PEM, JWT signing, the OAuth flows, and the
//! browser with its loopback listener. Also the servers of a run.
#![warn(clippy::disallowed_methods)]

pub mod browser;
pub mod callback;
mod crypto;
pub mod expiry;
pub mod forward;
pub mod handshake;
pub mod http;
pub mod json;
pub mod listener;
pub mod oauth;
pub mod password;
pub mod pem;
pub mod proxy;
pub mod server;
pub mod signing;
pub mod site;
