//! A server process that cannot outlive the tests.

use std::fs::{self, File};
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, geteuid, kill_process, kill_process_group};
use tempfile::TempDir;

use crate::{PATIENCE, STAY_LOCAL, SYSTEM_PATH, programs};

/// Statics are never dropped and a killed process drops nothing, but its pipes always close.
/// (A parent-death signal would fire when the starting *thread* ends, and only on Linux.)
const WATCHDOG: &str = r#"read -r _; kill -s KILL -- "-$1"; sleep 1; rm -rf "$2""#;

/// `daemon` on most systems. sshd does not let `nobody` in, since systemd calls that account locked.
const SYSTEM_USER: u32 = 1;

pub struct Daemon {
    name: &'static str,
    server: Child,
    watchdog: Child,
    dir: TempDir,
}

impl Daemon {
    /// Runs `name` in a new folder that holds `files`.
    pub fn start(name: &'static str, files: &[(&str, &str)], args: &[&str]) -> Self {
        let mut command =
            Command::new(programs::find(name).expect("a program that was checked for"));
        Self::spawn(name, files, command.args(args), None)
    }

    /// Runs a shell script that prepares a server and then becomes it. `programs` are its
    /// arguments. Under root it runs as another user: PostgreSQL refuses root, and sshd would
    /// need an account and a folder of its own.
    pub(super) fn start_unprivileged(
        name: &'static str,
        files: &[(&str, &str)],
        script: &str,
        programs: &[&str],
    ) -> Self {
        let find = |name: &&str| programs::find(name).expect("a program that was checked for");
        let mut command = Command::new("/bin/sh");
        command.args(["-ec", script, name]).args(programs.iter().map(find));
        Self::spawn(name, files, &mut command, geteuid().is_root().then_some(SYSTEM_USER))
    }

    fn spawn(
        name: &'static str,
        files: &[(&str, &str)],
        command: &mut Command,
        user: Option<u32>,
    ) -> Self {
        let dir = TempDir::with_prefix(format!("fc-{name}-")).expect("a temporary folder");
        for (file, content) in files {
            fs::write(dir.path().join(file), content).expect("a server's file");
        }
        if let Some(user) = user {
            chown(dir.path(), Some(user), Some(user)).expect("a folder for the server's user");
            for (file, _) in files {
                chown(dir.path().join(file), Some(user), Some(user)).expect("a server's file");
            }
            command.uid(user).gid(user);
        }
        let log = File::create(dir.path().join("log")).expect("a log file");
        let server = command
            .current_dir(&dir)
            .env_clear()
            .envs(STAY_LOCAL)
            .env("PATH", SYSTEM_PATH)
            .env("HOME", dir.path())
            .env("TMPDIR", dir.path())
            .process_group(0) // so that its workers can be ended with it
            .stdin(Stdio::null())
            .stdout(log.try_clone().expect("a log file"))
            .stderr(log)
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        let watchdog = Command::new("/bin/sh")
            .args(["-c", WATCHDOG, "watchdog", &server.id().to_string()])
            .arg(dir.path())
            .env("PATH", SYSTEM_PATH)
            .process_group(0) // out of reach of the Ctrl-C that ends the tests
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect("a shell");
        Self { name, server, watchdog, dir }
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.dir.path().join(file)
    }

    /// Waits for `ready`, and shows the end of the log if the server dies or never gets there.
    pub fn wait_until(&mut self, ready: impl Fn() -> bool) {
        let start = Instant::now();
        while !ready() {
            if start.elapsed() > PATIENCE || self.has_ended() {
                let log = fs::read_to_string(self.path("log")).unwrap_or_default();
                let lines: Vec<_> = log.lines().filter(|line| !line.contains("[DEBUG]")).collect();
                let tail = lines[lines.len().saturating_sub(20)..].join("\n");
                panic!("{} did not start:\n{tail}", self.name);
            }
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    pub(super) fn has_ended(&mut self) -> bool {
        !matches!(self.server.try_wait(), Ok(None))
    }

    pub(super) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.server), signal).expect("a running server");
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // The watchdog goes first, so that it never signals an id that has been reused.
        for child in [&mut self.watchdog, &mut self.server] {
            if matches!(child.try_wait(), Ok(None)) {
                let _ = kill_process_group(Pid::from_child(child), Signal::KILL);
            }
            let _ = child.wait();
        }
    }
}
