//! Where a credential's issuer or cluster is, for `setup` and `doctor`.

use freshcred_core::engine::Context;
use freshcred_core::{Definition, Result, Value};
use freshcred_net::http::{Address, Call, Reply, Transport};

use crate::github::Actions;
use crate::google::Google;
use crate::kubernetes::Kubernetes;
use crate::oidc::Oidc;
use crate::rancher::Rancher;
use crate::vault::Login;

pub struct Site {
    pub address: Address,
    /// Answers without a credential.
    pub path: &'static str,
    pub transport: Transport,
}

impl Site {
    /// `None` where there is no server, or only a parent's.
    pub fn of_issuer(definition: &Definition) -> Option<Self> {
        None.or_else(|| definition.source_as::<Login>()?.site())
            .or_else(|| definition.source_as::<Rancher>().map(Rancher::site))
            .or_else(|| definition.source_as::<Kubernetes>().map(Kubernetes::site))
            .or_else(|| definition.source_as::<Oidc>().map(Oidc::site))
            .or_else(|| definition.source_as::<Google>()?.site())
            .or_else(|| definition.source_as::<Actions>()?.site())
    }

    /// The API server that the credential is for. Only Rancher may have to be asked.
    pub fn of_cluster(definition: &Definition, cx: &mut Context) -> Result<Option<Self>> {
        match definition.source_as::<Rancher>() {
            Some(rancher) => rancher.cluster_site(cx),
            None => Ok(definition.source_as::<Kubernetes>().map(Kubernetes::site)),
        }
    }

    pub(crate) fn new(address: &Address, path: &'static str, transport: &Transport) -> Self {
        Self { address: address.clone(), path, transport: transport.clone() }
    }

    /// One request with no header of the config's, which mints nothing and runs no command.
    pub fn visit(&self, cx: &mut Context) -> Result<Reply> {
        let mut transport = Transport { headers: Vec::new(), ..self.transport.clone() };
        if self.needs_more() {
            (transport.client_cert, transport.client_key) = (None, None);
        }
        transport.open_at(cx, &self.address)?.send_once(&Call::get(self.address.join(self.path)))
    }

    /// Whether its client certificate comes from a credential or a command, so a visit lacks it.
    pub fn needs_more(&self) -> bool {
        let mut values = self.transport.client_cert.iter().chain(&self.transport.client_key);
        !values
            .all(|value| matches!(value, Value::Text(_) | Value::Env { .. } | Value::File { .. }))
    }
}
