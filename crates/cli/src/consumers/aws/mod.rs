//! `setup aws`.

use clap::Args;
use freshcred_core::{Error, Result, os};

use super::Job;
use crate::dotfile::{Dotfile, Place};
use crate::wiring;

/// Add an AWS profile whose keys come from a credential
#[derive(Args)]
#[command(after_help = "\
Examples:
  freshcred setup aws deploy
  freshcred setup aws deploy --profile default")]
pub(super) struct Aws {
    /// A credential of the config
    pub(super) name: Option<String>,
    /// The profile to add or change [default: NAME]
    #[arg(long)]
    pub(super) profile: Option<String>,
}

impl Aws {
    pub(super) fn change(&self, job: &mut Job) -> Result<Vec<Dotfile>> {
        let name = job.credential(self.name.as_deref())?;
        let profile = self.profile.as_deref().unwrap_or(name);
        let is_fit = |c: char| c.is_alphanumeric() || "-_.@+:/".contains(c);
        if profile.is_empty() || !profile.chars().all(is_fit) {
            return Err(Error::usage(format!(
                "not every AWS program reads the profile `{profile}`"
            ))
            .hint("give --profile a name of letters, digits, dashes and dots"));
        }
        let mut file = wiring::aws_file()?;
        let mut section = format!("profile {profile}");
        if profile == "default" && file.value()[&section].is_null() {
            section = profile.to_owned();
        }
        if let Some(rival) = wiring::aws_rival(&file, &section)?.filter(|_| !job.force) {
            return Err(Error::config(format!("{rival} would be used instead"))
                .hint("remove it, or choose another --profile"));
        }

        let place = Place::of(&[&section, "credential_process"]);
        match file.get(&place).as_str() {
            Some(old) if wiring::aws_call(old).is_some_and(|(_, own)| own == name) => {}
            Some(_) => {
                job.replace(&file, format_args!("[{section}] has another credential_process"))?
            }
            None if job.force || file.value()[&section]["aws_access_key_id"].is_null() => {}
            None => {
                let path = file.path.display();
                return Err(Error::config(format!("{path}: [{section}] has keys of its own")).hint(
                    "remove them, or choose another --profile; --force adds the process beside them",
                ));
            }
        }
        let program = wiring::program("freshcred")?;
        let words = [&program, "get", name, "--format", "aws"].into_iter();
        let words = words.chain(job.flags.iter().map(String::as_str)).map(os::native_word);
        file.set(&place, words.collect::<Vec<_>>().join(" "))?;
        if profile != "default" {
            job.notes.push(format!("to use it, set AWS_PROFILE={profile}"));
        }
        Ok(vec![file])
    }
}
