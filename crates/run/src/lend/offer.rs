//! What a borrower is sent at its start.

use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use freshcred_core::{Fields, Result, SecretBytes, Value, mutex};
use serde::{Deserialize, Serialize};

use super::{Borrower, Loan};
use crate::as_file::Contents;

/// The sets, as their command may see them.
#[derive(Default, Serialize, Deserialize)]
pub struct Offer {
    pub sets: Vec<String>,
    pub variables: Fields,
    /// The parts of those that a CI job's log must not show.
    pub secrets: Vec<String>,
    /// Each file's content in base64, by its variable. It comes on a line of its own.
    #[serde(skip)]
    pub files: Fields,
    pub unset: Vec<String>,
    /// See [`Wiring::direct`](crate::Wiring::direct).
    pub directions: Vec<(String, serde_json::Value)>,
    pub proxy_secret: String,
    /// The servers that the proxy allows by their full names.
    pub servers: Vec<String>,
    pub is_confined: bool,
    /// See [`Borrower::Remote`].
    pub command: Vec<String>,
}

impl Loan {
    pub(crate) fn offer(&self) -> Result<Offer> {
        self.ensure_open()?;
        let (lending, terms) = (&self.lending, &self.lending.terms);
        let variables = match terms.borrower {
            Borrower::Any => self.starts.obtain_for_borrower().map_err(|error| self.hide(error))?,
            _ => mutex::lock(&self.starts.lent).clone(),
        };
        let guarded = mutex::lock(&self.files).guarded.clone();
        self.run.engine.ensure_approved(&guarded).map_err(|error| self.hide(error))?;
        let mut offer = Offer {
            sets: terms.sets.clone(),
            unset: terms.unset.clone(),
            directions: lending.directions.clone(),
            proxy_secret: self.proxy_secret.clone(),
            servers: mutex::lock(&lending.allowed).named().map(ToString::to_string).collect(),
            is_confined: lending.is_confined(),
            ..Offer::default()
        };
        for variable in variables {
            offer.secrets.extend(variable.secrets.iter().map(|secret| secret.expose().to_owned()));
            offer.variables.set(&variable.name, variable.value);
        }
        if let Borrower::Remote(command) = &terms.borrower {
            offer.command.clone_from(command);
        }
        self.record.note_borrower();
        self.record.note_use(self.in_values.values().map(|(definition, _)| definition));
        Ok(offer)
    }

    pub(crate) fn files(&self) -> Arc<SecretBytes> {
        Arc::clone(&mutex::lock(&self.files).line)
    }

    /// Tells the person that a borrower has come or left, unless the run has started it.
    pub(crate) fn announce(&self, change: &str) {
        if matches!(self.lending.terms.borrower, Borrower::Any) {
            self.record.say(&format!("a borrower has {change}"));
        }
    }
}

pub(crate) fn encode_files(files: &Contents) -> SecretBytes {
    let mut encoded = Fields::default();
    for (name, content) in files {
        encoded.set(name, STANDARD.encode(content.expose()));
    }
    let mut line = serde_json::to_vec(&encoded).expect("it is plain data");
    line.push(b'\n');
    line.into()
}

pub(crate) fn decode_files(files: &Fields) -> impl Iterator<Item = (String, Value)> {
    files
        .iter()
        .map(|(name, text)| (name.to_owned(), Value::Base64(Value::Text(text.clone()).into())))
}
