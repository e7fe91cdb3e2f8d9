//! What the sandbox of `--confine` needs beside bubblewrap. Only Linux has one.

#[cfg(target_os = "linux")]
mod filter;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "missing.rs")]
mod platform;

pub(super) use self::platform::is_suspended;
pub use self::platform::{
    ignore_terminal_stops, prepare, require, take_terminal_back, unblock_signals,
};
