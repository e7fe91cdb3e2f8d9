//! Catches signals, and writes a report of each to a pipe.
//!
//! A run catches some fifty signals. signal-hook copies its whole table for each one that is added,
//! which made up a fifth of the time of a short run.
#![expect(unsafe_code, reason = "std has no signal handlers")]

use std::io::{self, Read as _};
use std::os::fd::{IntoRawFd as _, RawFd};
use std::sync::atomic::{AtomicI32, Ordering};

static PIPE: AtomicI32 = AtomicI32::new(-1);

/// A signal's number, and when it came, in milliseconds since the system started.
#[derive(Clone, Copy)]
pub(super) struct Report(pub(super) [u8; 8]);

impl Report {
    pub(super) fn number(self) -> i32 {
        self.0[0].into()
    }

    pub(super) fn time(self) -> i64 {
        i64::from_le_bytes(self.0) >> 8
    }
}

/// The number of each of these signals as it comes. A process can call this once.
pub(super) fn catch(numbers: &[i32]) -> io::Result<impl Iterator<Item = i32> + use<>> {
    let (mut reports, pipe) = io::pipe()?;
    report_to(pipe.into_raw_fd(), numbers);
    Ok(std::iter::from_fn(move || {
        let mut report = Report([0; 8]);
        reports.read_exact(&mut report.0).ok().map(|()| report.number())
    }))
}

/// From now on these signals are written to `pipe`, which must stay open.
pub(super) fn report_to(pipe: RawFd, numbers: &[i32]) {
    extern "C" fn report(number: i32) {
        let report = (super::boot_millis() << 8 | i64::from(number)).to_le_bytes();
        // SAFETY: a handler may read the clock and write. The buffer has this length.
        unsafe { libc::write(PIPE.load(Ordering::Relaxed), report.as_ptr().cast(), report.len()) };
    }
    PIPE.store(pipe, Ordering::Relaxed);
    // SAFETY: all zeroes is a valid `sigaction`, and the handler is safe to run at any moment.
    unsafe {
        // A handler must never wait for a reader.
        libc::fcntl(pipe, libc::F_SETFL, libc::O_NONBLOCK);
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (report as *const () as usize, libc::SA_RESTART);
        numbers
            .iter()
            .for_each(|number| _ = libc::sigaction(*number, &action, std::ptr::null_mut()));
    }
}

/// Sends a signal with its default action in force, and then puts the earlier one back. A `target`
/// of 0 is this process's group.
pub(super) fn send_with_default_action(number: i32, target: i32) {
    // SAFETY: all zeroes is the default action, and the earlier one is put back unchanged.
    unsafe {
        let (default, mut earlier): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
        libc::sigaction(number, &default, &mut earlier);
        libc::kill(target, number);
        libc::sigaction(number, &earlier, std::ptr::null_mut());
    }
}

/// Blocks or unblocks signals on this thread, and returns a function that undoes that.
pub(in crate::os) fn set_blocked(is_blocked: bool, numbers: &[i32]) -> impl FnOnce() + use<> {
    let how = if is_blocked { libc::SIG_BLOCK } else { libc::SIG_UNBLOCK };
    // SAFETY: the calls only read and write these two sets.
    unsafe {
        let (mut set, mut earlier) = std::mem::zeroed();
        libc::sigemptyset(&mut set);
        numbers.iter().for_each(|number| _ = libc::sigaddset(&mut set, *number));
        libc::pthread_sigmask(how, &set, &mut earlier);
        move || _ = libc::pthread_sigmask(libc::SIG_SETMASK, &earlier, std::ptr::null_mut())
    }
}

pub(in crate::os) fn is_ignored(number: i32) -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(number, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
