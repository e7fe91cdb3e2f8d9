//! A throwaway user account: a home, an environment, and nothing of the developer's own.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

use crate::http::{Response, Server};
use crate::{Cmd, STAY_LOCAL, platform, programs};

/// Keeps the developer's own git settings and browser out of the tests. macOS and Windows would
/// open a browser at any login, unless the session seems remote.
const ISOLATION: [(&str, &str); 2] = [("GIT_CONFIG_NOSYSTEM", "1"), ("SSH_CONNECTION", "sandbox")];

/// A temporary home and a cleared environment, removed on drop. On every system the config is in
/// `~/.config` and the cache in `~/.cache`.
pub struct Sandbox {
    root: TempDir,
    product_dir: PathBuf,
    env: BTreeMap<String, OsString>,
    is_unprivileged: bool,
}

impl Sandbox {
    /// `product_dir` holds the binaries under test, and goes on PATH.
    pub fn new(product_dir: impl Into<PathBuf>) -> Self {
        platform::reset_signals();
        let root =
            TempDir::with_prefix_in("fc-", platform::temp_dir()).expect("a temporary folder");
        let [bin, home, tmp, run] = ["bin", "home", "tmp", "run"].map(|name| {
            let path = root.path().join(name);
            platform::create_private_folder(&path).expect("a folder in the sandbox");
            path
        });
        let product_dir = std::path::absolute(product_dir.into()).expect("a path");
        let path = [bin, product_dir.clone()].into_iter().chain(platform::system_path());

        let mut sandbox = Self { root, product_dir, env: BTreeMap::new(), is_unprivileged: false };
        sandbox.set_env("PATH", env::join_paths(path).expect("plain folders"));
        for (name, value) in STAY_LOCAL.into_iter().chain(ISOLATION) {
            sandbox.set_env(name, value);
        }
        for (name, folder) in platform::variables(&home, &tmp) {
            sandbox.set_env(name, folder);
        }
        // Linux needs no variable for the cache to be here, and its tests cover that default.
        if !cfg!(target_os = "linux") {
            sandbox.set_env("XDG_CACHE_HOME", home.join(".cache"));
        }
        sandbox.set_env("HOME", home);
        sandbox.set_env("TMPDIR", tmp);
        sandbox.set_env("XDG_RUNTIME_DIR", run);
        sandbox
    }

    /// If the tests run as root, makes every later command another user's, with all the files.
    pub fn never_as_root(&mut self) {
        self.is_unprivileged = true;
    }

    /// Sets a variable for every later command.
    pub fn set_env(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.env.insert(name.to_owned(), value.as_ref().to_owned());
    }

    /// Makes the returned server the proxy for every host but 127.0.0.1. It refuses all requests.
    #[must_use]
    pub fn refuse_other_hosts(&mut self) -> Server {
        let proxy = Server::http(|_| Response::empty(403));
        for name in ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"] {
            self.set_env(name, proxy.url());
        }
        for name in ["NO_PROXY", "no_proxy"] {
            self.set_env(name, "127.0.0.1");
        }
        proxy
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

    /// Where `name` is: a script, a product binary, or a real program on the test's own PATH.
    #[track_caller]
    pub fn program(&self, name: &str) -> PathBuf {
        [self.root().join("bin").join(name), self.product_dir.join(name)]
            .into_iter()
            .find_map(platform::executable)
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
        if self.is_unprivileged {
            platform::drop_root(&mut command, self.root());
        }
        Cmd::new(command)
    }

    /// Every file in the sandbox with this extension, in order.
    pub fn files(&self, extension: &str) -> Vec<PathBuf> {
        let mut files = self.all_files();
        files.retain(|path| path.extension().is_some_and(|own| own == extension));
        files
    }

    /// Every file in the sandbox, in order.
    pub fn all_files(&self) -> Vec<PathBuf> {
        let mut found = Vec::new();
        let mut folders = vec![self.root().to_owned()];
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                let path = entry.path();
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    folders.push(path);
                } else {
                    found.push(path);
                }
            }
        }
        found.sort();
        found
    }
}
