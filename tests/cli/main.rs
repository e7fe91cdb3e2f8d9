//! The programs as their users meet them: whole processes, against real servers and consumers.
//!
//! All topics share this one test binary, so they are linked once and share one lab.
//! Requests are counted at the server, never inferred from the product's own output.
#![cfg(unix)]

mod action;
mod aws;
mod cache;
mod checkout;
mod ci_guides;
mod commands;
mod compatibility;
mod completions;
mod concurrency;
mod config;
mod crashes;
mod docker;
mod docs;
mod doctor;
mod encryption;
mod env;
mod exec;
mod file_sets;
mod file_support;
mod file_verifying;
mod file_watching;
mod first_minute;
mod formats;
mod git;
mod github;
mod google;
mod google_client;
mod healing;
mod help;
mod iap;
mod identity;
mod keyrings;
mod kubectl;
mod kubectl_healing;
mod kubernetes;
mod lifetimes;
mod limits;
mod logins;
mod network;
mod oidc;
mod outages;
mod own_certificates;
mod packaging;
mod passwords;
mod policies;
mod rancher;
mod rancher_faults;
mod rancher_sweep;
mod revocation;
mod saved_input;
mod schema;
mod secrecy;
mod setup;
mod setup_kube;
mod setup_undo;
mod sources;
mod support;
mod terraform;
mod terraform_runs;
mod vault_helper;
mod vault_secrets;
