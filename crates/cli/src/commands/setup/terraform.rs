//! `setup terraform`: a link where Terraform looks for plugins, and a file that names it.

use std::path::Path;

use freshcred_core::{Error, Result};
use serde_json::{Value, json};

use super::Job;
use crate::dotfile::{Dotfile, Format, Place};
use crate::wiring;
use crate::wiring::terraform::{BLOCK, CliConfig, HELPER, NAME};

pub(super) fn change(job: &mut Job) -> Result<Vec<Dotfile>> {
    let mut config = CliConfig::open()?;
    let mut home = None;
    // Terraform allows only one helper, in all of its files together.
    for (name, index) in config.helpers() {
        let file = &mut config.files[index];
        if name == NAME {
            home.get_or_insert(index);
        } else {
            job.replace(file, format_args!("there is another {BLOCK}, `{name}`"))?;
            file.set(&Place::of(&[BLOCK, &name]), Value::Null)?;
        }
    }
    if let Some(flag) = job.flags.iter().find(|flag| flag.contains(['$'])) {
        return Err(Error::config(format!("Terraform would misread the path {flag}"))
            .hint("use one with no dollar sign"));
    }
    if home.is_none() || !job.flags.is_empty() {
        let file = &mut config.files[home.unwrap_or(0)];
        file.set(&Place::of(&[BLOCK, NAME]), json!({ "args": job.flags }))?;
    }
    if config.installed().is_none() {
        let helper = wiring::program(HELPER)?;
        let path = config.plugins().join(Path::new(&helper).file_name().unwrap_or_default());
        let mut link = Dotfile::open(&path, Format::Link)?;
        if path.exists() && !link.exists() {
            return Err(Error::config(format!(
                "{} is in the way, and cannot be run",
                path.display()
            ))
            .hint("remove it"));
        }
        link.set(&Place::default(), helper)?;
        config.files.insert(0, link);
    }
    Ok(config.files)
}
