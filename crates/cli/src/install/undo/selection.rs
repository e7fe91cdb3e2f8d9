//! Which records an `--undo` is about.

use std::path::PathBuf;

use freshcred_core::{Error, Result, os};

use crate::app::from_user;
use crate::commands::setup::Target;
use crate::commands::setup::journal::{Record, Subject};
use crate::dotfile::Place;

pub(in crate::commands::setup) struct Selection {
    /// With no name, it stands for all of its consumer's changes.
    subject: Subject,
    file: Option<PathBuf>,
    profile: Option<String>,
}

impl Selection {
    pub(in crate::commands::setup) fn new(subject: Subject, target: &Target) -> Result<Self> {
        let mut selection = Self { subject, file: None, profile: None };
        match target {
            Target::Kube(kube) => {
                if let Some(flag) = kube.naming_flag() {
                    return Err(Error::usage(format!("--undo cannot pick changes by {flag}"))
                        .hint(
                            "leave it out, and pick by NAME, --wrap or --kubeconfig; \
                         --dry-run shows what would go",
                        ));
                }
                if let Some(path) = &kube.kubeconfig {
                    selection.file = Some(os::link_target(&from_user(path)?)?);
                }
            }
            Target::Aws(aws) => selection.profile.clone_from(&aws.profile),
            _ => {}
        }
        Ok(selection)
    }

    pub(super) fn covers(&self, record: &Record) -> bool {
        let changes = |section: &str| {
            record
                .edits
                .iter()
                .any(|edit| edit.place == Place::of(&[section, "credential_process"]))
        };
        self.subject.consumer == record.subject.consumer
            && (self.subject.name.is_none() || self.subject.name == record.subject.name)
            && self.file.as_ref().is_none_or(|file| *file == record.file)
            && self
                .profile
                .as_ref()
                .is_none_or(|own| changes(own) || changes(&format!("profile {own}")))
    }
}
