//! `source = "oidc"`: a token from an OpenID Connect or OAuth provider.

mod client;
mod login;
mod provider;
mod session;
mod settings;

use std::time::Duration;

use freshcred_core::engine::Context;
use freshcred_core::jwt::Claims;
use freshcred_core::{
    Declaration, Environment, Error, Fields, Grant, Kind, Life, Result, Route, Secret, Site,
    Source, SourceKind, Storing, Transport, Value,
};
use freshcred_net::callback::{self, Redirect};
use freshcred_net::http::{self, Http, Reply};
use freshcred_net::json::Seconds;
use freshcred_net::oauth::{Form, TOKEN_EXCHANGE, Token, overlaid};
use serde::Deserialize;

pub(crate) use self::client::unrevocable;
use self::client::{Client, ClientSettings};
use self::provider::{DISCOVERY, Issuer, Provider};

pub(crate) const KIND: &dyn SourceKind = &Declaration {
    name: "oidc",
    keys: &[settings::KEYS, callback::KEYS, http::KEYS],
    read: Oidc::read,
    renew: None,
    check: None,
    revokers: &[client::REVOKER],
};

/// Asked for by default, as far as the provider lists them.
const USUAL_SCOPES: [&str; 3] = ["email", "profile", "offline_access"];

struct Oidc {
    issuer: Issuer,
    client: ClientSettings,
    transport: Transport,
    flow: Flow,
    uses_id_token: bool,
    scopes: Option<Vec<String>>,
    parameters: Vec<(String, Value)>,
    token_parameters: Vec<(String, Value)>,
    cache_for: Option<Duration>,
}

enum Flow {
    /// The browser, or first the device flow where none can open.
    Either(Redirect),
    Browser(Redirect),
    Device,
    ClientCredentials,
    Exchange {
        token: Value,
        token_type: String,
    },
}

/// A token endpoint's reply. No field is required, so that a new refresh token is never lost.
#[derive(Deserialize)]
struct Tokens {
    access_token: Option<Secret>,
    id_token: Option<Secret>,
    refresh_token: Option<Secret>,
    issued_token_type: Option<String>,
    /// Keycloak's name for the life of the refresh token.
    refresh_expires_in: Option<Seconds>,
    /// The name that GitHub and Entra ID give it.
    refresh_token_expires_in: Option<Seconds>,
}

impl Flow {
    fn needs_person(&self) -> bool {
        !matches!(self, Self::ClientCredentials | Self::Exchange { .. })
    }
}

impl Oidc {
    fn connect(&self, cx: &mut Context) -> Result<Client<'_>> {
        let http = Http::open(cx, &self.transport)?;
        let parameters = resolve(cx, &self.token_parameters)?;
        let provider = self.issuer.discover(&http)?;
        Client::new(&self.client, http, &self.issuer.address, provider, parameters)
    }

    /// A flow that is one request, with nobody to ask.
    fn request(&self, cx: &mut Context, form: &Form) -> Result<Grant> {
        let client = self.connect(cx)?;
        let (scope, parameters) = (self.scope(&client.provider), resolve(cx, &self.parameters)?);
        let form = [form, &[("scope", &scope)]].concat();
        let reply = client.oauth.request_token(cx, &overlaid(&form, &parameters))?;
        self.grant(cx, &client, &reply)
    }

    fn exchange(&self, cx: &mut Context, token: &Value, token_type: &str) -> Result<Grant> {
        let uri = |name: &str| {
            if name.contains(':') {
                name.to_owned()
            } else {
                format!("urn:ietf:params:oauth:token-type:{name}")
            }
        };
        let wanted = if self.uses_id_token { uri("id_token") } else { String::new() };
        let token = cx.token(token)?;
        let form = [
            ("grant_type", TOKEN_EXCHANGE),
            ("subject_token", token.expose()),
            ("subject_token_type", &uri(token_type)),
            ("requested_token_type", &wanted),
        ];
        self.request(cx, &form)
    }

    fn scope(&self, provider: &Provider) -> String {
        let mut scopes: Vec<&str> = self.scopes.iter().flatten().map(String::as_str).collect();
        if self.flow.needs_person() {
            if self.scopes.is_none() {
                scopes.extend(USUAL_SCOPES.iter().filter(|scope| provider.has_scope(scope)));
            }
            if (self.uses_id_token || self.scopes.is_none()) && !scopes.contains(&"openid") {
                scopes.insert(0, "openid");
            }
        }
        scopes.join(" ")
    }

    /// The token to serve out of a successful reply.
    fn grant(&self, cx: &mut Context, client: &Client, reply: &Reply) -> Result<Grant> {
        if self.uses_id_token {
            // An exchange puts whatever it issues in `access_token`.
            let tokens: Tokens = reply.parse()?;
            let is_exchanged =
                tokens.issued_token_type.is_some_and(|uri| uri.ends_with(":id_token"));
            let token = if is_exchanged { tokens.access_token } else { tokens.id_token };
            let token = token.ok_or_else(|| {
                Error::other(format!("{} gave no ID token", reply.origin))
                    .hint("set `use = \"access-token\"`, or allow the client the scope `openid`")
            })?;
            // `expires_in` is about the access token.
            return Ok(Token::jwt(reply, token.expose())?.grant());
        }
        let mut token = Token::access(reply)?;
        let in_claims = Token::jwt(reply, token.secret.expose()).ok().map(|jwt| jwt.life);
        token.life = match (token.life, in_claims) {
            (Life::Until(end), Some(Life::Until(claimed))) => Life::Until(end.min(claimed)),
            (_, Some(claimed)) => claimed,
            (Life::CachedFor(usual), None) => Life::CachedFor(self.cache_for.unwrap_or(usual)),
            (stated, None) => stated,
        };
        // Whoever accepts a JWT does not ask the provider, so revoking one would end nothing.
        let revocation = match Claims::of(token.secret.expose()) {
            Some(_) => None,
            None => client.revocation(cx, token.secret.expose(), "access_token"),
        };
        Ok(Grant { revocation, ..token.grant() })
    }
}

impl Source for Oidc {
    fn obtain(&self, cx: &mut Context) -> Result<Grant> {
        match &self.flow {
            Flow::ClientCredentials => self.request(cx, &[("grant_type", "client_credentials")]),
            Flow::Exchange { token, token_type } => self.exchange(cx, token, token_type),
            _ if self.spends(&cx.session()?.state()) && !cx.wants_new_login() => {
                match self.refresh(cx) {
                    Err(error) if error.kind == Kind::LoginNeeded && cx.has_person() => {
                        cx.ask_person(|cx| self.log_in(cx))
                    }
                    refreshed => refreshed,
                }
            }
            _ => cx.ask_person(|cx| self.log_in(cx)),
        }
    }

    fn route(&self, cx: &mut Context) -> Result<Option<Route>> {
        let route = Http::open(cx, &self.transport)?.route(&self.issuer.address);
        self.client.add_to_route(cx, route).map(Some)
    }

    fn issuer(&self, _: &dyn Environment) -> Option<Site> {
        Some(self.issuer.address.site(DISCOVERY, &self.transport))
    }

    fn storing(&self) -> Storing {
        if self.flow.needs_person() { Storing::Personal } else { Storing::Minted }
    }

    fn spends(&self, session_state: &Fields) -> bool {
        session_state.get(session::REFRESH_TOKEN).is_some()
    }
}

fn resolve(cx: &mut Context, parameters: &[(String, Value)]) -> Result<Fields> {
    parameters.iter().try_fold(Fields::default(), |fields, (name, value)| {
        Ok(fields.with(name, cx.token(value)?))
    })
}
