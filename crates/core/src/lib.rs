//! The config reader, the cache and the engine. This crate names no vendor and has no network.
//!
//! A [`config::Catalog`] turns the config into [`Definition`]s. The [`engine`] serves them from
//! the [`cache`] and, on a miss, from their [`Source`]. [`maintenance`] lists, revokes and removes
//! what the cache holds. `docs/architecture.md` traces a call and explains the terms.
#![warn(clippy::disallowed_methods)]

pub mod cache;
pub mod config;
pub mod duration;
pub mod engine;
pub mod history;
pub mod jwt;
pub mod log;
pub mod maintenance;
pub mod mutex;
pub mod os;
pub mod policy;
pub mod text;

mod clock;
mod definition;
mod demand;
mod digest;
mod environment;
mod error;
mod grant;
mod host;
mod program;
mod redact;
mod registry;
mod revocation;
mod secret;
mod session_file;
mod site;
mod source;
mod value;

pub use clock::{Clock, Moment, Timestamp};
pub use definition::Definition;
pub use demand::{Demand, Force};
pub use digest::{Digest, Hasher};
pub use environment::{Environment, mark_variable_hidden};
pub use error::{Error, Kind, Result};
pub use grant::{Grant, Life, Upkeep};
pub use host::{Host, Job};
pub use program::{Program, ProgramFacts, Vary};
pub use registry::{Registry, SourceKind};
pub use revocation::{Details, Revocation, Route};
pub use secret::{Fields, Secret, SecretBytes};
pub use session_file::SessionFile;
pub use site::{Site, Transport};
pub use source::{Declaration, Revoker, Source, Storing};
pub use value::{Json, Value};

/// The most bytes that are read from a config, an input, a reply or a command.
pub const SIZE_LIMIT: usize = 4 << 20;
