//! kubectl, a real API server, and `freshcred-kube` between them.

use freshcred_testkit::lab::{self, Cluster};
use freshcred_testkit::{Sandbox, Script, unix_now};
use serde_json::{Value, json};

use crate::support::*;

pub(crate) const V1: &str = "client.authentication.k8s.io/v1";
const V1BETA1: &str = "client.authentication.k8s.io/v1beta1";

pub(crate) fn write_kubeconfig(sandbox: &Sandbox, cluster: &Cluster, version: &str, args: &[&str]) {
    let exec = json!({
        "apiVersion": version, "command": "freshcred-kube", "args": args,
        "interactiveMode": "Never", "provideClusterInfo": true,
    });
    sandbox.write(".kube/config", cluster.kubeconfig(json!({ "exec": exec })));
}

#[track_caller]
fn list_namespaces(sandbox: &Sandbox) {
    sandbox.cmd("kubectl get namespaces").run().success().silent().stdout_has("kube-system");
}

/// Twenty commands, ten under each API version.
fn use_kubectl(sandbox: &Sandbox, cluster: &Cluster, credential: &str) {
    for version in [V1, V1BETA1] {
        write_kubeconfig(sandbox, cluster, version, &[credential]);
        (0..10).for_each(|_| list_namespaces(sandbox));
    }
}

/// Somebody else's exec plugin.
fn plugin(sandbox: &Sandbox, mut status: Value) -> Script {
    status["expirationTimestamp"] = json!(rfc3339(unix_now() + 3600));
    let reply = json!({ "apiVersion": V1, "kind": "ExecCredential", "status": status });
    sandbox.script("plugin", &format!("cat <<END\n{reply}\nEND"))
}

#[test]
fn twenty_commands_cause_one_login_and_one_lease() {
    let Some((vault, cluster)) = lab::cluster() else { return };
    let (role, creds) = (vault.approle(json!({})), cluster.existing_account_creds());
    use_kubectl(&configured(approle(&role) + &kube_secret(&creds)), cluster, "secret");
    assert_eq!((role.logins(), vault.count(&creds)), (1, 1));
}

#[test]
fn twenty_commands_cause_one_login_and_one_certificate() {
    let Some((vault, cluster)) = lab::cluster() else { return };
    let (role, pki) = (vault.approle(json!({})), vault.pki_role());
    use_kubectl(&configured(approle(&role) + &certificate(&pki.name)), cluster, "cert");
    assert_eq!((role.logins(), pki.issued()), (1, 1));
}

#[test]
fn a_local_key_is_signed_and_never_sent() {
    let Some((vault, cluster)) = lab::cluster() else { return };
    let (role, pki) = (vault.approle(json!({})), vault.pki_role());
    let sandbox = configured(approle(&role) + &certificate(&pki.name) + "local_key = true");
    write_kubeconfig(&sandbox, cluster, V1, &["cert"]);
    sandbox.cmd("kubectl auth whoami").run().success().stdout_has("someone");
    assert_eq!((pki.issued(), pki.signed()), (0, 1));
    let sent = vault.requests(&format!("pki_int/sign/{}", pki.name))[0].to_string();
    assert!(sent.contains("CERTIFICATE REQUEST") && !sent.contains("PRIVATE KEY"), "{sent}");
}

#[test]
fn the_reply_has_the_version_that_was_asked_for() {
    let sandbox = configured("[credential.fixed]\nsource = 'static'\ntoken = 'abc'");
    for version in [V1, V1BETA1] {
        let info = json!({ "kind": "ExecCredential", "apiVersion": version, "spec": {} });
        let command = sandbox.cmd("freshcred-kube fixed");
        let reply = command.env("KUBERNETES_EXEC_INFO", info.to_string()).run().silent().json();
        let status = json!({ "token": "abc" });
        assert_eq!(
            reply,
            json!({ "apiVersion": version, "kind": "ExecCredential", "status": status })
        );
    }
    // Clients that are too old to send the variable speak v1beta1.
    assert_eq!(sandbox.cmd("freshcred-kube fixed").run().json()["apiVersion"], V1BETA1);
}

#[test]
fn kubectl_is_told_to_come_back_at_the_refresh_point() {
    let sandbox = configured(
        "[credential.own]
         source = 'jwt'
         generate_key = true
         claims = { sub = 'me' }
         ttl = '1h'
         refresh_before = '20m'",
    );
    let reply = sandbox.cmd("freshcred-kube own").run().json();
    let left = timestamp(&reply["status"]["expirationTimestamp"]) - unix_now();
    assert!((30 * 60..=41 * 60).contains(&left), "told to come back in {left} s");
}

#[test]
fn a_wrapped_plugin_runs_once_for_each_profile_and_cluster() {
    let Some((_, cluster)) = lab::cluster() else { return };
    let mut sandbox = sandbox();
    let plugin = plugin(&sandbox, json!({ "token": cluster.account_token("lab") }));
    write_kubeconfig(&sandbox, cluster, V1, &["--", "plugin"]);
    for (profile, runs) in [("dev", 1), ("prod", 2), ("dev", 2)] {
        sandbox.set_env("AWS_PROFILE", profile);
        (0..3).for_each(|_| list_namespaces(&sandbox));
        assert_eq!(plugin.runs(), runs, "with the profile {profile}");
    }
    // To a plugin, the same server under another name is another cluster.
    let other = cluster.address.replace("127.0.0.1", "localhost");
    for _ in 0..2 {
        sandbox.cmd("kubectl get namespaces --server").arg(&other).run().success();
    }
    assert_eq!(plugin.runs(), 3);
}

#[test]
fn vary_flags_choose_what_a_wrapped_plugin_depends_on() {
    let sandbox = sandbox();
    let plugin = plugin(&sandbox, json!({ "token": "token-$RUN" }));
    let token = |name, value| {
        let command = sandbox.cmd("freshcred-kube --vary-env AWS_* --vary-file account -- plugin");
        command.env(name, value).run().json()["status"]["token"].clone()
    };
    sandbox.write("account", "alice");
    assert_eq!(token("UNRELATED", "1"), "token-1");
    assert_eq!(token("UNRELATED", "2"), "token-1");
    assert_eq!(token("AWS_PROFILE", "prod"), "token-2");
    sandbox.write("account", "bob");
    assert_eq!(token("AWS_PROFILE", "prod"), "token-3");
    assert_eq!(plugin.runs(), 3);
}

#[test]
fn a_wrapped_plugin_is_listed_and_forgotten_under_its_name() {
    let sandbox = sandbox();
    plugin(&sandbox, json!({ "token": "token-$RUN" }));
    sandbox.cmd("freshcred-kube -- plugin").run().success().stdout_has("token-1");
    assert_eq!(sandbox.status("plugin")["state"], "fresh");
    sandbox.cmd("freshcred forget plugin").run().success();
    sandbox.cmd("freshcred-kube -- plugin").run().success().stdout_has("token-2");
}
