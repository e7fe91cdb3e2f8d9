//! What the tests are built from: a [`Sandbox`] to run whole programs in, loopback doubles ([`http`]),
//! and a [`lab`] of real servers.
//!
//! Nothing here depends on the product's crates, so a test cannot share a bug with what it checks.
//! Helpers panic when they fail, since their caller is always a test.
//! What needs a shell, a terminal or signals exists only on Unix.

pub mod aws;
pub mod azure;
pub mod github;
pub mod github_app;
pub mod google;
pub mod http;
pub mod jwt;
pub mod lab;
pub mod ldap;
pub mod programs;
pub mod rancher;
pub mod registry;

#[cfg(unix)]
mod browser;
mod cache;
mod dates;
mod pki;
#[cfg_attr(unix, path = "platform/unix.rs")]
#[cfg_attr(windows, path = "platform/windows.rs")]
mod platform;
mod rsa;
mod run;
mod sandbox;
#[cfg(unix)]
mod shell;
#[cfg(unix)]
mod terminal;
mod wait;

pub use dates::{rfc3339, unix_now};
pub use pki::{Ca, Identity};
pub use rsa::RsaKey;
pub use run::{Cmd, Outcome, Running};
pub use sandbox::Sandbox;
pub use wait::{PATIENCE, eventually, poll};
#[cfg(unix)]
pub use {browser::Browser, shell::Script, terminal::Terminal};

/// Set for every program that the tests start. Without these, vault and terraform call home or
/// probe cloud metadata addresses.
const STAY_LOCAL: [(&str, &str); 4] = [
    ("SNOWFLAKE_DISABLE_PLATFORM_DETECTION", "true"),
    ("CHECKPOINT_DISABLE", "1"),
    ("AWS_EC2_METADATA_DISABLED", "true"),
    ("NO_GCE_CHECK", "true"),
];
