//! A person's login, from its first token through each refresh.

use freshcred_core::engine::Context;
use freshcred_core::jwt::Claims;
use freshcred_core::{Error, Fields, Grant, Life, Result, Timestamp};
use freshcred_net::callback::unguessable;
use freshcred_net::http::Reply;
use freshcred_net::oauth;

use super::Oidc;
use super::client::{Client, not_an_answer, refusal, unrevocable};

pub(super) const REFRESH_TOKEN: &str = "refresh_token";

// What else is kept from one token to the next.
const SESSION: &str = "session";
const SUBJECT: &str = "subject";
const DISPLAY_NAME: &str = "display_name";
const LOGIN_BY: &str = "login_by";

/// Other ways in which providers turn a session down, without saying that it is dead.
const MENDED_BY_LOGIN: &[&str] = &[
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

impl Oidc {
    /// Takes the reply to a new login. Nothing of an earlier one is carried over.
    pub(super) fn begin(
        &self,
        cx: &mut Context,
        client: &Client,
        reply: &Reply,
        nonce: Option<&str>,
    ) -> Result<Grant> {
        let mut session = Fields::default().with(SESSION, unguessable());
        if let Some(claims) = self.claims(client, reply, nonce)? {
            let names = ["email", "preferred_username", "name", "sub"];
            let name = names.into_iter().find_map(|name| claims.text(name));
            session.set(DISPLAY_NAME, name.unwrap_or_default());
            session.set(SUBJECT, subject(&claims));
        }
        // Before it is kept: a failed login must leave the earlier person's session as it is.
        let grant = self.grant(cx, client, reply)?;
        Ok(described(grant, &keep(cx, client, session, reply)))
    }

    /// Fails with `LoginNeeded` only if the session can give no more tokens.
    pub(super) fn refresh(&self, cx: &mut Context) -> Result<Grant> {
        let (session, client) = (cx.kept(), self.connect(cx)?);
        let token = session.expose(REFRESH_TOKEN);
        cx.conceal(&token.into());
        cx.ensure_storable()?;
        let reply =
            client.ask_token(cx, &[("grant_type", REFRESH_TOKEN), (REFRESH_TOKEN, token)])?;
        match refusal(&reply) {
            // The second is GitHub's.
            Some("invalid_grant" | "bad_refresh_token") => {
                cx.bury_session();
                let cause = format!("the session has ended ({})", oauth::said(&reply));
                return Err(Error::login_needed(cx.name(), cause));
            }
            Some(code) if MENDED_BY_LOGIN.contains(&code) => {
                let cause = format!("the session cannot be refreshed ({})", oauth::said(&reply));
                return Err(give_up(cx, &cause));
            }
            // The client's fault, or a gateway's: the session is good once that is mended.
            _ => {}
        }
        let reply = client.accept(reply)?;
        let session = keep(cx, &client, session, &reply);
        if reply.find("/access_token").or(reply.find("/id_token")).is_none() {
            return Err(not_an_answer(&reply));
        }

        let claims = self.claims(&client, &reply, None)?;
        let is_other =
            |claims| session.get(SUBJECT).is_some_and(|own| own.expose() != subject(claims));
        if claims.as_ref().is_some_and(is_other) {
            return Err(give_up(cx, "the refresh gave a token for somebody else"));
        }
        if self.uses_id_token && claims.is_none() {
            return Err(give_up(cx, "the provider gives no ID token on a refresh"));
        }
        let grant = self.grant(cx, &client, &reply)?;
        if matches!(grant.life, Life::Until(expiry) if expiry <= cx.now()) {
            return Err(give_up(cx, "the refresh gave a token that has expired"));
        }
        Ok(described(grant, &session))
    }

    fn claims(
        &self,
        client: &Client,
        reply: &Reply,
        nonce: Option<&str>,
    ) -> Result<Option<Claims>> {
        let verify = |token| client.provider.verify(token, &self.registration.id, nonce);
        reply.find("/id_token").map(verify).transpose()
    }
}

/// Stores the reply's refresh token. If it has none, the one in `session` stays good.
fn keep(cx: &mut Context, client: &Client, mut session: Fields, reply: &Reply) -> Fields {
    if let Some(token) = reply.find("/refresh_token") {
        cx.conceal(&token.into());
        session.set(REFRESH_TOKEN, token);
        session.remove(LOGIN_BY);
    }
    // Keycloak's name, where 0 means "not stated", and that of GitHub and Entra ID.
    let life = reply.seconds("/refresh_expires_in").or(reply.seconds("/refresh_token_expires_in"));
    if let Some(life) = life {
        session.set(LOGIN_BY, (reply.sent_at + life).to_string());
    }
    let token = session.get(REFRESH_TOKEN);
    let revocation = token.map(|token| {
        client.revocation(cx, token.expose(), REFRESH_TOKEN).unwrap_or_else(unrevocable)
    });
    cx.keep_session(session.expose(SESSION), session.clone(), revocation, login_by(&session));
    session
}

/// Stops refreshing. The record stays, since the provider may still honour the refresh token.
fn give_up(cx: &mut Context, cause: &str) -> Error {
    cx.keep(Fields::default());
    Error::login_needed(cx.name(), cause)
}

fn described(grant: Grant, session: &Fields) -> Grant {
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
