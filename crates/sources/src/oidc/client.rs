//! The client's settings, and the records with which its tokens are revoked.

use freshcred_core::config::{Item, Table};
use freshcred_core::engine::Context;
use freshcred_core::{Details, Fields, Result, Revocation, Revoker, Route, Secret};
use freshcred_net::http::{self, Address, Http};
use freshcred_net::oauth::{self, ClientAuth, Registration};

use super::provider::{Provider, discovery_document};

pub(super) const REVOKER: Revoker = Revoker { kind: "oauth-token", revoke };

pub(super) const AUTH_METHODS: &[&str] = &["basic", "post"];

// These are stored in a record's route, so that a failed revocation is retried with current values.
const SECRET: &str = "client_secret_token";
const ASSERTION: &str = "client_assertion_token";

/// In a record: the provider has a discovery document.
const DISCOVERED: &str = "discovered";

pub(super) struct ClientSettings {
    registration: Registration,
    /// With `None`, the provider's discovery document decides which is tried first.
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
    pub(super) fn add_to_route(&self, cx: &mut Context, route: Route) -> Result<Route> {
        let ClientAuth { secret, assertion, .. } = self.registration.resolve(cx)?;
        let settings = route.settings.with_secret(SECRET, secret).with_secret(ASSERTION, assertion);
        Ok(Route { settings, ..route })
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
        let oauth = oauth::Client {
            http,
            registration,
            tries_both_ways: settings.auth_method.is_none(),
            has_switched: false.into(),
            token_endpoint,
            parameters,
            hint,
        };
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
        let details = Details::default()
            .with_public("client_id", &*registration.id)
            .with_public("client_auth", if self.oauth.posts_secret() { "post" } else { "basic" })
            .with_public("endpoint", self.provider.endpoint("revocation").ok()?.as_str())
            .with_public("token_type", token_type)
            .with_public(DISCOVERED, self.provider.is_discovered.then_some("true"))
            .with_secret(Fields::TOKEN, Secret::from(token));
        let mut route = http.route(self.address);
        // An assertion is left out: it would have expired by the time that it is needed.
        if let Some(secret) = &registration.secret {
            route.settings.secrets.set(SECRET, cx.token(secret).ok()?);
        }
        Some(REVOKER.revocation(route, details))
    }
}

/// A record that revokes nothing, so that `logout` says that the session is still alive.
pub(crate) fn unrevocable() -> Revocation {
    Revocation { lingers: true, ..REVOKER.revocation(Route::default(), Details::default()) }
}

fn hint(code: &str) -> &'static str {
    match code {
        "invalid_client" => "check `client_id`, its secret or assertion, and `client_auth`",
        "invalid_scope" => "check `scopes`",
        "invalid_target" => "check `audience` and `parameters`",
        _ => "check the credential's settings against the client's registration",
    }
}

fn revoke(cx: &mut Context, Revocation { route, details, .. }: &Revocation) -> Result<()> {
    let Some(token) = details.secrets.get(Fields::TOKEN) else { return Ok(()) };
    let client = ClientAuth {
        id: details.public("client_id")?.to_owned(),
        secret: route.settings.secrets.get(SECRET).cloned(),
        assertion: route.settings.secrets.get(ASSERTION).cloned(),
        posts_secret: details.public("client_auth")? != "basic",
    };
    let url = http::endpoint("the revocation endpoint", details.public("endpoint")?)?;
    let (http, issuer) = Http::restore(cx, route)?;
    let has_discovery = details.public.contains_key(DISCOVERED);
    client.revoke(
        &http,
        url,
        token.expose(),
        details.public("token_type")?,
        has_discovery,
        hint,
    )?;
    // A success has no fields, so a gateway could have sent it. This shows who is answering.
    if has_discovery {
        discovery_document(&http, &issuer)?;
    }
    Ok(())
}
