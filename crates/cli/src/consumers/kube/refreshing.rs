//! Kubernetes' clients get a kubeconfig with one context, whose user runs a program.

use std::sync::Arc;

use freshcred_core::config::{Key, Shape};
use freshcred_core::engine::Served;
use freshcred_core::{Definition, Demand, Error, Result};
use freshcred_net::proxy::Onward;
use freshcred_protocols::kube::{ExecInfo, GROUP};
use freshcred_run::Wiring;
use serde_json::json;

use super::cluster::{self, Cluster};
use super::helper::SOCKET_FLAG;
use crate::consumers::refreshing::{Clients, text_of};
use crate::install::paths;

pub(in crate::consumers) const CLIENTS: Clients = Clients {
    key: Key::new(
        "kube",
        Shape::Text,
        "A credential with a cluster, for kubectl, helm and Terraform.",
    ),
    read: |item| item.parent(),
    replaced: REPLACED,
    replaced_if_inherited: "",
    use_listener: false,
    plan: |catalog, definition, _| {
        let cluster = Cluster::read(catalog, &definition.name)?;
        Ok(Box::new(move |wiring| wire(wiring, &definition, &cluster)))
    },
    follow,
    fits: |catalog, definition| {
        let has_cluster =
            || Cluster::read(catalog, &definition.name).is_ok_and(|own| own.server.is_some());
        ["aws-eks", "kubernetes", "rancher"].contains(&definition.kind) || has_cluster()
    },
};

/// The variables that select a cluster or a login for kubectl, Terraform's providers and helm.
const REPLACED: &str = "KUBECONFIG KUBE_CONFIG_PATH KUBE_CONFIG_PATHS KUBE_HOST KUBE_TOKEN \
    KUBE_USER KUBE_PASSWORD KUBE_CLIENT_CERT_DATA KUBE_CLIENT_KEY_DATA KUBE_CLUSTER_CA_CERT_DATA KUBE_CTX \
    KUBE_CTX_AUTH_INFO KUBE_CTX_CLUSTER KUBERNETES_MASTER HELM_KUBEAPISERVER HELM_KUBECAFILE \
    HELM_KUBECONTEXT HELM_KUBETOKEN";

fn wire(wiring: &mut Wiring, definition: &Arc<Definition>, cluster: &Cluster) -> Result<()> {
    let name = &definition.name;
    let engine = wiring.engine();
    let settings = engine.output(Demand::default(), |cx| cluster.settings(cx, Some(definition)))?;
    let mut settings = settings.ok_or_else(|| {
        Error::config("the address of its cluster is not known").about(name).hint(format!(
            "add `kube = {{ server = \"https://…\", ca_file = \"…\" }}` to [credential.{name}]"
        ))
    })?;
    cluster::ensure_can_be_provided(name, &settings)?;
    let supply = wiring.supply(definition, Some(settings.clone()), |_, served| check(served))?;
    wiring.serve_on_socket(supply);
    // A borrower reaches the cluster through the lender, which uses the cluster's own proxy.
    if let Some(lending) = &wiring.lending {
        let proxy = settings.as_object_mut().and_then(|all| all.remove("proxy-url"));
        let way = |url| wiring.engine().output(Demand::default(), |cx| Onward::through(cx, url));
        let way = proxy.as_ref().and_then(|url| url.as_str()).map(way).transpose()?;
        lending.allow_server_of(text_of(&settings, "server"), way);
    }
    CLIENTS.direct(
        wiring,
        json!({ "name": name, "cluster": settings, "namespace": cluster.namespace }),
    )
}

fn follow(wiring: &mut Wiring, directions: &serde_json::Value) -> Result<()> {
    let (name, mut settings) = (text_of(directions, "name"), directions["cluster"].clone());
    let socket = paths::path_text(&wiring.socket_path()?)?;
    let way_round = wiring.way_round_proxy(text_of(&settings, "server"))?;
    if let (Some(url), Some(all)) = (way_round, settings.as_object_mut()) {
        all.entry("proxy-url").or_insert(url.into());
    }
    let mut context = json!({ "cluster": name, "user": name });
    if let Some(namespace) = directions["namespace"].as_str() {
        context["namespace"] = json!(namespace);
    }
    let exec = json!({
        // Clients that do not say which version they want are answered in this one.
        "apiVersion": format!("{GROUP}v1beta1"),
        // `freshcred-kube` is preferred, since that is the name in a kuberc's allowlist.
        "command": paths::program("freshcred-kube").or_else(|_| paths::program("freshcred"))?,
        "args": [SOCKET_FLAG, socket, name],
        "interactiveMode": "Never",
        "provideClusterInfo": true,
    });
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{ "name": name, "cluster": settings }],
        "users": [{ "name": name, "user": { "exec": exec } }],
        "contexts": [{ "name": name, "context": context }],
        "current-context": name,
    });
    let path = wiring.write("kube.config", freshcred_dotfile::to_yaml(&kubeconfig))?;
    wiring.set("KUBECONFIG", &path);
    wiring.set("KUBE_CONFIG_PATH", path);
    Ok(())
}

fn check(served: &Served) -> Result<()> {
    ExecInfo::parse(None)?.reply(&served.credential.fields, None).map(drop)
}
