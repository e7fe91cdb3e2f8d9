//! The commands of `freshcred`, one to a module.

pub(crate) mod completions;
pub(crate) mod doctor;
pub(crate) mod env;
pub(crate) mod exec;
pub(crate) mod forget;
pub(crate) mod get;
pub(crate) mod login;
pub(crate) mod man;
pub(crate) mod rancher;
pub(crate) mod revoke;
pub(crate) mod schema;
pub(crate) mod setup;
pub(crate) mod status;
pub(crate) mod sync;
