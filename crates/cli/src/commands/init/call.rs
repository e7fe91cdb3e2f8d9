//! An exec entry's arguments and variables. A translation takes out each that it understands, and
//! [`Call::finish`] fails if any is left. No error quotes a value, which may be a secret.

use freshcred_core::{Error, Result, os};
use serde_json::Value;

use crate::install::arguments;

/// The flags of the known plugins that take no value.
const SWITCHES: &[&str] = &[
    "--cache",
    "--disable-environment-override",
    "--no-cli-pager",
    "--oidc-use-access-token",
    "--oidc-use-pkce",
    "--use_application_default_credentials",
];

pub(super) struct Call {
    /// The words that are no flags, such as `eks` and `get-token`.
    pub(super) subcommand: Vec<String>,
    flags: Vec<(String, String)>,
    variables: Vec<(String, String)>,
}

impl Call {
    pub(super) fn parse(exec: &Value) -> Result<Self> {
        let malformed = |key| Error::config(format!("its `{key}` is not in the usual form"));
        for key in ["args", "env"] {
            if !exec[key].is_null() && !exec[key].is_array() {
                return Err(malformed(key));
            }
        }
        let words = arguments::of(&exec["args"]).ok_or_else(|| malformed("args"))?;
        let mut words = words.into_iter().peekable();
        let (mut subcommand, mut flags, mut variables) = (Vec::new(), Vec::new(), Vec::new());
        while let Some(word) = words.next() {
            if !word.starts_with('-') {
                subcommand.push(word);
                continue;
            }
            // The value of a short flag may follow it directly.
            let end = match word.strip_prefix("--") {
                Some(_) => word.find(['=', ' ']),
                None => word.char_indices().nth(2).map(|(end, _)| end),
            };
            let (name, rest) = word.split_at(end.unwrap_or(word.len()));
            let value = match rest {
                "" if SWITCHES.contains(&name) => "true".to_owned(),
                "" => words.next_if(|next| !next.starts_with("--")).unwrap_or_default(),
                _ if rest.starts_with(' ') => return Err(malformed("args")),
                _ => rest.strip_prefix('=').unwrap_or(rest).to_owned(),
            };
            flags.push((name.to_owned(), value));
        }
        for variable in exec["env"].as_array().into_iter().flatten() {
            let pair = variable["name"].as_str().zip(variable["value"].as_str());
            let (name, value) = pair.ok_or_else(|| malformed("env"))?;
            variables.push((name.to_owned(), value.to_owned()));
        }
        Ok(Self { subcommand, flags, variables })
    }

    pub(super) fn has(&self, flag: &str) -> bool {
        self.flags.iter().any(|(name, _)| name == flag)
    }

    /// Every value of a flag that has these spellings.
    pub(super) fn take_all(&mut self, spellings: &[&str]) -> Vec<String> {
        let taken = self.flags.extract_if(.., |(name, _)| spellings.contains(&name.as_str()));
        taken.map(|(_, value)| value).collect()
    }

    /// The values of a flag that may be repeated, or hold a list with commas.
    pub(super) fn take_list(&mut self, flag: &str) -> Result<Vec<String>> {
        let joined = self.take_all(&[flag]).join(",");
        if joined.contains('"') {
            return Err(not_understood(format_args!("quotes in {flag}")));
        }
        Ok(joined.split(',').filter(|part| !part.is_empty()).map(str::to_owned).collect())
    }

    /// A flag's last value, unless that is empty.
    pub(super) fn take(&mut self, spellings: &[&str]) -> Option<String> {
        self.take_all(spellings).pop().filter(|value| !value.is_empty())
    }

    pub(super) fn require(&mut self, spellings: &[&str]) -> Result<String> {
        self.take(spellings).ok_or_else(|| Error::config(format!("it has no {}", spellings[0])))
    }

    pub(super) fn take_switch(&mut self, flag: &str) -> bool {
        let value = self.take(&[flag]).unwrap_or_default();
        matches!(value.to_lowercase().as_str(), "1" | "t" | "true")
    }

    /// Drops flags that have no say in who you are.
    pub(super) fn ignore(&mut self, flags: &[&str]) {
        self.take_all(flags);
    }

    /// The last value that the entry gives a variable, unless that is empty.
    pub(super) fn take_variable(&mut self, wanted: &str) -> Option<String> {
        let last = self.variables.extract_if(.., |(name, _)| name == wanted).last();
        last.map(|(_, value)| value).filter(|value| !value.is_empty())
    }

    /// Fails if a flag or a variable of the entry is named like a secret.
    pub(super) fn refuse_secrets(&self) -> Result<()> {
        for (name, _) in self.flags.iter().chain(&self.variables) {
            let lower = name.to_lowercase();
            if lower.contains("secret") || lower.ends_with("password") {
                return Err(Error::config(format!("it has {name}, and init copies no secret")));
            }
        }
        Ok(())
    }

    /// Fails unless all that is left is `subcommand`.
    pub(super) fn finish(self, subcommand: &[&str]) -> Result<()> {
        match self.flags.iter().chain(&self.variables).next() {
            Some((name, _)) => Err(not_understood(name)),
            None if self.subcommand != subcommand => Err(not_understood("one of its arguments")),
            None => Ok(()),
        }
    }
}

pub(super) fn not_understood(what: impl std::fmt::Display) -> Error {
    Error::config(format!("init cannot translate {what}"))
}

/// Fails if this shell sets one of `names`, which a program obeys and its translation would not.
pub(super) fn refuse_shell_variables(names: &[&str]) -> Result<()> {
    match names.iter().find(|name| os::is_set(name)) {
        Some(name) => Err(not_understood(format_args!("{name}, which is set in this shell"))),
        None => Ok(()),
    }
}
