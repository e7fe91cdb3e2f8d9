//! A throwaway user account: a home, an environment, and nothing of the developer's own.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Once};

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT};
use tempfile::TempDir;

use crate::{Cmd, STAY_LOCAL, SYSTEM_PATH, programs};

/// A temporary home and a cleared environment, removed on drop.
pub struct Sandbox {
    root: TempDir,
    product_dir: PathBuf,
    env: BTreeMap<String, OsString>,
}

impl Sandbox {
    /// `product_dir` holds the binaries under test, and goes on PATH.
    pub fn new(product_dir: impl Into<PathBuf>) -> Self {
        hear_signals();
        let root = TempDir::with_prefix("fc-").expect("a temporary folder");
        let folder = |name| {
            let path = root.path().join(name);
            DirBuilder::new().mode(0o700).create(&path).expect("a folder in the sandbox");
            path.into_os_string()
        };
        let product_dir = product_dir.into();
        let path = format!("{}:{}:{SYSTEM_PATH}", folder("bin").display(), product_dir.display());
        let own = [
            ("HOME", folder("home")),
            ("TMPDIR", folder("tmp")),
            ("XDG_RUNTIME_DIR", folder("run")),
            ("PATH", path.into()),
        ];
        let env = own.into_iter().chain(STAY_LOCAL.map(|(name, value)| (name, value.into())));
        let env = env.map(|(name, value)| (name.to_owned(), value)).collect();
        Self { root, product_dir, env }
    }

    /// Sets a variable for every later command.
    pub fn set_env(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.env.insert(name.to_owned(), value.as_ref().to_owned());
    }

    /// The folder that holds the home, `TMPDIR` and `XDG_RUNTIME_DIR`.
    pub fn root(&self) -> &Path {
        self.root.path()
    }

    /// `~/relative`.
    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.root().join("home").join(relative)
    }

    /// Writes `~/relative`, with any missing folders.
    pub fn write(&self, relative: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().expect("a parent")).expect("a folder in the sandbox");
        fs::write(&path, content).expect("a file in the sandbox");
        path
    }

    /// Writes the config where it is found by default.
    pub fn config(&self, toml: impl AsRef<str>) -> PathBuf {
        self.write(".config/freshcred/config.toml", toml.as_ref())
    }

    /// Puts a shell script on PATH. Its body sees the number of the current run in `$RUN`.
    pub fn script(&self, name: &str, body: &str) -> Script {
        let path = self.root().join("bin").join(name);
        let runs = path.with_added_extension("runs");
        let text =
            format!("#!/bin/sh\necho >>'{0}'\nRUN=$(($(wc -l <'{0}')))\n{body}\n", runs.display());
        // A child writes the file. Had this process opened it, a fork on another thread could
        // still hold it open for writing when it is run, which fails with ETXTBSY.
        self.sh(r#"cat >"$1" && chmod 755 "$1""#).arg(&path).stdin(text).run().success();
        Script { path, runs }
    }

    /// Where `name` is: a script, a product binary, or a real program on the test's own PATH.
    #[track_caller]
    pub fn program(&self, name: &str) -> PathBuf {
        [self.root().join("bin").join(name), self.product_dir.join(name)]
            .into_iter()
            .find(|file| programs::is_program(file))
            .or_else(|| programs::find(name))
            .unwrap_or_else(|| panic!("there is no program `{name}`"))
    }

    /// A command to run in the home folder. `line` is split at spaces, with no quoting; add
    /// anything awkward with [`Cmd::arg`].
    #[track_caller]
    pub fn cmd(&self, line: &str) -> Cmd {
        let mut words = line.split_whitespace();
        let mut command = Command::new(self.program(words.next().expect("a program name")));
        command.args(words).env_clear().envs(&self.env).current_dir(self.path(""));
        Cmd::new(command)
    }

    /// `sh -c script`. Further arguments become `$1` and so on.
    pub fn sh(&self, script: &str) -> Cmd {
        self.cmd("sh -c").arg(script).arg("sh")
    }

    /// Every file in the sandbox with this extension, in order.
    pub fn files(&self, extension: &str) -> Vec<PathBuf> {
        let mut found = Vec::new();
        let mut folders = vec![self.root().to_owned()];
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                let path = entry.path();
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    folders.push(path);
                } else if path.extension().is_some_and(|own| own == extension) {
                    found.push(path);
                }
            }
        }
        found.sort();
        found
    }
}

/// A job that a script starts with `&` or `nohup` ignores some signals, and so would every program
/// under test. A signal that is handled here is back at its default in each child.
fn hear_signals() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        for signal in [SIGHUP, SIGINT, SIGQUIT] {
            signal_hook::flag::register_conditional_default(signal, Arc::new(true.into()))
                .expect("a signal that can be handled");
        }
    });
}

/// A script in a sandbox, which counts its runs.
pub struct Script {
    pub path: PathBuf,
    runs: PathBuf,
}

impl Script {
    pub fn runs(&self) -> usize {
        fs::read(&self.runs).map_or(0, |marks| marks.len())
    }
}
