//! A process group for a command, which ends if freshcred does.
//!
//! A signal to the caller's group does not reach a command in another group, and a killed freshcred
//! cannot enforce a deadline. So the group is led by a guard: a second process that waits for a pipe
//! from freshcred to close, and then kills the group.

use std::io;
use std::os::unix::process::CommandExt as _;
use std::process::{Child, Command, Stdio};

use rustix::process::{self, Pid, Signal};

use crate::os::GUARD_FLAG;

/// Dropping this ends only the guard, so an agent that the command has started lives on.
pub struct ProcessGroup {
    guard: Option<Child>,
}

impl ProcessGroup {
    /// Makes `command` start in a new group. If no guard can start, the command leads the group.
    pub(in crate::os) fn around(command: &mut Command) -> Self {
        let guard = start_guard().ok();
        command.process_group(guard.as_ref().map_or(0, |guard| guard.id().cast_signed()));
        Self { guard }
    }

    /// Kills every process in the guard's group.
    pub(in crate::os) fn kill(&self) {
        if let Some(guard) = &self.guard {
            let _ = process::kill_process_group(Pid::from_child(guard), Signal::KILL);
        }
    }

    /// Runs as the guard: waits until stdin closes, and kills the group that this process leads.
    pub fn guard() {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        let _ = process::kill_process_group(process::getpid(), Signal::KILL);
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        if let Some(guard) = &mut self.guard {
            let _ = guard.kill();
            let _ = guard.wait();
        }
    }
}

fn start_guard() -> io::Result<Child> {
    // Under another name, so that it outlives `pkill freshcred`.
    super::own_program()?
        .arg0("command-guard")
        .arg(GUARD_FLAG)
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
}
