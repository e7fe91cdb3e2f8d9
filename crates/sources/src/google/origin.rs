//! Where the credentials are, and how they count in the cache key.

use std::path::PathBuf;

use freshcred_core::config::{Item, Table};
use freshcred_core::engine::Context;
use freshcred_core::{Environment, Error, Hasher, Kind, Result, Value, os};

use super::aws::{self, AwsSubject};
use super::federation::{Federation, Subject, SubjectFile};
use super::file;
use super::metadata::Metadata;
use super::principal::Principal;

const ADC_FILE: &str = "application_default_credentials.json";

pub(super) enum Origin {
    /// `subject` is a second input, which an external account's file names.
    File {
        path: PathBuf,
        subject: Option<SubjectFile>,
        /// It federates from AWS, and the config names no keys.
        reads_aws_variables: bool,
        /// Its subject token may be this machine's own.
        may_ask_machine: bool,
    },
    Provider(Federation),
    /// The metadata server. If there is none, the error is reported only when a token is needed.
    Machine(Result<Metadata>),
}

impl Origin {
    pub(super) fn read(table: &Table) -> Result<Self> {
        if let Some(provider) = table.get("workload_identity_provider") {
            let subject = if table.has("aws") {
                Subject::Aws(AwsSubject::default())
            } else {
                Subject::Value(table.require("subject_token")?.value()?)
            };
            return Federation::read(&provider, subject).map(Self::Provider);
        }
        let Some(path) =
            table.optional("credentials_file", Item::path)?.or_else(|| default_file(table.env()))
        else {
            return Ok(Self::Machine(
                Metadata::find(|name| table.env().var(name))
                    .and_then(|found| found.ok_or_else(none_found)),
            ));
        };
        table.implied(Value::file(&path));
        // A bad file is reported when this credential is used, not when another one is.
        let text = os::read_text(&path).ok().flatten();
        let principal = text.and_then(|text| file::parse(&text).ok());
        let subject = principal.as_ref().and_then(subject_file).cloned();
        let is_aws = matches!(
            principal.as_ref().and_then(federation),
            Some(Federation { subject: Subject::Aws(_), .. })
        );
        if let Some(subject) = &subject {
            table.implied(subject.input());
        }
        let has_keys = table.has("aws");
        let may_ask_machine = !has_keys
            && principal.as_ref().and_then(federation).is_some_and(Federation::may_ask_machine);
        Ok(Self::File { path, subject, reads_aws_variables: is_aws && !has_keys, may_ask_machine })
    }

    pub(super) fn identify(&self, key: &mut Hasher, env: &dyn Environment) -> Result<()> {
        match self {
            Self::File { reads_aws_variables: true, .. } => aws::identify(key, env)?,
            Self::File { subject: Some(subject), .. } => subject.identify(key)?,
            Self::Machine(metadata) => key.add(metadata.clone()?.address.as_str()),
            Self::File { .. } | Self::Provider(_) => {}
        }
        if matches!(self, Self::Machine(_) | Self::File { may_ask_machine: true, .. }) {
            key.add(os::machine());
        }
        Ok(())
    }

    pub(super) fn principal(&self, cx: &mut Context) -> Result<Principal> {
        match self {
            Self::File { path, subject, .. } => {
                let text = cx.value(&Value::file(path))?;
                let principal =
                    file::parse(text.expose()).map_err(|error| error.context(path.display()))?;
                // The token would be stored under a key that does not cover whose it is.
                if subject_file(&principal) != subject.as_ref() {
                    let message = format!(
                        "{} changed while it was read, and now names another subject token file",
                        path.display()
                    );
                    return Err(Error::config(message).hint("run the command again"));
                }
                Ok(principal)
            }
            Self::Provider(federation) => Ok(Principal::Federated(federation.clone())),
            Self::Machine(metadata) => metadata.clone().map(Principal::Machine),
        }
    }

    pub(super) fn universe(&self, cx: &mut Context) -> Result<Option<String>> {
        let Self::File { path, .. } = self else { return Ok(None) };
        Ok(file::universe(cx.value(&Value::file(path))?.expose()))
    }
}

/// The folder of gcloud's settings.
pub(crate) fn gcloud_folder(env: &dyn Environment) -> PathBuf {
    let usual = || env.settings_home().unwrap_or_default().join("gcloud");
    env.path("CLOUDSDK_CONFIG").unwrap_or_else(usual)
}

/// As in Google's libraries, a variable that names a missing file does not fall through.
fn default_file(env: &dyn Environment) -> Option<PathBuf> {
    if let Some(path) = env.path("GOOGLE_APPLICATION_CREDENTIALS") {
        return Some(path);
    }
    let path = gcloud_folder(env).join(ADC_FILE);
    // With no home the folder is relative, and the current folder must not choose an identity.
    let is_known = path.is_absolute() || env.is_set("CLOUDSDK_CONFIG");
    // A broken link is an error, so that the machine's identity does not take the person's place.
    (is_known && path.symlink_metadata().is_ok()).then_some(path)
}

fn subject_file(principal: &Principal) -> Option<&SubjectFile> {
    federation(principal)?.subject_file()
}

fn federation(principal: &Principal) -> Option<&Federation> {
    match principal {
        Principal::Federated(federation) => Some(federation),
        Principal::Impersonated { caller, .. } => federation(caller),
        _ => None,
    }
}

fn none_found() -> Error {
    let message = "there are no Application Default Credentials, and NO_GCE_CHECK rules out the metadata server";
    Error::new(Kind::Absent, message)
        .hint("run `gcloud auth application-default login`, or set `credentials_file`")
}
