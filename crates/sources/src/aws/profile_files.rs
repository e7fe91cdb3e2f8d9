//! The one reader of the AWS CLI's two files.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use freshcred_core::{Environment, Error, Result, expand_home};
use freshcred_dotfile::{Dotfile, FileFormat};
use serde_json::Value;

use super::instance::MetadataSettings;
use super::network::{self, Network, SERVICES, STS, is_true};

/// What `setup aws --all` puts before the settings that give a profile its identity. AWS's programs
/// then ignore those, and run the profile's `credential_process`, which is freshcred.
pub const TAKEN_OVER: &str = "freshcred_";

pub struct Files {
    pub config: Dotfile,
    /// `None` if there is no such file.
    pub credentials: Option<Dotfile>,
}

/// The settings of one section, without those that are empty.
pub(super) type Section<'f> = BTreeMap<&'f str, &'f str>;

pub(super) struct Profile<'f> {
    pub(super) name: &'f str,
    /// Those of both files. The credentials file wins.
    pub(super) settings: Section<'f>,
    pub(super) in_credentials_file: Section<'f>,
    /// It has settings with [`TAKEN_OVER`], which are read here without that.
    pub(super) is_taken_over: bool,
    files: &'f Files,
}

impl Files {
    /// As [`Self::read`], but with no home there are none.
    pub fn read_if_any(env: &dyn Environment) -> Result<Option<Self>> {
        let has_place = env.home().is_some() || env.is_set("AWS_CONFIG_FILE");
        has_place.then(|| Self::read(env)).transpose()
    }

    /// A profile's settings in both files. It is empty if there is no such profile.
    pub fn settings_of<'f>(&'f self, name: &'f str) -> BTreeMap<&'f str, &'f str> {
        self.profile(name).map(|profile| profile.settings).unwrap_or_default()
    }

    pub fn read(env: &dyn Environment) -> Result<Self> {
        let path = |variable, usual: &str| {
            let path = env.path(variable).unwrap_or_else(|| PathBuf::from("~/.aws").join(usual));
            expand_home(expand_variables(path, env), env).ok_or_else(|| {
                Error::config("HOME is not set").hint(format!("set it, or {variable}"))
            })
        };
        let config = Dotfile::open(&path("AWS_CONFIG_FILE", "config")?, FileFormat::Aws)?;
        // The CLI ignores a path that is not a file, such as the folder that a container's mount leaves.
        let path =
            path("AWS_SHARED_CREDENTIALS_FILE", "credentials").ok().filter(|path| path.is_file());
        let credentials = path.map(|path| Dotfile::open(&path, FileFormat::Aws)).transpose()?;
        Ok(Self { config, credentials })
    }

    /// The name of a profile's section in the config file. The default one has two, and the CLI
    /// reads only the later.
    pub fn section_name(&self, profile: &str) -> String {
        let long = format!("profile {profile}");
        let names = || self.config.text().lines().filter_map(|line| header(line.trim()));
        match profile {
            "default" => {
                names().rfind(|name| *name == long || name == profile).unwrap_or(profile.into())
            }
            _ => long,
        }
    }

    pub(super) fn profile<'f>(&'f self, name: &'f str) -> Option<Profile<'f>> {
        let in_config = section(&self.config, &self.section_name(name));
        let in_credentials = self.credentials.as_ref().and_then(|file| section(file, name));
        if in_config.is_none() && in_credentials.is_none() {
            return None;
        }
        let (mut settings, in_credentials_file) =
            (in_config.unwrap_or_default(), in_credentials.unwrap_or_default());
        let mut taken = settings.clone();
        taken.retain(|key, _| key.starts_with(TAKEN_OVER));
        settings.retain(|key, _| !taken.contains_key(key));
        let is_taken_over = !taken.is_empty();
        if is_taken_over {
            settings.remove("credential_process");
        }
        for (key, value) in taken {
            settings.entry(&key[TAKEN_OVER.len()..]).or_insert(value);
        }
        settings.extend(&in_credentials_file);
        Some(Profile { name, settings, in_credentials_file, is_taken_over, files: self })
    }

    /// A section of the config file, such as `[sso-session NAME]`.
    pub(super) fn section(&self, kind: &str, name: &str) -> Option<Section<'_>> {
        section(&self.config, &format!("{kind} {name}"))
    }

    /// The names of all profiles, for a suggestion.
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        let in_config = sections(&self.config).filter_map(|name| name.strip_prefix("profile "));
        in_config.chain(self.credentials.iter().flat_map(sections))
    }

    pub(super) fn config_path(&self) -> std::path::Display<'_> {
        self.config.path.display()
    }
}

impl<'f> Profile<'f> {
    pub(super) fn get(&self, key: &str) -> Option<&'f str> {
        self.settings.get(key).copied()
    }

    pub(super) fn has_keys(&self) -> bool {
        self.get("aws_access_key_id").or(self.get("aws_secret_access_key")).is_some()
    }

    pub(super) fn error(&self, cause: impl std::fmt::Display) -> Error {
        Error::config(format!("the AWS profile `{}` {cause}", self.name))
            .hint(format!("correct it in {}", self.files.config_path()))
    }

    /// Its region and addresses. As in the CLI, variables win, and a service's own address wins
    /// over the one for all.
    pub(super) fn network(&self, env: &dyn Environment) -> Result<Network> {
        let flag = |key| self.get(key).is_some_and(is_true);
        let unusable =
            |key: &str, error: Error| self.error(format!("has a wrong `{key}`: {}", error.message));
        let mut network = Network {
            is_fips: flag("use_fips_endpoint"),
            is_dual_stack: flag("use_dualstack_endpoint"),
            metadata: MetadataSettings::of_profile(|key| self.get(key)),
            ..Network::default()
        };
        let region = self.get("region").map(network::checked_region).transpose();
        network.set_region(region.map_err(|error| unusable("region", error))?);
        network.transport.ca_file = self.get("ca_bundle").map(PathBuf::from);
        let services = self.get("services").and_then(|name| self.files.section("services", name));
        let for_all = env.var("AWS_ENDPOINT_URL")?;
        for service in SERVICES {
            let key = service.variable.trim_start_matches("AWS_ENDPOINT_URL_").to_lowercase();
            let block = services.as_ref().and_then(|services| services.get(&*key));
            let own = block.and_then(|block| nested(block, "endpoint_url"));
            if let Some(text) = for_all.as_deref().or(own).or(self.get("endpoint_url")) {
                let address = freshcred_net::http::Address::parse(text);
                network
                    .endpoints
                    .insert(service, address.map_err(|error| unusable("endpoint_url", error))?);
            }
        }
        network = network.with_variables(env)?;
        let ignores = env.var("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS")?.map(|text| is_true(&text));
        if ignores.unwrap_or(flag("ignore_configured_endpoint_urls")) {
            network.endpoints.clear();
        } else if let (Some(name), None) = (self.get("services"), services)
            && !network.endpoints.contains_key(&STS)
        {
            return Err(self.error(format!("has the unknown `services` `{name}`")));
        }
        Ok(network)
    }
}

fn header(line: &str) -> Option<String> {
    let (name, _) = line.strip_prefix('[')?.split_once(']')?;
    Some(name.replace(['"', '\''], "").split_whitespace().collect::<Vec<_>>().join(" "))
}

/// Replaces `$NAME` and `${NAME}` in a path, as the CLI does. A variable that is not set stays.
fn expand_variables(path: PathBuf, env: &dyn Environment) -> PathBuf {
    let Some(text) = path.to_str() else { return path };
    let mut parts = text.split('$');
    let mut expanded = OsString::from(parts.next().unwrap_or_default());
    for part in parts {
        let end = part.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(part.len());
        let braced = part.strip_prefix('{').and_then(|rest| rest.split_once('}'));
        let (name, rest) = braced.unwrap_or(part.split_at(end));
        match env.var_os(name) {
            Some(value) => expanded.extend([value, rest.into()]),
            None => expanded.push(format!("${part}")),
        }
    }
    expanded.into()
}

fn sections(file: &Dotfile) -> impl Iterator<Item = &str> {
    file.value().as_object().into_iter().flat_map(|all| all.keys().map(String::as_str))
}

/// Every section also has the settings of one called `DEFAULT`, in capitals.
fn section<'f>(file: &'f Dotfile, name: &str) -> Option<Section<'f>> {
    let own = file.value().get(name)?.as_object()?;
    let shared = file.value().get("DEFAULT").and_then(Value::as_object);
    let all = shared.into_iter().flatten().chain(own);
    let mut section: Section =
        all.filter_map(|(key, value)| Some((key.as_str(), value.as_str()?))).collect();
    section.retain(|_, value| !value.is_empty());
    Some(section)
}

/// A setting among the indented lines below a key.
fn nested<'t>(block: &'t str, key: &str) -> Option<&'t str> {
    let mut settings = block.lines().filter_map(|line| line.split_once('='));
    settings.find(|(own, _)| own.trim() == key).map(|(_, value)| value.trim())
}
