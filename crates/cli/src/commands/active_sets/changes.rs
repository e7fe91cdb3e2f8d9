//! Changes to an environment, and the three places where they are made.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::process::Command;

use freshcred_core::{VariableName, mark_variable_hidden, os};
use freshcred_protocols::env::Format;

#[derive(Default)]
pub(crate) struct Changes {
    pub(crate) variables: BTreeMap<VariableName, Change>,
    /// The variables whose values a shell saves first.
    pub(super) saved: Vec<VariableName>,
}

pub(crate) enum Change {
    Set(String),
    Remove,
    /// Gets the value that the shell saved. Anywhere but in that shell, it is removed.
    Restore,
}

impl Changes {
    /// The variables whose values only a shell can know.
    pub(crate) fn hidden(&self) -> Vec<&str> {
        let hidden = self.variables.iter().filter(|(_, change)| matches!(change, Change::Restore));
        hidden.map(|(name, _)| &**name).collect()
    }

    pub(crate) fn removes(&self, name: &str) -> bool {
        self.variables.get(&name.into()).is_some_and(|change| change.value().is_none())
    }

    /// This process's variables as they would be with these changes. A value that only a shell can
    /// know has a stand-in, which passes for no public value.
    pub(super) fn applied_to_own_variables(&self) -> BTreeMap<VariableName, OsString> {
        let mut all = BTreeMap::new();
        all.extend(
            std::env::vars_os().filter_map(|(name, value)| Some((name.to_str()?.into(), value))),
        );
        for (name, change) in &self.variables {
            match change {
                Change::Set(value) => all.insert(name.clone(), value.into()),
                Change::Restore => all.insert(name.clone(), "?".into()),
                Change::Remove => all.remove(name),
            };
        }
        all
    }

    /// Must come before any thread is started.
    pub(crate) fn apply_to_this_process(&self) {
        for (name, change) in &self.variables {
            os::change_variable(name, change.value());
        }
        self.hidden().into_iter().for_each(mark_variable_hidden);
    }

    /// A variable that the command has been given is not removed.
    pub(crate) fn apply_to(&self, command: &mut Command) {
        for (name, change) in &self.variables {
            match change.value() {
                Some(value) => _ = command.env(name, value),
                None if command.get_envs().any(|(given, _)| name.is(given)) => {}
                None => _ = command.env_remove(name),
            }
        }
    }

    /// Leaves out the names that the format cannot carry. It is empty for a format that describes
    /// a new environment, where there is nothing to change.
    pub(crate) fn script(&self, format: Format) -> String {
        let is_carried = |name: &str| format.changes_environment() && format.can_change(name);
        let saves = self.saved.iter().filter(|name| is_carried(name)).map(|name| format.save(name));
        let changes = self.variables.iter().filter(|(name, _)| is_carried(name));
        let lines = changes.map(|(name, change)| match change {
            Change::Set(value) => format.set(name, value),
            Change::Remove => format.unset(name),
            Change::Restore => format.restore(name),
        });
        saves.chain(lines).collect()
    }
}

impl Change {
    fn value(&self) -> Option<&str> {
        match self {
            Self::Set(value) => Some(value),
            Self::Remove | Self::Restore => None,
        }
    }
}
