//! The recipes for lending. Namespaces stand in for the container.

use std::fs;

use freshcred_testkit::aws::{self, Aws};
use freshcred_testkit::{Terminal, eventually, lab, programs};
use serde_json::{Value, json};

use super::page::Page;
use super::shell::Shell as _;
use crate::hosts::support::behind_gateway;
use crate::lending::ssh::with_sshd;
use crate::lending::support::*;
use crate::support::*;

const GUIDE: &str = "docs/guides/lending.md";

/// The page, with the folder of a real program in place of the example's toolchain.
fn page_with(program: &str) -> Page {
    let path = programs::find(program).expect("it was checked for");
    Page::read(GUIDE).with("~/.nvm", path.ancestors().nth(2).expect("a prefix").to_string_lossy())
}

#[test]
fn an_agent_reads_the_cluster_and_changes_it_after_an_approval() {
    let Some((_, cluster)) = lab::cluster() else { return };
    let server = format!("'{}'\nca_file = '{}'", cluster.address, cluster.ca_file.display());
    let page = page_with("kubectl")
        .with("\"https://staging.example.com:6443\"", server)
        .with("web", "lent");
    let Some(mut sandbox) = confinable(page.block("toml", "[env.agent]")) else { return };
    put_on_path(&sandbox, "kubectl");
    let admin = sandbox.write("admin", cluster.kubeconfig(json!({ "token": cluster.admin_token })));
    // The lab has no controller that fills `view` in, so it is given a rule.
    let prepare = format!(
        "kubectl create namespace lent; kubectl create serviceaccount deployer -n lent
         kubectl create rolebinding deployer -n lent --clusterrole cluster-admin --serviceaccount lent:deployer
         kubectl patch clusterrole view -p '{{\"rules\":[{{\"apiGroups\":[\"\"],\"resources\":[\"configmaps\"],\"verbs\":[\"list\"]}}]}}'\n{}",
        page.block("sh", "create serviceaccount")
    );
    sandbox.typed(&prepare).env("KUBECONFIG", &admin).run().success();

    let tools = sandbox.program("kubectl").canonicalize().unwrap().with_file_name("");
    let agent = format!(
        "#!/bin/sh -e\nPATH=$PATH:{}; kubectl create configmap early -n lent && exit 9\n{}kubectl get configmaps -o name",
        tools.display(),
        page.block("sh", "create configmap")
    );
    sandbox.write("agent", agent);
    sandbox.sh("install -D agent .local/bin/my-agent").run().success();
    sandbox.set_env("KUBE_LOGIN_TOKEN", &cluster.admin_token);
    let start = format!("cd project; PATH=$PATH:~/.local/bin\n{}", page.block("sh", "my-agent"));
    let run = sandbox.typed(&start).spawn();
    wait_for_requests(&sandbox, 1);
    assert!(Terminal::run(sandbox.typed(page.block("sh", "freshcred approve"))).wait().success());
    run.wait().success().stderr_has("forbidden").stdout_has("created\nconfigmap/fix\n");
    sandbox
        .cmd("kubectl get secrets -n lent -o name")
        .env("KUBECONFIG", admin)
        .run()
        .success()
        .stdout_is("");
}

#[test]
fn npm_installs_from_a_private_registry() {
    let Some(api) = lab::api(600).filter(|_| programs::available(&["npm"])) else { return };
    let page = page_with("npm").with("npm.example.com", "api.test");
    let Some(mut sandbox) = confinable(page.block("toml", "[env.npm]")) else { return };
    sandbox.write(".config/npm-read.token", behind_gateway(&api, "").get("vault"));
    sandbox.set_env("HTTPS_PROXY", api.gateway.url());
    sandbox.set_env("SSL_CERT_FILE", &api.ca_file);
    sandbox.write("package/package.json", r#"{ "name": "app", "version": "1.0.0" }"#);
    sandbox.cmd("tar czf app.tgz package").run().success();
    api.put("app.tgz", fs::read(sandbox.path("app.tgz")).unwrap());
    sandbox.write(
        "project/package.json",
        r#"{ "dependencies": { "app": "https://api.test/app.tgz" } }"#,
    );
    let line =
        format!("cd project; PATH=$(dirname \"$1\"):$PATH\n{}", page.block("sh", "npm install"));
    sandbox.typed(&line).arg(sandbox.program("npm")).run().success().stdout_has("added 1 package");
    assert!(api.requests().iter().all(|request| request.is_accepted));
}

#[test]
fn a_container_clones_with_the_lenders_token() {
    let Some(api) = lab::api(600).filter(|_| programs::available(&["git"])) else { return };
    let page = Page::read(GUIDE);
    // The double's own token stands in for the App's.
    let set =
        &page.block("toml", "[env.dev.")[page.block("toml", "[env.dev.").find("[env.").unwrap()..];
    let mut sandbox = behind_gateway(
        &api,
        &format!("[credential.code]\nsource = 'first-of'\ncredentials = ['vault']\n{set}"),
    );
    if !has_container(&sandbox) {
        return;
    }
    sandbox.set_env("SSL_CERT_FILE", &api.ca_file);
    sandbox.cmd("git init -q --bare").arg(api.files().join("acme/web.git")).run().success();
    let _lender = sandbox.typed(&format!("exec {}", page.block("sh", "lend dev"))).spawn();

    let settings: Value = serde_json::from_str(page.block("json", "containerEnv")).unwrap();
    let mount =
        text(&settings["mounts"][0]).strip_prefix("type=bind,source=${localEnv:HOME}/").unwrap();
    let (source, target) = mount.split_once(",target=").unwrap();
    let socket = text(&settings["containerEnv"]["FRESHCRED_SOCKET"]).replace(target, "/mnt");
    eventually("the socket is there", || sandbox.path(source).join("socket").exists());
    let script = format!(
        "export FRESHCRED_SOCKET={socket}; PATH=$PATH:$(dirname \"$0\")\n{}ls -A web",
        page.block("sh", "git clone")
    );
    let container =
        sandbox.sh(CONTAINER).env("PYTHON", sandbox.program("python")).arg(sandbox.path(source));
    container
        .arg("sh")
        .arg("-ec")
        .arg(script)
        .arg(sandbox.program("git"))
        .run()
        .success()
        .stdout_is(".git\n");
}

#[test]
fn a_remote_machine_gets_a_role_with_a_session_policy() {
    let (page, double, (id, key)) =
        (Page::read(GUIDE).with("build-host", "far"), Aws::start(), aws::user("alice"));
    let config = format!(
        "{}AWS_ENDPOINT_URL = '{}'\nAWS_EC2_METADATA_DISABLED = 'true'",
        page.block("toml", "[env.logs]"),
        double.server.url()
    );
    let Some((mut sandbox, _sshd, _port)) =
        with_sshd(&config, true).filter(|_| programs::available(&["aws"]))
    else {
        return;
    };
    double.serve(&mut sandbox);
    sandbox.write(
        ".aws/credentials",
        format!("[staging]\naws_access_key_id = {id}\naws_secret_access_key = {key}\n"),
    );
    sandbox
        .sh(r#"mkdir -p far/.local/bin; ln -s "$1" far/.local/bin"#)
        .arg(sandbox.program("aws"))
        .run()
        .success();
    sandbox
        .typed(page.block("sh", "--ssh far"))
        .run()
        .success()
        .stdout_has("assumed-role/developer/");
    assert!(double.calls("AssumeRole")[0].form("Policy").unwrap().contains("s3:Get*"));
}
