//! `source = "aws"`: AWS keys. The other files here are the sources that are built on them.
//!
//! The `origin` gives the first keys, and `sts` turns them into a role's. A `profile` is read into
//! the same settings as a table. Profiles can share a login that the config does not define. That
//! becomes an implied credential, so that it has one entry and one lock.

pub mod console;
pub mod ecr;
pub mod profile_list;

pub(crate) mod codeartifact;
pub(crate) mod eks;
pub(crate) mod instance;
pub(crate) mod keys;
pub(crate) mod network;
pub(crate) mod proof;
pub(crate) mod rds;
pub(crate) mod sigv4;
pub(crate) mod sso;
pub(crate) mod stores;

mod ambient;
mod api;
mod child;
mod mfa;
mod origin;
pub mod process_line;
mod profile;
mod profile_files;
mod sts;

use std::sync::Arc;
use std::time::Duration;

use freshcred_core::config::{Item, Key, Shape, Table};
use freshcred_core::engine::Context;
use freshcred_core::{
    Declaration, Definition, Digest, Environment, Error, Fields, Grant, Hasher, Kind, Result, Site,
    Source, SourceKind, Storing, Value,
};
use freshcred_net::http;

use self::keys::Keys;
use self::mfa::Device;
pub use self::network::domains_of;
use self::network::{Network, OIDC, SSO, STS};
use self::origin::Origin;
use self::profile::Profiles;
pub use self::profile_files::{Files, TAKEN_OVER};
use self::sts::Role;

pub(crate) const KIND: &dyn SourceKind = &Declaration {
    name: "aws",
    keys: &[
        &[
            Key::new("profile", Shape::Text, "A profile of the AWS CLI."),
            Key::new("access_key_id", Shape::Value, "An access key's ID."),
            Key::new("secret_access_key", Shape::Value, "The access key's secret."),
            Key::new(
                "session_token",
                Shape::Value,
                "The access key's session token, if it is temporary.",
            ),
            Key::new("aws", Shape::Text, "The name of a credential that has AWS keys."),
            Key::new("sso", Shape::Text, "An aws-sso credential."),
            Key::new("account_id", Shape::Text, "With sso: the account."),
            Key::new("role_name", Shape::Text, "With sso: the permission set."),
            Key::new("web_identity_token", Shape::Value, "A JWT that role_arn trusts."),
            Key::new(
                "ambient",
                Shape::OneOf(&["container", "instance"]),
                "Use the role of this container or instance.",
            ),
            Key::new("role_arn", Shape::Text, "The role to assume."),
            Key::new("external_id", Shape::Value, "The external ID that the role asks for."),
            Key::new(
                "session_name",
                Shape::Text,
                "The role session's name. Default: freshcred-USER.",
            ),
            Key::new(
                "source_identity",
                Shape::Text,
                "The source identity, which later roles keep.",
            ),
            Key::new("tags", Shape::Map(&Shape::Text), "The session's tags."),
            Key::new(
                "policy",
                Shape::Either(&[Shape::Text, Shape::Any]),
                "A policy that narrows the session: JSON text, or a table.",
            ),
            Key::new("mfa_serial", Shape::Text, "The ARN of an MFA device."),
            Key::new(
                "mfa_code",
                Shape::Value,
                "The MFA device's current code. Default: ask at the terminal.",
            ),
            Key::new(
                "ttl",
                Shape::Duration,
                "The lifetime to ask for. Default: 1h for a role, 12h for an MFA session.",
            ),
        ],
        network::KEYS,
        http::KEYS,
    ],
    read: Aws::read,
    renew: None,
    check: None,
    revokers: &[],
};

#[derive(Clone)]
struct Aws {
    origin: Origin,
    role: Option<Role>,
    ttl: Option<Duration>,
    device: Option<Device>,
    /// The session that one code of `device` starts for all roles. Without it each role takes a code.
    mfa_session: Option<Arc<Definition>>,
    network: Network,
    /// A digest of what a profile says, which the table's settings do not show.
    profile: Digest,
}

impl Aws {
    fn new(origin: Origin, network: Network) -> Self {
        let (role, ttl, device, mfa_session, profile) = Default::default();
        Self { origin, role, ttl, device, mfa_session, network, profile }
    }

    fn read(table: &Table) -> Result<Self> {
        let setting = Origin::setting(table)?;
        let role = Role::read(table, setting.key == "web_identity_token")?;
        let code = || table.optional("mfa_code", Item::one_time_value);
        let mut aws = match setting.key {
            "profile" => {
                let (profiles, name) = (Profiles::read(table, code()?)?, setting.str()?);
                if role.is_some() || table.has("mfa_serial") {
                    profiles.as_parent(name)?
                } else {
                    profiles.resolve(name)?
                }
            }
            _ => {
                let (origin, network) = Origin::read(table, &setting)?;
                Self::new(origin, network.with_settings(table)?)
            }
        };
        aws.role = role.or(aws.role);
        if matches!(aws.origin, Origin::WebIdentity(_)) && aws.role.is_none() {
            table.require("role_arn")?;
        }
        if !matches!(aws.origin, Origin::WebIdentity(_))
            && let Some(serial) = table.optional("mfa_serial", Item::text)?
        {
            aws.device = Some(Device { serial, code: code()? });
        }
        if aws.calls_sts() || matches!(aws.origin, Origin::Absent(_)) {
            aws.ttl = table.optional("ttl", Item::ttl)?.or(aws.ttl);
        }
        aws.share_mfa_session(table);
        for value in aws.values() {
            table.implied(value);
        }
        Ok(aws)
    }

    /// Makes the role use the MFA session that all roles of its device share. A role that is assumed
    /// from that session lasts one hour at most, so one with a longer `ttl` sends its own code.
    fn share_mfa_session(&mut self, table: &Table) {
        let (Some(device), Some(_)) = (&self.device, &self.role) else { return };
        if self.parent_has_used(device) {
            self.device = None;
            return;
        }
        if !self.origin.needs_no_request() || self.ttl.is_some_and(|ttl| ttl > sts::CHAINED_LIMIT) {
            return;
        }
        let (name, own_settings) = match &self.origin {
            Origin::Parent(parent) => {
                (format!("aws-mfa:{}:{}", device.short_name(), parent.name), &["mfa_code"][..])
            }
            _ => (
                format!("aws-mfa:{}", device.short_name()),
                &["mfa_code", "access_key_id", "secret_access_key"][..],
            ),
        };
        let session = Self {
            device: Some(device.clone()),
            profile: Digest::of(&[&device.serial]),
            ..Self::new(self.origin.clone(), self.network.clone())
        };
        self.mfa_session = Some(session.imply(table, &name, own_settings));
    }

    /// Whether the keys that this starts from were themselves obtained with a code of `device`.
    fn parent_has_used(&self, device: &Device) -> bool {
        let Origin::Parent(parent) = &self.origin else { return false };
        parent.source_as::<Self>().is_some_and(|parent| {
            parent.device.as_ref().is_some_and(|own| own.serial == device.serial)
                || parent.parent_has_used(device)
        })
    }

    /// Makes this an implied credential. See [`implied_name`].
    fn imply(self, table: &Table, name: &str, own_settings: &[&str]) -> Arc<Definition> {
        let name = implied_name(table, name, own_settings, &self.network, &[STS, SSO, OIDC]);
        table.implied_credential(KIND, name, self.values(), self)
    }

    /// The values that it reads, except the MFA code.
    fn values(&self) -> Vec<Value> {
        let session = self.mfa_session.iter().map(|session| Value::field(session, Fields::TOKEN));
        self.origin.values().into_iter().chain(self.network.values()).chain(session).collect()
    }

    /// Assumes the role from the shared MFA session. A trust policy can ask for a newer code than
    /// that session has, and AWS does not say so. So if an older session is denied, the role gets a
    /// code of its own.
    fn assume_in(&self, cx: &mut Context, session: &Arc<Definition>, keys: &Keys) -> Result<Keys> {
        let began = cx.now();
        let in_session = Keys::of(cx, session)?;
        let least_age = if cx.wants_new_login() { Duration::ZERO } else { Duration::from_secs(60) };
        let is_old = cx.credential(session)?.credential.obtained_at + least_age < began;
        let denial = match self.request().with_keys(cx, &in_session, None) {
            Err(error) if is_old && error.kind == Kind::Refused => error,
            outcome => return outcome,
        };
        self.request().with_keys(cx, keys, self.device.as_ref()).map_err(|error| match error.kind {
            Kind::LoginNeeded => Error {
                message: format!("{}; the role may want a newer MFA code", denial.message),
                ..error
            },
            // There is no new code.
            Kind::Config | Kind::Absent => denial,
            _ => error,
        })
    }

    fn request(&self) -> sts::Request<'_> {
        sts::Request { network: &self.network, role: self.role.as_ref(), ttl: self.ttl }
    }

    fn calls_sts(&self) -> bool {
        self.role.is_some() || self.device.is_some()
    }
}

impl Source for Aws {
    fn obtain(&self, cx: &mut Context) -> Result<Grant> {
        if let Origin::WebIdentity(token) = &self.origin {
            return Ok(self.request().with_web_identity(cx, token)?.grant());
        }
        let keys = self.origin.keys(cx, &self.network)?;
        let keys = match &self.mfa_session {
            // Only long-term keys can start a session.
            Some(session) if keys.session_token().is_none() => {
                self.assume_in(cx, session, &keys)?
            }
            _ if self.calls_sts() => self.request().with_keys(cx, &keys, self.device.as_ref())?,
            // The agent of a container or an instance returns the same keys until they near expiry.
            _ => {
                return Ok(Grant { is_new: matches!(self.origin, Origin::Sso(_)), ..keys.grant() });
            }
        };
        Ok(keys.grant())
    }

    fn identify(&self, key: &mut Hasher, env: &dyn Environment) -> Result<()> {
        key.add(self.profile.as_str());
        self.network.identify(&[STS, SSO], key);
        match &self.origin {
            Origin::Ambient(ambient) => ambient.identify(key, &self.network, env),
            Origin::Absent(error) => Err(error.clone()),
            _ => Ok(()),
        }
    }

    fn issuer(&self, _: &dyn Environment) -> Option<Site> {
        let region = self.request().region(self.device.as_ref()).to_owned();
        match &self.origin {
            _ if self.calls_sts() => Some(self.network.site(STS, &region)),
            Origin::Sso(assignment) => Some(assignment.portal(&self.network)),
            _ => None,
        }
    }

    fn storing(&self) -> Storing {
        match &self.device {
            Some(Device { code: None, .. }) if self.mfa_session.is_none() => Storing::Personal,
            _ if self.origin.needs_no_request() && !self.calls_sts() => Storing::Never,
            _ => Storing::Minted,
        }
    }
}

/// The region of an `aws` credential, from its settings, the variables or its profile.
pub fn region_of(definition: &Definition) -> Option<&str> {
    definition.source_as::<Aws>()?.network.region.as_deref()
}

/// The name of an implied credential. It takes over the table's HTTP settings, its `own_settings`
/// and the addresses of `services`. Where any is set the name ends in a digest of them, so that only
/// credentials that agree in these share it.
fn implied_name(
    table: &Table,
    name: &str,
    own_settings: &[&str],
    network: &Network,
    services: &[network::Service],
) -> String {
    let (mut hasher, keys) = (Hasher::default(), http::KEYS.iter().map(|key| key.name));
    let has_settings = table.hash_settings(keys.chain(own_settings.iter().copied()), &mut hasher);
    if network.identify(services, &mut hasher) || has_settings {
        return format!("{name}:{:.8}", hasher.finish().as_str());
    }
    name.to_owned()
}
