//! One module for each issuer, over one HTTP client.

pub mod http;
pub mod pem;
pub mod vault;

mod command;
mod fixed;
mod github;
mod google;
mod jwt;
mod oauth;
mod signing;

use freshcred_core::config::SourceKind;

/// Every value of `source`. A new source is one module and one line here.
pub const KINDS: &[SourceKind] = &[
    fixed::KIND,
    command::KIND,
    jwt::KIND,
    vault::login::KIND,
    vault::secret::KIND,
    vault::pki::KIND,
    google::KIND,
    github::KIND,
];
