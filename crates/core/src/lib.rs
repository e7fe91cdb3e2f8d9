//! The config reader, the cache and the engine. This crate names no vendor and has no network.
//!
//! A [`config::Catalog`] turns the config into [`Definition`]s. The [`engine`] serves them from
//! the [`cache`] and, on a miss, from their [`Source`]. [`maintenance`] lists, revokes and removes
//! what the cache holds. `docs/architecture.md` traces a call and explains the terms.
#![warn(clippy::disallowed_methods)]

pub mod cache;
pub mod config;
pub mod engine;
pub mod history;
pub mod log;
pub mod maintenance;
pub mod mutex;
pub mod os;
pub mod shell;
pub mod text;

mod contract;
mod definition;
mod demand;
mod environment;
mod error;
mod host;
mod inputs;
mod registry;
mod secrets;
mod timing;
mod variable_name;

pub use contract::grant::{Grant, Life, Upkeep};
pub use contract::revocation::{Details, Revocation, Route};
pub use contract::session_file::SessionFile;
pub use contract::site::{Site, Transport};
pub use contract::source::{Declaration, Revoker, Source, Storing};
pub use definition::Definition;
pub use demand::{Demand, Force};
pub use environment::{Environment, mark_variable_hidden};
pub use error::{Error, Kind, Passing, Result};
pub use host::{Host, Job};
pub use inputs::dotenv;
pub use inputs::home::expand_home;
pub use inputs::part::{Escape, Layout, Part};
pub use inputs::pattern::PathSearch;
pub use inputs::program::{Program, ProgramFacts, Vary};
pub use inputs::value::{Json, Value};
pub use registry::{Registry, SourceKind};
pub use secrets::digest::{Digest, Hasher};
pub use secrets::jwt;
use secrets::redact;
pub use secrets::secret::{Fields, Secret, SecretBytes};
use timing::clock;
pub use timing::clock::{Clock, Moment, Timestamp};
pub use timing::{duration, policy};
pub use variable_name::VariableName;

/// The most bytes that are read from a config, an input, a reply or a command.
pub const SIZE_LIMIT: usize = 4 << 20;
