//! Vault's `oidc` method. Vault talks to the provider; only the browser's part happens here.

use freshcred_core::config::{Item, Table};
use freshcred_core::engine::Context;
use freshcred_core::{Error, Result};
use freshcred_net::callback::{Redirect, unguessable};
use freshcred_net::http::{self, Reply};
use serde_json::{Value, json};
use url::form_urlencoded;

use super::client::Client;
use super::token;

/// The Vault CLI's, which roles and providers already allow.
const REDIRECT: &str = "http://localhost:8250/oidc/callback";

pub(super) struct Oidc {
    role: String,
    redirect: Redirect,
}

impl Oidc {
    pub(super) fn read(table: &Table) -> Result<Self> {
        let role = table.optional("role", Item::text)?.unwrap_or_default();
        Ok(Self { role, redirect: Redirect::read(table, REDIRECT)? })
    }

    pub(super) fn log_in(&self, cx: &mut Context, client: &Client, mount: &str) -> Result<Reply> {
        cx.ask_person(|cx| {
            let (callback, nonce) = (self.redirect.listen()?, unguessable());
            let body =
                json!({ "role": self.role, "redirect_uri": callback.url, "client_nonce": nonce });
            let reply = client.call(&format!("{mount}/oidc/auth_url"), None, Some(&body))?;
            // Vault keeps the reason to its own log.
            let page = reply.find("/data/auth_url").ok_or_else(|| {
                Error::config(format!("{} gave no login page for {}", reply.origin, callback.url))
                    .hint("check `role`, and that its allowed_redirect_uris has that URL")
            })?;
            let page = http::endpoint("Vault's login page", page)?;
            let state = page.query_pairs().find(|(name, _)| name == "state").unwrap_or_default().1;
            callback.log_in(cx, &page, &state, |_, code, _| {
                let fields =
                    [("state", &*state), ("code", code.expose()), ("client_nonce", &nonce)];
                let query =
                    form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
                // Errors quote the path, so they are not given the query.
                let path = format!("{mount}/oidc/callback");
                let reply = client.send(&format!("{path}?{query}"), None, None)?;
                Ok(with_username(client, client.accept(&path, reply)?))
            })
        })
    }
}

/// The reply names only the role, and it takes a lookup to learn who the person is.
fn with_username(client: &Client, mut reply: Reply) -> Reply {
    let is_unlimited = reply.json["auth"]["num_uses"] == 0;
    let token = reply.find("/auth/client_token").filter(|_| is_unlimited);
    let name = token.and_then(|token| token::describe(client, &token.into()).ok()?.display_name);
    let metadata = reply.json.pointer_mut("/auth/metadata").and_then(Value::as_object_mut);
    if let Some((metadata, name)) = metadata.zip(name) {
        metadata.entry("username").or_insert(name.into());
    }
    reply
}
