//! The commands that wire each consumer, followed by the real consumer.

use std::fs;

use freshcred_testkit::aws::{self, Aws};
use freshcred_testkit::http::{Request, Response, Server, Tls};
use freshcred_testkit::{Ca, lab, programs};
use serde_json::json;

use super::page::Page;
use super::shell::Shell as _;
use crate::consumers::docker::Daemon;
use crate::consumers::terraform;
use crate::support::*;

#[test]
fn kubectl_works_after_setup_and_with_the_entry_that_is_shown() {
    let Some((_, cluster)) = lab::cluster() else { return };
    let token = cluster.account_token("lab");
    let sandbox = configured(format!("[credential.prod]\nsource = 'static'\ntoken = '{token}'"));
    let page = Page::read("docs/reference/consumers/kubectl.md")
        .with("https://k8s.example.com", &cluster.address)
        .with("/usr/bin/freshcred-kube", sandbox.program("freshcred-kube").to_string_lossy());
    sandbox.write("ca.pem", fs::read(&cluster.ca_file).unwrap());
    let reply = json!({
        "apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential",
        "status": { "token": token, "expirationTimestamp": rfc3339(freshcred_testkit::unix_now() + 3600) },
    });
    let plugin = sandbox.script("tsh", &format!("echo '{reply}'"));
    let exec = json!({ "apiVersion": reply["apiVersion"], "command": "tsh" });
    sandbox.write(".kube/config", cluster.kubeconfig(json!({ "exec": exec })));

    sandbox.typed(page.block("sh", "setup kube")).run().success();
    for context in ["prod", "lab", "lab"] {
        sandbox.cmd(&format!("kubectl --context {context} get namespaces")).run().success();
    }
    assert_eq!(plugin.runs(), 1);

    let written = sandbox.cmd("kubectl config view --context prod --minify -o json").run().json();
    sandbox.write("shown", page.block("yaml", "users:"));
    // kubectl merges the two files, and the first one wins.
    let shown = sandbox.cmd("kubectl --context prod --user prod get namespaces");
    shown.env("KUBECONFIG", "shown:.kube/config").run().success();
    let view = sandbox.cmd("kubectl config view --kubeconfig shown -o json").run().json();
    assert_eq!(view["users"][0]["user"], written["users"][0]["user"]);
}

#[test]
fn the_vault_cli_keeps_its_token_in_freshcred_after_setup() {
    let Some(vault) = lab::vault() else { return };
    let page = Page::read("docs/reference/consumers/vault.md")
        .with("https://vault.example.com", &vault.address);
    let (mut sandbox, token) = (sandbox(), vault.token(json!({})));
    sandbox.install(&["vault"]);
    sandbox.set_env("VAULT_CACERT", &vault.ca_file);
    let script = page.block("sh", "setup vault").to_owned()
        + "vault login -no-print - && vault token lookup";
    sandbox.typed(&script).stdin(&*token).run().success().stdout_has(&token);
    assert!(!sandbox.path(".vault-token").exists());
}

#[test]
#[cfg_attr(target_os = "macos", ignore = "the test's CA cannot be trusted")]
fn terraform_sends_the_registrys_token_after_setup() {
    if !programs::available(&["terraform"]) {
        return;
    }
    let page = Page::read("docs/reference/consumers/terraform.md")
        .with("tfe.example.com", "registry.invalid");
    let sandbox = configured(page.block("toml", "[helpers]"));
    sandbox.script("pass", "echo from-pass");
    sandbox.typed(page.block("sh", "setup terraform")).run().success();
    terraform::init(&sandbox, "terraform", "from-pass");
}

#[test]
fn the_aws_cli_uses_keys_from_vault_after_setup() {
    if !programs::available(&["aws"]) {
        return;
    }
    let (login, (id, secret)) = (fake_vault(600), aws::user("alice"));
    let vault = Server::http(move |request: &Request| match request.path() {
        "/v1/aws/sts/deploy" => Response::json(
            200,
            json!({ "data": { "access_key": id, "secret_key": secret, "ttl": 3600 } }),
        ),
        _ => login(request),
    });
    let page = Page::read("docs/reference/consumers/aws.md")
        .with("https://vault.example.com", vault.url())
        .with("method = \"oidc\"", "method = 'approle'\nrole_id = 'role'\nsecret_id = 'secret'");
    let (mut sandbox, cloud) = (configured(page.block("toml", "aws/sts/deploy")), Aws::start());
    cloud.serve(&mut sandbox);
    sandbox.install(&["aws"]);
    sandbox.typed(page.block("sh", "setup aws")).run().success().stdout_has("user/alice");
    assert_eq!(cloud.count("GetCallerIdentity"), 1);
}

#[test]
fn kubectl_and_docker_reach_eks_and_ecr_after_setup() {
    let Some(docker) = Daemon::start() else { return };
    if !programs::available(&["kubectl"]) {
        return;
    }
    let page = Page::read("docs/reference/sources/aws.md");
    let (mut sandbox, cloud) = (configured(page.block("toml", "aws-ecr")), Aws::start());
    cloud.serve(&mut sandbox);
    let (id, secret) = aws::user("alice");
    let profile =
        format!("[profile dev]\naws_access_key_id = {id}\naws_secret_access_key = {secret}");
    sandbox.write(".aws/config", profile);
    let ca = Ca::generate();
    let eks = Server::https(Tls::new(&ca), |_| Response::text(200, "ok"));
    let found = (eks.url().to_owned(), ca.pem());
    cloud.set(|settings| settings.clusters = [("prod".to_owned(), found)].into());

    sandbox.typed(page.block("sh", "setup docker")).run().success();
    sandbox.cmd("kubectl get --raw /healthz").run().success();
    assert!(cloud.eks_principal(eks.requests()[0].bearer().unwrap(), "prod").is_some());
    let login = docker.pull(&sandbox, "111122223333.dkr.ecr.eu-west-1.amazonaws.com/app");
    assert_eq!(login, json!(["AWS", sandbox.get("ecr")]));
}
