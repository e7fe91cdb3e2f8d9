//! Asking a person for a secret.

use super::Context;
use super::locking::PERSON_TIMEOUT;
use crate::{Error, Result, Secret, os, text};

impl Context<'_> {
    /// Asks for `what` at the terminal, and returns it exactly as typed.
    pub fn ask_secret(&mut self, what: &str) -> Result<Secret> {
        self.ask_person(|cx| {
            let prompt = text::printable(&format!("freshcred: {what}: "));
            let cause = match os::read_hidden(&prompt, PERSON_TIMEOUT) {
                // An empty one would only count against the account.
                Ok(Some(typed)) if !typed.expose().is_empty() => {
                    cx.conceal(&typed);
                    return Ok(typed);
                }
                Ok(_) => "the login was cancelled".to_owned(),
                Err(error) => format!("cannot ask for the {what}: {error}"),
            };
            Err(Error::login_needed(cx.name(), cause))
        })
    }
}
