//! What the kit needs of Linux and macOS.

use std::ffi::OsString;
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt as _, PermissionsExt as _, lchown};
use std::os::unix::process::CommandExt as _;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Once};

use rustix::process::{Pid, Signal, geteuid, kill_process_group, setsid};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT};

/// Where the shell and the usual tools are.
pub(crate) fn system_path() -> Vec<PathBuf> {
    vec!["/usr/bin".into(), "/bin".into()]
}

/// With its links resolved, as programs report their folders. On macOS `/var` is a link.
pub(crate) fn temp_dir() -> PathBuf {
    std::env::temp_dir().canonicalize().expect("a folder for temporary files")
}

/// What a cleared environment needs beside `HOME` and `TMPDIR`.
pub(crate) fn variables(_home: &Path, _tmp: &Path) -> Vec<(&'static str, OsString)> {
    Vec::new()
}

pub(crate) fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(path)
}

/// The program's file, if there is one that can be run.
pub(crate) fn executable(path: PathBuf) -> Option<PathBuf> {
    let found = path.metadata().ok()?;
    (found.is_file() && found.permissions().mode() & 0o111 != 0).then_some(path)
}

#[expect(unsafe_code, reason = "std cannot start a child in a new session")]
pub(crate) fn leave_terminal(command: &mut Command) {
    // SAFETY: between the fork and the exec, this only makes one system call.
    unsafe { command.pre_exec(|| Ok(setsid().map(drop)?)) };
}

/// Gives every later child the default action for the signals that `&` and `nohup` set to be
/// ignored. A child inherits an ignored signal, but not a handler, so this installs handlers.
pub(crate) fn reset_signals() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        for signal in [SIGHUP, SIGINT, SIGQUIT] {
            signal_hook::flag::register_conditional_default(signal, Arc::new(true.into()))
                .expect("a signal that can be handled");
        }
    });
}

/// Under root, has `command` run as another user, and gives that user `folder` and its files.
pub(crate) fn drop_root(command: &mut Command, folder: &Path) {
    // `daemon` on most systems. sshd refuses `nobody`, since systemd calls that account locked.
    const USER: u32 = 1;
    if geteuid().is_root() {
        let mut paths = vec![folder.to_owned()];
        while let Some(path) = paths.pop() {
            // A running command may have removed it.
            let _ = lchown(&path, Some(USER), Some(USER));
            let entries = fs::read_dir(&path).into_iter().flatten().flatten();
            paths.extend(entries.filter(|_| !path.is_symlink()).map(|entry| entry.path()));
        }
        command.uid(USER).gid(USER);
    }
}

/// A server and its workers, which are killed on drop or when the test process ends.
pub(crate) struct ServerProcess {
    pub(crate) child: Child,
    watchdog: Child,
}

/// Waits for its stdin to close, then kills a process group and removes a folder. A static is never
/// dropped and a killed process drops nothing, but its pipes always close. A parent-death signal
/// would not do: it comes when the starting thread ends, and only on Linux.
const WATCHDOG: &str = r#"read -r _; kill -s KILL -- "-$1"; sleep 1; rm -rf "$2""#;

impl ServerProcess {
    pub(crate) fn spawn(command: &mut Command, folder: &Path) -> io::Result<Self> {
        let child = command.process_group(0).spawn()?;
        let watchdog = Command::new("/bin/sh")
            .args(["-c", WATCHDOG, "watchdog", &child.id().to_string()])
            .arg(folder)
            .env("PATH", std::env::join_paths(system_path()).expect("plain folders"))
            .process_group(0) // out of reach of the Ctrl-C that ends the tests
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self { child, watchdog })
    }
}

impl Drop for ServerProcess {
    fn drop(&mut self) {
        // The watchdog goes first, so that it never signals an id that has been reused.
        for child in [&mut self.watchdog, &mut self.child] {
            if matches!(child.try_wait(), Ok(None)) {
                let _ = kill_process_group(Pid::from_child(child), Signal::KILL);
            }
            let _ = child.wait();
        }
    }
}
