//! The settings of `source = "azure"`.

use freshcred_core::Result;
use freshcred_core::config::{Item, Key, Shape, Table};
use freshcred_net::http::Address;

use super::application::Application;
use super::entra::Entra;
use super::managed::Managed;
use super::person::{FLOWS, Person};
use super::{Azure, Identity, Parent, scope};

const PUBLIC_AUTHORITY: &str = "https://login.microsoftonline.com";

/// The settings that each say how to log in. A credential has exactly one.
const WAYS: [&str; 7] = [
    "flow",
    "client_secret",
    "certificate",
    "assertion",
    "service_connection",
    "managed_identity",
    "azure",
];

pub(super) const KEYS: &[Key] = &[
    Key::new("tenant", Shape::Value, "The tenant's ID or domain."),
    Key::new("client_id", Shape::Value, "The ID of the application, or of a managed identity."),
    Key::new(
        "scope",
        Shape::Text,
        "What the token is for: arm (the default), aks, acr, database, devops, or a full scope.",
    ),
    Key::new("authority", Shape::Text, "The cloud's login server. Default: the public cloud's."),
    Key::new("flow", Shape::OneOf(FLOWS), "How a person logs in."),
    Key::new("client_secret", Shape::Value, "The application's secret."),
    Key::new("certificate", Shape::Value, "The application's certificate: a path or a value."),
    Key::new("private_key", Shape::Value, "The certificate's key, if it is not in the same file."),
    Key::new("assertion", Shape::Value, "A JWT of an issuer that the application trusts."),
    Key::new("service_connection", Shape::Value, "In Azure Pipelines: the connection's ID."),
    Key::new("managed_identity", Shape::Flag, "Use the identity of this machine or app."),
    Key::new("object_id", Shape::Value, "Picks a managed identity by its object ID."),
    Key::new("resource_id", Shape::Value, "Picks a managed identity by its resource ID."),
    Key::new("azure", Shape::Text, "An azure credential whose identity is used."),
];

impl Azure {
    pub(super) fn read(table: &Table) -> Result<Self> {
        let way = way_to_log_in(table)?;
        let (identity, authority);
        if way == "azure" {
            let parent = Parent::read(&table.require("azure")?)?;
            authority = parent.source().authority.clone();
            identity = Identity::SameAs(parent);
        } else {
            let given = table.optional("authority", Address::read)?;
            authority = given.map_or_else(|| Address::parse(PUBLIC_AUTHORITY), Ok)?;
            let entra = || Entra::read(table, &authority);
            identity = match way {
                "managed_identity" => Identity::Managed(Managed::read(table)?),
                "flow" => Identity::Person(Person::read(table, entra()?)?.into()),
                _ => Identity::Application(Application::read(table, entra()?, way)?.into()),
            };
        }
        let scope = table.optional("scope", Item::str)?.unwrap_or("arm");
        let scope = scope::expand(table, scope, &authority)?;
        Ok(Self { identity, authority, scope })
    }
}

fn way_to_log_in(table: &Table) -> Result<&'static str> {
    let mut given: Vec<_> = WAYS.into_iter().filter(|way| table.has(way)).collect();
    if !table.flag("managed_identity")? {
        given.retain(|way| *way != "managed_identity");
    }
    match given[..] {
        [way] => Ok(way),
        [] => Err(table
            .error("no setting says how to log in")
            .hint(format!("set one of `{}`", WAYS.join("`, `")))),
        [first, second, ..] => Err(table
            .error(format!("`{first}` and `{second}` are two ways to log in"))
            .hint("remove one; `first-of` tries several credentials in turn")),
    }
}
