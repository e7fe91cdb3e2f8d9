//! Which profiles the AWS CLI has, for `init`. It gives no secret.

use std::collections::BTreeSet;

use freshcred_core::{Environment, Result};

use super::profile_files::Files;

pub struct ProfileSummary {
    pub name: String,
    pub region: Option<String>,
    pub keys: ProfileKeys,
    /// The AWS CLI gets its keys from a `credential_process`, which may be freshcred.
    pub runs_process: bool,
}

/// Where a profile's keys come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ProfileKeys {
    /// A role, Identity Center or `aws login`.
    Issued,
    Process,
    /// The files themselves.
    Stored,
    Missing,
}

/// All profiles, by name.
pub fn read(env: &dyn Environment) -> Result<Vec<ProfileSummary>> {
    let files = Files::read(env)?;
    let mut names = BTreeSet::from_iter(files.names());
    names.insert("default");
    // This section holds settings for all the others.
    names.remove("DEFAULT");
    let mut summaries = Vec::new();
    for profile in names.into_iter().filter_map(|name| files.profile(name)) {
        let has = |key| profile.get(key).is_some();
        let keys = if ["role_arn", "sso_account_id", "login_session"].into_iter().any(has) {
            ProfileKeys::Issued
        } else if has("credential_process") {
            ProfileKeys::Process
        } else if profile.has_keys() {
            ProfileKeys::Stored
        } else {
            ProfileKeys::Missing
        };
        let runs_process = keys == ProfileKeys::Process || profile.is_taken_over;
        let region = profile.get("region").map(str::to_owned);
        summaries.push(ProfileSummary {
            name: profile.name.to_owned(),
            region,
            keys,
            runs_process,
        });
    }
    Ok(summaries)
}
