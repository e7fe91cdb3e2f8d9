//! A kubeconfig's cluster, from the flags and from what the credential's source knows.

use std::path::Path;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use freshcred_core::{Demand, Error, Result, Transport};
use freshcred_net::http::{Address, transport};
use freshcred_net::pem;
use serde_json::{Value, json};

use crate::app::{App, from_user};

pub(super) fn settings(
    app: &App,
    name: &str,
    server: Option<&str>,
    ca_file: Option<&Path>,
    asks_source: bool,
) -> Result<Option<Value>> {
    let definition = app.catalog.credential(name)?;
    let of_source = || {
        app.engine.output(Demand::default(), |cx| {
            cx.on_behalf_of(&definition, |cx| definition.source.cluster(cx))
        })
    };
    let site = match server {
        Some(server) => {
            let address = Address::parse(server).map_err(|error| error.context("--server"))?;
            Some((address.to_string(), Transport::default()))
        }
        None if asks_source => of_source()?.map(|site| (site.address, site.transport)),
        None => None,
    };
    let Some((address, mut transport)) = site else {
        return match ca_file {
            Some(_) => {
                Err(Error::usage("--certificate-authority needs a server").hint("add --server URL"))
            }
            None => Ok(None),
        };
    };
    if !address.as_str().starts_with("https://") {
        return Err(Error::config(format!("kubectl runs no exec plugin for {address}"))
            .hint("use an https address"));
    }
    if let Some(path) = ca_file {
        let path = from_user(path)?;
        if !path.exists() {
            return Err(Error::config(format!("{} does not exist", path.display()))
                .hint("check --certificate-authority"));
        }
        transport.ca_file = Some(path);
    }

    let mut settings = json!({ "server": address.as_str() });
    if let Some(roots) = transport::roots(&transport)? {
        // The certificates alone: a key may be in the same file.
        let roots = pem::certificates(&roots).map_err(|error| error.context("the cluster's CA"))?;
        let roots: String =
            roots.iter().map(|root| pem::encode("CERTIFICATE", &root.der)).collect();
        settings["certificate-authority-data"] = STANDARD.encode(roots).into();
    }
    // A proxy's URL with a password in it stays in the config.
    let proxy = transport.proxy.filter(|proxy| !proxy.is_empty() && !proxy.contains('@'));
    for (key, value) in [("tls-server-name", transport.server_name), ("proxy-url", proxy)] {
        if let Some(value) = value {
            settings[key] = value.into();
        }
    }
    Ok(Some(settings))
}
