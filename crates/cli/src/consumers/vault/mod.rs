//! The CLIs of Vault and OpenBao.

mod caller;
mod doctor;
pub mod helper;
pub(crate) mod logout;
mod program;
pub(super) mod refreshing;
mod stored;

use std::path::Path;
use std::sync::Arc;

use clap::{Args, Command, CommandFactory as _};
use freshcred_core::config::{Catalog, Item, Key, Shape};
use freshcred_core::{Definition, Error, Result, os};
use freshcred_dotfile::{Dotfile, FileFormat, KeyPath};
use freshcred_sources::homes;
use freshcred_sources::vault::{Location, Login, login_named_by};

use crate::app::App;
use crate::consumers::consumer::Consumer;
use crate::consumers::section;
use crate::install::paths::{self, path_from_variable};
use crate::install::{Findings, SetupContext, UndoRules};

const PROGRAM: &str = "freshcred-vault";

/// Make freshcred the token helper of the Vault CLI
#[derive(Args, Default)]
#[command(after_help = "\
It serves the logins of helpers.vault, and keeps what `vault login` gets for each server.

Examples:
  freshcred setup vault
  freshcred setup vault --openbao")]
pub(crate) struct Vault {
    /// Change ~/.bao, in place of ~/.vault
    #[arg(long)]
    openbao: bool,
}

impl Consumer for Vault {
    const NAME: &str = "vault";
    const CONFIG_KEYS: &[Key] = &[Key::new(
        "vault",
        Shape::Texts,
        "The vault-login credentials that the Vault CLI gets, each for its own address and namespace.",
    )];
    const CONFIG_FINDINGS: &[&str] = &["no-token"];
    const HELPER: Option<fn() -> Command> = Some(helper::VaultHelper::command);
    const DOCTOR: fn(&App, &mut Findings) -> Result<()> = doctor::check;

    fn for_all(catalog: &Catalog) -> Result<Option<Self>> {
        Ok((!login_items(catalog)?.is_empty()).then(Self::default))
    }

    fn check_config(catalog: &Catalog) -> Result<()> {
        login_items(catalog)?.iter().try_for_each(|item| login_named_by(item).map(drop))
    }

    fn setup(&self, setup: &mut SetupContext) -> Result<Vec<Dotfile>> {
        let mut file = settings_file(self.openbao)?;
        let (helper, link) = program::helper_path(self.openbao)?;
        setup.note_no_arguments("Vault");
        let place = KeyPath::of(&["token_helper"]);
        match file.get(&place).as_str().unwrap_or_default() {
            "" => {}
            old if !paths::is_program(old, PROGRAM) => {
                setup.require_force(&file, "there is another token_helper")?;
            }
            old if Path::new(old).is_absolute()
                && os::find_program(Path::new(old)).is_some()
                && !program::is_misread(old, self.openbao) =>
            {
                return Ok(Vec::new());
            }
            _ => {}
        }
        file.set(&place, helper)?;
        setup.notes.push(
            "each VAULT_ADDR gets a token of its own, and ~/.vault-token is no longer read or written"
                .into(),
        );
        Ok(link.into_iter().chain([file]).collect())
    }
}

impl UndoRules for Vault {
    fn subject(&self) -> Option<String> {
        self.openbao.then(|| "--openbao".into())
    }
}

fn login_items<'a>(catalog: &'a Catalog) -> Result<Vec<Item<'a>>> {
    Ok(section::setting(catalog, Vault::NAME)?.iter().flat_map(Item::list).collect())
}

/// The first login of `helpers.vault` that is for this server and namespace.
fn login_for(catalog: &Catalog, location: &Location) -> Result<Option<Arc<Definition>>> {
    for item in login_items(catalog)? {
        let login = login_named_by(&item)?;
        if logs_in_at(&login, location) {
            return Ok(Some(login));
        }
    }
    Ok(None)
}

fn logs_in_at(definition: &Definition, location: &Location) -> bool {
    definition.source_as::<Login>().is_some_and(|login| login.location().ok() == Some(location))
}

fn settings_file(is_bao: bool) -> Result<Dotfile> {
    // OpenBao reads Vault's variable unless its own is set, even to nothing.
    let has_own = is_bao && std::env::var_os("BAO_CONFIG_PATH").is_some();
    let variable = if has_own { "BAO_CONFIG_PATH" } else { "VAULT_CONFIG_PATH" };
    let usual = if is_bao { ".bao" } else { ".vault" };
    let path = path_from_variable(variable, paths::home_of(homes::vault), usual)?;
    if path.is_dir() {
        return Err(Error::config(format!(
            "{} is a folder, but the CLI reads it as its settings file",
            path.display()
        ))
        .hint(format!("move it away, or export {variable} with a file's path")));
    }
    Dotfile::open(&path, FileFormat::Hcl)
}
