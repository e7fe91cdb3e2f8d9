//! The issuers, one folder each. What they share is in `freshcred_net`.
#![warn(clippy::disallowed_methods)]

pub mod aws;
pub mod command;
pub mod github_app;
pub mod google;
pub mod homes;
pub mod kubernetes;
pub mod rancher;
pub mod vault;

mod azure;
mod first_of;
mod github;
mod jwt;
mod oidc;
mod r#static;

use freshcred_core::Registry;
use freshcred_core::config::{Key, Shape};
use freshcred_protocols::kube;

/// All that `core` is told about vendors. A new source is one folder, and one line in `sources`.
pub static REGISTRY: Registry = Registry {
    sources: &[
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
        aws::sso::KIND,
        aws::KIND,
        aws::eks::KIND,
        aws::ecr::KIND,
        aws::rds::KIND,
        aws::codeartifact::KIND,
        aws::stores::SECRET_KIND,
        aws::stores::PARAMETER_KIND,
        github_app::KIND,
        azure::KIND,
        azure::acr::KIND,
    ],
    consumer_keys: &[Key::new(
        "kube",
        Shape::Table(&[kube::CLUSTER_KEYS]),
        "The cluster that it is for.",
    )],
    is_ignored_variable: command::variables::is_ignored,
    withheld_variables: &[kube::EXEC_INFO],
    program_facts: command::plugins::facts,
    changing_claims: kube::CHANGING_CLAIMS,
    child_login: vault::child::child_login,
};
