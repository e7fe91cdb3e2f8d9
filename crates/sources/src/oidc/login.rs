//! A person's login: which flow to use, and what to try next if the provider refuses it.

use freshcred_core::engine::Context;
use freshcred_core::{Fields, Grant, Kind, Result, log};
use freshcred_net::browser;
use freshcred_net::callback::{Redirect, random_token};
use freshcred_net::oauth::{is_scope_refused, overlaid};

use super::client::Client;
use super::{Flow, Oidc, resolve};

/// What one try at a login sends.
struct Attempt<'a> {
    client: &'a Client<'a>,
    scope: &'a str,
    parameters: &'a Fields,
}

impl Oidc {
    pub(super) fn log_in(&self, cx: &mut Context) -> Result<Grant> {
        let client = self.connect(cx)?;
        let (scope, parameters) = (self.scope(&client.provider), resolve(cx, &self.parameters)?);
        let attempt = Attempt { client: &client, scope: &scope, parameters: &parameters };
        // A provider lists the scopes that it has, not those that this client may ask for.
        let has_guessed = self.scopes.is_none() && scope != "openid";
        match self.by_any_flow(cx, &attempt) {
            Err(error) if has_guessed && is_scope_refused(&error) => {
                log::say(format_args!(
                    "the provider refuses the scopes `{scope}`; trying `openid` alone \
                     (set `scopes` to skip this step)"
                ));
                self.by_any_flow(cx, &Attempt { scope: "openid", ..attempt })
            }
            outcome => outcome,
        }
    }

    fn by_any_flow(&self, cx: &mut Context, attempt: &Attempt) -> Result<Grant> {
        let has_device_flow = attempt.client.provider.endpoint("device_authorization").is_ok();
        match &self.flow {
            Flow::Either(redirect) if has_device_flow && !browser::is_available(cx.env()) => {
                match self.by_device(cx, attempt) {
                    Err(error) if is_scope_refused(&error) => Err(error),
                    Err(error) if error.kind == Kind::Refused || error.is_turned_away() => {
                        let cause = error.message;
                        log::say(format_args!(
                            "the device flow was refused ({cause}); trying the browser flow"
                        ));
                        self.by_browser(cx, attempt, redirect)
                    }
                    outcome => outcome,
                }
            }
            Flow::Browser(redirect) | Flow::Either(redirect) => {
                self.by_browser(cx, attempt, redirect)
            }
            _ => self.by_device(cx, attempt),
        }
    }

    fn by_device(&self, cx: &mut Context, attempt: &Attempt) -> Result<Grant> {
        let Attempt { client, scope, parameters } = *attempt;
        let endpoint = client.provider.endpoint("device_authorization")?;
        let form = overlaid(&[("scope", scope)], parameters);
        let reply = client.oauth.log_in_by_device(cx, endpoint, &form)?;
        self.begin(cx, client, &reply, None)
    }

    fn by_browser(
        &self,
        cx: &mut Context,
        attempt: &Attempt,
        redirect: &Redirect,
    ) -> Result<Grant> {
        let (Attempt { client, scope, parameters }, nonce) = (attempt, random_token());
        let is_offline = scope.split(' ').any(|scope| scope == "offline_access");
        // Without the first, a provider that follows the standard silently gives no refresh token.
        // The second is Google's way to ask for one.
        let offline = if is_offline && client.provider.wants_consent_prompt() {
            ("prompt", "consent")
        } else {
            ("access_type", "offline")
        };
        client.oauth.log_in_by_browser(
            cx,
            client.provider.endpoint("authorization")?,
            redirect,
            &overlaid(&[("scope", scope), ("nonce", &nonce), offline], parameters),
            |issuer| client.provider.is_named(issuer),
            |cx, reply| self.begin(cx, client, reply, Some(&nonce)),
        )
    }
}
