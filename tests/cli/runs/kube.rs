//! kubectl under `refreshing.kube`.

use freshcred_testkit::lab::{self, Cluster, PkiRole};
use freshcred_testkit::programs;
use serde_json::json;

use crate::support::*;

/// The life of a certificate, in seconds. The API server gives no token so short a life.
pub(super) const LIFE: u64 = 5;

/// A credential named `cert`, with its cluster.
pub(super) fn short_certificate(role: &PkiRole<'_>, cluster: &Cluster) -> String {
    let (server, ca_file) = (&cluster.address, cluster.ca_file.display());
    let kube =
        format!("kube = {{ server = '{server}', ca_file = '{ca_file}', namespace = 'default' }}");
    format!("{}ttl = '{LIFE}s'\n{HALF_WAY}{kube}\n", certificate(&role.name))
}

#[test]
fn kubectl_works_for_three_lives_with_no_way_to_log_in_and_another_kubeconfig_inherited() {
    let Some((vault, cluster)) = lab::cluster() else { return };
    let (role, pki) = (vault.approle(json!({})), vault.pki_role());
    let login = approle_without_secret(&role) + "secret_id = { env = 'SECRET_ID' }\n";
    let set = "[env.run]\nrefreshing = { kube = 'cert' }\nunset = ['SECRET_ID']";
    let sandbox = configured(login + &short_certificate(&pki, cluster) + set);
    let script = format!(
        r#"echo "$KUBECONFIG"; end=$(($(date +%s) + {}))
        while [ "$(date +%s)" -le $end ]; do "$1" get configmaps >/dev/null || exit; sleep 1; done"#,
        3 * LIFE
    );
    let exec = sandbox.cmd("freshcred exec run -- sh -c").arg(script).arg("sh");
    let exec = exec.arg(sandbox.program("kubectl")).env("SECRET_ID", &role.secret_id);
    let kubeconfig =
        exec.env("KUBECONFIG", sandbox.write("other", "not a kubeconfig")).run().line();
    assert!(pki.issued() > 3);
    assert!(!std::path::Path::new(&kubeconfig).exists());
}

#[test]
fn another_server_does_not_get_the_credential() {
    if !programs::available(&["kubectl"]) {
        return;
    }
    let sandbox = configured(
        "credential.k = { source = 'static', token = 't', kube.server = 'https://127.0.0.1:1' }
         env.run.refreshing.kube = 'k'",
    );
    let kubectl = |server: &str| {
        let exec = sandbox.cmd("freshcred exec run --").arg(sandbox.program("kubectl"));
        exec.arg("version").arg(format!("--server={server}")).run()
    };
    kubectl("https://127.0.0.1:2").stderr_has("it is for https://127.0.0.1:1");
    kubectl("https://127.0.0.1:1/").stderr_has("was refused").stderr_lacks("freshcred");
}

#[test]
fn a_whole_bundle_as_the_ca_is_refused_by_a_run_and_by_setup() {
    let Some((_, cluster)) = lab::cluster() else { return };
    let sandbox = configured(format!(
        "credential.k = {{ source = 'static', token = 't', kube = {{ server = '{}', ca_file = '~/ca' }} }}
         env.run.refreshing.kube = 'k'",
        cluster.address
    ));
    sandbox.write("ca", std::fs::read_to_string(&cluster.ca_file).unwrap().repeat(400));
    let exec = sandbox.cmd("freshcred exec run --").arg(sandbox.program("kubectl"));
    exec.arg("version").run().code(125).stderr_has("too large");
    sandbox.cmd("freshcred setup --all").run().code(CONFIG).stderr_has("too large");
    let exec = json!({ "apiVersion": "client.authentication.k8s.io/v1beta1", "command": "aws" });
    let kubeconfig = json!({
        "clusters": [{ "name": "c", "cluster": { "server": cluster.address, "certificate-authority": "../ca" } }],
        "users": [{ "name": "u", "user": { "exec": exec } }],
        "contexts": [{ "name": "c", "context": { "cluster": "c", "user": "u" } }],
    });
    sandbox.write(".kube/config", kubeconfig.to_string());
    sandbox.cmd("freshcred setup kube --wrap").run().stdout_has("too large").stdout_lacks("+ ");
    sandbox.cmd("freshcred setup kube k --cluster c").run().stdout_has("too large");
}

#[test]
fn doctor_finds_no_fault_in_the_files_of_a_run() {
    let sandbox = configured(
        "credential.k = { source = 'static', token = 't', kube.server = 'https://127.0.0.1:1' }
         credential.a = { source = 'static', fields = { access_key_id = 'AKIA', secret_access_key = 's' } }
         env.run.refreshing = { kube = 'k', aws = 'a' }",
    );
    let doctor = sandbox.cmd("freshcred exec run -- freshcred doctor").run();
    doctor.success().stdout_lacks("warning");
}

#[test]
fn a_credential_without_a_cluster_is_explained() {
    let config =
        "[credential.t]\nsource = 'static'\ntoken = 't'\n[env.run]\nrefreshing = { kube = 't' }";
    let exec = configured(config);
    exec.cmd("freshcred exec run -- true").run().code(125).stderr_has("add `kube = { server");
}
