//! A kubeconfig's cluster: from the flags, the credential's `kube` table, or what its source knows.

use std::path::Path;
use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use freshcred_core::config::{Catalog, Item};
use freshcred_core::engine::Context;
use freshcred_core::{Definition, Error, Result, Transport};
use freshcred_net::http::{Address, transport};
use freshcred_net::pem;
use freshcred_protocols::env::VARIABLE_LIMIT;
use freshcred_protocols::kube::CLUSTER_KEYS;
use serde_json::{Value, json};

/// What the user has said of a credential's cluster.
#[derive(Clone, Default)]
pub(super) struct Cluster {
    pub(super) server: Option<Address>,
    pub(super) transport: Transport,
    pub(super) namespace: Option<String>,
}

impl Cluster {
    /// Reads the `kube` table of a credential, which need not have one.
    pub(super) fn read(catalog: &Catalog, name: &str) -> Result<Self> {
        let credential = catalog.named("credential", name, "credential")?;
        let Some(table) = credential.optional("kube", Item::table)? else {
            return Ok(Self::default());
        };
        table.allow(&[CLUSTER_KEYS])?;
        Ok(Self {
            server: table.optional("server", Address::read)?,
            transport: transport::read(&table)?,
            namespace: table.optional("namespace", Item::text)?,
        })
    }

    /// The entry's settings. With no server of its own it asks the `source`, which may ask its
    /// issuer. `None` if nothing says where the cluster is.
    pub(super) fn settings(
        &self,
        cx: &mut Context,
        source: Option<&Arc<Definition>>,
    ) -> Result<Option<Value>> {
        let (address, known) = match (&self.server, source) {
            (Some(server), _) => (server.to_string(), Transport::default()),
            (None, None) => return Ok(None),
            (None, Some(own)) => match cx.on_behalf_of(own, |cx| own.source.cluster(cx))? {
                Some(site) => (site.address, site.transport),
                None => return Ok(None),
            },
        };
        if !address.starts_with("https://") {
            return Err(Error::config(format!(
                "{address} does not use TLS, so kubectl would not run freshcred for it"
            ))
            .hint("use an https address"));
        }

        let mut settings = json!({ "server": address });
        let trust = if self.transport.ca_file.is_some() { &self.transport } else { &known };
        if let Some(roots) = transport::roots(trust)? {
            // The certificates alone: a key may be in the same file.
            let roots =
                pem::certificates(&roots).map_err(|error| error.context("the cluster's CA"))?;
            let roots: String =
                roots.iter().map(|root| pem::encode("CERTIFICATE", &root.der)).collect();
            settings["certificate-authority-data"] = STANDARD.encode(roots).into();
        }
        let server_name = self.transport.server_name.clone().or(known.server_name);
        // A proxy's URL with a password in it stays in the config.
        let proxy = self.transport.proxy.clone().or(known.proxy);
        let proxy = proxy.filter(|proxy| !proxy.is_empty() && !proxy.contains('@'));
        for (key, value) in [("tls-server-name", server_name), ("proxy-url", proxy)] {
            if let Some(value) = value {
                settings[key] = value.into();
            }
        }
        Ok(Some(settings))
    }
}

/// Whether a credential says where its cluster is, or can ask its issuer.
pub(crate) fn has_cluster(catalog: &Catalog, name: &str) -> Result<bool> {
    let table = catalog.named("credential", name, "credential")?;
    Ok(match catalog.credential(name)?.kind {
        "kubernetes" | "aws-eks" => true,
        "rancher" if table.has("cluster") => true,
        _ => table.optional("kube", Item::table)?.is_some_and(|kube| kube.has("server")),
    })
}

/// Whether kubectl can tell a plugin of a cluster with these settings. It puts the CA into one
/// variable, in base64. `folder` is where a relative path starts.
pub(super) fn can_be_provided(settings: &Value, folder: &Path) -> bool {
    let of_file = || folder.join(settings["certificate-authority"].as_str()?).metadata().ok();
    let size = settings["certificate-authority-data"].as_str().map(str::len);
    size.or_else(|| Some(of_file()?.len() as usize / 3 * 4)).unwrap_or(0) < VARIABLE_LIMIT - 8192
}

/// Fails if kubectl could not tell freshcred the server, since any server would then get the credential.
pub(super) fn ensure_can_be_provided(name: &str, settings: &Value) -> Result<()> {
    if can_be_provided(settings, "".as_ref()) {
        return Ok(());
    }
    Err(Error::config(format!("the CA of `{name}` is too large for kubectl to run a plugin"))
        .hint("give `kube.ca_file` a file with only the cluster's own CA"))
}
