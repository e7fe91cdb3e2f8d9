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

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::Signals;

use crate::os::start_thread;

/// How long to wait for the witness to report a signal. The machine may be busy.
pub const SIGNAL_GRACE: Duration = Duration::from_millis(150);

/// Signals that end a process that does not handle them, besides those of [`Signal::NAMES`].
const FATAL: &[i32] = &[
    libc::SIGABRT,
    libc::SIGALRM,
    libc::SIGPROF,
    libc::SIGVTALRM,
    libc::SIGXCPU,
    #[cfg(target_os = "linux")]
    libc::SIGIO,
    #[cfg(target_os = "linux")]
    libc::SIGPWR,
];

/// Signals that do nothing to a running process that does not handle them.
const HARMLESS: &[i32] = &[
    libc::SIGCONT,
    libc::SIGURG,
    libc::SIGWINCH,
    #[cfg(not(target_os = "linux"))]
    libc::SIGINFO,
    #[cfg(not(target_os = "linux"))]
    libc::SIGIO,
];

/// Signals with which a terminal suspends a job. Servers give them meanings of their own.
const JOB_CONTROL: &[i32] = &[libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];

/// A Unix signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signal(pub(super) i32);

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

    /// Whether the signal ends a process that does not handle it.
    pub fn is_fatal(self) -> bool {
        !HARMLESS.contains(&self.0) && !JOB_CONTROL.contains(&self.0)
    }

    /// Sends the signal to one process.
    #[expect(unsafe_code)]
    pub fn send(self, pid: u32) -> io::Result<()> {
        // 0 and negative numbers would mean whole groups.
        let Ok(pid @ 1..) = i32::try_from(pid) else {
            return Err(io::ErrorKind::InvalidInput.into());
        };
        // SAFETY: the call takes and returns plain numbers. rustix has no real-time signals.
        if unsafe { libc::kill(pid, self.0) } == 0 {
            Ok(())
        } else {
            Err(io::Error::last_os_error())
        }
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
        listen(passed_on(), move |signal| drop(report(signal.0 as u8)))?;
        report(0)?;
        io::stdin().read(&mut [0]).map(drop)
    }

    /// From now on signals no longer end this process, but go to `handle`. The first fatal
    /// one is also put in the returned place, without waiting for the witness.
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
        listen(passed_on(), move |signal| {
            if signal.is_fatal() {
                let _ = noted.set(signal);
            }
            let _ = own.send((signal, false, Instant::now()));
        })?;
        start_thread(move || {
            let mut byte = [0];
            while reports.read_exact(&mut byte).is_ok()
                && witnessed.send((Signal(byte[0].into()), true, Instant::now())).is_ok()
            {
            }
        })?;
        start_thread(move || {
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
        })?;
        Ok(first)
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The signals that a command gets through freshcred: all that can be caught, except those about
/// freshcred's own faults, writes and children. A signal that the caller ignores, as `nohup` does,
/// stays ignored, so that children inherit that.
pub(super) fn passed_on() -> Vec<i32> {
    let mut numbers = [&Signal::NAMES.map(|(_, number)| number), FATAL, HARMLESS].concat();
    #[cfg(target_os = "linux")]
    numbers.extend(libc::SIGRTMIN()..=libc::SIGRTMAX());
    // A shell waits for freshcred itself to be suspended.
    if super::terminal().is_none() {
        numbers.extend(JOB_CONTROL);
    }
    numbers.retain(|number| !is_ignored(*number));
    numbers
}

/// Calls `handle` on another thread, for each signal that has a [name](Signal::named). One that the
/// caller ignores stays ignored, except for SIGHUP, which tells a service to reload.
pub fn on_signals_and_hangup(handle: impl Fn(Signal) + Send + 'static) -> io::Result<()> {
    let numbers = Signal::NAMES.into_iter().map(|(_, number)| number);
    listen(numbers.filter(|number| *number == SIGHUP || !is_ignored(*number)).collect(), handle)
}

fn listen(numbers: Vec<i32>, handle: impl Fn(Signal) + Send + 'static) -> io::Result<()> {
    let mut signals = Signals::new(numbers)?;
    start_thread(move || signals.forever().for_each(|number| handle(Signal(number))))
}

/// Makes a write past `ulimit -f` fail with an error, where SIGXFSZ would end the process.
#[expect(unsafe_code)]
pub fn survive_file_size_limit() {
    extern "C" fn do_nothing(_: i32) {}
    // A handler, since children would inherit an ignored signal.
    if !is_ignored(libc::SIGXFSZ) {
        // SAFETY: a handler that does nothing is safe to run at any moment.
        unsafe { libc::signal(libc::SIGXFSZ, do_nothing as *const () as libc::sighandler_t) };
    }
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
