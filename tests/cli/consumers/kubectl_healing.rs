//! kubectl and the Python client after a 401, and across refreshes.

use std::fs;

use freshcred_testkit::http::{Client, Response, Server, Tls};
use freshcred_testkit::lab::{self, Cluster};
use freshcred_testkit::{Ca, Sandbox, Script, eventually, poll, programs};
use serde_json::{Value, json};

use crate::consumers::kubectl::{V1, write_kubeconfig};
use crate::support::*;

const CONFIG_MAP: &str = r#"{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"healed"}}"#;

/// Somebody else's plugin, which prints the token in the file `token`.
fn wrapped_plugin(sandbox: &Sandbox, life: u32) -> Script {
    sandbox.script(
        "plugin",
        &format!(r#"echo "{{\"access_token\":\"$(cat ~/token)\",\"expires_in\":{life}}}""#),
    )
}

/// Caches a token and then ends it. The cluster has never seen it, so cannot remember it as good.
fn cache_a_dead_token(sandbox: &Sandbox, cluster: &Cluster, account: &str) {
    sandbox.write("token", cluster.account_token(account));
    sandbox.cmd("freshcred forget --all").run().success();
    // The key covers what kubectl says of the cluster, so that is captured first.
    sandbox.script("info", "printf %s \"$KUBERNETES_EXEC_INFO\" >~/info; exit 1");
    write_kubeconfig_for(sandbox, cluster, "info");
    sandbox.cmd("kubectl get --raw /api").run().code(1);
    let info = fs::read_to_string(sandbox.path("info")).expect("kubectl's request");
    sandbox.cmd("freshcred-kube -- plugin").env("KUBERNETES_EXEC_INFO", info).run().success();
    write_kubeconfig(sandbox, cluster, V1, &["--", "plugin"]);
    age(sandbox);
    cluster.recreate_account(account);
    sandbox.write("token", cluster.account_token(account));
}

fn write_kubeconfig_for(sandbox: &Sandbox, cluster: &Cluster, command: &str) {
    let exec = json!({ "apiVersion": V1, "command": command, "interactiveMode": "Never", "provideClusterInfo": true });
    sandbox.write(".kube/config", cluster.kubeconfig(json!({ "exec": exec })));
}

#[test]
fn kubectl_heals_after_the_service_account_is_made_again() {
    let Some((_, cluster)) = lab::cluster() else { return };
    let (sandbox, account) = (sandbox(), cluster.admin_account());
    let plugin = wrapped_plugin(&sandbox, 3600);
    sandbox.write("map.json", CONFIG_MAP);

    cache_a_dead_token(&sandbox, cluster, &account);
    sandbox.cmd("kubectl apply -f map.json").run().success().stdout_has("healed");
    assert_eq!(plugin.runs(), 2);

    cache_a_dead_token(&sandbox, cluster, &account);
    sandbox.cmd("kubectl get namespaces").run();
    sandbox.cmd("kubectl get namespaces").run().success();
    assert_eq!(plugin.runs(), 4);
}

#[test]
fn a_repeat_with_a_good_token_mints_nothing() {
    let Some((_, cluster)) = lab::cluster().filter(|_| programs::python_with("kubernetes")) else {
        return;
    };
    let sandbox = sandbox();
    // With under five minutes left, the Python client asks before every request.
    let plugin = wrapped_plugin(&sandbox, 280);
    sandbox.write("token", cluster.account_token("lab"));
    write_kubeconfig(&sandbox, cluster, V1, &["--vary-env", "NONE", "--", "plugin"]);
    sandbox.cmd("kubectl get secrets").run().code(1).stderr_has("Forbidden");
    age(&sandbox);
    sandbox
        .cmd("kubectl apply -f -")
        .stdin(CONFIG_MAP.replace("healed", "denied"))
        .run()
        .code(1)
        .stderr_has("Forbidden");
    assert_eq!(plugin.runs(), 1);

    // It describes the cluster in other words, so it has an entry of its own.
    python(&sandbox, "api.list_namespace()");
    age(&sandbox);
    python(&sandbox, "for _ in range(5): api.list_namespace()");
    assert_eq!(plugin.runs(), 2);
}

fn python(sandbox: &Sandbox, code: &str) {
    let start =
        "import os, kubernetes as k; k.config.load_kube_config(); api = k.client.CoreV1Api()";
    sandbox.cmd("python -c").arg(format!("{start}\n{code}")).run().success();
}

#[test]
fn a_cluster_that_rejects_everything_is_asked_rarely_and_causes_one_replacement() {
    let (sandbox, ca) = (sandbox(), Ca::generate());
    let cluster = Server::https(Tls::new(&ca), |_| Response::empty(401));
    let about = json!({ "server": cluster.url(), "certificate-authority": sandbox.write("ca.pem", ca.pem()) });
    let info = json!({ "apiVersion": V1, "spec": { "cluster": about } }).to_string();
    let plugin = sandbox.script("plugin", "echo token-$RUN");
    let ask_often = || {
        let calls =
            sandbox.sh("for _ in 1 2 3 4; do freshcred-kube --cache-for 1h -- plugin; done");
        calls.env("KUBERNETES_EXEC_INFO", &info).run().success().silent();
        (plugin.runs(), cluster.count("/api"))
    };
    assert_eq!(ask_often(), (1, 0), "a young token may not have arrived yet");
    age(&sandbox);
    assert_eq!(ask_often(), (2, 2), "the token and its replacement are each tried once");
    age(&sandbox);
    assert_eq!(ask_often(), (2, 3));

    // When the issuer shares the cluster's fault, the token is kept for when both are back.
    let failing = sandbox.script("failing", "[ $RUN = 1 ] && echo kept");
    let twice = || {
        sandbox
            .sh("for _ in 1 2; do freshcred-kube --cache-for 1h -- failing; done")
            .env("KUBERNETES_EXEC_INFO", &info)
            .run()
    };
    twice().success();
    age(&sandbox);
    assert_eq!((twice().stdout.matches("kept").count(), failing.runs()), (2, 2));
}

#[test]
fn without_cluster_info_the_issuer_is_asked() {
    let Some(vault) = lab::vault() else { return };
    let role = vault.approle(json!({}));
    let sandbox = configured(
        approle(&role) + "[credential.outer]\nsource = 'static'\ntoken = { credential = 'vault' }",
    );
    for name in ["vault", "outer"] {
        let dead = sandbox.get("vault");
        vault.revoke(&dead);
        let twice = sandbox.sh("freshcred-kube $1 && freshcred-kube $1; :").arg(name).run();
        let tokens: Vec<Value> = twice
            .stdout
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap()["status"]["token"].clone())
            .collect();
        assert!(tokens[0] == dead && vault.accepts(text(&tokens[1])), "{twice}");
    }
    assert_eq!(role.logins(), 3);
}

/// The API server checks a client certificate's expiry on every request, with no leeway.
#[test]
fn kubectl_proxy_works_across_three_refreshes() {
    let Some((vault, cluster)) = lab::cluster() else { return };
    let pki = vault.pki_role();
    let sandbox = configured(
        approle(&vault.approle(json!({}))) + &certificate(&pki.name) + "ttl = '8s'\n" + HALF_WAY,
    );
    write_kubeconfig(&sandbox, cluster, V1, &["cert"]);
    let _proxy =
        sandbox.sh("exec \"$1\" proxy --port 0 >address").arg(sandbox.program("kubectl")).spawn();
    let address = poll("it listens", || {
        Some(
            fs::read_to_string(sandbox.path("address"))
                .ok()?
                .strip_suffix('\n')?
                .rsplit(' ')
                .next()?
                .to_owned(),
        )
    });
    let client = Client::new(&format!("http://{address}"), &Ca::generate().pem());
    eventually("three refreshes have passed", || {
        // kubectl closes its connections when the certificate changes, which may cut one request off.
        let status = || client.send("GET", "/api/v1/namespaces", &[], &Value::Null).unwrap().status;
        assert_eq!(Some(status()).filter(|first| *first < 500).unwrap_or_else(status), 200);
        pki.issued() > 3
    });
}

#[test]
fn the_python_client_works_across_three_refreshes() {
    let Some((_, cluster)) = lab::cluster().filter(|_| programs::python_with("kubernetes")) else {
        return;
    };
    let sandbox = sandbox();
    for run in 1..10 {
        sandbox.write(format!("token{run}"), cluster.account_token("lab"));
    }
    sandbox.script(
        "plugin",
        r#"touch ~/run$RUN; echo "{\"access_token\":\"$(cat ~/token$RUN)\",\"expires_in\":3}""#,
    );
    write_kubeconfig(&sandbox, cluster, V1, &["--", "plugin"]);
    python(
        &sandbox,
        "import time\nwhile not os.path.exists('run4'): api.list_namespace(); time.sleep(0.1)\napi.list_namespace()",
    );
}
