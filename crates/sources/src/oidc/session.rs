//! A person's login, from its first token through each refresh.

use freshcred_core::engine::Context;
use freshcred_core::jwt::Claims;
use freshcred_core::{Error, Fields, Grant, Life, Result, Timestamp};
use freshcred_net::callback::random_token;
use freshcred_net::http::Reply;
use freshcred_net::oauth::Refreshed;

use super::client::{Client, unrevocable};
use super::{Oidc, Tokens};

pub(super) const REFRESH_TOKEN: &str = "refresh_token";

// What else is kept from one token to the next.
const SESSION: &str = "session";
const SUBJECT: &str = "subject";
const DISPLAY_NAME: &str = "display_name";
const LOGIN_BY: &str = "login_by";

impl Oidc {
    /// Takes the reply to a new login. Nothing of an earlier one is carried over.
    pub(super) fn begin(
        &self,
        cx: &mut Context,
        client: &Client,
        reply: &Reply,
        nonce: Option<&str>,
    ) -> Result<Grant> {
        let tokens: Tokens = reply.parse()?;
        let mut session = Fields::default().with(SESSION, random_token());
        if let Some(claims) = verified_claims(client, &tokens, nonce)? {
            let names = ["email", "preferred_username", "name", "sub"];
            let name = names.into_iter().find_map(|name| claims.text(name));
            session.set(DISPLAY_NAME, name.unwrap_or_default());
            session.set(SUBJECT, subject(&claims));
        }
        // This comes before saving, so that a failed login leaves the earlier session unchanged.
        let grant = self.grant(cx, client, reply)?;
        Ok(with_identity(grant, &save(cx, client, session, &tokens, reply.sent_at)?))
    }

    /// Fails with `LoginNeeded` only if the provider turns the session down.
    pub(super) fn refresh(&self, cx: &mut Context) -> Result<Grant> {
        let (session, client) = (cx.session()?.state(), self.connect(cx)?);
        let reply = match client.oauth.refresh(cx, session.expose(REFRESH_TOKEN))? {
            Refreshed::Tokens(reply) => reply,
            Refreshed::Ended(reason) => {
                cx.session()?.mark_dead();
                let cause = format!("the session has ended ({reason})");
                return Err(Error::login_needed(cx.name(), cause));
            }
            // The refresh token is kept, so that it is tried again before anybody is asked.
            Refreshed::MayHaveEnded(reason) => {
                let cause = format!("the session may have ended ({reason})");
                return Err(Error::login_needed(cx.name(), cause));
            }
            Refreshed::NeedsLogin(reason) => {
                return give_up(cx, &format!("the session cannot be refreshed ({reason})"));
            }
        };
        let tokens: Tokens = reply.parse()?;
        let session = save(cx, &client, session, &tokens, reply.sent_at)?;
        if tokens.access_token.is_none() && tokens.id_token.is_none() {
            return Err(reply.missing("access_token"));
        }

        let claims = verified_claims(&client, &tokens, None)?;
        let is_other =
            |claims| session.get(SUBJECT).is_some_and(|own| own.expose() != subject(claims));
        if claims.as_ref().is_some_and(is_other) {
            return give_up(cx, "the refresh gave a token for somebody else");
        }
        if self.uses_id_token && claims.is_none() {
            return give_up(cx, "the provider gives no ID token on a refresh");
        }
        let grant = self.grant(cx, &client, &reply)?;
        if matches!(grant.life, Life::Until(expiry) if expiry <= cx.now()) {
            return give_up(cx, "the refresh gave a token that has expired");
        }
        Ok(with_identity(grant, &session))
    }
}

/// The claims of the ID token, if there is one.
fn verified_claims(
    client: &Client,
    tokens: &Tokens,
    nonce: Option<&str>,
) -> Result<Option<Claims>> {
    let Some(token) = &tokens.id_token else { return Ok(None) };
    client.provider.verify(token.expose(), &client.oauth.registration.id, nonce).map(Some)
}

/// Stores the reply's refresh token. If it has none, the one in `session` stays good.
fn save(
    cx: &mut Context,
    client: &Client,
    mut session: Fields,
    tokens: &Tokens,
    sent_at: Timestamp,
) -> Result<Fields> {
    if let Some(token) = &tokens.refresh_token {
        cx.conceal(token);
        session.set(REFRESH_TOKEN, token.clone());
        session.remove(LOGIN_BY);
    }
    if let Some(life) = tokens.refresh_expires_in.or(tokens.refresh_token_expires_in) {
        session.set(LOGIN_BY, (sent_at + life.0).to_string());
    }
    let token = session.get(REFRESH_TOKEN);
    let revocation = token.map(|token| {
        client.revocation(cx, token.expose(), REFRESH_TOKEN).unwrap_or_else(unrevocable)
    });
    let (login, expires_at) = (session.expose(SESSION), login_by(&session));
    cx.session()?.save_revocable(login, session.clone(), revocation, expires_at);
    Ok(session)
}

/// Stops refreshing. The record stays, since the provider may still honour the refresh token.
fn give_up(cx: &mut Context, cause: &str) -> Result<Grant> {
    cx.session()?.save(Fields::default());
    Err(Error::login_needed(cx.name(), cause))
}

fn with_identity(grant: Grant, session: &Fields) -> Grant {
    let text = |name| session.get(name).map(|value| value.expose().to_owned());
    Grant {
        // With no ID token, any login may be somebody else's.
        subject: text(SUBJECT).or(text(SESSION)),
        display_name: text(DISPLAY_NAME),
        login_by: login_by(session),
        ..grant
    }
}

fn login_by(session: &Fields) -> Option<Timestamp> {
    Timestamp::parse(session.expose(LOGIN_BY))
}

fn subject(claims: &Claims) -> String {
    let [issuer, subject] = ["iss", "sub"].map(|name| claims.text(name).unwrap_or_default());
    format!("{} {subject}", issuer.trim_start_matches("https://"))
}
