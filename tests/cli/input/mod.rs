//! The config and other input, good and bad.

mod config;
#[cfg(unix)]
pub(crate) mod limits;
mod saved_input;
mod schema;
