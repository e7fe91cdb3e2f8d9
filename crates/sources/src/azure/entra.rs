//! One application in one tenant of Entra ID, as an OAuth client.

use freshcred_core::config::Table;
use freshcred_core::engine::Context;
use freshcred_core::{Fields, Result, Site, Transport, Value};
use freshcred_net::http::{self, Address, Http, segment};
use freshcred_net::oauth::{Client, Registration};
use url::Url;

use super::read_id;

pub(super) struct Entra {
    authority: Address,
    pub(super) tenant: Value,
    client_id: Value,
    pub(super) transport: Transport,
}

impl Entra {
    pub(super) fn read(table: &Table, authority: &Address) -> Result<Self> {
        Ok(Self {
            authority: authority.clone(),
            tenant: table.require("tenant")?.value()?,
            client_id: table.require("client_id")?.value()?,
            transport: http::transport::read(table)?,
        })
    }

    /// The URL of `token`, `authorize` or `devicecode`. They are the same in every cloud, so no
    /// request is spent on discovery.
    pub(super) fn endpoint(&self, cx: &mut Context, name: &str) -> Result<Url> {
        let tenant = segment(&read_id(cx, &self.tenant)?);
        Ok(self.authority.join(&format!("/{tenant}/oauth2/v2.0/{name}")))
    }

    /// A client that asks for `scope`. It has no secret or assertion yet.
    pub(super) fn client(&self, cx: &mut Context, scope: &str) -> Result<Client> {
        let id = read_id(cx, &self.client_id)?;
        Ok(Client {
            http: Http::open_at(cx, &self.transport, &self.authority)?,
            registration: Registration { id, secret: None, assertion: None, posts_secret: true },
            tries_both_ways: false,
            has_switched: false.into(),
            token_endpoint: self.endpoint(cx, "token")?,
            parameters: Fields::default().with("scope", scope),
            hint: |_| "check `tenant`, `client_id` and `scope` against the app registration",
        })
    }

    pub(super) fn site(&self) -> Site {
        self.authority.site("/common/v2.0/.well-known/openid-configuration", &self.transport)
    }
}
