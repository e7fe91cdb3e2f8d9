//! AWS's SDKs get a copy of the user's config file with one more profile, which runs a program.

use std::sync::Arc;

use freshcred_core::config::{Catalog, Key, Shape};
use freshcred_core::{Definition, Result, Value, os, text};
use freshcred_dotfile::KeyPath;
use freshcred_protocols::aws;
use freshcred_run::{Wire, Wiring};
use freshcred_sources::aws::{Files, domains_of, region_of};
use serde_json::json;

use super::process_line;
use crate::consumers::refreshing::{Clients, Variables, text_of};
use crate::install::paths;

pub(in crate::consumers) const CLIENTS: Clients = Clients {
    key: Key::new("aws", Shape::Text, "A credential with AWS keys, for every AWS SDK."),
    read: |item| item.parent(),
    replaced: REPLACED,
    replaced_if_inherited: "",
    use_listener: false,
    plan,
    follow,
    fits: |_, definition| definition.kind == "aws",
};

const REPLACED: &str = "AWS_CONFIG_FILE AWS_SDK_LOAD_CONFIG \
    AWS_PROFILE AWS_DEFAULT_PROFILE AWS_ACCESS_KEY_ID AWS_ACCESS_KEY \
    AWS_SECRET_ACCESS_KEY AWS_SECRET_KEY AWS_SESSION_TOKEN AWS_SECURITY_TOKEN AWS_CREDENTIAL_EXPIRATION \
    AWS_ACCOUNT_ID AWS_WEB_IDENTITY_TOKEN_FILE AWS_ROLE_ARN AWS_ROLE_SESSION_NAME";

const REGIONS: [&str; 2] = ["AWS_REGION", "AWS_DEFAULT_REGION"];

/// The set's own `AWS_PROFILE` names the profile whose settings the run's takes.
fn plan(_: &Catalog, definition: Arc<Definition>, variables: &mut Variables) -> Result<Wire> {
    let mut profile = os::var("AWS_PROFILE")?.or(os::var("AWS_DEFAULT_PROFILE")?);
    if let Some(Value::Text(name)) = variables.get(&"AWS_PROFILE".into()) {
        profile = Some(name.expose().to_owned());
        variables.remove(&"AWS_PROFILE".into());
    }
    let has_own_region = REGIONS.iter().any(|name| variables.contains_key(&(*name).into()));
    Ok(Box::new(move |wiring| {
        let supply = wiring.supply(&definition, None, |_, served| {
            aws::keys(&served.credential.fields).map(drop)
        })?;
        wiring.serve_on_socket(supply);
        let region = region_of(&definition);
        if let Some(lending) = &wiring.lending {
            lending.allow_if_confined(&domains_of(region));
        }
        let directions = json!({
            "name": definition.name,
            "profile": profile.as_deref().unwrap_or("default"),
            "region": region,
            "set_has_region": has_own_region,
        });
        CLIENTS.direct(wiring, directions)
    }))
}

fn follow(wiring: &mut Wiring, directions: &serde_json::Value) -> Result<()> {
    let (name, usual_profile) = (text_of(directions, "name"), text_of(directions, "profile"));
    let region = directions["region"].as_str();
    // An inherited region would win over the profile's, which is the credential's.
    if let Some(region) = region.filter(|_| directions["set_has_region"] == false) {
        REGIONS
            .into_iter()
            .filter(|name| os::is_set(name))
            .for_each(|name| wiring.set(name, region));
    }
    let socket = paths::path_text(&wiring.socket_path()?)?;
    let line = process_line::write(&["get", "--format", "aws", "--socket", &socket, "--", name])?;
    // Each run has the same name, since `aws eks update-kubeconfig` saves it.
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    let profile = format!("freshcred-{}", text::escape(name, is_plain).replace('%', "+"));
    let header = format!("profile {profile}");
    let mut section = format!("[{header}]\ncredential_process = {line}\n");

    let files = Files::read_if_any(&os::System)?;
    let mut settings =
        files.as_ref().map(|files| files.settings_of(usual_profile)).unwrap_or_default();
    settings.retain(|key, _| !super::is_identity_key(key));
    settings.extend(region.map(|region| ("region", region)));
    for (key, value) in settings {
        section += &format!("{key} = {}\n", value.replace('\n', "\n  "));
    }
    let mut copy = String::new();
    if let Some(Files { mut config, .. }) = files {
        // An outer run may have a profile of this name. Its header goes with its last key.
        let outer = config.value()[&header].as_object().cloned().unwrap_or_default();
        outer.keys().try_for_each(|key| config.set(&KeyPath::of(&[&header, key]), ()))?;
        copy += config.text();
    }
    let path = wiring.write("aws.config", format!("{copy}\n{section}"))?;
    wiring.set("AWS_CONFIG_FILE", path);
    wiring.set("AWS_PROFILE", profile);
    // Older SDKs for Go and JavaScript read the file only with this.
    wiring.set("AWS_SDK_LOAD_CONFIG", "1");
    Ok(())
}
