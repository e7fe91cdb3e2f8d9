//! The Rancher guide, with real kubectl and Terraform, and the lab's cluster behind a double.
// Go takes its trust roots from SSL_CERT_FILE everywhere but on macOS.
#![cfg(not(target_os = "macos"))]

use std::fs;
use std::sync::Arc;

use freshcred_testkit::http::{Client, Response, Server, Tls};
use freshcred_testkit::lab::{self, Cluster};
use freshcred_testkit::rancher::{Rancher, Token};
use freshcred_testkit::{Ca, programs, unix_now};

use super::page::Page;
use super::shell::Shell as _;
use crate::support::*;

const PROD: &str = "/k8s/clusters/c-m-prod";

/// Adds what the double lacks: TLS, and Rancher's proxy to a cluster for the bearers of its tokens.
fn front(rancher: Arc<Rancher>, cluster: &Cluster, ca: &Ca) -> Server {
    let cluster_ca = fs::read_to_string(&cluster.ca_file).expect("the cluster's CA");
    let to_cluster = Client::new(&cluster.address, &cluster_ca);
    let to_rancher = Client::new(rancher.server.url(), &ca.pem());
    let admin = cluster.admin_token.clone();
    Server::https(Tls::new(ca), move |request| {
        let bearer = request.bearer().unwrap_or_default();
        let (client, path, bearer) = match request.target.strip_prefix(PROD) {
            Some(path) if rancher.accepts(bearer) => (&to_cluster, path, &*admin),
            Some(_) => return Response::empty(401),
            None => (&to_rancher, &*request.target, bearer),
        };
        let headers = [("Authorization", &*format!("Bearer {bearer}"))];
        let reply = client.send(&request.method, path, &headers, &request.json()).expect("a reply");
        match reply.status {
            204 => Response::empty(204),
            status => Response::json(status, reply.body),
        }
    })
}

#[test]
fn kubectl_and_terraform_share_one_token_and_the_idle_ones_go() {
    let (Some((_, cluster)), Some(plugins)) =
        (lab::cluster(), programs::terraform_plugins(&["kubernetes"]))
    else {
        return;
    };
    let (rancher, ca) = (Arc::new(Rancher::start()), Ca::generate());
    let front = front(Arc::clone(&rancher), cluster, &ca);
    let page = Page::read("docs/guides/rancher.md")
        .with("https://rancher.example.com", front.url())
        .with("/k8s/clusters/c-m-abcd1234", PROD);
    let mut sandbox = configured(page.block("toml", "[credential.prod]"));
    sandbox.install(&["kubectl", "terraform"]);
    sandbox.set_env("SSL_CERT_FILE", sandbox.write("ca.pem", ca.pem()));
    sandbox.set_env("RANCHER_TOKEN", rancher.add(Token::named("mine")));
    sandbox.set_env("TF_CLI_ARGS_apply", "-auto-approve");

    sandbox.typed(page.block("sh", "set-cluster")).run().success().stdout_has("kube-system");

    let reader = r#"data "kubernetes_all_namespaces" "all" {}
        output "found" { value = data.kubernetes_all_namespaces.all.namespaces }"#;
    sandbox.write("main.tf", reader);
    sandbox.write("provider.tf", page.block("hcl", "\"kubernetes\" {}"));
    sandbox.cmd("terraform init -plugin-dir").arg(plugins).run().success();
    sandbox.typed(page.block("sh", "terraform apply")).run().success().stdout_has("kube-system");
    sandbox.write("provider.tf", page.block("hcl", "exec {"));
    sandbox.cmd("terraform apply").run().success().stdout_has("kube-system");
    assert_eq!(rancher.made().len(), 1);

    let created = unix_now() - 90 * 86_400;
    let last_used = Some(created);
    let idle =
        rancher.add(Token { kind: "kubeconfig", created, last_used, ..Token::named("leaked") });
    sandbox.typed(page.block("sh", "rancher sweep")).run().success().stdout_has("leaked");
    assert!(!rancher.accepts(&idle) && rancher.accepts(&rancher.made()[0].bearer()));
}
