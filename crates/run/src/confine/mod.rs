//! The sandbox of `--confine`: bubblewrap, with a root that has only what is named, and no network.
//! Its first process is `freshcred borrow`, so the lender's socket is the only way out.
#![expect(clippy::disallowed_methods, reason = "a sandbox is made from the real environment")]

mod git;
mod mounts;
mod system;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use freshcred_core::engine::withheld::LENDER;
use freshcred_core::{Environment as _, Error, Result, VariableName, os};

use self::git::EmptyGitFolder;
use self::mounts::Mounts;
pub use self::mounts::{Protected, Threat};
pub use self::system::{explain_failure, try_sandbox};

/// Where the sandbox has the socket's folder and freshcred's programs.
const SOCKET_FOLDER: &str = "/run/freshcred/lent";
const PROGRAM_FOLDER: &str = "/run/freshcred/bin";

/// The variables that every confined command inherits.
const HARMLESS: &str = "HOME USER LOGNAME SHELL TERM TERM_PROGRAM COLORTERM COLUMNS LINES NO_COLOR \
    FORCE_COLOR CLICOLOR LANG LANGUAGE LC_* TZ CI EDITOR VISUAL PAGER FRESHCRED_LOG FRESHCRED_TIMEOUT";

/// A set's `confine`, but for its hosts.
#[derive(Default)]
pub struct Settings {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// Patterns of more variables to inherit.
    pub keep: Vec<String>,
    /// The command may change `.git`.
    pub git: bool,
}

/// A sandbox that has been checked. Keep it until its command has ended.
pub struct Sandbox {
    bubblewrap: PathBuf,
    mounts: Mounts,
    variables: Vec<(OsString, OsString)>,
    _empty_git_folder: Option<EmptyGitFolder>,
}

impl Sandbox {
    /// Fails if the command would reach anything that is `protected`. It inherits no variable that
    /// `is_secret`. Must come before any thread is started.
    pub fn plan(
        settings: &Settings,
        protected: &dyn Fn() -> Vec<Protected>,
        is_secret: &dyn Fn(&str) -> bool,
    ) -> Result<Self> {
        os::sandbox::require()?;
        let mut mounts = Mounts::of(settings)?;
        let variables = inherited(settings, is_secret);
        keep_path_outside(&mounts);
        // Only now, since the config's programs are looked up in what is left of PATH.
        mounts.ensure_apart_from(&protected())?;
        let bubblewrap = system::find_bubblewrap()?;
        let _empty_git_folder = if settings.git { None } else { git::protect(&mut mounts)? };
        Ok(Self { bubblewrap, mounts, variables, _empty_git_folder })
    }

    /// Moves this process out of the folder that the command can write, and returns that. Many programs
    /// load code from the folder that they run in, and the lender runs those of the config.
    pub fn leave_folder(&self) -> Result<&Path> {
        let home = os::home().filter(|home| home.is_dir()).unwrap_or_else(|| "/".into());
        std::env::set_current_dir(&home).map_err(|error| Error::io("enter", &home, &error))?;
        Ok(&self.mounts.current)
    }

    /// The command that runs `freshcred ARGUMENTS..` in the sandbox. `programs` are freshcred's own.
    pub fn command(
        &self,
        socket: &Path,
        programs: &[(&str, PathBuf)],
        arguments: &[OsString],
    ) -> Result<Command> {
        let mut command = system::empty_sandbox(&self.bubblewrap)?;
        command.args(["--dir", "/var/tmp"]);
        command.args(os::home().iter().flat_map(|home| [Path::new("--dir"), home]));
        self.mounts.add_to(&mut command);
        command.arg("--ro-bind").arg(socket.parent().unwrap_or(socket)).arg(SOCKET_FOLDER);
        for (name, path) in programs {
            command.arg("--ro-bind").arg(path).arg(Path::new(PROGRAM_FOLDER).join(name));
        }
        command.envs(self.variables.iter().map(|(name, value)| (name, value)));
        command.env(LENDER, Path::new(SOCKET_FOLDER).join(socket.file_name().unwrap_or_default()));
        command.arg("--chdir").arg(&self.mounts.current);
        command.arg("--").arg(Path::new(PROGRAM_FOLDER).join("freshcred")).args(arguments);
        Ok(command)
    }
}

fn inherited(settings: &Settings, is_secret: &dyn Fn(&str) -> bool) -> Vec<(OsString, OsString)> {
    let is_kept = |name: &str| {
        let matches = |pattern: &str| VariableName::matches(pattern, name);
        // freshcred's own variables lead to the runs that this one is inside.
        let is_asked_for =
            !name.starts_with("FRESHCRED_") && settings.keep.iter().any(|own| matches(own));
        (is_asked_for || HARMLESS.split(' ').any(matches)) && !is_secret(name)
    };
    let mut all = os::System.vars();
    all.retain(|(name, _)| name.to_str().is_some_and(is_kept));
    let mut path = OsString::from(format!("{PROGRAM_FOLDER}:"));
    path.push(os::path_var("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into()));
    all.push(("PATH".into(), path));
    all
}

/// Takes the folders that the command can write out of this process's `PATH`. The lender runs
/// bubblewrap and the config's commands, and must not find a program that the command has planted.
fn keep_path_outside(mounts: &Mounts) {
    let path = os::path_var("PATH").unwrap_or_default();
    let is_safe = |folder: &PathBuf| folder.is_absolute() && !mounts.can_change(folder);
    let folders = Vec::from_iter(std::env::split_paths(&path));
    if !folders.iter().all(is_safe) {
        let safe = std::env::join_paths(folders.into_iter().filter(is_safe)).unwrap_or_default();
        os::change_variable("PATH", safe.to_str().filter(|safe| !safe.is_empty()));
    }
}

fn cannot_confine(cause: impl std::fmt::Display) -> Error {
    Error::config(format!("cannot confine the command: {cause}"))
}
