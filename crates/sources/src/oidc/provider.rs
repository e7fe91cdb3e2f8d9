//! Where a provider's endpoints are, and whether a token is its own.

use freshcred_core::config::{Item, Key, Shape, Table};
use freshcred_core::jwt::Claims;
use freshcred_core::{Error, Result};
use freshcred_net::http::{self, Address, Call, Http};
use serde_json::{Value, json};
use url::Url;

pub(super) const ENDPOINTS: &[Key] = &[
    Key::new("authorization", Shape::Text, "The login page."),
    Key::new("device_authorization", Shape::Text, "Where the device flow starts."),
    Key::new("token", Shape::Text, "The token endpoint. With it, there is no discovery."),
    Key::new("revocation", Shape::Text, "The revocation endpoint."),
];

/// Stands for the tenant in the issuer of Entra ID's multi-tenant endpoints.
const TENANT: &str = "{tenantid}";

/// What the config says of the provider.
pub(super) struct Issuer {
    pub(super) address: Address,
    /// Members of a discovery document, which win over the provider's own.
    endpoints: Vec<(String, Url)>,
}

/// A discovery document.
pub(super) struct Provider(Value);

impl Issuer {
    pub(super) fn read(table: &Table) -> Result<Self> {
        let mut endpoints = Vec::new();
        if let Some(given) = table.optional("endpoints", Item::table)? {
            given.allow(&[ENDPOINTS])?;
            for item in given.items() {
                let url = http::endpoint("it", item.str()?).map_err(|error| item.locate(error))?;
                endpoints.push((format!("{}_endpoint", item.key), url));
            }
        }
        Ok(Self { address: Address::read(&table.require("issuer")?)?, endpoints })
    }

    pub(super) fn discover(&self, http: &Http) -> Result<Provider> {
        let is_complete = self.endpoints.iter().any(|(name, _)| name == "token_endpoint");
        let mut document = if is_complete {
            json!({ "issuer": self.address.as_str() })
        } else {
            self.fetch(http)?
        };
        for (name, url) in &self.endpoints {
            document[name] = url.as_str().into();
        }
        Ok(Provider(document))
    }

    fn fetch(&self, http: &Http) -> Result<Value> {
        let reply =
            http.send(&Call::get(self.address.join("/.well-known/openid-configuration")))?;
        if reply.status == 404 {
            return Err(Error::other(format!("{} has no discovery document", self.address))
                .hint("check `issuer`, or set `endpoints`"));
        }
        if !reply.is_success() {
            return Err(http.foreign(&reply));
        }
        let stated = reply.require("/issuer")?;
        if !names(stated, self.address.as_str()) {
            return Err(Error::other(format!("{} calls itself {stated}", self.address))
                .hint("set `issuer` to that, if it is the provider that you mean"));
        }
        Ok(reply.json)
    }
}

impl Provider {
    pub(super) fn issuer(&self) -> &str {
        self.0["issuer"].as_str().unwrap_or_default()
    }

    pub(super) fn is_named(&self, issuer: &str) -> bool {
        names(self.issuer(), issuer)
    }

    pub(super) fn endpoint(&self, name: &str) -> Result<Url> {
        let text = self.0[format!("{name}_endpoint")].as_str().ok_or_else(|| {
            Error::other(format!("{} has no {name} endpoint", self.issuer()))
                .hint(format!("choose another `flow`, or set `endpoints.{name}`"))
        })?;
        http::endpoint(&format!("the provider's {name} endpoint"), text)
    }

    /// Whether one of its `…_supported` lists has `member`.
    pub(super) fn supports(&self, list: &str, member: &str) -> bool {
        let list = self.0[format!("{list}_supported")].as_array();
        list.is_some_and(|list| list.iter().any(|own| own == member))
    }

    /// The claims of an ID token that is meant for this client. TLS to the token endpoint stands
    /// in for its signature (OpenID Connect Core, 3.1.3.7).
    pub(super) fn verify(&self, token: &str, client: &str, nonce: Option<&str>) -> Result<Claims> {
        let wrong = |what: &str| {
            Error::refused(format!("the ID token from {} has the wrong {what}", self.issuer()))
                .hint("check `issuer` and `client_id`")
        };
        let claims = Claims::of(token).ok_or_else(|| wrong("form"))?;
        let expected = self.issuer().replace(TENANT, claims.text("tid").unwrap_or_default());
        // Google may leave the scheme out.
        let is_own = |issuer: &str| {
            names(&expected, issuer) || expected.strip_prefix("https://") == Some(issuer)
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
        checks.iter().find(|(_, holds)| !holds).map_or(Ok(claims), |(what, _)| Err(wrong(what)))
    }
}

/// Whether `stated` means `issuer`. Auth0's ends in a slash, which people leave out.
fn names(stated: &str, issuer: &str) -> bool {
    let [stated, issuer] = [stated, issuer].map(|text| text.trim_end_matches('/').split('/'));
    stated.clone().count() == issuer.clone().count()
        && stated.zip(issuer).all(|(own, given)| own == given || own == TENANT)
}
