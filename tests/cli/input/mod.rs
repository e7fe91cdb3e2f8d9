//! The config and other input, good and bad.

mod config;
mod limits;
mod saved_input;
mod schema;
