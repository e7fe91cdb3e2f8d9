//! Starts bubblewrap in the caller's process group, so that the terminal works as for any command.
#![expect(unsafe_code, reason = "std cannot pass a descriptor to a child, or block its signals")]

use std::fs::File;
use std::io::{self, Write as _};
use std::os::fd::AsRawFd as _;
use std::os::unix::process::CommandExt as _;
use std::process::Command;

use rustix::fs::{MemfdFlags, SeekFrom, memfd_create, seek};
use rustix::io::{FdFlags, fcntl_setfd};

use crate::Result;
use crate::os::platform::handler::{is_ignored, set_blocked};
use crate::os::platform::open_descriptors;
use crate::os::platform::signals::passed_on;
use crate::os::{Process, terminal};

/// The terminal sends these to a whole group if one process in the background uses it.
const TERMINAL_STOPS: [i32; 2] = [libc::SIGTTIN, libc::SIGTTOU];

/// Fails on a system that has no sandbox.
pub fn require() -> Result<()> {
    Ok(())
}

/// Gives bubblewrap the seccomp filter, and no other descriptor above 2. It starts with its signals
/// blocked, since Ctrl-C would otherwise end it, and the command with it.
pub fn prepare(bubblewrap: &mut Command) -> io::Result<()> {
    let (inherited, signals) = (open_descriptors(), passed_on());
    let stops = Vec::from_iter(TERMINAL_STOPS.into_iter().filter(|number| !is_ignored(*number)));
    let mut filter = File::from(memfd_create("seccomp", MemfdFlags::CLOEXEC)?);
    filter.write_all(&super::filter::compile().map_err(io::Error::other)?)?;
    bubblewrap.arg("--seccomp").arg(filter.as_raw_fd().to_string());
    // SAFETY: between the fork and the exec, this only makes system calls.
    unsafe {
        bubblewrap.pre_exec(move || {
            inherited
                .iter()
                .for_each(|open| _ = libc::fcntl(*open, libc::F_SETFD, libc::FD_CLOEXEC));
            drop(set_blocked(true, &signals));
            stops.iter().for_each(|number| _ = libc::signal(*number, libc::SIG_DFL));
            // An earlier start has read it.
            seek(&filter, SeekFrom::Start(0))?;
            Ok(fcntl_setfd(&filter, FdFlags::empty())?)
        });
    }
    Ok(())
}

/// Keeps the sandbox from stopping this process by way of the terminal. It still follows when
/// bubblewrap stops, but does what it must first.
pub fn ignore_terminal_stops() {
    for number in TERMINAL_STOPS.into_iter().filter(|_| terminal().is_some()) {
        // SAFETY: no handler is installed.
        unsafe { libc::signal(number, libc::SIG_IGN) };
    }
}

/// Undoes the blocking, for the first process in the sandbox.
pub fn unblock_signals() {
    drop(set_blocked(false, &passed_on()));
}

/// Makes this process's group the terminal's foreground, if that is a group which has ended. A shell
/// in the sandbox cannot give the terminal back, since it cannot name a group outside.
pub fn take_terminal_back() {
    let Some((terminal, _)) = terminal() else { return };
    // SAFETY: the calls take and return plain numbers.
    unsafe {
        let foreground = libc::tcgetpgrp(terminal.as_raw_fd());
        let has_ended = || {
            libc::killpg(foreground, 0) != 0
                && io::Error::last_os_error().raw_os_error() == Some(libc::ESRCH)
        };
        if foreground > 0 && has_ended() {
            let unblock = set_blocked(true, &[libc::SIGTTOU]);
            libc::tcsetpgrp(terminal.as_raw_fd(), libc::getpgrp());
            unblock();
        }
    }
}

pub(in crate::os) fn is_suspended(process: Process) -> bool {
    let stat = std::fs::read(format!("/proc/{}/stat", process.id)).unwrap_or_default();
    // The name before the last parenthesis may hold anything.
    stat.rsplit(|byte| *byte == b')').next().is_some_and(|rest| rest.starts_with(b" T"))
}
