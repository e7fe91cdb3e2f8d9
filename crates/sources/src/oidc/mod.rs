//! `source = "oidc"`: a token from an OpenID Connect or OAuth provider.

mod client;
mod code;
mod device;
mod provider;
mod session;
mod settings;

use std::time::Duration;

use freshcred_core::config::SourceKind;
use freshcred_core::engine::Context;
use freshcred_core::jwt::Claims;
use freshcred_core::{Error, Fields, Grant, Kind, Life, Result, Source, Storing, Value};
use freshcred_net::browser;
use freshcred_net::callback::{self, Redirect};
use freshcred_net::http::{self, Reply, Transport};
use freshcred_net::oauth::{TOKEN_EXCHANGE, Token};

pub(crate) use self::client::REVOKER;
use self::client::{Client, Form, Registration, overlaid};
use self::provider::{Issuer, Provider};
use crate::site::Site;

pub(crate) const KIND: SourceKind = SourceKind {
    name: "oidc",
    keys: &[settings::KEYS, callback::KEYS, http::KEYS],
    build: |table| Ok(Box::new(Oidc::read(table)?)),
};

/// Asked for by default, as far as the provider lists them.
const USUAL_SCOPES: [&str; 3] = ["email", "profile", "offline_access"];

pub(crate) struct Oidc {
    issuer: Issuer,
    registration: Registration,
    transport: Transport,
    flow: Flow,
    uses_id_token: bool,
    scopes: Option<Vec<String>>,
    parameters: Vec<(String, Value)>,
    token_parameters: Vec<(String, Value)>,
    cache_for: Option<Duration>,
}

enum Flow {
    /// The browser, or the device flow where none can open.
    Either(Redirect),
    Browser(Redirect),
    Device,
    ClientCredentials,
    Exchange {
        token: Value,
        token_type: String,
    },
}

impl Flow {
    fn needs_person(&self) -> bool {
        !matches!(self, Self::ClientCredentials | Self::Exchange { .. })
    }
}

impl Oidc {
    fn connect(&self, cx: &mut Context) -> Result<Client<'_>> {
        let http = self.transport.open(cx)?;
        Ok(Client {
            parameters: resolve(cx, &self.token_parameters)?,
            provider: self.issuer.discover(&http)?,
            address: &self.issuer.address,
            registration: &self.registration,
            http,
        })
    }

    fn log_in(&self, cx: &mut Context) -> Result<Grant> {
        let client = self.connect(cx)?;
        let (scope, parameters) = (self.scope(&client.provider), resolve(cx, &self.parameters)?);
        let prefers_device =
            || !browser::is_available() && client.provider.endpoint("device_authorization").is_ok();
        let finish = |cx: &mut Context, reply: &Reply, nonce: Option<&str>| {
            self.begin(cx, &client, reply, nonce)
        };
        let redirect = match &self.flow {
            Flow::Browser(redirect) => redirect,
            Flow::Either(redirect) if !prefers_device() => redirect,
            _ => {
                let reply = device::log_in(cx, &client, &scope, &parameters)?;
                return finish(cx, &reply, None);
            }
        };
        code::log_in(cx, &client, redirect, &scope, &parameters, finish)
    }

    /// A flow that is one request, with nobody to ask.
    fn request(&self, cx: &mut Context, form: &Form) -> Result<Grant> {
        let client = self.connect(cx)?;
        let (scope, parameters) = (self.scope(&client.provider), resolve(cx, &self.parameters)?);
        let form = [form, &[("scope", &scope)]].concat();
        let reply = client.accept(client.ask_token(cx, &overlaid(&form, &parameters))?)?;
        self.grant(cx, &client, &reply)
    }

    fn exchange(&self, cx: &mut Context, token: &Value, token_type: &str) -> Result<Grant> {
        let uri = |name: &str| match name.contains(':') {
            true => name.to_owned(),
            false => format!("urn:ietf:params:oauth:token-type:{name}"),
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
                scopes
                    .extend(USUAL_SCOPES.iter().filter(|scope| provider.supports("scopes", scope)));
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
            let is_exchanged = reply
                .find("/issued_token_type")
                .is_some_and(|issued| issued.ends_with(":id_token"));
            let token = reply.find(if is_exchanged { "/access_token" } else { "/id_token" });
            let token = token.ok_or_else(|| {
                Error::other(format!("{} gave no ID token", reply.origin))
                    .hint("set `use = \"access-token\"`, or allow the client the scope `openid`")
            })?;
            // `expires_in` is about the access token.
            return Ok(Token::jwt(reply, token)?.grant());
        }
        let mut token = Token::access(reply)?;
        if let Life::Kept(usual) = token.life {
            let stated = Token::jwt(reply, token.secret.expose()).map(|jwt| jwt.life);
            token.life = stated.unwrap_or(Life::Kept(self.cache_for.unwrap_or(usual)));
        }
        // Whoever accepts a JWT does not ask the provider, so revoking one would end nothing.
        let revocation = match Claims::of(token.secret.expose()) {
            Some(_) => None,
            None => client.revocation(cx, token.secret.expose(), "access_token"),
        };
        Ok(Grant { revocation, ..token.grant() })
    }

    pub(crate) fn site(&self) -> Site {
        Site::new(&self.issuer.address, "/.well-known/openid-configuration", &self.transport)
    }
}

impl Source for Oidc {
    fn obtain(&self, cx: &mut Context) -> Result<Grant> {
        match &self.flow {
            Flow::ClientCredentials => self.request(cx, &[("grant_type", "client_credentials")]),
            Flow::Exchange { token, token_type } => self.exchange(cx, token, token_type),
            _ if self.spends(&cx.kept()) && !cx.wants_new_login() => match self.refresh(cx) {
                Err(error) if error.kind == Kind::LoginNeeded && cx.has_person() => {
                    cx.ask_person(|cx| self.log_in(cx))
                }
                refreshed => refreshed,
            },
            _ => cx.ask_person(|cx| self.log_in(cx)),
        }
    }

    fn route(&self, cx: &mut Context) -> Result<Fields> {
        let route =
            self.transport.open(cx)?.details().with("address", self.issuer.address.as_str());
        self.registration.prove(cx, route)
    }

    fn storing(&self) -> Storing {
        if self.flow.needs_person() { Storing::Personal } else { Storing::Minted }
    }

    fn spends(&self, kept: &Fields) -> bool {
        kept.get(session::REFRESH_TOKEN).is_some()
    }
}

fn resolve(cx: &mut Context, parameters: &[(String, Value)]) -> Result<Fields> {
    parameters.iter().try_fold(Fields::default(), |fields, (name, value)| {
        Ok(fields.with(name, cx.token(value)?))
    })
}
