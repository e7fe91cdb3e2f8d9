//! The issuers, one folder each. What they share is in `freshcred_net`.

pub mod command;
pub mod rancher;
pub mod vault;

mod first_of;
mod github;
mod google;
mod jwt;
mod kubernetes;
mod oidc;
mod revocation;
mod r#static;

use freshcred_core::config::SourceKind;

pub use self::kubernetes::cluster;
use self::revocation::Revoker;
pub use self::revocation::revoke;

/// Every value of `source`. A new source is one folder and one line here.
pub const KINDS: &[SourceKind] = &[
    r#static::KIND,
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
