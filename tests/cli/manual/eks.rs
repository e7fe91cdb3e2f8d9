//! The README's transcript and the laptop's start, for a person who uses EKS. kubectl, the AWS CLI
//! and the API server are real. The server asks the AWS double whether a token is good.

use freshcred_testkit::aws::{self, Aws};
use freshcred_testkit::http::{Response, Server};
use freshcred_testkit::lab::{self, Cluster};
use freshcred_testkit::{Sandbox, Script, Terminal, programs};
use serde_json::json;

use super::page::{Page, words_without_digits};
use super::shell::Shell as _;
use crate::support::*;

/// Answers the API server's TokenReviews, as EKS's authenticator does.
fn authenticator() -> Server {
    let aws = Aws::start();
    Server::http(move |request| {
        let mut review = request.json();
        let principal = aws.eks_principal(text(&review["spec"]["token"]), "prod");
        let user = json!({ "username": "alice", "groups": ["lab-users"] });
        review["status"] = json!({ "authenticated": principal.is_some(), "user": user });
        Response::json(200, review)
    })
}

/// A home whose kubeconfig runs `aws eks get-token`, and the script that counts those runs.
fn laptop(cluster: &Cluster) -> (Sandbox, Script) {
    let (mut sandbox, (id, secret)) = (sandbox(), aws::user("alice"));
    let keys = format!("[default]\naws_access_key_id = {id}\naws_secret_access_key = {secret}\n");
    sandbox.write(".aws/credentials", keys);
    sandbox.set_env("AWS_ENDPOINT_URL_EKS", "http://127.0.0.1:1");
    let exec = json!({
        "apiVersion": "client.authentication.k8s.io/v1beta1", "command": "aws",
        "args": ["eks", "get-token", "--cluster-name", "prod", "--region", aws::REGION],
    });
    let kubeconfig = cluster.kubeconfig(json!({ "exec": exec }));
    sandbox.write(".kube/config", kubeconfig.replace("\"lab\"", "\"prod\""));
    sandbox.install(&["kubectl"]);
    let cli = sandbox.script("aws", &format!("exec '{}' \"$@\"", sandbox.program("aws").display()));
    (sandbox, cli)
}

#[test]
fn kubectl_stops_running_the_aws_cli() {
    let authenticator = authenticator();
    let cluster = lab::webhook_cluster(authenticator.url());
    let Some(cluster) = cluster.filter(|_| programs::available(&["aws", "kubectl"])) else {
        return;
    };
    run_the_transcript(&cluster);
    follow_the_start(&cluster);
}

fn run_the_transcript(cluster: &Cluster) {
    let (sandbox, cli) = laptop(cluster);
    let page = Page::read("README.md");
    let shown = page.block("console", "$ ");
    let mut actual = String::new();
    for command in shown.lines().filter_map(|line| line.strip_prefix("$ ")) {
        let script = format!("exec 2>&1\nTIMEFORMAT='real %3Rs'\n{command}");
        let outcome = sandbox.cmd("bash -c").arg(script).run();
        actual += &format!("$ {command}\n{}", outcome.success().stdout);
    }
    let programs = sandbox.program("freshcred").with_file_name("");
    let actual = actual
        .replace(sandbox.path("").to_str().expect("a path"), "~/")
        .replace(programs.to_str().expect("a path"), "~/.cargo/bin/");
    assert_eq!(
        words_without_digits(&actual),
        words_without_digits(shown),
        "the run gave:\n{actual}"
    );
    assert_eq!(cli.runs(), 2, "once before the setup, and once after it");
}

fn follow_the_start(cluster: &Cluster) {
    let (sandbox, cli) = laptop(cluster);
    let page = Page::read("docs/start/laptop.md");
    let mut terminal = Terminal::run(sandbox.typed(page.block("sh", "freshcred init")));
    terminal.type_keys("y\ry\r");
    assert!(terminal.wait().success(), "{}", terminal.screen());
    sandbox.typed(page.block("sh", "login --all")).run().success();
    let used = sandbox.typed(page.block("sh", "get pods")).run();
    used.success().stderr_has("No resources found").stdout_has("fresh");
    sandbox.cmd("kubectl get pods").run().success();
    assert_eq!(cli.runs(), 1, "the entry names no profile, so its plugin stays behind the cache");

    sandbox.typed(page.block("sh", "doctor")).run().success();
    sandbox.cmd("kubectl get pods").run().success();
    assert_eq!(cli.runs(), 2);
}
