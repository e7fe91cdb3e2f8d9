//! Each consumer, with the real program where it runs here.

pub(crate) mod aws;
pub(crate) mod docker;
mod env;
mod formats;
pub(crate) mod git;
pub(crate) mod kubectl;
mod kubectl_healing;
mod other_hosts;
pub(crate) mod terraform;
mod vault_differential;
mod vault_drop_in;
mod vault_helper;
mod wrapped_replies;
mod wrapped_sessions;
