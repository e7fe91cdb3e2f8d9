//! Turns a profile into a credential, by the AWS CLI's rules.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use freshcred_core::config::{MAX_DEPTH, Table};
use freshcred_core::{Digest, Error, Hasher, Kind, Program, Result, Value, expand_home, text};

use super::Aws;
use super::ambient::Ambient;
use super::mfa::Device;
use super::network::Network;
use super::origin::Origin;
use super::process_line;
use super::profile_files::{Files, Profile, Section};
use super::sso::{Assignment, Sso};
use super::sts::Role;
use crate::command::{self, Command};

/// The profiles, as one table of the config sees them.
pub(super) struct Profiles<'t, 'c> {
    files: Rc<Files>,
    table: &'t Table<'c>,
    mfa_code: Option<Value>,
}

impl<'t, 'c> Profiles<'t, 'c> {
    pub(super) fn read(table: &'t Table<'c>, mfa_code: Option<Value>) -> Result<Self> {
        Ok(Self { files: table.shared(|| Files::read(table.env()))?, table, mfa_code })
    }

    /// The credential that `aws --profile NAME` would use.
    pub(super) fn resolve(&self, name: &str) -> Result<Aws> {
        let Some(profile) = self.files.profile(name) else {
            let message = format!("{} has no profile `{name}`", self.files.config_path());
            // Each of a team's credentials may lack its profile, so not all are compared with each.
            let suggestion = text::suggest(name, self.files.names().take(200));
            let error = Error::new(Kind::Absent, message).hint(suggestion);
            return Ok(Aws::new(
                Origin::Absent(error),
                Network::default().with_settings(self.table)?,
            ));
        };
        // The CLI uses the first profile's region and addresses for the whole chain.
        let network = profile.network(self.table.env())?.with_settings(self.table)?;
        self.credential(&profile, &network, &[])
    }

    /// A credential whose origin is that profile.
    pub(super) fn as_parent(&self, name: &str) -> Result<Aws> {
        let mut profile = self.resolve(name)?;
        profile.share_mfa_session(self.table);
        let network = profile.network.clone();
        Ok(Aws::new(self.imply(profile, &format!("aws-profile:{name}")), network))
    }

    /// `chain` lists the profiles that have led to this one through `source_profile`.
    fn credential(&self, profile: &Profile, network: &Network, chain: &[&str]) -> Result<Aws> {
        let arn = profile.get("role_arn");
        let token_file = profile.get("web_identity_token_file");
        // As a source, a profile that has both gives its keys and not its role.
        let has_role = arn.is_some() && (chain.is_empty() || !profile.has_keys());
        let origin = match token_file {
            Some(_) if arn.is_none() => {
                return Err(profile.error("has a web identity token, but no `role_arn`"));
            }
            Some(path) => Origin::WebIdentity(Value::file(self.path(path))),
            None if has_role => self.source_of_role(profile, network, chain)?,
            None => self.origin(profile, network)?,
        };
        let mut aws = Aws { profile: digest(profile), ..Aws::new(origin, network.clone()) };
        if let (Some(arn), true) = (arn, has_role || token_file.is_some()) {
            let mut role = Role::of(arn.to_owned());
            role.session_name = profile.get("role_session_name").map(str::to_owned);
            if token_file.is_none() {
                role.external_id = profile.get("external_id").map(|id| Value::Text(id.into()));
                let device =
                    |serial: &str| Device { serial: serial.into(), code: self.mfa_code.clone() };
                aws.device = profile.get("mfa_serial").map(device);
                // The CLI ignores what is not a number.
                let seconds = profile.get("duration_seconds").and_then(|text| text.parse().ok());
                aws.ttl = seconds.map(Duration::from_secs);
            }
            aws.role = Some(role);
        }
        Ok(aws)
    }

    fn source_of_role(
        &self,
        profile: &Profile,
        network: &Network,
        chain: &[&str],
    ) -> Result<Origin> {
        let name = match (profile.get("source_profile"), profile.get("credential_source")) {
            (Some(name), None) => name,
            (None, Some(source)) => return self.credential_source(profile, source),
            _ => {
                return Err(profile.error(
                    "has `role_arn`, so it needs exactly one of `source_profile` and \
                     `credential_source`",
                ));
            }
        };
        let source = self.files.profile(name);
        let source = source
            .ok_or_else(|| profile.error(format!("has the unknown `source_profile` `{name}`")))?;
        let chain = [chain, &[profile.name]].concat();
        if chain.contains(&name) && !(name == profile.name && source.has_keys()) {
            return Err(profile.error(format!("is in a loop: {} -> {name}", chain.join(" -> "))));
        }
        if chain.len() >= MAX_DEPTH {
            return Err(profile.error(format!("is in a chain of more than {MAX_DEPTH} profiles")));
        }
        let mut aws = self.credential(&source, network, &chain)?;
        aws.share_mfa_session(self.table);
        let kind = if source.has_keys() { "aws-keys" } else { "aws-profile" };
        Ok(self.imply(aws, &format!("{kind}:{name}")))
    }

    fn credential_source(&self, profile: &Profile, source: &str) -> Result<Origin> {
        let env = self.table.env();
        Ok(match source.to_lowercase().as_str() {
            "environment" => {
                let mut tokens = ["AWS_SECURITY_TOKEN", "AWS_SESSION_TOKEN"].into_iter();
                Origin::Keys {
                    id: Value::env("AWS_ACCESS_KEY_ID"),
                    secret: Value::env("AWS_SECRET_ACCESS_KEY"),
                    session_token: tokens.find(|name| env.is_set(name)).map(Value::env),
                }
            }
            "ecscontainer" => Origin::Ambient(Ambient::container(env)),
            "ec2instancemetadata" => Origin::Ambient(Ambient::Instance),
            _ => {
                return Err(profile.error(
                    "has a `credential_source` that is not Environment, EcsContainer or \
                     Ec2InstanceMetadata",
                ));
            }
        })
    }

    /// The first way that a profile has to get keys without a role.
    fn origin(&self, profile: &Profile, network: &Network) -> Result<Origin> {
        if profile.get("sso_account_id").or(profile.get("sso_role_name")).is_some() {
            return self.assignment(profile, network).map(Origin::Sso);
        }
        if profile.in_credentials_file.contains_key("aws_access_key_id") {
            return keys(profile, &profile.in_credentials_file);
        }
        if profile.get("login_session").is_some() {
            let words = ["aws", "configure", "export-credentials", "--profile", profile.name];
            return self.process(profile, words.map(str::to_owned).to_vec());
        }
        if let Some(line) = profile.get("credential_process") {
            return self.process(profile, process_line::split(line).unwrap_or_default());
        }
        if profile.get("aws_access_key_id").is_some() {
            return keys(profile, &profile.settings);
        }
        Ok(Origin::Absent(
            profile
                .error("has no keys, role, login or `credential_process`")
                .kind(Kind::Absent)
                .hint("add one; for the role of this machine, use `ambient` in place of `profile`"),
        ))
    }

    fn assignment(&self, profile: &Profile, network: &Network) -> Result<Assignment> {
        let mut settings = profile.settings.clone();
        let session = profile.get("sso_session");
        if let Some(name) = session {
            let section = self.files.section("sso-session", name);
            for (key, value) in section
                .ok_or_else(|| profile.error(format!("has the unknown `sso_session` `{name}`")))?
            {
                if settings.insert(key, value).is_some_and(|own| own != value) {
                    return Err(
                        profile.error(format!("has a different `{key}` from its `sso_session`"))
                    );
                }
            }
        }
        let require = |key| {
            settings.get(key).copied().ok_or_else(|| profile.error(format!("has no `{key}`")))
        };
        let (start_url, region) = (require("sso_start_url")?, require("sso_region")?);
        let region = super::network::checked_region(region).map_err(|error| {
            profile.error(format!("has a wrong `sso_region`: {}", error.message))
        })?;
        // Profiles with no `sso_session` share a login by their start URL.
        let name = session.map_or_else(
            || format!("{region}:{}", start_url.trim_start_matches("https://")),
            str::to_owned,
        );
        let scopes = settings.get("sso_registration_scopes").copied();
        Ok(Assignment {
            login: Sso::imply(self.table, &name, start_url, region, scopes, network)?,
            account_id: require("sso_account_id")?.to_owned(),
            role_name: require("sso_role_name")?.to_owned(),
        })
    }

    fn process(&self, profile: &Profile, words: Vec<String>) -> Result<Origin> {
        let Some((name, arguments)) = words.split_first() else {
            return Err(profile.error("has a `credential_process` with a quote that is not closed"));
        };
        if Path::new(name).file_stem().is_some_and(|stem| stem == "freshcred") {
            return Err(profile
                .error("leads back to freshcred through its `credential_process`")
                .hint("in place of `profile`, set `aws` to the credential that it names"));
        }
        let name =
            if name.contains(std::path::is_separator) { self.path(name) } else { name.into() };
        let program = Program { name, arguments: arguments.to_vec(), ..Program::default() };
        let values = vec![Value::Command { program: program.clone(), rotates: false }];
        let name = format!("aws-process:{}", profile.name);
        Ok(Origin::Parent(self.table.implied_credential(
            command::KIND,
            name,
            values,
            Command::of_process(program),
        )))
    }

    fn imply(&self, aws: Aws, name: &str) -> Origin {
        Origin::Parent(aws.imply(self.table, name, &["mfa_code"]))
    }

    /// A relative path starts at the current folder, as it does for the CLI.
    fn path(&self, text: &str) -> PathBuf {
        let path = expand_home(text, self.table.env()).unwrap_or_else(|| text.into());
        std::path::absolute(&path).unwrap_or(path)
    }
}

fn keys(profile: &Profile, section: &Section) -> Result<Origin> {
    let value = |key| section.get(key).map(|text| Value::Text((*text).into()));
    let require = |key| value(key).ok_or_else(|| profile.error(format!("has no `{key}`")));
    Ok(Origin::Keys {
        id: require("aws_access_key_id")?,
        secret: require("aws_secret_access_key")?,
        session_token: value("aws_security_token").or_else(|| value("aws_session_token")),
    })
}

/// A digest of a profile's settings, except those that do not affect whose keys it gives.
fn digest(profile: &Profile) -> Digest {
    let mut hasher = Hasher::default();
    for (key, value) in &profile.settings {
        if !matches!(*key, "region" | "output") && !key.starts_with("cli_") {
            hasher.add(key);
            hasher.add(value);
        }
    }
    hasher.finish()
}
