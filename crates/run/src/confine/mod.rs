//! The sandbox of `--confine`: bubblewrap, with a root that has only what is named, and no network.
//! Its first process is `freshcred borrow`, so the lender's socket is the only way out.
#![expect(clippy::disallowed_methods, reason = "a sandbox is made from the real environment")]

mod git;
mod mounts;
mod system;
mod variables;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use freshcred_core::cache::EmptyFolder;
use freshcred_core::engine::withheld::LENDER;
use freshcred_core::{Environment as _, Error, Result, os};

use self::git::Placeholder;
use self::mounts::Mounts;
pub use self::mounts::{Protected, Threat};
pub use self::system::{explain_failure, try_sandbox};
use crate::shared::Run;

/// Where the sandbox has the socket's folder and freshcred's programs.
const SOCKET_FOLDER: &str = "/run/freshcred/lent";
const PROGRAM_FOLDER: &str = "/run/freshcred/bin";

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

/// What a confined command must be kept from.
#[derive(Default)]
pub struct Secrets {
    pub paths: Vec<Protected>,
    /// Variables that it never inherits.
    pub variables: BTreeSet<String>,
    /// Variables that it inherits only if `keep` names them with no wildcard.
    pub possible_variables: BTreeSet<String>,
}

/// A sandbox that has been checked. Keep it until its command has ended.
pub struct Sandbox {
    bubblewrap: PathBuf,
    mounts: Mounts,
    variables: Vec<(OsString, OsString)>,
    placeholders: Vec<Placeholder>,
}

impl Sandbox {
    /// Fails if the command would reach a secret, or could change the path in a variable that the
    /// lender obeys. Must come before any thread is started.
    pub fn plan(
        settings: &Settings,
        find_secrets: &dyn Fn() -> Result<Secrets>,
        is_obeyed: &dyn Fn(&str) -> bool,
    ) -> Result<Self> {
        os::sandbox::require()?;
        let mut mounts = Mounts::of(settings)?;
        let environment = os::System.vars();
        variables::keep_search_paths_outside(&mounts);
        // Only now, since the config's programs are looked up in what is left of PATH.
        let secrets = find_secrets()?;
        mounts.ensure_apart_from(&secrets.paths)?;
        variables::ensure_outside(&mounts, is_obeyed)?;
        let variables = variables::inherited(environment, settings, &secrets);
        let bubblewrap = system::find_bubblewrap()?;
        let placeholders = if settings.git { Vec::new() } else { git::protect(&mut mounts)? };
        Ok(Self { bubblewrap, mounts, variables, placeholders })
    }

    /// Has its empty folders removed even if the run is killed.
    pub fn register_with(&self, run: &Run) {
        let folders = self.placeholders.iter().map(|one| one.folder.clone());
        let folders: Vec<EmptyFolder> = folders.collect();
        run.registration.update(|note| note.empty_folders = folders);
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

fn cannot_confine(cause: impl std::fmt::Display) -> Error {
    Error::config(format!("cannot confine the command: {cause}"))
}
