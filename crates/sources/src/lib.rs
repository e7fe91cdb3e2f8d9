//! One module for each issuer, over one HTTP client.

pub mod callback;
pub mod cluster;
pub mod command;
pub mod handshake;
pub mod http;
pub mod pem;
pub mod rancher;
pub mod site;
pub mod vault;

mod account;
mod browser;
mod first_of;
mod fixed;
mod github;
mod google;
mod jwt;
mod kubernetes;
mod oauth;
mod oidc;
mod revocation;
mod signing;

use freshcred_core::config::SourceKind;

use self::revocation::Revoker;
pub use self::revocation::revoke;

/// Every value of `source`. A new source is one module and one line here.
pub const KINDS: &[SourceKind] = &[
    fixed::KIND,
    command::KIND,
    first_of::KIND,
    jwt::KIND,
    vault::login::KIND,
    vault::secret::KIND,
    vault::pki::KIND,
    rancher::KIND,
    kubernetes::KIND,
    google::KIND,
    oidc::KIND,
    github::KIND,
];

/// Every kind of revocation record. A kind is never renamed or dropped: records outlive releases.
const REVOKERS: &[Revoker] = &[
    vault::token::REVOKER,
    vault::lease::REVOKER,
    rancher::REVOKER,
    kubernetes::REVOKER,
    oidc::REVOKER,
];
