//! Running a program, and asserting on what it did.

use std::ffi::OsStr;
use std::fmt;
use std::io::{Read, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::{PATIENCE, platform, poll};

/// A command that has not started yet. See [`Sandbox::cmd`](crate::Sandbox::cmd).
#[must_use]
pub struct Cmd {
    command: Command,
    stdin: Option<Vec<u8>>,
}

impl Cmd {
    /// For a caller that starts it in a way of its own.
    pub fn into_inner(self) -> Command {
        self.command
    }

    pub(crate) fn new(command: Command) -> Self {
        Self { command, stdin: None }
    }

    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.command.arg(arg);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn env_remove(mut self, name: &str) -> Self {
        self.command.env_remove(name);
        self
    }

    pub fn current_dir(mut self, folder: impl AsRef<std::path::Path>) -> Self {
        self.command.current_dir(folder);
        self
    }

    pub fn stdin(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.stdin = Some(input.into());
        self
    }

    /// Keeps it from the terminal of whoever runs the tests. On Unix it leads a new session, and
    /// so a process group too.
    pub fn without_terminal(mut self) -> Self {
        platform::leave_terminal(&mut self.command);
        self
    }

    /// Runs it to its end.
    #[track_caller]
    pub fn run(self) -> Outcome {
        self.spawn().wait()
    }

    #[track_caller]
    pub fn spawn(self) -> Running {
        let Self { mut command, stdin } = self;
        let words = std::iter::once(command.get_program()).chain(command.get_args());
        let line = words.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ");
        let started = Instant::now();
        // macOS cannot make a pipe and mark it close-on-exec in one step. A child that another
        // thread started in between would keep the pipe open.
        static SPAWNING: Mutex<()> = Mutex::new(());
        let _alone = cfg!(target_os = "macos").then(|| SPAWNING.lock());
        let spawned = command
            .stdin(if stdin.is_some() { Stdio::piped() } else { Stdio::null() })
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("cannot start `{line}`: {error}"));
        if let Some((mut pipe, input)) = child.stdin.take().zip(stdin) {
            thread::spawn(move || pipe.write_all(&input));
        }
        let stdout = drain(child.stdout.take().expect("a pipe"));
        let stderr = drain(child.stderr.take().expect("a pipe"));
        Running { line, child, stdout, stderr, started }
    }
}

fn drain(mut pipe: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let mut bytes = Vec::new();
        let _ = pipe.read_to_end(&mut bytes);
        sender.send(String::from_utf8_lossy(&bytes).into_owned())
    });
    receiver
}

/// A started command, killed on drop.
pub struct Running {
    line: String,
    child: Child,
    stdout: Receiver<String>,
    stderr: Receiver<String>,
    started: Instant,
}

impl Running {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Kills it, on Unix with SIGKILL, and waits for it to end.
    pub fn kill(self) {
        drop(self);
    }

    /// Waits for the exit and for both pipes to close. kubectl does the same, so a background
    /// child that keeps one open counts towards [`Outcome::elapsed`].
    #[track_caller]
    pub fn wait(mut self) -> Outcome {
        let line = self.line.clone();
        let text = |pipe: &Receiver<String>| {
            pipe.recv_timeout(PATIENCE).unwrap_or_else(|_| panic!("`{line}` keeps its output open"))
        };
        let (stdout, stderr) = (text(&self.stdout), text(&self.stderr));
        let status = poll(&format!("`{line}` exits"), || self.child.try_wait().expect("a child"));
        Outcome { line, status, stdout, stderr, elapsed: self.started.elapsed() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// What a command did. The assertions chain, and show all of this when they fail.
pub struct Outcome {
    line: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    pub elapsed: Duration,
}

impl Outcome {
    #[track_caller]
    pub fn success(&self) -> &Self {
        self.code(0)
    }

    #[track_caller]
    pub fn code(&self, code: i32) -> &Self {
        self.check(self.status.code() == Some(code), format_args!("exit code {code}"))
    }

    /// Nothing on stderr.
    #[track_caller]
    pub fn silent(&self) -> &Self {
        self.check(self.stderr.is_empty(), format_args!("nothing on stderr"))
    }

    #[track_caller]
    pub fn stdout_is(&self, text: &str) -> &Self {
        self.check(self.stdout == text, format_args!("stdout to be {text:?}"))
    }

    #[track_caller]
    pub fn stdout_has(&self, text: &str) -> &Self {
        self.check(self.stdout.contains(text), format_args!("{text:?} on stdout"))
    }

    #[track_caller]
    pub fn stdout_lacks(&self, text: &str) -> &Self {
        self.check(!self.stdout.contains(text), format_args!("no {text:?} on stdout"))
    }

    #[track_caller]
    pub fn stderr_has(&self, text: &str) -> &Self {
        self.check(self.stderr.contains(text), format_args!("{text:?} on stderr"))
    }

    #[track_caller]
    pub fn stderr_lacks(&self, text: &str) -> &Self {
        self.check(!self.stderr.contains(text), format_args!("no {text:?} on stderr"))
    }

    /// For telling "did not wait" from "waited for a far longer timeout", not for measuring speed.
    #[track_caller]
    pub fn within_secs(&self, seconds: u64) -> &Self {
        self.check(self.elapsed.as_secs() < seconds, format_args!("an end within {seconds} s"))
    }

    /// The single, non-empty line that a successful command printed.
    #[track_caller]
    pub fn line(&self) -> String {
        let line = self.success().stdout.strip_suffix('\n').unwrap_or_default();
        self.check(!line.is_empty() && !line.contains('\n'), format_args!("one line on stdout"));
        line.to_owned()
    }

    /// The JSON that a successful command printed.
    #[track_caller]
    pub fn json(&self) -> Value {
        let parsed = serde_json::from_str(&self.success().stdout);
        self.check(parsed.is_ok(), format_args!("JSON on stdout"));
        parsed.unwrap_or_default()
    }

    #[track_caller]
    fn check(&self, holds: bool, expected: fmt::Arguments<'_>) -> &Self {
        assert!(holds, "expected {expected}\n{self}");
        self
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { line, status, stdout, stderr, elapsed } = self;
        writeln!(f, "$ {line}\n{status}, after {elapsed:.1?}")?;
        write!(f, "--- stdout\n{stdout}\n--- stderr\n{stderr}")
    }
}
