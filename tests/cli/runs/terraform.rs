//! Terraform and OpenTofu with their real providers, for longer than any of their credentials lasts.

use std::thread;

use freshcred_testkit::lab::{self, Cluster, Vault};
use freshcred_testkit::{Cmd, programs};
use serde_json::json;

use super::kube::{LIFE, short_certificate};
use crate::keepalive::exec::read_when_written;
use crate::support::*;

/// Both providers write before and after a pause of three lives. So does the backend.
const MODULE: &str = r#"
terraform {
  required_providers {
    vault      = { source = "registry.terraform.io/hashicorp/vault" }
    kubernetes = { source = "registry.terraform.io/hashicorp/kubernetes" }
  }
  backend "kubernetes" { secret_suffix = "NAME" }
}
provider "vault" {
  SETTING
}
resource "vault_policy" "first" {
  name   = "long-NAME-first"
  policy = "path \"a\" { capabilities = [\"read\"] }"
}
resource "kubernetes_config_map_v1" "first" {
  metadata { name = "${vault_policy.first.name}" }
}
resource "terraform_data" "pause" {
  depends_on = [kubernetes_config_map_v1.first]
  provisioner "local-exec" { command = "env >environment; sleep PAUSE" }
}
resource "vault_policy" "last" {
  depends_on = [terraform_data.pause]
  name       = "long-NAME-last"
  policy     = vault_policy.first.policy
}
# client-go closes its connections at a new certificate, and repeats only a read that this cuts off.
data "kubernetes_config_map_v1" "first" {
  metadata { name = "${vault_policy.first.name}" }
  depends_on = [vault_policy.last]
}
resource "kubernetes_config_map_v1" "last" {
  depends_on = [data.kubernetes_config_map_v1.first]
  metadata { name = "${vault_policy.last.name}" }
}
"#;

#[test]
fn an_apply_outlasts_three_lives_of_its_credentials_and_leaves_none() {
    let Some(((vault, cluster), plugins)) =
        lab::cluster().zip(programs::terraform_plugins(&["vault", "kubernetes"]))
    else {
        return;
    };
    if !programs::available(&["tofu"]) {
        return;
    }
    let all = json!({ "capabilities": ["create", "read", "update"] });
    let policy = json!({ "path": { "sys/policies/acl/long-*": all, "auth/token/create": all } });
    vault.write("sys/policies/acl/long", json!({ "policy": policy.to_string() }));
    let binding = json!({
        "metadata": { "name": "long-apply" },
        "roleRef": { "kind": "ClusterRole", "name": "cluster-admin" },
        "subjects": [{ "kind": "User", "name": "long-apply" }],
    });
    cluster.create("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", binding);
    thread::scope(|scope| {
        for (program, has_child) in [("terraform", false), ("tofu", false), ("terraform", true)] {
            let plugins = &plugins;
            scope.spawn(move || apply(vault, cluster, plugins, program, has_child));
        }
    });
}

fn apply(
    vault: &Vault,
    cluster: &Cluster,
    plugins: &std::path::Path,
    program: &str,
    has_child: bool,
) {
    let life = format!("{LIFE}s");
    let role = vault.approle(
        json!({ "token_ttl": life, "token_max_ttl": life, "token_policies": ["lab", "long"] }),
    );
    let certificate =
        short_certificate(&vault.pki_role(), cluster).replace("someone", "long-apply");
    let set = "[env.run]\nrefreshing = { vault = 'vault', kube = 'cert' }";
    let mut sandbox = configured(approle(&role) + HALF_WAY + &certificate + set);
    sandbox.set_env("KUBE_TOKEN", "stale");
    sandbox.set_env("VAULT_TOKEN", "stale");
    let name = format!("{program}-{has_child}");
    let setting = if has_child { "skip_child_token = false" } else { "" };
    let pause = (3 * LIFE).to_string();
    sandbox.write(
        "main.tf",
        MODULE.replace("NAME", &name).replace("SETTING", setting).replace("PAUSE", &pause),
    );
    // Each step is a run of its own, with another port and another kubeconfig.
    let run = |arguments: &str| {
        let exec = sandbox.cmd("freshcred exec run --revoke --").arg(sandbox.program(program));
        arguments.split(' ').fold(exec, Cmd::arg)
    };
    run("init -plugin-dir").arg(plugins).run().success();
    run("plan -out plan").run().success();
    let logins = role.logins();
    run("apply plan").run().success().stdout_has("5 added");
    assert!(role.logins() > logins + 3);

    let mut seen = read_when_written(&sandbox, "environment");
    for saved in ["show -json plan", "state pull"] {
        seen += &run(saved).run().success().stdout_has(&format!("long-{name}-last")).stdout;
    }
    assert!(seen.contains("VAULT_ADDR=http://127."));
    assert!(!seen.contains("hvs.") && !seen.contains("PRIVATE KEY"), "{seen}");

    let is_own = |entry: &serde_json::Value| entry["auth"]["display_name"] == role.auth.mount;
    let children = vault.requests("auth/token/create").into_iter().filter(is_own).count();
    assert_eq!(children > 0, has_child);
    for policy in ["first", "last"] {
        let requests = vault.requests(&format!("sys/policies/acl/long-{name}-{policy}"));
        assert!(!requests.is_empty() && requests.iter().all(|entry| entry["error"].is_null()));
    }
    // Each live token has a lease below the path of its login.
    let (root, leases) = ([("X-Vault-Token", vault.root_token.as_str())], role.auth.path("login"));
    let left = vault.send("LIST", &format!("sys/leases/lookup/{leases}"), &root, json!(null));
    assert_eq!(left.status, 404, "{}", left.body);
}
