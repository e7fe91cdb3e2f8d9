//! A system with no sandbox.

use std::io;
use std::process::Command;

use crate::os::Process;
use crate::{Error, Result};

/// Always fails.
pub fn require() -> Result<()> {
    Err(Error::config("a command can be confined only on Linux").hint(if cfg!(windows) {
        "run it in WSL, where `freshcred lend` also serves a container"
    } else {
        "run it in a container, and give it the sets with `freshcred lend`"
    }))
}

/// Always fails.
pub fn prepare(_: &mut Command) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Does nothing.
pub fn ignore_terminal_stops() {}

/// Does nothing.
pub fn unblock_signals() {}

/// Does nothing.
pub fn take_terminal_back() {}

pub(in crate::os) fn is_suspended(_: Process) -> bool {
    false
}
