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
fn the_readme_works_as_written() {
    let Some((vault, cluster)) = lab::cluster().filter(|_| programs::available(&["terraform"]))
    else {
        return;
    };
    let role = vault.approle(json!({}));
    let own = [
        ("https://vault.example.com", vault.address.clone()),
        ("https://k8s.example.com", cluster.address.clone()),
        ("tfe.example.com", "registry.invalid".to_owned()),
        (
            "role_id = \"deploy\"",
            format!("role_id = '{}'\nmount = '{}'", role.role_id, role.auth.mount),
        ),
        ("kubernetes/creds/deployer", cluster.existing_account_creds()),
        ("\"web\"", "'default'".to_owned()),
        ("terraform/creds/ci", vault.kv1(json!({ "token": "registry-token" }))),
    ];
    let readme = include_str!("../../../README.md").to_owned();
    let readme = own.iter().fold(readme, |text, (example, own)| text.replace(example, own));
    let commands = blocks(&readme, "sh").into_iter().find(|block| block.contains("setup vault"));

    let mut sandbox = configured(blocks(&readme, "toml")[0]);
    sandbox.write(".secrets/deploy", &role.secret_id);
    sandbox.write("ca.pem", fs::read(&cluster.ca_file).unwrap());
    sandbox.sh(&format!("set -e\n{}", commands.unwrap())).run().success().stdout_lacks("warning");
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
