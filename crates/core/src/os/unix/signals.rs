//! Signals for a process that supervises a command in its own process group.
//!
//! A signal from the keyboard, or to the group, reaches the command by itself; one sent to
//! freshcred alone has to be passed on. Nothing in a signal tells the two apart. So a witness, a
//! second process in the group, reports what it gets: only what it did not get is passed on.
//! Moving the command to a group of its own would break job control and pipelines instead.

use std::io::{self, PipeReader, PipeWriter, Read as _, Write as _};
use std::os::unix::process::CommandExt as _;
use std::process::{Child, Stdio};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use libc::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};

use super::boot_millis;
use super::handler::{self, Report, is_ignored, set_blocked};
use crate::os::{Notice, start_thread};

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
pub struct Witness {
    /// The signals that it reports, and the pipe that it reports them on.
    numbers: Vec<i32>,
    reports: PipeWriter,
    process: Option<Child>,
}

impl Signal {
    pub const HUP: Self = Self(SIGHUP);
    pub const INT: Self = Self(SIGINT);
    pub const TERM: Self = Self(SIGTERM);
    pub const KILL: Self = Self(libc::SIGKILL);

    /// Ctrl-Z.
    pub const SUSPEND: Self = Self(libc::SIGTSTP);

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
            handler::send_with_default_action(self.0, std::process::id().cast_signed());
        }
        128 + self.0 as u8
    }
}

impl Caught {
    /// Whether it asks for a suspension that is over already. This process may have been suspended
    /// before it could note the signal, and so have noted it just afterwards.
    pub fn is_outdated(self) -> bool {
        let resumed_at = super::job_control::resumed_at();
        self.signal == Signal::SUSPEND && resumed_at.is_some_and(|at| self.at < at + SIGNAL_GRACE)
    }

    /// Whether a child has had it too.
    pub(in crate::os) fn has_reached(self, pid: u32) -> bool {
        self.is_shared && group_of(pid) == group_of(0)
    }
}

impl Witness {
    /// From now on signals no longer end this process, but go to `handle`. Call [`Self::start`]
    /// before the command starts.
    pub fn new(handle: impl Fn(Notice) + Send + Sync + 'static) -> io::Result<Self> {
        let (numbers, (reader, writer)) = (passed_on(), io::pipe()?);
        let signals = handler::catch(&[&numbers[..], &[SIGCHLD]].concat())?;
        let mut reports = Some(reader);
        let (handle, (sender, arrivals)) = (Arc::new(handle), mpsc::channel());
        let mut arrivals = Some(arrivals);
        start_thread(move || {
            // The caller may have left it blocked.
            drop(set_blocked(false, &[SIGCHLD]));
            for number in signals {
                if number == SIGCHLD {
                    handle(Notice::ChildChanged);
                    continue;
                }
                handle(Notice::Signal(Signal(number)));
                let _ = sender.send((Signal(number), Instant::now()));
                if let Some((arrivals, reports)) = arrivals.take().zip(reports.take()) {
                    let handle = Arc::clone(&handle);
                    let _ = start_thread(move || compare(&arrivals, reports, &*handle));
                }
            }
        })?;
        Ok(Self { numbers, reports: writer, process: None })
    }

    /// Starts this program with `flag`, which must call [`Witness::serve`].
    pub fn start(&mut self, flag: &str) -> io::Result<()> {
        // Under another name, so that `pkill freshcred` does not look like a signal to the group.
        let mut command = super::own_program()?;
        command.arg0("signal-witness").arg(flag);
        command.stdin(Stdio::piped()).stdout(self.reports.try_clone()?).stderr(Stdio::null());
        // It inherits them blocked, and so misses none while it starts.
        let unblock = set_blocked(true, &self.numbers);
        let spawned = command.spawn();
        unblock();
        spawned.map(|process| self.process = Some(process))
    }

    /// Leaves a message that the witness acts on if this process is killed.
    pub fn leave_message(&mut self, message: &[u8]) {
        let pipe = self.process.as_mut().and_then(|process| process.stdin.as_mut());
        let _ = pipe.map(|pipe| pipe.write_all(message));
    }

    /// Lets the witness go on as if this process had been killed.
    pub fn leave(&mut self) {
        self.process = None;
    }

    /// Runs as the witness: writes each signal's time and number to stdout. Returns the messages
    /// that were left, once the parent has been killed.
    pub fn serve() -> io::Result<Vec<u8>> {
        let numbers = passed_on();
        handler::report_to(libc::STDOUT_FILENO, &numbers);
        drop(set_blocked(false, &numbers));
        let mut messages = Vec::new();
        io::stdin().read_to_end(&mut messages).map(|_| messages)
    }
}

/// Tells `handle` of each signal that arrives, and whether the witness has had it at the same time.
fn compare(
    arrivals: &mpsc::Receiver<(Signal, Instant)>,
    mut reports: PipeReader,
    handle: &dyn Fn(Notice),
) {
    let _ = rustix::io::ioctl_fionbio(&reports, true);
    let mut witnessed = Vec::new();
    // `timeout` signals its child and then the group: within the grace, that is one signal.
    while let Ok(first) = arrivals.recv() {
        thread::sleep(SIGNAL_GRACE.saturating_sub(first.1.elapsed()));
        let mut batch: Vec<_> = [first].into_iter().chain(arrivals.try_iter()).collect();
        let mut bytes = Vec::new();
        let _ = reports.read_to_end(&mut bytes);
        witnessed.extend(bytes.as_chunks().0.iter().copied().map(Report));
        let oldest = boot_millis() - (first.1.elapsed() + SIGNAL_GRACE).as_millis() as i64;
        witnessed.retain(|report| report.time() >= oldest);
        while let Some(&(signal, at)) = batch.first() {
            let reported = witnessed.extract_if(.., |report| report.number() == signal.0);
            handle(Notice::Caught(Caught { signal, at, is_shared: reported.count() > 0 }));
            batch.retain(|(other, _)| *other != signal);
        }
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        if let Some(process) = &mut self.process {
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}

/// The signals that a command gets through freshcred: all that can be caught, except those about
/// freshcred's own faults, writes and children. A signal that the caller ignores, as `nohup` does,
/// stays ignored, so that children inherit that.
pub(in crate::os) fn passed_on() -> Vec<i32> {
    let mut numbers = [&Signal::NAMES.map(|(_, number)| number), FATAL, HARMLESS].concat();
    #[cfg(target_os = "linux")]
    numbers.extend(libc::SIGRTMIN()..=libc::SIGRTMAX());
    // On a terminal, the other two also come from freshcred's own reads and writes.
    numbers.extend(if super::terminal().is_some() { &[libc::SIGTSTP] } else { JOB_CONTROL });
    numbers.retain(|number| !is_ignored(*number));
    numbers
}

/// Calls `handle` on another thread, for each signal that has a [name](Signal::named). One that the
/// caller ignores stays ignored, except for SIGHUP, which tells a service to reload.
pub fn on_signals_and_hangup(handle: impl Fn(Signal) + Send + 'static) -> io::Result<()> {
    let numbers = Signal::NAMES.into_iter().map(|(_, number)| number);
    let numbers: Vec<_> =
        numbers.filter(|number| *number == SIGHUP || !is_ignored(*number)).collect();
    let signals = handler::catch(&numbers)?;
    start_thread(move || signals.map(Signal).for_each(handle))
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

/// 0 means this process. Not through rustix, which assumes a positive answer: in a container, a
/// group whose leader is outside it has the number 0.
#[expect(unsafe_code)]
pub(super) fn group_of(pid: u32) -> i32 {
    // SAFETY: the call takes and returns plain numbers.
    unsafe { libc::getpgid(pid.cast_signed()) }
}
