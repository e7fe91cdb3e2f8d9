//! Vault and OpenBao.

pub(crate) mod login;
pub(crate) mod pki;
pub(crate) mod secret;

mod client;
mod lease;
mod server;
mod token;

pub use self::login::Login;
pub use self::server::Location;
