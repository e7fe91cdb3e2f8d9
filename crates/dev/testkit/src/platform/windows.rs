//! What the kit needs of Windows.

use std::ffi::OsString;
use std::os::windows::process::CommandExt as _;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::{env, fs, io};

/// Where the usual tools are. `setup git` reads git's settings by running it, in any version.
pub(crate) fn system_path() -> Vec<PathBuf> {
    let mut folders = vec![Path::new(&system_root()).join("System32")];
    for folder in env::split_paths(&env::var_os("PATH").unwrap_or_default()) {
        if folder.join("git.exe").is_file() {
            folders.push(folder);
        }
    }
    folders
}

/// Not resolved, since a resolved path starts with `\\?\` and `cmd` cannot run in such a folder.
pub(crate) fn temp_dir() -> PathBuf {
    env::temp_dir()
}

/// What a cleared environment needs beside `HOME` and `TMPDIR`. Without `SystemRoot` a program
/// cannot open a socket.
pub(crate) fn variables(home: &Path, tmp: &Path) -> Vec<(&'static str, OsString)> {
    vec![
        ("SystemRoot", system_root()),
        ("USERPROFILE", home.into()),
        ("APPDATA", home.join(".config").into()),
        ("LOCALAPPDATA", home.join(".local").join("state").into()),
        ("TEMP", tmp.into()),
        ("TMP", tmp.into()),
    ]
}

/// It inherits the access list of the user's temporary folder.
pub(crate) fn create_private_folder(path: &Path) -> io::Result<()> {
    fs::create_dir(path)
}

/// The program's file, if there is one. `.exe` may be left out of `path`.
pub(crate) fn executable(path: PathBuf) -> Option<PathBuf> {
    let path = path.with_extension("exe");
    path.is_file().then_some(path)
}

pub(crate) fn leave_terminal(command: &mut Command) {
    const CREATE_NO_WINDOW: u32 = 0x0800_0000;
    command.creation_flags(CREATE_NO_WINDOW);
}

/// Does nothing, since Windows has no signals.
pub(crate) fn reset_signals() {}

/// The lab's servers do not run on Windows. This lets the tests that need one compile, and then
/// say that they were not run.
pub(crate) struct ServerProcess {
    pub(crate) child: Child,
}

impl ServerProcess {
    pub(crate) fn spawn(_: &mut Command, _folder: &Path) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

fn system_root() -> OsString {
    env::var_os("SystemRoot").expect("Windows sets SystemRoot")
}

/// Does nothing, since no test on Windows needs another user.
pub(crate) fn drop_root(_: &mut Command, _: &Path) {}
