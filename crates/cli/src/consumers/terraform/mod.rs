//! Terraform and OpenTofu: a link where they look for plugins, and a file that names it.

mod cli_config;
mod doctor;
pub mod helper;

use std::path::Path;

use clap::{Args, Command, CommandFactory as _};
use freshcred_core::config::{Catalog, Key, Shape};
use freshcred_core::{Error, Result};
use freshcred_dotfile::{Dotfile, FileFormat, KeyPath};
use serde_json::{Value, json};

use self::cli_config::{BLOCK, BLOCK_NAME, CliConfig, HELPER, tofu_drop_ins};
use crate::app::App;
use crate::app::config::named_or_value;
use crate::consumers::consumer::Consumer;
use crate::consumers::section;
use crate::install::{Findings, SetupContext, UndoRules, paths};

/// Make freshcred the credentials helper of Terraform and OpenTofu
#[derive(Args, Default)]
#[command(after_help = "\
It serves the hosts of [helpers.terraform].

Examples:
  freshcred setup terraform
  freshcred setup terraform --force    in place of another helper")]
pub(crate) struct Terraform {}

impl Consumer for Terraform {
    const NAME: &str = "terraform";
    const CONFIG_KEYS: &[Key] = &[Key::new(
        "terraform",
        Shape::Map(&Shape::NameOrValue),
        "For each host, a credential's name or a value.",
    )];
    const CONFIG_FINDINGS: &[&str] = &["other-config", "no-hosts"];
    const HELPER: Option<fn() -> Command> = Some(helper::TerraformHelper::command);
    const DOCTOR: fn(&App, &mut Findings) -> Result<()> = doctor::check;

    fn for_all(catalog: &Catalog) -> Result<Option<Self>> {
        Ok((!hosts(catalog)?.is_empty()).then(Self::default))
    }

    fn check_config(catalog: &Catalog) -> Result<()> {
        hosts(catalog).map(drop)
    }

    fn setup(&self, setup: &mut SetupContext) -> Result<Vec<Dotfile>> {
        let mut config = CliConfig::open()?;
        let hidden = if config.folder.exists() { Vec::new() } else { tofu_drop_ins() };
        for path in hidden {
            let (path, folder) = (path.display(), config.folder.display());
            let hiding = format!("making {folder} stops OpenTofu from reading {path}");
            if !setup.force {
                return Err(Error::config(hiding).hint(
                    "make that folder and move the file into it; with --force, OpenTofu no longer reads the file",
                ));
            }
            setup.notes.push(hiding);
        }
        let mut file_with_block = None;
        // Terraform allows only one helper, in all of its files together.
        for (name, index) in config.helpers() {
            let file = &mut config.files[index];
            if name == BLOCK_NAME {
                file_with_block.get_or_insert(index);
            } else {
                setup.require_force(file, format_args!("there is another {BLOCK}, `{name}`"))?;
                file.set(&KeyPath::of(&[BLOCK, &name]), Value::Null)?;
            }
        }
        if let Some(flag) = setup.flags.iter().find(|flag| flag.contains('$')) {
            return Err(Error::config(format!("Terraform would misread the path {flag}"))
                .hint("use one with no dollar sign"));
        }
        let (file, place) =
            (&mut config.files[file_with_block.unwrap_or(0)], KeyPath::of(&[BLOCK, BLOCK_NAME]));
        let old = &file.get(&place)["args"];
        let args = setup.updated_args(old);
        if file_with_block.is_none() || args != *old {
            file.set(&place, json!({ "args": if args.is_null() { json!([]) } else { args } }))?;
        }
        if file_with_block.is_none() {
            setup.notes.push(
                "`terraform login` to a new host now fails, since it hands the token to the helper; \
                 stored tokens keep working"
                    .to_owned(),
            );
        }
        if config.installed().is_none() {
            let helper = paths::program(HELPER)?;
            let path = config.plugins().join(Path::new(&helper).file_name().unwrap_or_default());
            let mut link = Dotfile::open(&path, FileFormat::Link)?;
            if path.exists() && !link.exists() {
                let cause = format!("{} exists already, and cannot be run", path.display());
                return Err(Error::config(cause).hint("remove it"));
            }
            link.set(&KeyPath::default(), helper)?;
            config.files.insert(0, link);
        }
        Ok(config.files)
    }
}

impl UndoRules for Terraform {
    /// A block that stays needs its link, and allows no second helper in any file.
    fn is_all_or_nothing(&self) -> bool {
        true
    }
}

/// Each host of `[helpers.terraform]`, with its token.
fn hosts(catalog: &Catalog) -> Result<Vec<(String, freshcred_core::Value)>> {
    let hosts = section::hosts(catalog, Terraform::NAME)?.into_iter();
    hosts.map(|(host, item)| Ok((host, named_or_value(&item)?))).collect()
}
