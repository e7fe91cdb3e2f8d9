//! Requests to a provider as a registered client.

use freshcred_core::engine::Context;
use freshcred_core::{Error, Fields, Result, Secret, Value};
use url::{Url, form_urlencoded};

use super::failure::{Failure, accept};
use crate::http::{Call, Http, Reply};

const JWT_BEARER: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";

/// The errors with which providers refuse a refresh token without saying that it is dead.
const NEEDS_LOGIN: &[&str] = &[
    "access_denied",
    "consent_required",
    "expired_token",
    "interaction_required",
    "invalid_request",
    "invalid_scope",
    "invalid_token",
    "login_required",
    "unsupported_grant_type",
];

/// The parameters of a request, as names and values.
pub type Form<'a> = [(&'a str, &'a str)];

/// A client's ID, with its secret or its assertion. A public client has neither.
#[derive(Clone)]
pub struct Registration<V = Value> {
    pub id: String,
    pub secret: Option<V>,
    pub assertion: Option<V>,
    /// Send the secret in the body, and not by HTTP Basic.
    pub posts_secret: bool,
}

/// A [`Registration`] with its values read, which authenticates one request.
pub type ClientAuth = Registration<Secret>;

/// Obtains tokens from one token endpoint.
pub struct Client {
    pub http: Http,
    pub registration: Registration,
    pub token_endpoint: Url,
    /// Added to every request for a token, as by [`overlaid`].
    pub parameters: Fields,
    /// Gives the next step for an error code, in the terms of the source's own settings.
    pub hint: fn(&str) -> &'static str,
}

/// The provider's answer to a refresh token.
pub enum Refreshed {
    /// The successful reply.
    Tokens(Reply),
    /// The refresh token is dead, for this reason.
    Ended(String),
    /// The refresh token may be alive, but only a new login gives tokens, for this reason.
    NeedsLogin(String),
}

impl Registration {
    /// Reads the secret or the assertion. Call it for each request: an assertion may work only once.
    pub fn resolve(&self, cx: &mut Context) -> Result<ClientAuth> {
        Ok(ClientAuth {
            id: self.id.clone(),
            secret: self.secret.as_ref().map(|secret| cx.token(secret)).transpose()?,
            assertion: self.assertion.as_ref().map(|jwt| cx.single_use(jwt)).transpose()?,
            posts_secret: self.posts_secret,
        })
    }
}

impl Client {
    /// Requests a token with the grant in `form`, such as `client_credentials`.
    pub fn request_token(&self, cx: &mut Context, form: &Form) -> Result<Reply> {
        self.accept(self.send(cx, form)?)
    }

    /// Uses a refresh token. An error is an outage or a fault in the client's settings, after
    /// which the refresh token is still good.
    pub fn refresh(&self, cx: &mut Context, token: &str) -> Result<Refreshed> {
        cx.conceal(&token.into());
        cx.session()?.ensure_storable()?;
        let reply = self.send(cx, &[("grant_type", "refresh_token"), ("refresh_token", token)])?;
        Ok(match Failure::refusal(&reply) {
            // The second is GitHub's.
            Some(failure) if matches!(&*failure.code, "invalid_grant" | "bad_refresh_token") => {
                Refreshed::Ended(failure.describe())
            }
            Some(failure) if NEEDS_LOGIN.contains(&&*failure.code) => {
                Refreshed::NeedsLogin(failure.describe())
            }
            _ => Refreshed::Tokens(self.accept(reply)?),
        })
    }

    pub(super) fn send(&self, cx: &mut Context, form: &Form) -> Result<Reply> {
        let form = overlaid(form, &self.parameters);
        self.registration.resolve(cx)?.post(&self.http, self.token_endpoint.clone(), &form)
    }

    pub(super) fn accept(&self, reply: Reply) -> Result<Reply> {
        accept(&self.http, reply, self.hint)
    }
}

impl ClientAuth {
    /// Revokes a token (RFC 7009), and succeeds if it is dead already. `hint` is as for [`accept`].
    pub fn revoke(
        &self,
        http: &Http,
        endpoint: Url,
        token: &str,
        token_type: &str,
        hint: fn(&str) -> &'static str,
    ) -> Result<()> {
        let reply =
            self.post(http, endpoint, &[("token", token), ("token_type_hint", token_type)])?;
        match Failure::refusal(&reply).map(|failure| failure.code).as_deref() {
            // Google's answer for a dead token.
            Some("invalid_token") => Ok(()),
            Some("unsupported_token_type") => {
                Err(Error::refused(format!("{} cannot revoke this kind of token", reply.origin))
                    .hint("wait for it to expire"))
            }
            _ if reply.is_success() && reply.text.expose().trim_start().starts_with('<') => {
                Err(reply.not_an_answer())
            }
            _ => accept(http, reply, hint).map(drop),
        }
    }

    /// Posts a form, and authenticates in exactly one way: providers refuse two.
    pub(super) fn post(&self, http: &Http, url: Url, form: &Form) -> Result<Reply> {
        let mut form = form.to_vec();
        if let Some(assertion) = self.assertion.as_ref().map(Secret::expose) {
            form.extend([("client_assertion_type", JWT_BEARER), ("client_assertion", assertion)]);
        }
        let call = match self.secret.as_ref().map(Secret::expose) {
            // RFC 6749, 2.3.1.
            Some(secret) if !self.posts_secret => {
                let encode = |text: &str| {
                    String::from_iter(form_urlencoded::byte_serialize(text.as_bytes()))
                };
                Call::form(url, &form).basic(&encode(&self.id), &encode(secret).into())
            }
            secret => {
                form.retain(|(name, _)| *name != "client_id");
                form.extend([("client_id", &*self.id), ("client_secret", secret.unwrap_or(""))]);
                Call::form(url, &form)
            }
        };
        let mut reply = http.send(&call)?;
        // Some providers answer with a form, under any content type.
        if reply.json.is_null() {
            let fields = form_urlencoded::parse(reply.text.expose().trim().as_bytes());
            reply.json = fields.into_owned().collect();
        }
        Ok(reply)
    }
}

/// Returns `form` with the parameters of `extra` added or replaced. An empty value removes one.
pub fn overlaid<'a>(form: &Form<'a>, extra: &'a Fields) -> Vec<(&'a str, &'a str)> {
    let own = form.iter().copied().filter(|(name, _)| extra.get(name).is_none());
    let all = own.chain(extra.iter().map(|(name, value)| (name, value.expose())));
    all.filter(|(_, value)| !value.is_empty()).collect()
}
