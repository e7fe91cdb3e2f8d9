//! A run: one command's life, and the upkeep of all that it is given. This crate names no vendor,
//! and gets its clock and its threads from its caller.
//!
//! Start with `lifecycle.rs`, which decides each step of a run, and `supervisor.rs`, which takes
//! those steps. `docs/architecture.md` follows a run from its start to its revocation.
#![warn(clippy::disallowed_methods)]

pub mod borrow;
pub mod companions;
pub mod confine;
pub mod fileset;
pub mod lend;
pub mod socket;
pub mod supplier;
pub mod variables;

mod access;
mod alarm;
mod as_file;
mod folder;
mod frontend;
mod holdings;
mod host;
mod hosts;
mod inherited;
mod kept;
mod lifecycle;
mod logins;
mod no_command;
mod prepare;
mod refresher;
mod restart;
mod scheduler;
mod shared;
mod supervisor;
mod supply;
mod threads;
mod total_size;
mod wiring;

pub use self::frontend::{Command, Environment, Frontend};
pub use self::lifecycle::{FAILED, NOT_REVOKED};
pub use self::no_command::NoCommand;
pub use self::prepare::Plan;
pub use self::scheduler::{Scheduler, SchedulerHandle};
pub use self::shared::Run;
pub use self::supervisor::supervise;
pub use self::supply::Supply;
pub use self::threads::{Bell, SystemThreads, Threads};
pub use self::wiring::{Follow, Wire, Wiring};
