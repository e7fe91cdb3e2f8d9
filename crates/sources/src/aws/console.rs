//! A link that signs a browser in to the AWS console with a credential's keys.

use std::sync::Arc;

use freshcred_core::engine::Context;
use freshcred_core::{Definition, Result, Secret};
use freshcred_net::http::{self, Call, Http, Reply};
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::keys::Keys;
use super::network::Network;
use super::proof::GLOBAL_REGION;
use super::sts;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Issued {
    signin_token: Secret,
}

/// The endpoint refuses with a page for people, which says nothing of the cause.
struct Refusal;

impl http::Failure for Refusal {
    fn read(reply: &Reply) -> Option<Self> {
        (reply.status == 400).then_some(Self)
    }

    fn message(&self) -> String {
        "the console does not take these keys".to_owned()
    }
}

/// Whoever has the link can sign in with it for 15 minutes.
pub fn link(cx: &mut Context, definition: &Arc<Definition>) -> Result<Url> {
    let network = Network::inherited(definition, cx.env())?;
    let mut keys = Keys::of(cx, definition)?;
    cx.on_behalf_of(definition, |cx| {
        if keys.session_token().is_none() {
            keys = sts::federate(cx, &network, &keys)?;
            keys.conceal(cx);
        }
        let region = network.region.as_deref().unwrap_or(GLOBAL_REGION);
        let (sign_in, console) = network.console_addresses(region)?;
        let with_query = |pairs: &[(&str, &str)]| {
            let mut url = sign_in.join("/federation");
            url.query_pairs_mut().extend_pairs(pairs);
            url
        };
        let session = json!({
            "sessionId": keys.id(), "sessionKey": keys.secret(), "sessionToken": keys.session_token(),
        });
        let call =
            Call::get(with_query(&[("Action", "getSigninToken"), ("Session", &session.to_string())]));
        let verdict = Http::open(cx, &network.transport)?
            .ask::<Refusal>(&call, |reply| reply.has_any(&["SigninToken"]))?;
        let hint = "use a role's keys or a user's own; those of an MFA session with no role do not work";
        let issued: Issued = verdict.or_explain(|_, error| error.hint(hint))?.parse()?;
        Ok(with_query(&[
            ("Action", "login"),
            ("Issuer", "freshcred"),
            ("Destination", &console),
            ("SigninToken", issued.signin_token.expose()),
        ]))
    })
}
