//! Signals for a process that supervises a command in its own process group.
//!
//! A signal from the keyboard, or to the group, reaches the command by itself; one sent to
//! freshcred alone has to be passed on. Nothing in a signal tells the two apart. So a witness, a
//! second process in the group, reports what it gets: only what it did not get is passed on.
//! Moving the command to a group of its own would break job control and pipelines instead.

use std::io::{self, Read as _, Write as _};
use std::os::unix::process::{CommandExt as _, ExitStatusExt as _};
use std::process::{Child, ExitStatus, Stdio};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{self, Pid};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::Signals;

/// How long to wait for the witness to report a signal. The machine may be busy.
pub const SIGNAL_GRACE: Duration = Duration::from_millis(150);

/// A Unix signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signal(i32);

/// A signal that reached this process.
#[derive(Clone, Copy, Debug)]
pub struct Caught {
    pub signal: Signal,
    /// It went to the whole process group.
    pub is_shared: bool,
    pub at: Instant,
}

/// The second process, which ends when this is dropped or its parent dies.
pub struct Witness(Child);

impl Signal {
    pub const HUP: Self = Self(SIGHUP);
    pub const INT: Self = Self(SIGINT);
    pub const TERM: Self = Self(SIGTERM);
    pub const KILL: Self = Self(signal_hook::consts::SIGKILL);

    const NAMES: [(&str, i32); 6] = [
        ("HUP", SIGHUP),
        ("INT", SIGINT),
        ("QUIT", SIGQUIT),
        ("TERM", SIGTERM),
        ("USR1", SIGUSR1),
        ("USR2", SIGUSR2),
    ];

    /// The signal with this name, with or without `SIG`.
    pub fn named(name: &str) -> Option<Self> {
        let name = name.strip_prefix("SIG").unwrap_or(name);
        Self::NAMES.into_iter().find(|(known, _)| *known == name).map(|(_, number)| Self(number))
    }

    /// Whether the signal asks a process to end.
    pub fn means_stop(self) -> bool {
        matches!(self.0, SIGINT | SIGQUIT | SIGTERM)
    }

    /// Sends the signal to one process.
    pub fn send(self, pid: u32) -> io::Result<()> {
        // 0 and negative numbers would mean whole groups.
        let pid =
            i32::try_from(pid).ok().and_then(Pid::from_raw).ok_or(io::ErrorKind::InvalidInput)?;
        Ok(process::kill_process(
            pid,
            process::Signal::from_named_raw(self.0).ok_or(io::ErrorKind::InvalidInput)?,
        )?)
    }

    /// The code to exit with after it. SIGINT is raised again instead, since a shell stops its
    /// script only when the command died of that.
    pub fn exit_code(self) -> u8 {
        if self == Self::INT {
            let _ = signal_hook::low_level::emulate_default_handler(self.0);
        }
        128 + self.0 as u8
    }
}

impl Caught {
    /// Sends it to a child, unless that has already had it.
    pub fn pass_on(self, pid: u32) {
        if !(self.is_shared && group_of(pid) == group_of(0)) {
            let _ = self.signal.send(pid);
        }
    }
}

impl Witness {
    /// Starts this program with `flag`, which must call [`Witness::serve`].
    pub fn start(flag: &str) -> io::Result<Self> {
        // Under another name, so that `pkill freshcred` does not look like a signal to the group.
        let mut command = super::own_program()?;
        command
            .arg0("signal-witness")
            .arg(flag)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .map(Self)
    }

    /// Runs as the witness: writes each signal's number to stdout, until stdin closes.
    pub fn serve() -> io::Result<()> {
        let report = |byte: u8| io::stdout().write_all(&[byte]).and_then(|()| io::stdout().flush());
        on_signals(move |signal| drop(report(signal.0 as u8)))?;
        report(0)?;
        io::stdin().read(&mut [0]).map(drop)
    }

    /// From now on signals no longer end this process, but go to `handle`. The first
    /// is also put in the returned place, without waiting for the witness.
    pub fn catch(
        &mut self,
        handle: impl Fn(Caught) + Send + 'static,
    ) -> io::Result<Arc<OnceLock<Signal>>> {
        let mut reports = self.0.stdout.take().ok_or(io::ErrorKind::InvalidInput)?;
        reports.read_exact(&mut [0])?;
        let (own, events) = mpsc::channel();
        let witnessed = own.clone();
        let first = Arc::new(OnceLock::new());
        let noted = Arc::clone(&first);
        on_signals(move |signal| {
            let _ = noted.set(signal);
            let _ = own.send((signal, false, Instant::now()));
        })?;
        thread::spawn(move || {
            let mut byte = [0];
            while reports.read_exact(&mut byte).is_ok()
                && witnessed.send((Signal(byte[0].into()), true, Instant::now())).is_ok()
            {
            }
        });
        thread::spawn(move || {
            // `timeout` signals its child and then the group: within the grace, that is one signal.
            while let Ok(first) = events.recv() {
                thread::sleep(SIGNAL_GRACE.saturating_sub(first.2.elapsed()));
                let mut batch: Vec<_> = [first].into_iter().chain(events.try_iter()).collect();
                while let Some(&(signal, _, at)) =
                    batch.iter().find(|(_, by_witness, _)| !by_witness)
                {
                    handle(Caught {
                        signal,
                        at,
                        is_shared: batch.iter().any(|event| event.0 == signal && event.1),
                    });
                    batch.retain(|event| event.0 != signal);
                }
            }
        });
        Ok(first)
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Calls `handle` on another thread. A signal that the caller ignores, as `nohup` does, stays
/// ignored, so that children inherit that.
pub fn on_signals(handle: impl Fn(Signal) + Send + 'static) -> io::Result<()> {
    listen(|number| !is_ignored(number), handle)
}

/// As [`on_signals`], but always listens for SIGHUP, which tells a service to reload.
pub fn on_signals_and_hangup(handle: impl Fn(Signal) + Send + 'static) -> io::Result<()> {
    listen(|number| number == SIGHUP || !is_ignored(number), handle)
}

fn listen(is_wanted: fn(i32) -> bool, handle: impl Fn(Signal) + Send + 'static) -> io::Result<()> {
    let numbers = Signal::NAMES.into_iter().map(|(_, number)| number);
    let mut signals = Signals::new(numbers.filter(|number| is_wanted(*number)))?;
    thread::spawn(move || signals.forever().for_each(|number| handle(Signal(number))));
    Ok(())
}

/// The code that stands for a child's end.
pub fn exit_code(status: ExitStatus) -> u8 {
    status
        .signal()
        .map_or_else(|| status.code().unwrap_or(1) as u8, |number| Signal(number).exit_code())
}

#[expect(unsafe_code)]
fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// 0 means this process. Not through rustix, which assumes a positive answer: in a container, a
/// group whose leader is outside it has the number 0.
#[expect(unsafe_code)]
fn group_of(pid: u32) -> i32 {
    // SAFETY: the call takes and returns plain numbers.
    unsafe { libc::getpgid(pid.cast_signed()) }
}
