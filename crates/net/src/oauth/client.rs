//! Requests to a provider as a registered client.

use std::cell::Cell;

use freshcred_core::engine::Context;
use freshcred_core::{Error, Fields, Result, Secret, Value};
use url::{Url, form_urlencoded};

use super::failure::{Failure, accept, ask, has_token, is_client_refused};
use crate::http::{Call, Failure as _, Http, Reply, Verdict};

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
    /// The config does not say how to send the secret, so after a refusal the other way is tried.
    pub tries_both_ways: bool,
    /// The token endpoint refused the secret as `registration` sends it, and took it the other way.
    pub has_switched: Cell<bool>,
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
    /// The provider gives this error both for a session that has ended and for a fault of its own.
    MayHaveEnded(String),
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
        accept(self.send(cx, form)?, self.hint)
    }

    /// Uses a refresh token. An error is an outage or a fault in the client's settings, after
    /// which the refresh token is still good.
    pub fn refresh(&self, cx: &mut Context, token: &str) -> Result<Refreshed> {
        cx.conceal(&token.into());
        cx.session()?.ensure_storable()?;
        Ok(match self.send(cx, &[("grant_type", "refresh_token"), ("refresh_token", token)])? {
            Verdict::No(failure, Error { status: Some(500), .. }) => {
                Refreshed::MayHaveEnded(failure.message())
            }
            // Either the client may not refresh, and then a login works, or its secret is wrong.
            Verdict::No(failure, _) if failure.code == "unauthorized_client" => {
                Refreshed::MayHaveEnded(failure.message())
            }
            // The second is GitHub's.
            Verdict::No(failure, _)
                if matches!(&*failure.code, "invalid_grant" | "bad_refresh_token") =>
            {
                Refreshed::Ended(failure.message())
            }
            Verdict::No(failure, _) if NEEDS_LOGIN.contains(&&*failure.code) => {
                Refreshed::NeedsLogin(failure.message())
            }
            verdict => Refreshed::Tokens(accept(verdict, self.hint)?),
        })
    }

    /// Whether the secret goes to the token endpoint in the body, and not by HTTP Basic.
    pub fn posts_secret(&self) -> bool {
        self.registration.posts_secret != self.has_switched.get()
    }

    pub(super) fn send(&self, cx: &mut Context, form: &Form) -> Result<Verdict<Failure>> {
        let (form, mut posts) = (overlaid(form, &self.parameters), self.posts_secret());
        let verdict = self.authenticated(cx, &self.token_endpoint, &form, &mut posts, has_token);
        self.has_switched.set(posts != self.registration.posts_secret);
        verdict
    }

    /// Posts a form as this client. `posts_secret` is the way to try first, and is changed if only
    /// the other one works.
    pub(super) fn authenticated(
        &self,
        cx: &mut Context,
        url: &Url,
        form: &Form,
        posts_secret: &mut bool,
        is_answer: fn(&Reply) -> bool,
    ) -> Result<Verdict<Failure>> {
        let auth = self.registration.resolve(cx)?;
        let attempt = |posts_secret| {
            let call = ClientAuth { posts_secret, ..auth.clone() }.post(url.clone(), form);
            ask(&self.http, &call, is_answer)
        };
        let first = attempt(*posts_secret);
        if self.tries_both_ways && auth.secret.is_some() && is_client_refused(&first) {
            let second = attempt(!*posts_secret);
            if !is_client_refused(&second) {
                *posts_secret = !*posts_secret;
                return second;
            }
        }
        first
    }
}

impl ClientAuth {
    /// Revokes a token (RFC 7009), and succeeds if it is dead already. `hint` gives the next step
    /// for an error code. The body of a success must be blank, so that a gateway's reply is not
    /// taken for one. With `is_confirmed_later`, the caller checks who is answering, and any body
    /// but HTML is accepted.
    pub fn revoke(
        &self,
        http: &Http,
        endpoint: Url,
        token: &str,
        token_type: &str,
        is_confirmed_later: bool,
        hint: fn(&str) -> &'static str,
    ) -> Result<()> {
        let call = self.post(endpoint, &[("token", token), ("token_type_hint", token_type)]);
        let is_answer = |reply: &Reply| {
            let is_page = reply.text.expose().trim_start().starts_with('<');
            // Google and GitLab send an empty object.
            reply.is_blank() || (is_confirmed_later && !is_page)
        };
        match ask(http, &call, is_answer)? {
            // Google's answer for a dead token.
            Verdict::No(failure, _) if failure.code == "invalid_token" => Ok(()),
            Verdict::No(failure, error) if failure.code == "unsupported_token_type" => Err(error
                .context("the provider cannot revoke this kind of token")
                .hint("wait for it to expire")),
            verdict => accept(verdict, hint).map(drop),
        }
    }

    /// A request that posts a form, and authenticates in exactly one way: providers refuse two.
    pub(super) fn post(&self, url: Url, form: &Form) -> Call {
        let mut form = form.to_vec();
        if let Some(assertion) = self.assertion.as_ref().map(Secret::expose) {
            form.extend([("client_assertion_type", JWT_BEARER), ("client_assertion", assertion)]);
        }
        match self.secret.as_ref().map(Secret::expose) {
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
        }
    }
}

/// Returns `form` with the parameters of `extra` added or replaced. An empty value removes one.
pub fn overlaid<'a>(form: &Form<'a>, extra: &'a Fields) -> Vec<(&'a str, &'a str)> {
    let own = form.iter().copied().filter(|(name, _)| extra.get(name).is_none());
    let all = own.chain(extra.iter().map(|(name, value)| (name, value.expose())));
    all.filter(|(_, value)| !value.is_empty()).collect()
}
