//! Console events in place of signals. Each reaches every process on the console, so there is
//! nothing to pass on, and no witness has to run.

use std::io::{self, ErrorKind};
use std::process::ExitStatus;
use std::sync::{Arc, OnceLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use windows_sys::Win32::Foundation::STATUS_CONTROL_C_EXIT;
use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, CTRL_C_EVENT, SetConsoleCtrlHandler};
use windows_sys::core::BOOL;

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
    /// Ends a child that started too late to get the event.
    pub fn pass_on(self, pid: u32) {
        if !self.is_shared {
            let _ = self.signal.send(pid);
        }
    }
}

impl Witness {
    /// Starts nothing, and always succeeds.
    pub fn start(_flag: &str) -> io::Result<Self> {
        Ok(Self(()))
    }

    /// Always fails, since no witness process runs on Windows.
    pub fn serve() -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }

    /// From now on events no longer end this process, but go to `handle`. The first is also put
    /// in the returned place.
    pub fn catch(
        &mut self,
        handle: impl Fn(Caught) + Send + 'static,
    ) -> io::Result<Arc<OnceLock<Signal>>> {
        let first = Arc::new(OnceLock::new());
        let noted = Arc::clone(&first);
        on_signals_and_hangup(move |signal| {
            let _ = noted.set(signal);
            handle(Caught { signal, is_shared: true, at: Instant::now() });
        })?;
        Ok(first)
    }
}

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

/// The code that stands for a child's end. It has 32 bits here, and 256 must not become a success.
pub fn exit_code(status: ExitStatus) -> u8 {
    match status.code() {
        Some(STATUS_CONTROL_C_EXIT) => Signal::INT.exit_code(),
        code => code.and_then(|code| code.try_into().ok()).unwrap_or(1),
    }
}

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
