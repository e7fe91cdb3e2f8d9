//! Environment variables, behind a trait so that tests can supply their own.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::os::{HOME_VARIABLE, SETTINGS_VARIABLE};

/// The variables of a process.
pub trait Environment: Send + Sync {
    /// One variable, exactly as it is set.
    fn var_os(&self, name: &str) -> Option<OsString>;

    /// Every variable.
    fn vars(&self) -> Vec<(OsString, OsString)>;

    /// A variable's text. An empty variable counts as unset, since CI systems set unset ones so.
    fn var(&self, name: &str) -> Option<String> {
        self.var_os(name)?.into_string().ok().filter(|value| !value.is_empty())
    }

    /// A variable that holds an absolute path. A relative one would follow the current folder.
    fn absolute_path(&self, name: &str) -> Option<PathBuf> {
        self.var_os(name).map(PathBuf::from).filter(|path| path.is_absolute())
    }

    /// The home folder, by the variables alone: a caller that cleared `HOME` wants none.
    fn home(&self) -> Option<PathBuf> {
        self.absolute_path(HOME_VARIABLE)
    }

    /// The usual folder for programs' settings: `~/.config`, on macOS too, or `%APPDATA%`.
    fn settings_home(&self) -> Option<PathBuf> {
        match SETTINGS_VARIABLE {
            Some(name) => self.absolute_path(name),
            None => Some(self.home()?.join(".config")),
        }
    }
}
