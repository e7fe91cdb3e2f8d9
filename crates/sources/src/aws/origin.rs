//! Where the first keys of an `aws` credential come from.

use std::sync::Arc;

use freshcred_core::config::{Item, Table};
use freshcred_core::engine::Context;
use freshcred_core::{Definition, Error, Fields, Result, Value};

use super::ambient::Ambient;
use super::keys::Keys;
use super::network::Network;
use super::sso::Assignment;

/// The settings of which an `aws` credential has exactly one.
const ORIGINS: [&str; 6] =
    ["profile", "access_key_id", "aws", "sso", "web_identity_token", "ambient"];

#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "there is one for each credential")]
pub(super) enum Origin {
    Keys {
        id: Value,
        secret: Value,
        session_token: Option<Value>,
    },
    /// Any credential that has keys.
    Parent(Arc<Definition>),
    Sso(Assignment),
    /// This gives keys only together with a role.
    WebIdentity(Value),
    Ambient(Ambient),
    /// A profile that this machine does not have. That is no mistake in a config that a team shares.
    Absent(Error),
}

impl Origin {
    /// The one origin that a table names.
    pub(super) fn setting<'a>(table: &Table<'a>) -> Result<Item<'a>> {
        match ORIGINS.into_iter().filter(|key| table.has(key)).collect::<Vec<_>>()[..] {
            [key] => table.require(key),
            _ => Err(table
                .error(format!("it needs exactly one of `{}`", ORIGINS.join("`, `")))
                .hint("to chain two, make each a credential, and set `aws` in the second to the first")),
        }
    }

    /// Reads any origin but a profile. Also returns the settings that the credential starts from.
    pub(super) fn read(table: &Table, item: &Item) -> Result<(Self, Network)> {
        let origin = match item.key {
            "access_key_id" => Self::Keys {
                id: item.value()?,
                secret: table.require("secret_access_key")?.value()?,
                session_token: table.optional("session_token", Item::value)?,
            },
            "aws" => Self::Parent(item.parent()?),
            "sso" => Self::Sso(Assignment::read(table, item)?),
            "web_identity_token" => Self::WebIdentity(item.value()?),
            _ if item.one_of(&["container", "instance"])? == "container" => {
                Self::Ambient(Ambient::container(table.env()))
            }
            _ => Self::Ambient(Ambient::Instance),
        };
        let network = match &origin {
            Self::Parent(parent) => Network::inherited(parent, table.env())?,
            Self::Sso(assignment) => assignment.network_for_roles(table.env())?,
            _ => Network::default().with_variables(table.env())?,
        };
        Ok((origin, network))
    }

    /// Whether it sends no request of its own, so that there is nothing to store.
    pub(super) fn needs_no_request(&self) -> bool {
        matches!(self, Self::Keys { .. } | Self::Parent(_) | Self::Absent(_))
    }

    pub(super) fn values(&self) -> Vec<Value> {
        match self {
            Self::Keys { id, secret, session_token } => [id, secret]
                .into_iter()
                .chain(session_token)
                .map(|one| one.undecoded().clone())
                .collect(),
            Self::Parent(parent) => vec![Value::field(parent, Fields::TOKEN)],
            Self::Sso(assignment) => vec![Value::field(&assignment.login, Fields::TOKEN)],
            Self::WebIdentity(token) | Self::Ambient(Ambient::Container(Some(token))) => {
                vec![token.undecoded().clone()]
            }
            Self::Ambient(_) | Self::Absent(_) => Vec::new(),
        }
    }

    pub(super) fn keys(&self, cx: &mut Context, network: &Network) -> Result<Keys> {
        let keys = match self {
            Self::Keys { id, secret, session_token } => {
                let token = session_token.as_ref().map(|token| cx.token(token)).transpose()?;
                let (id, secret) = (cx.token(id)?, cx.token(secret)?);
                let maker = cx.maker_of(&secret);
                let mut keys = Keys::new(id, secret, token);
                keys.maker = maker;
                keys
            }
            Self::Parent(parent) => Keys::of(cx, parent)?,
            Self::Sso(assignment) => assignment.keys(cx, network)?,
            Self::Ambient(ambient) => ambient.keys(cx, network)?,
            Self::Absent(error) => return Err(error.clone()),
            Self::WebIdentity(_) => unreachable!("its token goes straight to STS"),
        };
        keys.conceal(cx);
        Ok(keys)
    }
}
