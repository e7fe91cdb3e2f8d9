//! Where a provider's endpoints are, and whether a token is its own.

use std::collections::BTreeMap;
use std::convert::Infallible;

use freshcred_core::config::{Item, Key, Shape, Table};
use freshcred_core::jwt::Claims;
use freshcred_core::{Error, Result};
use freshcred_net::http::{self, Address, Call, Http, Reply};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use url::Url;

pub(super) const ENDPOINTS: &[Key] = &[
    Key::new("authorization", Shape::Text, "The login page."),
    Key::new("device_authorization", Shape::Text, "Where the device flow starts."),
    Key::new("token", Shape::Text, "The token endpoint. With it, there is no discovery."),
    Key::new("revocation", Shape::Text, "The revocation endpoint."),
];

pub(super) const DISCOVERY: &str = "/.well-known/openid-configuration";

/// Stands for the tenant in the issuer of Entra ID's multi-tenant endpoints.
const TENANT: &str = "{tenantid}";

/// The domains of Entra ID's login pages.
const MICROSOFT: [&str; 4] =
    [".microsoftonline.com", ".microsoftonline.us", ".b2clogin.com", ".ciamlogin.com"];

/// What the config says of the provider.
pub(super) struct Issuer {
    pub(super) address: Address,
    /// By their names in [`ENDPOINTS`]. They win over the discovered ones.
    endpoints: BTreeMap<String, String>,
}

/// A discovery document.
#[derive(Default, Deserialize)]
pub(super) struct Provider {
    issuer: String,
    /// False if the config names the endpoints in place of a document.
    #[serde(skip)]
    pub(super) is_discovered: bool,
    /// By their names in [`ENDPOINTS`].
    #[serde(skip)]
    endpoints: BTreeMap<String, String>,
    /// Stated by Entra ID.
    cloud_instance_name: Option<IgnoredAny>,
    /// Stated by AD FS, and by Entra ID's first version.
    microsoft_multi_refresh_token: Option<IgnoredAny>,
    #[serde(default)]
    scopes_supported: Vec<String>,
    #[serde(default)]
    token_endpoint_auth_methods_supported: Vec<String>,
}

impl Issuer {
    pub(super) fn read(table: &Table) -> Result<Self> {
        let mut endpoints = BTreeMap::new();
        if let Some(given) = table.optional("endpoints", Item::table)? {
            given.allow(&[ENDPOINTS])?;
            for item in given.items() {
                item.note_address();
                let url = http::endpoint("it", item.str()?).map_err(|error| item.locate(error))?;
                endpoints.insert(item.key.to_owned(), url.into());
            }
        }
        Ok(Self { address: Address::read(&table.require("issuer")?)?, endpoints })
    }

    pub(super) fn discover(&self, http: &Http) -> Result<Provider> {
        let mut provider = if self.endpoints.contains_key("token") {
            Provider { issuer: self.address.to_string(), ..Provider::default() }
        } else {
            self.fetch(http)?
        };
        provider.endpoints.extend(self.endpoints.clone());
        Ok(provider)
    }

    fn fetch(&self, http: &Http) -> Result<Provider> {
        let reply = discovery_document(http, &self.address)?;
        let mut provider = Provider { is_discovered: true, ..reply.parse()? };
        if !provider.is_named(self.address.as_str()) {
            return Err(Error::other(format!(
                "the discovery document of {} names another issuer, {}",
                self.address, provider.issuer
            ))
            .hint("set `issuer` to that, if it is the provider that you mean"));
        }
        for (member, url) in reply.parse::<BTreeMap<String, String>>()? {
            if let Some(name) = member.strip_suffix("_endpoint") {
                provider.endpoints.insert(name.to_owned(), url);
            }
        }
        Ok(provider)
    }
}

impl Provider {
    pub(super) fn is_named(&self, issuer: &str) -> bool {
        is_same_issuer(&self.issuer, issuer)
    }

    pub(super) fn endpoint(&self, name: &str) -> Result<Url> {
        let text = self.endpoints.get(name).ok_or_else(|| {
            Error::other(format!("{} has no {name} endpoint", self.issuer))
                .hint(format!("choose another `flow`, or set `endpoints.{name}`"))
        })?;
        http::endpoint(&format!("the provider's {name} endpoint"), text)
    }

    /// Whether `offline_access` needs `prompt=consent`, as the standard has it. Microsoft's providers
    /// do not, and with that prompt they refuse every user who may not give consent.
    pub(super) fn wants_consent_prompt(&self) -> bool {
        let page = self.endpoint("authorization").ok();
        let host = page.as_ref().and_then(Url::host_str).unwrap_or_default();
        self.cloud_instance_name.is_none()
            && self.microsoft_multi_refresh_token.is_none()
            && !MICROSOFT.iter().any(|domain| host.ends_with(domain))
    }

    pub(super) fn has_scope(&self, scope: &str) -> bool {
        self.scopes_supported.iter().any(|own| own == scope)
    }

    /// True if it takes a client's secret in the body, and not by HTTP Basic.
    pub(super) fn needs_posted_secret(&self) -> bool {
        let offers =
            |method| self.token_endpoint_auth_methods_supported.iter().any(|own| own == method);
        offers("client_secret_post") && !offers("client_secret_basic")
    }

    /// The claims of an ID token that is meant for this client. TLS to the token endpoint stands
    /// in for its signature (OpenID Connect Core, 3.1.3.7).
    pub(super) fn verify(&self, token: &str, client: &str, nonce: Option<&str>) -> Result<Claims> {
        let wrong = |what: &str| {
            Error::refused(format!("the ID token from {} has the wrong {what}", self.issuer))
                .hint("check `issuer` and `client_id`")
        };
        let claims = Claims::of(token).ok_or_else(|| wrong("form"))?;
        let expected = self.issuer.replace(TENANT, claims.text("tid").unwrap_or_default());
        // Google may leave the scheme out.
        let is_own = |issuer: &str| {
            is_same_issuer(&expected, issuer) || expected.strip_prefix("https://") == Some(issuer)
        };
        let is_for_client = match claims.0.get("aud") {
            Some(Value::Array(audiences)) => audiences.iter().any(|audience| audience == client),
            audience => audience.is_some_and(|audience| audience == client),
        };
        let checks = [
            ("issuer", claims.text("iss").is_some_and(is_own)),
            ("audience", is_for_client),
            ("nonce", nonce.is_none() || claims.text("nonce") == nonce),
            ("subject", claims.text("sub").is_some()),
        ];
        match checks.iter().find(|(_, holds)| !holds) {
            Some((what, _)) => Err(wrong(what)),
            None => Ok(claims),
        }
    }
}

pub(super) fn discovery_document(http: &Http, issuer: &Address) -> Result<Reply> {
    let call = Call::get(issuer.join(DISCOVERY));
    match http.ask::<Infallible>(&call, |reply| reply.has_any(&["issuer"])) {
        Err(error) if error.foreign_status == Some(404) => Err(error
            .context(format!("{issuer} has no discovery document"))
            .hint("check `issuer` and `headers`, or set `endpoints`")),
        verdict => verdict?.into_reply(),
    }
}

/// Whether `stated` means `issuer`. Both are put in one spelling first: Auth0's ends in a slash,
/// and PingOne's has the default port.
fn is_same_issuer(stated: &str, issuer: &str) -> bool {
    let [stated, issuer] = [stated, issuer].map(|text| match Address::parse(text) {
        Ok(address) => address.as_str().replace("%7Btenantid%7D", TENANT),
        Err(_) => text.trim_end_matches('/').to_owned(),
    });
    let [stated, issuer] = [&stated, &issuer].map(|text| text.split('/'));
    stated.clone().count() == issuer.clone().count()
        && stated.zip(issuer).all(|(own, given)| own == given || own == TENANT)
}
