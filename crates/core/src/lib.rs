//! Credentials, freshness, the cache and the engine.
//!
//! A [`config::Catalog`] turns the config into [`Definition`]s. The [`engine`] serves them from
//! the [`cache`] and, on a miss, from their [`Source`]. Nothing here opens a network connection.

pub mod cache;
pub mod config;
pub mod duration;
pub mod engine;
pub mod jwt;
pub mod log;
pub mod os;
pub mod policy;
pub mod text;

mod clock;
mod digest;
mod error;
mod program;
mod secret;
mod site;
mod source;
mod value;

pub use clock::{Moment, Timestamp};
pub use digest::{Digest, Hasher};
pub use error::{Error, Kind, Result};
pub use program::{Program, Vary};
pub use secret::{Fields, Secret};
pub use site::{Site, Transport};
pub use source::{Definition, Grant, Life, Revocation, Source, Storing};
pub use value::{Json, Value};

/// The most that is read from a config, an input, a reply or a command.
pub const SIZE_LIMIT: usize = 4 << 20;
