//! Vault and OpenBao.

pub(crate) mod lease;
pub(crate) mod login;
pub(crate) mod pki;
pub(crate) mod secret;
pub(crate) mod token;

mod client;
mod oidc;
mod password;
mod server;

pub use self::login::{Login, login_named_by};
pub use self::server::Location;
