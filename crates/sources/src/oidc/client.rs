//! The client's settings, and the records with which its tokens are revoked.

use freshcred_core::config::{Item, Table};
use freshcred_core::engine::Context;
use freshcred_core::{Fields, Result, Revocation};
use freshcred_net::http::{self, Address, Http};
use freshcred_net::oauth::{self, ClientAuth, Registration};

use super::provider::Provider;
use crate::Revoker;

pub(crate) const REVOKER: Revoker = Revoker { kind: "oauth-token", revoke };

pub(super) const AUTH_METHODS: &[&str] = &["basic", "post"];

// These count as part of a record's route, so that a revocation can fall back on the present ones.
const SECRET: &str = "http.client_secret_token";
const ASSERTION: &str = "http.client_assertion_token";

pub(super) struct ClientSettings {
    registration: Registration,
    /// `None` leaves the choice to the provider's discovery document.
    auth_method: Option<&'static str>,
}

/// An OAuth client of a provider that has been discovered.
pub(super) struct Client<'a> {
    pub(super) oauth: oauth::Client,
    pub(super) provider: Provider,
    address: &'a Address,
}

impl ClientSettings {
    pub(super) fn read(table: &Table) -> Result<Self> {
        let assertion = table.optional("client_assertion", Item::value)?;
        let (mut secret, mut auth_method) = (None, None);
        if assertion.is_none() && table.has("client_secret") {
            secret = table.optional("client_secret", Item::value)?;
            auth_method = table.optional("client_auth", |item| item.one_of(AUTH_METHODS))?;
        }
        let id = table.require("client_id")?.text()?;
        Ok(Self {
            registration: Registration { id, secret, assertion, posts_secret: false },
            auth_method,
        })
    }

    /// Adds the client's present secret or assertion to a route.
    pub(super) fn add_to_route(&self, cx: &mut Context, mut route: Fields) -> Result<Fields> {
        let ClientAuth { secret, assertion, .. } = self.registration.resolve(cx)?;
        for (name, value) in [(SECRET, secret), (ASSERTION, assertion)] {
            if let Some(value) = value {
                route.set(name, value);
            }
        }
        Ok(route)
    }
}

impl<'a> Client<'a> {
    /// `parameters` are added to every request for a token.
    pub(super) fn new(
        settings: &ClientSettings,
        http: Http,
        address: &'a Address,
        provider: Provider,
        parameters: Fields,
    ) -> Result<Self> {
        let posts_secret =
            settings.auth_method.map_or(provider.needs_posted_secret(), |method| method == "post");
        let registration = Registration { posts_secret, ..settings.registration.clone() };
        let token_endpoint = provider.endpoint("token")?;
        let oauth = oauth::Client { http, registration, token_endpoint, parameters, hint };
        Ok(Self { oauth, provider, address })
    }

    /// The record that revokes `token`. `None` if the provider cannot revoke.
    pub(super) fn revocation(
        &self,
        cx: &mut Context,
        token: &str,
        token_type: &str,
    ) -> Option<Revocation> {
        let oauth::Client { http, registration, .. } = &self.oauth;
        let mut details = http
            .details()
            .with("address", self.address.as_str())
            .with("client_id", registration.id.as_str())
            .with("client_auth", if registration.posts_secret { "post" } else { "basic" })
            .with("endpoint", self.provider.endpoint("revocation").ok()?.as_str())
            .with("token_type", token_type)
            .with(Fields::TOKEN, token);
        // An assertion is left out: it would have expired by the time that it is needed.
        if let Some(secret) = &registration.secret {
            details.set(SECRET, cx.token(secret).ok()?);
        }
        Some(Revocation { kind: REVOKER.kind.to_owned(), details, lingers: false })
    }
}

/// A record that revokes nothing, so that `logout` says that the session is still alive.
pub(super) fn unrevocable() -> Revocation {
    Revocation { kind: REVOKER.kind.to_owned(), details: Fields::default(), lingers: true }
}

fn hint(code: &str) -> &'static str {
    match code {
        "invalid_client" => "check `client_id`, its secret or assertion, and `client_auth`",
        "invalid_scope" => "check `scopes`",
        "invalid_target" => "check `audience` and `parameters`",
        _ => "check the credential's settings against the client's registration",
    }
}

fn revoke(http: Http, details: &Fields) -> Result<()> {
    if details.is_empty() {
        return Ok(());
    }
    let route = http.details();
    let client = ClientAuth {
        id: details.expose("client_id").to_owned(),
        secret: route.get(SECRET).or(details.get(SECRET)).cloned(),
        assertion: route.get(ASSERTION).cloned(),
        posts_secret: details.expose("client_auth") != "basic",
    };
    let url = http::endpoint("the revocation endpoint", details.expose("endpoint"))?;
    client.revoke(&http, url, details.expose(Fields::TOKEN), details.expose("token_type"), hint)
}
