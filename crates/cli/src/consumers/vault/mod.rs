//! `setup vault`.

use std::path::Path;

use clap::Args;
use freshcred_core::{Error, Result, os};

use super::Job;
use crate::dotfile::{Dotfile, Place};
use crate::wiring::{self, VAULT_HELPER};

/// Make freshcred the token helper of the Vault CLI
#[derive(Args)]
#[command(after_help = "\
It serves the logins of helpers.vault, and keeps what `vault login` gets for each server.

Examples:
  freshcred setup vault
  freshcred setup vault --openbao")]
pub(super) struct Vault {
    /// Change ~/.bao, in place of ~/.vault
    #[arg(long)]
    pub(super) openbao: bool,
}

impl Vault {
    pub(super) fn change(&self, job: &mut Job) -> Result<Vec<Dotfile>> {
        let (mut file, helper) =
            (wiring::vault_file(self.openbao)?, wiring::program(VAULT_HELPER)?);
        // Vault doubles each backslash, `${` opens a part of its own in HCL, and OpenBao passes
        // the path to a shell as it is.
        let has_backslash = helper.contains('\\') && !std::path::is_separator('\\');
        if has_backslash
            || helper.contains("${")
            || (self.openbao && wiring::upsets_a_shell(&helper))
        {
            return Err(Error::config(format!("it would misread the path {helper}"))
                .hint("install freshcred in a folder with no spaces or signs in its path"));
        }
        job.note_no_arguments("Vault");
        let place = Place::of(&["token_helper"]);
        match file.get(&place).as_str().unwrap_or_default() {
            "" => {}
            old if !wiring::is_program(old, VAULT_HELPER) => {
                job.replace(&file, "there is another token_helper")?;
            }
            old if Path::new(old).is_absolute() && os::find_program(Path::new(old)).is_some() => {
                return Ok(Vec::new());
            }
            _ => {}
        }
        file.set(&place, helper)?;
        Ok(vec![file])
    }
}
