//! All that `init` offers, and what it has left alone.

use std::fmt::Display;
use std::path::Path;

use freshcred_core::{Error, Result};

use super::draft::Draft;
use super::wiring::SetupCall;
use crate::app::Common;
use crate::install::report::line;

#[derive(Default)]
pub(super) struct Proposal {
    pub(super) draft: Draft,
    pub(super) wiring: Vec<SetupCall>,
    /// What will work differently.
    pub(super) notes: Vec<String>,
    left_alone: Vec<String>,
}

impl Proposal {
    pub(super) fn leave_alone(&mut self, what: impl Display, cause: &Error) {
        let hint = cause.hint.as_ref().map(|hint| format!(" ({hint})")).unwrap_or_default();
        self.left_alone.push(format!("{what}: {}{hint}", cause.message));
    }

    /// Takes these credentials out, with their children and their wiring.
    pub(super) fn leave_out(&mut self, patterns: &[String]) -> Result<()> {
        let had_vault = self.draft.vault_helper.is_some();
        let gone = self.draft.leave_out(patterns)?;
        self.wiring.retain(|call| !call.names_any(&gone));
        if had_vault && self.draft.vault_helper.is_none() {
            self.wiring.retain(|call| call.consumer != "vault");
        }
        Ok(())
    }

    /// What the person reads before anything is written.
    pub(super) fn summary(&self, path: &Path, common: &Common) -> Result<String> {
        let mut config = Vec::new();
        if !self.draft.is_empty() || !self.wiring.is_empty() {
            config.extend(self.draft.text().lines().map(str::to_owned));
        }
        let commands = self.wiring.iter().map(|call| call.command_line(common));
        Ok([
            section(format_args!("The config, for {}:", path.display()), &config),
            section("Left alone:", &self.left_alone),
            section("Notes:", &self.notes),
            section("The setup commands:", &commands.collect::<Result<Vec<_>>>()?),
        ]
        .concat())
    }
}

fn section(heading: impl Display, lines: &[String]) -> String {
    if lines.is_empty() {
        return String::new();
    }
    let indented = lines.iter().map(|text| line(format!("  {text}").trim_end()));
    line(heading) + &indented.collect::<String>() + "\n"
}
