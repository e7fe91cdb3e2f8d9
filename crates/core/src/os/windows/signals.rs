//! Console events in place of signals. Each reaches every process on the console, so there is
//! nothing to pass on, and no witness has to run.

use std::io::{self, ErrorKind};
use std::sync::{OnceLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, CTRL_C_EVENT, SetConsoleCtrlHandler};
use windows_sys::core::BOOL;

use crate::os::Notice;

/// Zero, since there is no witness to wait for.
pub const SIGNAL_GRACE: Duration = Duration::ZERO;

static EVENTS: OnceLock<mpsc::Sender<Signal>> = OnceLock::new();

/// A console event, with Linux's number for it, so that exit codes and configs are the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signal(u8);

/// An event that reached this process.
#[derive(Clone, Copy, Debug)]
pub struct Caught {
    pub signal: Signal,
    /// The command has had it too.
    pub is_shared: bool,
    pub at: Instant,
}

/// Listens for console events. Unlike on Unix, it needs no second process.
pub struct Witness(());

impl Signal {
    pub const HUP: Self = Self(1);
    pub const INT: Self = Self(2);
    pub const KILL: Self = Self(9);
    pub const TERM: Self = Self(15);
    /// Never comes on Windows.
    pub const SUSPEND: Self = Self(20);
    const QUIT: Self = Self(3);

    /// The signal with this name, with or without `SIG`.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name.strip_prefix("SIG").unwrap_or(name) {
            "HUP" => Self::HUP,
            "INT" => Self::INT,
            "QUIT" => Self::QUIT,
            "TERM" => Self::TERM,
            "USR1" => Self(10),
            "USR2" => Self(12),
            _ => return None,
        })
    }

    /// Whether the signal asks a process to end.
    pub fn means_stop(self) -> bool {
        matches!(self, Self::INT | Self::QUIT | Self::TERM)
    }

    /// Whether the event ends a process that does not handle it. All do.
    pub fn is_fatal(self) -> bool {
        true
    }

    /// Ends the process if the signal means stop. Any other signal is an error.
    pub fn send(self, pid: u32) -> io::Result<()> {
        if self.means_stop() || self == Self::KILL {
            super::process::terminate(pid)
        } else {
            Err(io::Error::new(ErrorKind::Unsupported, "Windows has no signals"))
        }
    }

    /// The code to exit with after it.
    pub fn exit_code(self) -> u8 {
        128 + self.0
    }
}

impl Caught {
    /// No signal suspends a process here.
    pub fn is_outdated(self) -> bool {
        false
    }

    /// Whether a child has had it too.
    pub(in crate::os) fn has_reached(self, _pid: u32) -> bool {
        self.is_shared
    }
}

impl Witness {
    /// From now on events no longer end this process, but go to `handle`.
    pub fn new(handle: impl Fn(Notice) + Send + 'static) -> io::Result<Self> {
        on_signals_and_hangup(move |signal| {
            handle(Notice::Signal(signal));
            handle(Notice::Caught(Caught { signal, is_shared: true, at: Instant::now() }));
        })?;
        Ok(Self(()))
    }

    /// Does nothing, since no witness process runs on Windows.
    pub fn start(&mut self, _flag: &str) -> io::Result<()> {
        Ok(())
    }

    /// Does nothing either.
    pub fn leave_message(&mut self, _message: &[u8]) {}

    /// Does nothing either.
    pub fn leave(&mut self) {}

    /// Always fails, since no witness process runs on Windows.
    pub fn serve() -> io::Result<Vec<u8>> {
        Err(ErrorKind::Unsupported.into())
    }
}

/// Does nothing, since Windows has no job control.
pub fn suspend() {}

/// Does nothing. Callers drop a witness explicitly, since on Unix that ends a process.
impl Drop for Witness {
    fn drop(&mut self) {}
}

/// Calls `handle` on another thread. Only one caller in a process can listen.
pub fn on_signals_and_hangup(handle: impl Fn(Signal) + Send + 'static) -> io::Result<()> {
    let (sender, events) = mpsc::channel();
    EVENTS.set(sender).map_err(|_| ErrorKind::AlreadyExists)?;
    crate::os::start_thread(move || events.into_iter().for_each(handle))?;
    // SAFETY: the handler is a function, and so is valid for ever.
    super::checked(unsafe { SetConsoleCtrlHandler(Some(on_event), 1) })
}

/// Does nothing, since Windows has no limit on the size of a process's files.
pub fn survive_file_size_limit() {}

extern "system" fn on_event(event: u32) -> BOOL {
    let signal = match event {
        CTRL_C_EVENT => Signal::INT,
        CTRL_BREAK_EVENT => Signal::QUIT,
        _ => Signal::TERM,
    };
    let _ = EVENTS.get().map(|events| events.send(signal));
    // When its window closes, a process ends as soon as this returns, or else after 5 s.
    if signal == Signal::TERM {
        thread::sleep(Duration::MAX);
    }
    1
}
