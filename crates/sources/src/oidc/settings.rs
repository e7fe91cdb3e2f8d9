//! The settings of `source = "oidc"`.

use freshcred_core::config::{Item, Key, Shape, Table};
use freshcred_core::{Result, Value};
use freshcred_net::callback::Redirect;
use freshcred_net::http;

use super::client::{AUTH_METHODS, ClientSettings};
use super::provider::Issuer;
use super::{Flow, Oidc};

const FLOWS: &[&str] = &["browser", "device", "client-credentials", "token-exchange"];
const USES: &[&str] = &["id-token", "access-token"];
const REDIRECT: &str = "http://127.0.0.1/callback";

/// Parameters that users may not set: a login's checks depend on them, or they have their own setting.
const RESERVED: &[&str] = &[
    "client_id",
    "client_secret",
    "code_challenge",
    "code_challenge_method",
    "grant_type",
    "nonce",
    "redirect_uri",
    "response_mode",
    "response_type",
    "state",
];

pub(super) const KEYS: &[Key] = &[
    Key::required("issuer", Shape::Text, "The provider's issuer URL."),
    Key::new(
        "endpoints",
        Shape::Table(&[super::provider::ENDPOINTS]),
        "URLs to use in place of the discovered ones.",
    ),
    Key::required("client_id", Shape::Text, "The client's ID."),
    Key::new("client_secret", Shape::Value, "The client's secret."),
    Key::new("client_auth", Shape::OneOf(AUTH_METHODS), "How to send the secret."),
    Key::new("client_assertion", Shape::Value, "A JWT to send in place of a secret."),
    Key::new(
        "flow",
        Shape::OneOf(FLOWS),
        "How to get the token. Default: browser, or device if no browser can open and no redirect is set.",
    ),
    Key::new("use", Shape::OneOf(USES), "The token to serve. Default for a person: id-token."),
    Key::new("scopes", Shape::Texts, "The scopes to ask for."),
    Key::new("audience", Shape::Text, "The audience to ask for."),
    Key::new("parameters", Shape::Values, "More parameters for the request that starts the flow."),
    Key::new("token_parameters", Shape::Values, "More parameters for each token request."),
    Key::new("subject_token", Shape::Value, "For token-exchange: the token to exchange."),
    Key::new(
        "subject_token_type",
        Shape::Text,
        "The type of subject_token: jwt (the default), id_token, access_token or a URI.",
    ),
    Key::new(
        "cache_for",
        Shape::Duration,
        "How long to use a token that states no expiry. Default: 5m.",
    ),
];

impl Oidc {
    pub(super) fn read(table: &Table) -> Result<Self> {
        let flow = match table.optional("flow", |item| item.one_of(FLOWS))? {
            None if table.has("redirect_url") || table.has("redirect_port") => {
                Flow::Browser(Redirect::read(table, REDIRECT)?)
            }
            None => Flow::Either(Redirect::read(table, REDIRECT)?),
            Some("browser") => Flow::Browser(Redirect::read(table, REDIRECT)?),
            Some("device") => Flow::Device,
            Some("client-credentials") => Flow::ClientCredentials,
            Some(_) => Flow::Exchange {
                token: table.require("subject_token")?.value()?,
                token_type: table
                    .optional("subject_token_type", Item::str)?
                    .unwrap_or("jwt")
                    .into(),
            },
        };
        let served = table.optional("use", |item| item.one_of(USES))?;
        let mut parameters = read_parameters(table, "parameters")?;
        if let Some(audience) = table.optional("audience", Item::str)? {
            parameters.push(("audience".to_owned(), Value::Text(audience.into())));
        }
        Ok(Self {
            issuer: Issuer::read(table)?,
            client: ClientSettings::read(table)?,
            transport: http::transport::read(table)?,
            uses_id_token: served.map_or(flow.needs_person(), |served| served == "id-token"),
            flow,
            scopes: table.optional("scopes", Item::texts)?,
            parameters,
            token_parameters: read_parameters(table, "token_parameters")?,
            cache_for: table.optional("cache_for", Item::ttl)?,
        })
    }
}

fn read_parameters(table: &Table, key: &str) -> Result<Vec<(String, Value)>> {
    let read = |item: Item| {
        if RESERVED.contains(&item.key) {
            let error = item.error(format!("the parameter `{}` is set by freshcred", item.key));
            return Err(error.hint("remove it"));
        }
        Ok((item.key.to_owned(), item.value()?))
    };
    table.optional(key, Item::table)?.iter().flat_map(Table::items).map(read).collect()
}
