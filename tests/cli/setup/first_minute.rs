//! From an empty home to a working kubectl, Vault and Terraform.
// Go takes its trust roots from SSL_CERT_FILE everywhere but on macOS.
#![cfg(not(target_os = "macos"))]

use std::fs;

use freshcred_testkit::{Sandbox, lab, programs};
use serde_json::json;

use crate::consumers::terraform;
use crate::support::*;

fn all_three_work(sandbox: &Sandbox, registry_token: &str) {
    sandbox.cmd("kubectl get namespaces").run().success().silent().stdout_has("kube-system");
    sandbox.cmd("vault token lookup").run().success().stdout_has("lab");
    terraform::init(sandbox, "terraform", registry_token);
    let doctor = sandbox.cmd("freshcred doctor --online").run();
    doctor.success().stdout_lacks("warning").stdout_has("answers");
}

#[test]
fn three_tools_share_one_login() {
    let Some((vault, cluster)) = lab::cluster().filter(|_| programs::available(&["terraform"]))
    else {
        return;
    };
    let (role, path) = (vault.approle(json!({})), vault.kv1(json!({ "token": "registry-token" })));
    let mut sandbox = configured(format!(
        "{}{}{}[helpers]\nvault = ['vault']\nterraform.'registry.invalid' = 'registry'",
        approle(&role),
        kube_secret(&cluster.existing_account_creds()),
        secret(&path).replace("credential.secret", "credential.registry"),
    ));
    sandbox.write("ca.pem", fs::read(&cluster.ca_file).unwrap());
    sandbox.set_env("VAULT_ADDR", &vault.address);
    let kube = format!("kube secret --server {} --certificate-authority ca.pem", cluster.address);
    for command in [&format!("setup {kube}"), "setup vault", "setup terraform", "doctor"] {
        sandbox.cmd(&format!("freshcred {command}")).run().success().stdout_lacks("warning");
    }
    assert_eq!(role.logins(), 0);

    sandbox.use_vault(vault);
    all_three_work(&sandbox, "registry-token");
    assert_eq!(role.logins(), 1);
}

#[test]
fn one_credential_is_enough_and_all_of_it_can_be_undone() {
    let Some((vault, cluster)) = lab::cluster().filter(|_| programs::available(&["terraform"]))
    else {
        return;
    };
    let mut sandbox = configured(format!(
        "[credential.me]
         source = 'kubernetes'
         server = '{}'
         ca_file = '{}'
         token = '{}'
         service_account = '{}'
         [helpers]
         terraform.'registry.invalid' = 'me'",
        cluster.address,
        cluster.ca_file.display(),
        cluster.admin_token,
        cluster.admin_account(),
    ));
    sandbox.use_vault(vault);
    let consumers = ["kube me", "vault", "terraform"];
    for consumer in consumers {
        sandbox.cmd(&format!("freshcred setup {consumer}")).run().success();
    }
    sandbox.cmd("vault login -").stdin(vault.token(json!({}))).run().success();
    all_three_work(&sandbox, &sandbox.get("me"));

    let printed = sandbox.cmd("freshcred setup kube me --print").run();
    printed.success().stdout_lacks(&cluster.admin_token);
    sandbox.write("printed", &printed.stdout);
    for consumer in consumers {
        sandbox.cmd(&format!("freshcred setup {consumer} --undo")).run().success();
    }
    for file in [".kube/config", ".vault", ".terraform.d/plugins", ".terraform.d/freshcred.tfrc"] {
        assert!(!sandbox.path(file).exists(), "{file}");
    }
    sandbox.cmd("kubectl --kubeconfig printed get namespaces").run().success();
}
