//! A cluster's authorized endpoint, which learns of a new token some time after Rancher made it.

use std::time::Duration;

use freshcred_core::config::{Item, Table};
use freshcred_core::engine::Context;
use freshcred_core::{Result, Secret, Transport, log};
use freshcred_net::http::{Address, Call, Http};

pub(super) struct AuthorizedEndpoint {
    pub(super) address: Address,
    pub(super) transport: Transport,
}

impl AuthorizedEndpoint {
    pub(super) fn read(table: &Table, rancher: &Transport) -> Result<Option<Self>> {
        let Some(item) = table.get("endpoint") else { return Ok(None) };
        if !table.has("cluster") {
            return Err(item
                .error(
                    "`endpoint` needs `cluster`, since it accepts only tokens of its own cluster",
                )
                .hint("set `cluster`"));
        }
        // Rancher's headers and client certificate are not for another server.
        let transport = Transport {
            ca_file: table.optional("endpoint_ca_file", Item::path)?,
            proxy: rancher.proxy.clone(),
            allow_http: rancher.allow_http,
            ..Transport::default()
        };
        Ok(Some(Self { address: Address::read(&item)?, transport }))
    }

    /// Waits until the endpoint accepts a new token. It only warns if that does not happen, since
    /// another token would have to wait just as long.
    pub(super) fn wait_for(&self, cx: &Context, http: &Http, token: &Secret) {
        // Only half the timeout, so that callers that wait for this one's lock do not time out.
        let deadline = cx.now() + cx.timeout() / 2;
        let call = Call::get(self.address.join("/api")).bearer(token);
        let cause = loop {
            match http.status_of(&call) {
                Ok(status) if status != 401 => return,
                Ok(_) if cx.now() < deadline => cx.sleep(Duration::from_millis(250)),
                Ok(_) => {
                    break "it still answers 401; see the log of the cluster's agent".to_owned();
                }
                Err(error) => break error.message,
            }
        };
        log::warn(format_args!("{} may not accept the new token yet: {cause}", self.address));
    }
}
