//! Each source, against its real issuer or a double.

mod aws;
mod azure;
mod foreign_replies;
mod github;
mod github_app;
mod google;
mod google_client;
mod google_from_aws;
mod iap;
mod kubernetes;
mod like_go;
mod local;
mod logins;
mod network;
mod oidc;
mod own_certificates;
mod passing_faults;
mod passwords;
mod policies;
pub(crate) mod rancher;
mod rancher_faults;
mod rancher_sweep;
mod vault_engines;
mod vault_parameters;
mod vault_secrets;
mod vault_tokens;
mod vault_verdicts;
