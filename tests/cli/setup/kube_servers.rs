//! A credential that names its cluster goes to no other.

use freshcred_testkit::http::Server;
use freshcred_testkit::{Outcome, Sandbox, programs};
use serde_json::json;

use crate::setup::kube::echoing_cluster;
use crate::setup::wiring::setup;
use crate::support::*;

fn prod(token: &str, server: &str) -> String {
    format!(
        "[credential.prod]\nsource = 'static'\ntoken = '{token}'
         kube = {{ server = '{server}', ca_file = '~/ca.pem' }}"
    )
}

fn kubectl(sandbox: &Sandbox) -> Outcome {
    sandbox.cmd("kubectl get --raw /").run()
}

/// kubectl fails, and sends nothing to `cluster`.
#[track_caller]
fn assert_refused(sandbox: &Sandbox, cluster: &Server) -> Outcome {
    let (before, outcome) = (cluster.requests().len(), kubectl(sandbox));
    outcome.code(1).stderr_has(&format!("the kubeconfig's server is {}", cluster.url()));
    assert_eq!(cluster.requests().len(), before);
    outcome
}

#[test]
fn the_kubeconfigs_server_does_not_get_another_clusters_token() {
    if !programs::available(&["kubectl"]) {
        return;
    }
    let sandbox = sandbox();
    let first = echoing_cluster(&sandbox);
    sandbox.config(prod("of-first", first.url()));
    setup(&sandbox, "kube prod").success();
    kubectl(&sandbox).stdout_is("of-first");

    let second = echoing_cluster(&sandbox);
    sandbox.config(prod("of-second", second.url()));
    assert_refused(&sandbox, &first).stderr_has("`freshcred setup kube prod --force`");
    sandbox.cmd("freshcred doctor --json").run().code(1).stdout_has("other-cluster");
    setup(&sandbox, "kube prod --force").success();
    kubectl(&sandbox).stdout_is("of-second");
}

#[test]
fn setup_records_a_wanted_difference_until_the_cluster_moves() {
    if !programs::available(&["kubectl"]) {
        return;
    }
    let sandbox = sandbox();
    let tunnel = echoing_cluster(&sandbox);
    // The kubeconfig is now as an earlier release wrote it for --server, with no record.
    sandbox.config(prod("of-first", tunnel.url()));
    setup(&sandbox, "kube prod").success();
    sandbox.config(prod("of-first", "https://first.invalid"));
    let command = format!("kube prod --server {}", tunnel.url());
    assert_refused(&sandbox, &tunnel).stderr_has(&format!("`freshcred setup {command}`"));

    setup(&sandbox, &command).success();
    setup(&sandbox, &command).success().stdout_has("Nothing to change");
    kubectl(&sandbox).stdout_is("of-first");
    setup(&sandbox, &format!("{command} --print")).success().stdout_has("--same-cluster");

    sandbox.config(prod("of-second", "https://second.invalid"));
    assert_refused(&sandbox, &tunnel);
}

#[test]
fn a_source_that_has_a_server_is_not_asked_for_another_cluster() {
    let issuer = Server::http(fake_vault(600));
    for source in ["'kubernetes'\nservice_account = 'a'\nserver", "'rancher'\naddress"] {
        let url = issuer.url();
        let sandbox =
            configured(format!("[credential.prod]\ntoken = 'a:b'\nsource = {source} = '{url}'"));
        // It only begins like the right address.
        let info = json!({
            "apiVersion": "client.authentication.k8s.io/v1",
            "spec": { "cluster": { "server": format!("{url}0") } },
        });
        let call = sandbox.cmd("freshcred-kube prod").env("KUBERNETES_EXEC_INFO", info.to_string());
        call.run().code(CONFIG).stderr_has("but the kubeconfig's server is");
    }
    assert_eq!(issuer.connections(), 0);
}
