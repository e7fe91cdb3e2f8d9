//! The device flow (RFC 8628): the person logs in on any machine, while this one polls.

use std::time::{Duration, Instant};

use freshcred_core::engine::{Context, PERSON_TIMEOUT};
use freshcred_core::{Fields, Kind, Result};
use freshcred_net::callback::{abandoned, denied};
use freshcred_net::http::{self, Reply};
use freshcred_net::{browser, oauth};

use super::client::{Client, is_outage, overlaid};

const GRANT: &str = "urn:ietf:params:oauth:grant-type:device_code";

/// The default pause between polls, and what each `slow_down` adds to it.
const STEP: Duration = Duration::from_secs(5);

pub(super) fn log_in(
    cx: &mut Context,
    client: &Client,
    scope: &str,
    parameters: &Fields,
) -> Result<Reply> {
    let form = [("client_id", client.registration.id.as_str()), ("scope", scope)];
    let offer = client.post(cx, "device_authorization", &overlaid(&form, parameters))?;
    let offer = client.accept(offer)?;
    let (device_code, user_code) = (offer.require("/device_code")?, offer.require("/user_code")?);
    cx.conceal(&device_code.into());
    // The second is Google's spelling.
    let page = offer.find("/verification_uri_complete").or(offer.find("/verification_url"));
    let page = page.map_or_else(|| offer.require("/verification_uri"), Ok)?;
    browser::open(
        &format!("to log in for `{}`, use the code {user_code} at", cx.name()),
        &http::endpoint("the provider's login page", page)?,
    );

    let limit = offer.seconds("/expires_in").unwrap_or(PERSON_TIMEOUT).min(PERSON_TIMEOUT);
    let (started, mut pause) = (Instant::now(), offer.seconds("/interval").unwrap_or(STEP));
    while let Some(left) = limit.checked_sub(started.elapsed()) {
        cx.sleep(pause.min(left));
        let reply =
            match client.ask_token(cx, &[("grant_type", GRANT), ("device_code", device_code)]) {
                Err(error) if error.kind == Kind::Unavailable => {
                    pause *= 2;
                    continue;
                }
                reply => reply?,
            };
        // The status is no guide: Google sends 428 and 403, and GitHub 200.
        match oauth::code(&reply) {
            Some("authorization_pending") => {}
            Some("slow_down") => {
                pause = reply.seconds("/interval").unwrap_or_default().max(pause + STEP)
            }
            Some("access_denied" | "authorization_declined") => {
                return Err(denied(cx, &oauth::said(&reply)));
            }
            Some("expired_token") => break,
            _ if is_outage(&reply) => pause *= 2,
            _ => return client.accept(reply),
        }
    }
    Err(abandoned(cx, started.elapsed()))
}
