//! A server process that cannot outlive the tests.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::{PATIENCE, STAY_LOCAL, platform, programs};

pub struct Daemon {
    name: &'static str,
    server: platform::ServerProcess,
    dir: TempDir,
}

impl Daemon {
    /// Runs `name` in a new folder that holds `files`.
    pub fn start(name: &'static str, files: &[(&str, &str)], args: &[&str]) -> Self {
        let mut command =
            Command::new(programs::find(name).expect("a program that was checked for"));
        Self::spawn(name, command.args(args), folder_with(name, files))
    }

    /// Runs a shell script that prepares a server and then becomes it. `programs` are its
    /// arguments. Under root it runs as another user: PostgreSQL refuses root, and sshd would
    /// need an account and a folder of its own.
    #[cfg(unix)]
    pub(super) fn start_unprivileged(
        name: &'static str,
        files: &[(&str, &str)],
        script: &str,
        programs: &[&str],
    ) -> Self {
        let find = |name: &&str| programs::find(name).expect("a program that was checked for");
        let mut command = Command::new("/bin/sh");
        command.args(["-ec", script, name]).args(programs.iter().map(find));
        let dir = folder_with(name, files);
        platform::drop_root(&mut command, dir.path());
        Self::spawn(name, &mut command, dir)
    }

    fn spawn(name: &'static str, command: &mut Command, dir: TempDir) -> Self {
        let log = File::create(dir.path().join("log")).expect("a log file");
        command
            .current_dir(&dir)
            .env_clear()
            .envs(STAY_LOCAL)
            .env("PATH", std::env::join_paths(platform::system_path()).expect("plain folders"))
            .env("HOME", dir.path())
            .env("TMPDIR", dir.path())
            .stdin(Stdio::null())
            .stdout(log.try_clone().expect("a log file"))
            .stderr(log);
        let server = platform::ServerProcess::spawn(command, dir.path())
            .unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        Self { name, server, dir }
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
        !matches!(self.server.child.try_wait(), Ok(None))
    }

    #[cfg(unix)]
    pub(super) fn signal(&self, signal: rustix::process::Signal) {
        let pid = rustix::process::Pid::from_child(&self.server.child);
        rustix::process::kill_process(pid, signal).expect("a running server");
    }
}

fn folder_with(name: &str, files: &[(&str, &str)]) -> TempDir {
    let dir = TempDir::with_prefix(format!("fc-{name}-")).expect("a temporary folder");
    for (file, content) in files {
        fs::write(dir.path().join(file), content).expect("a server's file");
    }
    dir
}
