//! A person's login, and the one refresh token with which it serves every scope.

use std::sync::Arc;

use freshcred_core::config::Table;
use freshcred_core::engine::Context;
use freshcred_core::jwt::Claims;
use freshcred_core::shell;
use freshcred_core::{Definition, Error, Fields, Grant, Kind, Result, Secret, text};
use freshcred_net::callback::{Redirect, random_token};
use freshcred_net::http::Reply;
use freshcred_net::oauth::{Client, Refreshed, Token};
use serde::Deserialize;

use super::aadsts::{self, Class};
use super::entra::Entra;
use super::read_id;
use crate::oidc::unrevocable;

pub(super) const FLOWS: &[&str] = &["browser", "device"];

/// Entra ID takes any port with this URL.
const REDIRECT: &str = "http://localhost";

/// Added to each scope, for a refresh token and for an ID token that names the person.
const LOGIN_SCOPES: &str = "offline_access openid profile";

// What the session keeps.
const REFRESH_TOKEN: &str = "refresh_token";
const SUBJECT: &str = "subject";
const DISPLAY_NAME: &str = "display_name";

pub(super) struct Person {
    pub(super) entra: Entra,
    /// `None` for the device flow.
    redirect: Option<Redirect>,
}

/// No field is required, so that a new refresh token is never lost.
#[derive(Deserialize)]
struct Tokens {
    id_token: Option<Secret>,
    refresh_token: Option<Secret>,
}

pub(super) fn can_refresh(session: &Fields) -> bool {
    session.get(REFRESH_TOKEN).is_some()
}

impl Person {
    pub(super) fn read(table: &Table, entra: Entra) -> Result<Self> {
        let redirect = match table.require("flow")?.one_of(FLOWS)? {
            "browser" => Some(Redirect::read(table, REDIRECT)?),
            _ => None,
        };
        Ok(Self { entra, redirect })
    }

    /// The login's own token.
    pub(super) fn token(&self, cx: &mut Context, scope: &str) -> Result<Grant> {
        if can_refresh(&cx.session()?.state()) && !cx.wants_new_login() {
            match self.refresh(cx, scope) {
                Err(error) if error.kind == Kind::LoginNeeded && cx.has_person() => {}
                refreshed => return refreshed,
            }
        }
        cx.ask_person(|cx| self.log_in(cx, scope, None))
    }

    /// A token for a child of `login`, which is this person's credential.
    pub(super) fn token_for_child(
        &self,
        cx: &mut Context,
        login: &Arc<Definition>,
        scope: &str,
    ) -> Result<Grant> {
        let link = cx.credential(login)?.link;
        let link = link.ok_or_else(|| {
            Error::other(format!("the session of `{}` is not in the cache", login.name))
                .hint(format!("run `freshcred login {}`", shell::last_word(&login.name)))
        })?;
        // After this error the engine gets the login anew, and calls again.
        let ended = || Error {
            parent: Some(login.name.clone()),
            ..Error::new(Kind::Rejected, format!("the session of `{}` has ended", login.name))
                .hint(format!("run `freshcred login {}`", shell::last_word(&login.name)))
        };
        cx.with_session_of(&link, |cx| {
            let session = cx.session()?.state();
            if !can_refresh(&session) || link.subject.as_deref() != Some(session.expose(SUBJECT)) {
                return Err(ended());
            }
            match self.refresh(cx, scope) {
                Err(_) if !can_refresh(&cx.session()?.state()) => Err(ended()),
                // This scope needs more than the login had, such as a second factor.
                Err(error) if error.kind == Kind::LoginNeeded && cx.has_person() => {
                    cx.ask_person(|cx| self.log_in(cx, scope, Some(&session)))
                }
                refreshed => refreshed,
            }
        })
    }

    fn client(&self, cx: &mut Context, scope: &str) -> Result<Client> {
        self.entra.client(cx, &format!("{scope} {LOGIN_SCOPES}"))
    }

    /// Spends the refresh token, and stores the next.
    fn refresh(&self, cx: &mut Context, scope: &str) -> Result<Grant> {
        let (mut session, client) = (cx.session()?.state(), self.client(cx, scope)?);
        let refreshed = client.refresh(cx, session.expose(REFRESH_TOKEN));
        let reply = match refreshed.map_err(aadsts::explain)? {
            Refreshed::Tokens(reply) => reply,
            Refreshed::Ended(reason)
            | Refreshed::NeedsLogin(reason)
            | Refreshed::MayHaveEnded(reason) => {
                let error = Error::refused(text::printable(&reason));
                let class = aadsts::class(&error);
                if class == Some(Class::SessionEnded) {
                    cx.session()?.mark_dead();
                }
                return Err(aadsts::explain(match class {
                    Some(Class::Refusal | Class::Scope | Class::Transient) => error,
                    _ => Error::login_needed(cx.name(), error.message),
                }));
            }
        };
        let tokens: Tokens = reply.parse()?;
        let claims = tokens.id_token.and_then(|token| Claims::of(token.expose()));
        if claims.as_ref().and_then(subject).is_some_and(|new| new != session.expose(SUBJECT)) {
            cx.session()?.save(Fields::default());
            let cause = "the refresh gave a token for another user or tenant";
            return Err(Error::login_needed(cx.name(), cause));
        }
        if let Some(token) = tokens.refresh_token {
            cx.conceal(&token);
            session.set(REFRESH_TOKEN, token);
            cx.session()?.save(session.clone());
        }
        grant(&reply, &session)
    }

    /// Logs in. If the session `continued` is given, the same person must log in again.
    fn log_in(&self, cx: &mut Context, scope: &str, continued: Option<&Fields>) -> Result<Grant> {
        let client = self.client(cx, scope)?;
        let mut form = vec![("scope", client.parameters.expose("scope"))];
        let Some(redirect) = &self.redirect else {
            let endpoint = self.entra.endpoint(cx, "devicecode")?;
            let reply = client.log_in_by_device(cx, endpoint, &form).map_err(aadsts::explain)?;
            return self.begin(cx, &client, &reply, None, continued);
        };
        let (page, nonce) = (self.entra.endpoint(cx, "authorize")?, random_token());
        form.push(("nonce", &nonce));
        match continued {
            Some(session) => form.push(("login_hint", session.expose(DISPLAY_NAME))),
            // Otherwise the browser's own session decides who logs in.
            None if cx.wants_new_login() => form.push(("prompt", "select_account")),
            None => {}
        }
        let begin = |cx: &mut Context, reply: &Reply| {
            self.begin(cx, &client, reply, Some(&nonce), continued)
        };
        // The ID token's tenant is checked in place of the issuer, whose host may be an alias.
        client
            .log_in_by_browser(cx, page, redirect, &form, |_| true, begin)
            .map_err(aadsts::explain)
    }

    /// Checks the reply to a login, and only then stores its session.
    fn begin(
        &self,
        cx: &mut Context,
        client: &Client,
        reply: &Reply,
        nonce: Option<&str>,
        continued: Option<&Fields>,
    ) -> Result<Grant> {
        let tokens: Tokens = reply.parse()?;
        let refresh_token = tokens.refresh_token.ok_or_else(|| reply.missing(REFRESH_TOKEN))?;
        cx.conceal(&refresh_token);
        let claims = tokens.id_token.and_then(|token| Claims::of(token.expose()));
        let claims = claims.ok_or_else(|| reply.missing("id_token"))?;
        let subject = subject(&claims).ok_or_else(|| reply.missing("id_token/oid"))?;
        check_id_token(&claims, &read_id(cx, &self.entra.tenant)?, &client.registration.id, nonce)?;
        let name = claims.text("preferred_username").unwrap_or(&subject);
        if let Some(session) = continued
            && session.expose(SUBJECT) != subject
        {
            let cause = format!(
                "{name} logged in, but the session belongs to {}",
                session.expose(DISPLAY_NAME)
            );
            return Err(Error::login_needed(cx.name(), cause));
        }
        let session = Fields::default()
            .with(REFRESH_TOKEN, refresh_token)
            .with(DISPLAY_NAME, name)
            .with(SUBJECT, subject.as_str());
        let grant = grant(reply, &session)?;
        // Entra ID cannot revoke one refresh token, and the record makes `logout` say so.
        cx.session()?.save_revocable(&subject, session, Some(unrevocable()), None);
        Ok(grant)
    }
}

/// TLS to the token endpoint stands in for the signature (OpenID Connect Core, 3.1.3.7).
fn check_id_token(claims: &Claims, tenant: &str, client: &str, nonce: Option<&str>) -> Result<()> {
    let has = |name, own: &str| claims.text(name).is_some_and(|it| it.eq_ignore_ascii_case(own));
    // A token names its tenant by ID, so a domain or `organizations` cannot be compared.
    let is_id = tenant.len() == 36 && tenant.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    let wrong = if is_id && !has("tid", tenant) {
        "tenant"
    } else if !has("aud", client) {
        "audience"
    } else if nonce.is_some() && claims.text("nonce") != nonce {
        "nonce"
    } else {
        return Ok(());
    };
    Err(Error::refused(format!("the ID token has the wrong {wrong}"))
        .hint("check `authority`, `tenant` and `client_id`"))
}

/// The tenant, and the user in it.
fn subject(claims: &Claims) -> Option<String> {
    Some(format!("{} {}", claims.text("tid")?, claims.text("oid")?))
}

fn grant(reply: &Reply, session: &Fields) -> Result<Grant> {
    let text = |name| Some(session.expose(name).to_owned());
    let grant = Token::access(reply)?.grant();
    Ok(Grant { subject: text(SUBJECT), display_name: text(DISPLAY_NAME), ..grant })
}
