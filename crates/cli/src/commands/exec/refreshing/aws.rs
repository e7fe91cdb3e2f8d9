//! AWS's SDKs get a copy of the user's config file with one more profile, which runs a program.

use std::sync::Arc;

use freshcred_core::{Definition, Result, os};
use freshcred_dotfile::{Dotfile, FileFormat};
use freshcred_protocols::{aws, shell};

use super::Wiring;
use crate::app::current::PRINT_FLAG;
use crate::install::paths;

pub(super) const REPLACED: &str = "AWS_CONFIG_FILE AWS_SDK_LOAD_CONFIG \
    AWS_PROFILE AWS_DEFAULT_PROFILE AWS_ACCESS_KEY_ID AWS_ACCESS_KEY \
    AWS_SECRET_ACCESS_KEY AWS_SECRET_KEY AWS_SESSION_TOKEN AWS_SECURITY_TOKEN AWS_CREDENTIAL_EXPIRATION \
    AWS_ACCOUNT_ID AWS_WEB_IDENTITY_TOKEN_FILE AWS_ROLE_ARN AWS_ROLE_SESSION_NAME";

/// How the settings of a profile begin that say who you are.
const IDENTITY_KEYS: [&str; 10] = [
    "aws_",
    "role_",
    "sso_",
    "credential_",
    "source_profile",
    "web_identity_",
    "mfa_",
    "external_id",
    "duration_seconds",
    "login_session",
];

pub(super) fn wire(wiring: &mut Wiring, definition: &Arc<Definition>) -> Result<()> {
    let file =
        wiring.supply_file("aws", definition, |own| aws::keys(&own.credential.fields).map(drop))?;
    let command = [&paths::program("freshcred")?, PRINT_FLAG, "aws", &file].map(shell::native_word);
    // A run inside another has that one's profile too.
    let profile = format!("freshcred-{}", std::process::id());
    let mut section = format!("[profile {profile}]\ncredential_process = {}\n", command.join(" "));
    let region = freshcred_sources::aws::region_of(definition);
    section.extend(region.map(|region| format!("region = {region}\n")));

    let mut own = String::new();
    // With no home there is no file to copy.
    if let Ok(path) = paths::path_from_variable("AWS_CONFIG_FILE", ".aws/config") {
        let config = Dotfile::open(&path, FileFormat::Aws)?;
        for (key, value) in settings_in_use(&config)? {
            if !(key == "region" && region.is_some()) {
                section += &format!("{key} = {}\n", value.replace('\n', "\n  "));
            }
        }
        own = config.text().to_owned();
    }
    let path = wiring.write("aws.config", &format!("{own}\n{section}"))?;
    wiring.set("AWS_CONFIG_FILE", path);
    wiring.set("AWS_PROFILE", profile);
    // Older SDKs for Go and JavaScript read the file only with this.
    wiring.set("AWS_SDK_LOAD_CONFIG", "1");
    Ok(())
}

/// The settings of the profile that the command would have used, but for its credentials.
fn settings_in_use(config: &Dotfile) -> Result<Vec<(&str, &str)>> {
    let name = os::var("AWS_PROFILE")?.or(os::var("AWS_DEFAULT_PROFILE")?);
    let name = name.as_deref().unwrap_or("default");
    let mut section = config.value().get(format!("profile {name}"));
    if name == "default" {
        section = section.or(config.value().get(name));
    }
    let settings = section.and_then(|section| section.as_object()).into_iter().flatten();
    let others =
        settings.filter(|(key, _)| !IDENTITY_KEYS.iter().any(|start| key.starts_with(start)));
    Ok(others.filter_map(|(key, value)| Some((key.as_str(), value.as_str()?))).collect())
}
