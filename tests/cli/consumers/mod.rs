//! Each consumer, with the real program where it runs here.

#[cfg(unix)]
pub(crate) mod aws;
#[cfg(unix)]
pub(crate) mod docker;
mod env;
mod formats;
#[cfg(unix)]
pub(crate) mod git;
#[cfg(target_os = "linux")]
mod job_log;
#[cfg(unix)]
pub(crate) mod kubectl;
#[cfg(unix)]
mod kubectl_healing;
mod other_hosts;
pub(crate) mod terraform;
#[cfg(unix)]
mod vault_differential;
#[cfg(unix)]
mod vault_drop_in;
mod vault_helper;
#[cfg(unix)]
mod wrapped_replies;
#[cfg(unix)]
mod wrapped_sessions;
