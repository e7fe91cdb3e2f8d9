//! Lets a shell's job control work on a command as if freshcred were not between them.
#![expect(
    unsafe_code,
    reason = "in a container, a group may have the number 0, which rustix rules out"
)]

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd as _;
use std::os::unix::process::CommandExt as _;
use std::process::{Child, Command};
use std::sync::Mutex;
use std::time::Instant;

use rustix::process::{self, Pid, WaitOptions};

use super::handler::send_with_default_action;
use super::signals::{Signal, group_of};
use crate::mutex;
use crate::os::Exit;

static RESUMED_AT: Mutex<Option<Instant>> = Mutex::new(None);

/// Starts the command. Its changes come as SIGCHLD.
pub(in crate::os) fn watch_child(command: &mut Command, _: impl FnOnce()) -> io::Result<Child> {
    command.spawn()
}

/// Reaps the child if it has ended. If it was suspended on a terminal, this process is too, since
/// that is the one that the shell waits for.
pub(in crate::os) fn poll_child(child: &mut Child) -> io::Result<Option<Exit>> {
    let options = WaitOptions::NOHANG | WaitOptions::UNTRACED;
    let Some((_, status)) = process::waitpid(Some(Pid::from_child(child)), options)? else {
        return Ok(None);
    };
    if let Some(cause) = status.stopping_signal() {
        if let Some((terminal, _)) = super::terminal() {
            follow_stop(group_of(child.id()), cause, &terminal);
        }
        return Ok(None);
    }
    Ok(Some(match status.terminating_signal() {
        Some(number) => Exit::Signal(Signal(number)),
        None => Exit::Code(status.exit_status().unwrap_or(1) as u8),
    }))
}

fn follow_stop(group: i32, cause: i32, terminal: &File) {
    let (terminal, own_group) = (terminal.as_raw_fd(), group_of(0));
    // SAFETY: here and below, the calls take and return plain numbers.
    let foreground = || unsafe { libc::tcgetpgrp(terminal) };
    // Whoever has stopped a command in the background or in a script will continue it, and not
    // this process.
    let is_in_script = group == own_group && own_group != std::process::id().cast_signed();
    if cause == libc::SIGSTOP && (foreground() != group || is_in_script) {
        return;
    }
    if group == own_group {
        return suspend();
    }
    // An interactive shell has made a group of its own, which the outer shell knows nothing of.
    send_suspend(0);
    unsafe {
        if foreground() == own_group {
            libc::tcsetpgrp(terminal, group);
        }
        libc::killpg(group, libc::SIGCONT);
    }
}

/// Suspends this process until it is continued. It does nothing if no shell could continue it.
pub fn suspend() {
    // In a sandbox, the process that the shell waits for is outside, and learns of it by this signal.
    let is_group_outside = group_of(0) == 0;
    let target = if is_group_outside { 0 } else { std::process::id().cast_signed() };
    send_suspend(target);
}

fn send_suspend(target: i32) {
    crate::os::BEFORE_SUSPEND.get().inspect(|work| work());
    send_with_default_action(libc::SIGTSTP, target);
    *mutex::lock(&RESUMED_AT) = Some(Instant::now());
}

/// When this process was last continued after it had suspended itself.
pub(super) fn resumed_at() -> Option<Instant> {
    *mutex::lock(&RESUMED_AT)
}

/// Makes a command start with no controlling terminal.
pub(in crate::os) fn detach_from_terminal(command: &mut Command) {
    let Some((terminal, _)) = super::terminal() else { return };
    // SAFETY: between the fork and the exec, this only makes one system call.
    unsafe {
        command.pre_exec(move || {
            libc::ioctl(terminal.as_raw_fd(), libc::TIOCNOTTY as _);
            Ok(())
        });
    }
}
