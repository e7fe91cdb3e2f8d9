//! `freshcred setup kube`, with real kubectl as the judge of each file.

use std::fs;

use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use freshcred_testkit::http::{Response, Server, Tls};
use freshcred_testkit::rancher::{Rancher, Token};
use freshcred_testkit::{Ca, Sandbox, programs};
use serde_json::{Value, json};

use crate::setup::wiring::{ALL, read, setup, utf16};
use crate::sources::rancher::{API_TOKEN, PROD, with_token};
use crate::support::*;

pub(crate) const PLUGINS: &str = "\
apiVersion: v1
kind: Config
users:
- name: eks # work
  user:
    exec:
      apiVersion: client.authentication.k8s.io/v1beta1
      args:
      - eks # why
      - --client-secret=hunter2
      command: aws
- name: local
  user:
    exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: ./tsh, args: null}
";

pub(crate) fn view(sandbox: &Sandbox) -> Value {
    sandbox.cmd("kubectl config view --raw -o json").run().json()
}

/// Answers `kubectl get --raw /` with the bearer token that it was given.
pub(crate) fn echoing_cluster(sandbox: &Sandbox) -> Server {
    let ca = Ca::generate();
    sandbox.write("ca.pem", ca.pem());
    Server::https(Tls::new(&ca), |request| Response::text(200, request.bearer().unwrap_or("")))
}

#[test]
fn kubectl_reads_each_kind_of_file_after_the_change() {
    if !programs::available(&["kubectl"]) {
        return;
    }
    let old =
        json!({ "kind": "Config", "apiVersion": "v1", "users": [{ "name": "me", "user": {} }] });
    let (line, pretty) = (old.to_string().into_bytes(), format!("{old:#}"));
    for content in [line, utf16(&pretty), utf16(PLUGINS), format!("\u{FEFF}{PLUGINS}").into()] {
        let sandbox = configured(ALL);
        let (cluster, path) = (echoing_cluster(&sandbox), sandbox.write(".kube/config", &content));
        let flags = "--certificate-authority ca.pem --context no --user é:#'\" --namespace 010";
        setup(&sandbox, &format!("kube app --server {} {flags}", cluster.url())).success();
        sandbox.cmd("kubectl get --raw /").run().stdout_is("hunter2");
        assert_eq!(view(&sandbox)["contexts"][0]["context"]["namespace"], "010");
        setup(&sandbox, "kube --undo").success();
        assert_eq!(fs::read(path).unwrap(), content);
    }
}

#[test]
fn a_kubeconfig_that_cannot_be_parsed_is_untouched() {
    let sandbox = configured(ALL);
    let broken = PLUGINS.replace("      command: aws", "     command: hunter2");
    sandbox.write(".kube/config", &broken);
    for args in ["kube app", "kube app --force", "kube --wrap"] {
        setup(&sandbox, args).code(CONFIG).stderr_has(&native(".kube/config:11: it is not YAML"));
    }
    assert_eq!(read(&sandbox, ".kube/config"), broken);
}

#[test]
fn each_entry_is_changed_in_the_file_where_it_counts() {
    let mut sandbox = configured(ALL);
    let second = "current-context: mine\nclusters:\n- name: lab\n  cluster: {server: 'https://lab.invalid'}\n\
                  users:\n- name: admin\n  user: {token: hunter2}\n";
    sandbox.write("first", "current-context: \"\"\n");
    sandbox.write("second", second);
    let files = std::env::join_paths(["missing", "", "first", "second", "./first"]);
    sandbox.set_env("KUBECONFIG", files.unwrap());
    let outcome = setup(&sandbox, "kube app --user admin --cluster lab --force");
    outcome.success().stdout_has("kubectl config use-context app");

    let context = "contexts:\n- context:\n    cluster: lab\n    user: admin\n  name: app\n";
    assert_eq!(read(&sandbox, "first"), format!("current-context: \"\"\n{context}"));
    assert!(read(&sandbox, "second").contains("freshcred-kube"));
    assert!(!sandbox.path("missing").exists());
    setup(&sandbox, "kube other --cluster lab --server https://new.invalid")
        .code(CONFIG)
        .stderr_has("`server`");
    setup(&sandbox, "kube app --undo").success();
    assert_eq!(read(&sandbox, "second"), second);
}

#[test]
fn changes_are_undone_in_any_order() {
    let changes = ["app --server https://a.invalid", "--wrap", "other --server https://b.invalid"];
    for order in [[0, 1, 2], [1, 2, 0], [2, 0, 1]] {
        let sandbox = configured(ALL);
        sandbox.write(".kube/config", PLUGINS);
        changes.iter().for_each(|args| _ = setup(&sandbox, &format!("kube {args}")).success());
        for (step, index) in order.into_iter().enumerate() {
            setup(&sandbox, &format!("kube {} --undo", changes[index])).success();
            let left = read(&sandbox, ".kube/config");
            let marks = ["a.invalid", "\"--\"", "b.invalid"];
            assert!(order[step + 1..].iter().all(|later| left.contains(marks[*later])), "{left}");
            assert!(!left.contains(marks[index]), "{left}");
        }
        assert_eq!(read(&sandbox, ".kube/config"), PLUGINS);
    }
}

#[test]
fn undoing_still_works_once_kubectl_has_rewritten_the_file() {
    if !programs::available(&["kubectl"]) {
        return;
    }
    let sandbox = configured(ALL);
    sandbox.write(".kube/config", PLUGINS);
    let users = view(&sandbox)["users"].clone();
    setup(&sandbox, "kube app --server https://a.invalid").success();
    setup(&sandbox, "kube --wrap").success();
    assert!(read(&sandbox, ".kube/config").contains("- aws\n      - eks # why\n"));
    sandbox.cmd("kubectl config set-cluster mine --server https://mine.invalid").run().success();
    sandbox.write(".kube/config", read(&sandbox, ".kube/config").replace("hunter2", "newer"));

    setup(&sandbox, "kube --undo").success().stdout_lacks("!");
    let left = view(&sandbox);
    assert_eq!(left["users"].to_string(), users.to_string().replace("hunter2", "newer"));
    assert_eq!(
        (&left["clusters"][0]["name"], &left["clusters"][1]),
        (&json!("mine"), &json!(null))
    );
    assert_eq!((&left["contexts"], &left["current-context"]), (&json!(null), &json!("")));
}

#[test]
#[cfg(unix)]
fn a_wrapped_aws_cli_runs_once_for_each_identity() {
    if !programs::available(&["kubectl", "aws"]) {
        return;
    }
    let sandbox = sandbox();
    let (cluster, real) = (echoing_cluster(&sandbox), sandbox.program("aws"));
    let aws = sandbox.script("aws", &format!("exec '{}' \"$@\"", real.display()));
    let keys = |work: &str| {
        let profile =
            |name, id| format!("[{name}]\naws_access_key_id={id}\naws_secret_access_key=made-up\n");
        sandbox
            .write(".aws/credentials", profile("default", "AKIADEFAULT") + &profile("work", work));
    };
    keys("AKIAWORK");
    let exec = json!({
        "apiVersion": "client.authentication.k8s.io/v1beta1", "command": "../../bin/aws",
        "args": ["--region", "eu-west-1", "eks", "get-token", "--cluster-name", "prod"],
    });
    let config = json!({
        "clusters": [{ "name": "c", "cluster": { "server": cluster.url(), "certificate-authority": "../ca.pem" } }],
        "contexts": [{ "name": "c", "context": { "cluster": "c", "user": "u" } }],
        "users": [{ "name": "u", "user": { "exec": exec } }],
        "current-context": "c",
    });
    sandbox.write(".kube/config", format!("{config:#}"));
    setup(&sandbox, "kube --wrap").success().stdout_lacks("problem");
    setup(&sandbox, "kube --wrap").success().stdout_has("Nothing to change");

    // The token is a signed URL, which names its key. Making one needs no network.
    let signs_with = |variables: &[(&str, &str)], key: &str, runs: usize| {
        let command = sandbox.cmd("kubectl get --raw /");
        let outcome =
            variables.iter().fold(command, |run, (name, value)| run.env(name, value)).run();
        let token = outcome.success().stdout.strip_prefix("k8s-aws-v1.").unwrap();
        let url = String::from_utf8(URL_SAFE_NO_PAD.decode(token).unwrap()).unwrap();
        assert!(url.contains(&format!("X-Amz-Credential={key}%2F")), "{url}");
        assert_eq!(aws.runs(), runs, "{key}");
    };
    let work = [("AWS_PROFILE", "work")];
    signs_with(&[], "AKIADEFAULT", 1);
    signs_with(&[("SHLVL", "7"), ("TERM", "other")], "AKIADEFAULT", 1);
    signs_with(&work, "AKIAWORK", 2);
    signs_with(&[], "AKIADEFAULT", 2);
    signs_with(&[("AWS_ACCESS_KEY_ID", "AKIAENV"), ("AWS_SECRET_ACCESS_KEY", "x")], "AKIAENV", 3);
    keys("AKIAROTATED");
    signs_with(&work, "AKIAROTATED", 4);
}

#[test]
fn a_printed_kubeconfig_has_ranchers_cluster_and_no_key() {
    let sandbox = configured(
        "[credential.app]
         source = 'rancher'
         address = 'https://rancher.invalid'
         token = 'token-a:hunter2'
         cluster = 'c-m-abcd1234'
         ca_file = 'both.pem'",
    );
    let ca = Ca::generate();
    sandbox.write(".config/freshcred/both.pem", ca.pem() + &ca.issue_loopback().private_key);
    let printed = setup(&sandbox, "kube app --print");
    printed.success().stdout_has("server: https://rancher.invalid/k8s/clusters/c-m-abcd1234\n");
    let data = printed.stdout.split_once("certificate-authority-data: ").unwrap().1.lines().next();
    assert_eq!(STANDARD.decode(data.unwrap()).unwrap(), ca.pem().as_bytes());
    assert!(!sandbox.path(".kube").exists());
}

#[test]
fn rancher_is_asked_for_the_id_of_a_named_cluster() {
    let rancher = Rancher::start();
    let sandbox = configured(with_token(&rancher, Token::named(API_TOKEN)) + PROD);
    // The double has no TLS, so the URL shows in the refusal.
    let url = format!("{}/k8s/clusters/c-m-prod", rancher.server.url());
    setup(&sandbox, "kube prod").code(CONFIG).stderr_has(&url).stderr_has("https");
    assert!(rancher.made().is_empty());
}

#[test]
fn a_printed_kubeconfig_has_only_the_flags_that_were_given() {
    let mut sandbox = sandbox();
    sandbox.set_env("FRESHCRED_CONFIG", sandbox.write("own.toml", ALL));
    let print = "kube app --server https://k8s.invalid --print";
    setup(&sandbox, print).success().stdout_lacks("own.toml");
    setup(&sandbox, &format!("{print} --config own.toml")).success().stdout_has("own.toml");
}

#[test]
fn wrapping_again_finds_binaries_that_have_moved() {
    let sandbox = sandbox();
    sandbox.write(".kube/config", PLUGINS);
    setup(&sandbox, "kube --wrap").success();
    let wired = read(&sandbox, ".kube/config");
    sandbox.write(".kube/config", wired.replace("freshcred-kube", "gone/freshcred-kube"));
    sandbox.cmd("freshcred doctor").run().code(1).stdout_has("setup kube --wrap");
    setup(&sandbox, "kube --wrap").success().stdout_lacks("Nothing to change");
    assert_eq!(read(&sandbox, ".kube/config"), wired);
    setup(&sandbox, "kube --undo").success();
    assert!(!read(&sandbox, ".kube/config").contains("freshcred"));
}
