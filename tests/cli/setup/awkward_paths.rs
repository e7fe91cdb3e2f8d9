//! Each real program runs what we write for it, when every path in that has special characters.

use std::fs;

use freshcred_testkit::http::{Response, Server};
use freshcred_testkit::{Sandbox, programs};
use serde_json::json;

use crate::consumers::{docker, git, terraform};
use crate::setup::kube::echoing_cluster;
use crate::setup::wiring::{ALL, move_house, setup};
use crate::support::*;

/// The name needs quotes too, and is the last word of the line of `refreshing`.
const KEYS: &str = "[credential.'my keys']
    source = 'aws'
    access_key_id = 'OWN-ID'
    secret_access_key = 'secret'
    [env.run]
    refreshing = { aws = 'my keys' }";

pub(crate) const BACKEND: &str = r#"terraform {
  backend "s3" {
    bucket    = "state"
    key       = "app"
    region    = "us-east-1"
    endpoints = { s3 = "URL", sts = "URL", iam = "URL", sso = "URL", dynamodb = "URL" }
    use_path_style              = true
    skip_credentials_validation = true
    skip_requesting_account_id  = true
    skip_metadata_api_check     = true
  }
}"#;

/// Moves to an awkward home, which gets the folders of runs too.
fn move_everything(sandbox: &mut Sandbox, ending: &str) -> String {
    let home = move_house(sandbox, ending);
    // A socket's path has a limit of about 100 bytes.
    let runs = sandbox.root().join("it's #1");
    fs::rename(sandbox.root().join("run"), &runs).expect("a move");
    sandbox.set_env("XDG_RUNTIME_DIR", &runs);
    sandbox.set_env("TMPDIR", runs);
    home
}

/// Has the AWS CLI, and Terraform with Go's SDK, each sign a request. `runner` starts them.
fn assert_both_clients_get_the_keys(sandbox: &Sandbox, runner: &str) {
    let s3 = Server::http(|request| match request.path().trim_end_matches('/') {
        "/state" => Response::text(200, "<ListBucketResult></ListBucketResult>"),
        _ => Response::empty(404),
    });
    sandbox.write("main.tf", BACKEND.replace("URL", s3.url()));
    let list = format!(
        "s3api list-objects-v2 --bucket state --region us-east-1 --endpoint-url {}",
        s3.url()
    );
    for (client, arguments) in [("aws", list.as_str()), ("terraform", "init -no-color")] {
        let earlier = s3.requests().len();
        let command = sandbox.cmd(runner).arg(sandbox.program(client));
        arguments.split(' ').fold(command, |command, word| command.arg(word)).run().success();
        let signature = s3.requests()[earlier].header("authorization").map(str::to_owned);
        assert!(signature.is_some_and(|text| text.contains("Credential=OWN-ID/")), "{client}");
    }
}

#[test]
fn the_aws_cli_and_terraform_run_the_line_of_setup() {
    if !programs::available(&["aws", "terraform"]) {
        return;
    }
    let mut sandbox = configured(KEYS);
    move_house(&mut sandbox, r"$x ;a\nb");
    let setup = sandbox.cmd("freshcred setup aws --profile default --config ~/own.toml");
    setup.arg("my keys").run().success();
    let doctor = sandbox.cmd("freshcred doctor --config ~/own.toml").run();
    doctor.stdout_has("gets the keys of `my keys`");
    assert_both_clients_get_the_keys(&sandbox, "env");
}

#[test]
fn the_aws_cli_and_terraform_run_the_line_of_refreshing() {
    if !programs::available(&["aws", "terraform"]) {
        return;
    }
    let mut sandbox = configured(KEYS);
    move_everything(&mut sandbox, r"$x ;a\nb");
    assert_both_clients_get_the_keys(&sandbox, "freshcred exec run --config ~/own.toml --");
}

#[test]
fn kubectl_runs_the_plugin_of_setup_and_of_refreshing() {
    if !programs::available(&["kubectl"]) {
        return;
    }
    let mut sandbox = sandbox();
    let cluster = echoing_cluster(&sandbox);
    sandbox.config(format!(
        "[credential.app]
         source = 'static'
         token = 'hunter2'
         kube = {{ server = '{}', ca_file = '{}' }}
         [env.run]
         refreshing = {{ kube = 'app' }}",
        cluster.url(),
        sandbox.path("ca.pem").display(),
    ));
    move_everything(&mut sandbox, r"$x: a\nb");
    let exec = sandbox.cmd("freshcred exec run --config ~/own.toml --");
    let exec = exec.arg(sandbox.program("kubectl")).arg("get").arg("--raw=/");
    exec.run().success().stdout_is("hunter2");

    setup(&sandbox, "kube app --config ~/own.toml").success().stdout_has("José");
    sandbox.cmd("kubectl --context app get --raw /").run().success().stdout_is("hunter2");
}

#[test]
#[cfg_attr(target_os = "macos", ignore = "the test's CA cannot be trusted")]
fn terraform_runs_its_credentials_helper() {
    if !programs::available(&["terraform"]) {
        return;
    }
    let mut sandbox = configured(ALL.replace("tfe.invalid", "registry.invalid"));
    let home = move_house(&mut sandbox, r"%{x} a\nb");
    setup(&sandbox, "terraform --config ~/own.toml").success().stdout_has("José");
    std::os::unix::fs::symlink(sandbox.path(".terraformrc"), format!("{home}/.terraformrc"))
        .unwrap();
    terraform::init(&sandbox, "terraform", "hunter2");
}

#[test]
fn docker_runs_its_credential_helper() {
    let Some(daemon) = docker::Daemon::start() else { return };
    let (mut sandbox, _) = git::counting("docker", "registry.invalid", git::LOGIN);
    let home = move_house(&mut sandbox, r"$x a\nb");
    sandbox.set_env("FRESHCRED_CONFIG", format!("{home}/own.toml"));
    setup(&sandbox, "docker").success().stdout_lacks("problem");
    assert_eq!(daemon.pull(&sandbox, "registry.invalid/app"), json!(["ci", "token-1"]));
}
