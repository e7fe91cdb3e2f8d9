//! What a consumer's `setup` works with.

use std::collections::BTreeMap;

use freshcred_core::{Error, Result};
use freshcred_dotfile::{Dotfile, Edit, KeyPath};
use serde_json::Value;

use crate::app::{App, Common, config, from_user};
use crate::install::{Journal, arguments, journal, paths};

pub(crate) struct SetupContext<'a> {
    pub(crate) app: &'a App<'a>,
    pub(crate) force: bool,
    pub(crate) purpose: Purpose,
    /// What a helper needs to find the same config and cache.
    pub(crate) flags: Vec<String>,
    /// Advice, printed after the changes.
    pub(crate) notes: Vec<String>,
    /// Goes into the journal, for the consumer's own rules of undoing.
    pub(crate) undo_data: Value,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// The person has named this tool.
    One,
    /// `setup --all`: a tool for which the config has nothing is no mistake.
    All,
    /// The same for `doctor`: nothing is written, and no server is asked.
    Check,
}

impl<'a> SetupContext<'a> {
    pub(crate) fn new(app: &'a App<'a>, force: bool, flags: Vec<String>) -> Self {
        Self {
            app,
            force,
            flags,
            purpose: Purpose::One,
            notes: Vec::new(),
            undo_data: journal::no_undo_data(),
        }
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

    /// Whether a helper with these arguments reads the config that this command has.
    pub(crate) fn names_this_config(&self, words: &[String]) -> bool {
        let real = config::real_path;
        let (theirs, own) = (arguments::config(words), arguments::config(&self.flags));
        theirs == own || (real(theirs).is_some() && real(theirs) == real(own))
    }

    /// As [`Self::names_this_config`], or its config is gone.
    pub(crate) fn has_same_config(&self, words: &[String]) -> bool {
        self.names_this_config(words) || arguments::missing_config(words).is_some()
    }

    /// Gives each setting that `is_unwanted` the value that it had before `setup` wrote it, unless
    /// somebody has changed it since. Returns whether there was one.
    pub(crate) fn drop_unwanted(
        &self,
        consumer: &str,
        subject: Option<&str>,
        file: &mut Dotfile,
        is_unwanted: impl Fn(&KeyPath) -> bool,
    ) -> Result<bool> {
        let mut written = self.still_written(consumer, subject, file)?;
        written.retain(|place, _| is_unwanted(place));
        let is_any = !written.is_empty();
        written.into_iter().for_each(|(place, (before, _))| file.stage(&place, before));
        Ok(is_any)
    }

    /// The settings that are as `setup` wrote them, each with its value before and after that.
    pub(crate) fn still_written(
        &self,
        consumer: &str,
        subject: Option<&str>,
        file: &Dotfile,
    ) -> Result<BTreeMap<KeyPath, (Value, Value)>> {
        let mut records = Journal::open(false)?.records;
        records.retain(|one| {
            one.file == file.target
                && one.subject.consumer == consumer
                && one.subject.name.as_deref() == subject
        });
        let mut written = BTreeMap::<KeyPath, (Value, Value)>::new();
        for Edit { place, mut before, after } in records.into_iter().flat_map(|one| one.edits) {
            if let Some((first, _)) = written.remove(&place).filter(|(_, last)| *last == before) {
                before = first;
            }
            written.insert(place, (before, after));
        }
        written.retain(|place, (before, after)| before != after && file.get(place) == after);
        Ok(written)
    }

    pub(crate) fn note_no_arguments(&mut self, consumer: &str) {
        if !self.flags.is_empty() && self.purpose == Purpose::One {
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
