//! `setup terraform`: a link where Terraform looks for plugins, and a file that names it.

use std::path::Path;

use freshcred_core::{Error, Result};
use serde_json::{Value, json};

use super::Job;
use crate::dotfile::{Dotfile, Format, Place};
use crate::wiring;
use crate::wiring::terraform::{BLOCK, CliConfig, HELPER, NAME, tofu_drop_ins};

pub(super) fn change(job: &mut Job) -> Result<Vec<Dotfile>> {
    let mut config = CliConfig::open()?;
    for path in tofu_drop_ins().iter().filter(|_| !config.folder.exists()) {
        let (path, folder) = (path.display(), config.folder.display());
        let hiding = format!("making {folder} stops OpenTofu from reading {path}");
        if !job.force {
            return Err(Error::config(hiding)
                .hint("make that folder and move the file into it; --force goes on without it"));
        }
        job.notes.push(hiding);
    }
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
    let (file, place) = (&mut config.files[home.unwrap_or(0)], Place::of(&[BLOCK, NAME]));
    let old = &file.get(&place)["args"];
    let args = job.mended(old);
    if home.is_none() || args != *old {
        file.set(&place, json!({ "args": if args.is_null() { json!([]) } else { args } }))?;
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
