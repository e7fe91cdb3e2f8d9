//! What a consumer's `setup` works with.

use freshcred_core::{Error, Result};
use freshcred_dotfile::Dotfile;
use serde_json::Value;

use crate::app::{App, Common, from_user};
use crate::install::{arguments, journal, paths};

pub(crate) struct SetupContext<'a> {
    pub(crate) app: &'a App<'a>,
    pub(crate) force: bool,
    /// What a helper needs to find the same config and cache.
    pub(crate) flags: Vec<String>,
    /// Advice, printed after the changes.
    pub(crate) notes: Vec<String>,
    /// Goes into the journal, for the consumer's own rules of undoing.
    pub(crate) undo_data: Value,
}

impl<'a> SetupContext<'a> {
    pub(crate) fn new(app: &'a App<'a>, force: bool, flags: Vec<String>) -> Self {
        Self { app, force, flags, notes: Vec::new(), undo_data: journal::no_undo_data() }
    }

    /// Fails without `--force`. Call it before replacing a setting that is not freshcred's.
    pub(crate) fn require_force(&self, file: &Dotfile, what: impl std::fmt::Display) -> Result<()> {
        if self.force {
            return Ok(());
        }
        Err(Error::config(format!("{}: {what}", file.path.display()))
            .hint("nothing was changed; --force replaces it, and --undo brings it back"))
    }

    /// A credential of the config, whose name can stand on a command line.
    pub(crate) fn credential<'n>(&self, name: Option<&'n str>) -> Result<&'n str> {
        let name = name.ok_or_else(|| {
            let names = self.app.catalog.names("credential");
            Error::usage("`setup` needs the NAME of a credential")
                .hint(freshcred_core::text::suggest("", names))
        })?;
        self.app.catalog.credential(name)?;
        if name.starts_with('-') || name.contains(char::is_control) {
            return Err(Error::usage(format!("`{name}` cannot be passed as an argument"))
                .hint("rename the credential"));
        }
        Ok(name)
    }

    /// A helper's existing arguments, with this command's flags, and without a missing config.
    pub(crate) fn updated_args(&mut self, args: &Value) -> Value {
        let Some(found) = arguments::of(args) else { return args.clone() };
        if let Some(missing) = arguments::missing_config(&found) {
            self.notes
                .push(format!("--config {} is dropped: it does not exist", missing.display()));
        }
        let mut words = found.clone();
        arguments::update(&mut words, &self.flags);
        if words == found { args.clone() } else { words.into() }
    }

    pub(crate) fn note_no_arguments(&mut self, consumer: &str) {
        if !self.flags.is_empty() {
            self.notes.push(format!(
                "{consumer} cannot pass flags to a helper: export FRESHCRED_CONFIG or \
                 FRESHCRED_CACHE_DIR where it runs"
            ));
        }
    }
}

/// The flags that let a helper find this config and cache. A config named by a variable counts
/// too, unless the output `is_shared` with other machines.
pub(crate) fn helper_flags(common: &Common, is_shared: bool) -> Result<Vec<String>> {
    let config = if is_shared { common.config.clone() } else { common.clone().completed()?.config };
    let given = [("--config", config), ("--cache-dir", common.cache_dir.clone())];
    let mut flags = Vec::new();
    for (flag, path) in given {
        if let Some(path) = path {
            flags.extend([flag.to_owned(), paths::path_text(&from_user(&path)?)?]);
        }
    }
    Ok(flags)
}
