//! A command from the config, and what decides whose credential it prints.

use std::path::{Path, PathBuf};

use crate::{Environment, Error, Hasher, Kind, Registry, Result, os, text};

/// A program and its arguments. It is run with no shell.
#[derive(Clone, Debug)]
pub struct Program {
    /// A bare name to look up in `PATH`, or an absolute path.
    pub name: PathBuf,
    pub arguments: Vec<String>,
    /// Where it runs: the config's folder, or with `None` the caller's.
    pub folder: Option<PathBuf>,
    pub vary: Vary,
}

/// What else a command's answer depends on.
#[derive(Clone, Debug, Default)]
pub struct Vary {
    /// Patterns of variable names. `None` is every variable that the [`Registry`] does not ignore.
    pub env: Option<Vec<String>>,
    pub files: Vec<PathBuf>,
}

impl Program {
    /// The file name alone, for messages. Arguments may hold secrets, so no message shows them.
    pub fn label(&self) -> String {
        self.name.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// Finds the executable file.
    pub fn locate(&self) -> Result<PathBuf> {
        os::find_program(&self.name).ok_or_else(|| {
            let message = format!("there is no program `{}` that can be run", self.name.display());
            Error::new(Kind::Absent, message).hint("install it, or give its full path")
        })
    }

    /// Adds to a cache key the program, its arguments and folder, and the variables and files that
    /// may decide whose credential it prints.
    pub(crate) fn identify(
        &self,
        key: &mut Hasher,
        env: &dyn Environment,
        registry: &Registry,
    ) -> Result<()> {
        key.add(self.locate()?.as_os_str().as_encoded_bytes());
        for argument in &self.arguments {
            key.add(argument);
        }
        key.add(self.folder_that_counts().unwrap_or_default().as_os_str().as_encoded_bytes());

        let mut variables = env.vars();
        variables.retain(|(name, _)| {
            let name = name.to_string_lossy();
            match &self.vary.env {
                Some(patterns) => patterns.iter().any(|pattern| text::glob(pattern, &name)),
                None => !(registry.is_ignored_variable)(&name),
            }
        });
        variables.sort();
        for (name, value) in variables {
            key.add(name.as_encoded_bytes());
            key.add(value.as_encoded_bytes());
        }
        for path in &self.vary.files {
            key.add(os::read_bytes(path)?.unwrap_or_default());
        }
        // The program itself reports an account file that cannot be read.
        for path in (registry.account_files)(self, env) {
            key.add(os::read_bytes(&path).ok().flatten().unwrap_or_default());
        }
        Ok(())
    }

    /// The caller's folder counts only if an argument names a file in it.
    fn folder_that_counts(&self) -> Option<PathBuf> {
        let names_a_file =
            |word: &String| Path::new(word).is_relative() && Path::new(word).is_file();
        if self.folder.is_none() && self.arguments.iter().any(names_a_file) {
            return std::env::current_dir().ok();
        }
        self.folder.clone()
    }
}
