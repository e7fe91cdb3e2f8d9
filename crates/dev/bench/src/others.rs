//! A hit beside other programs that hand out a credential which they already have.

use std::fs;
use std::path::Path;

use freshcred_testkit::azure::{AKS, Azure, CLIENT, SECRET, TENANT};
use freshcred_testkit::lab::{self, Port};
use freshcred_testkit::{Cmd, Sandbox, aws, eventually};
use serde_json::json;

use crate::timing::{Verdicts, medians, note};
use crate::{chart, hit, listener};

const ROUNDS: usize = 41;

pub(crate) fn run(programs: &Path, _: &mut Verdicts) {
    let (vault, cluster) = lab::cluster().expect("the lab's programs are on PATH");
    let (role, creds) = (vault.approle(json!({})), cluster.existing_account_creds());
    let [published, installed] = [&*hit::static_build(programs), programs]
        .map(|folder| hit::warm(folder, &role, &hit::config(&role, &creds, 20)));

    let mut home = Sandbox::new(programs);
    let fence = home.refuse_other_hosts();
    home.write(".vault-token", installed.cmd("freshcred get prod").run().line());

    let (port, entra) = (Port::claim(), Azure::start());
    let _proxy = listener::vault_proxy(&home, &role, &port, true);
    // Vault Proxy caches only a lease that can be renewed, and a Kubernetes token's cannot.
    let leases = vault.leases();
    let lease = format!("curl -fsS http://127.0.0.1:{port}/v1/{}", leases.path);
    eventually("Vault Proxy has the lease", || home.cmd(&lease).run().status.success());
    kubelogin(&home, &entra).run().success();
    git_credential_manager(&home, "store").run().success();
    git_credential_manager(&home, "get").run().stdout_has("password=stored");

    let requests = || {
        [vault.count(&creds), vault.count(&leases.path), entra.grants("client_credentials").len()]
    };
    let before = requests();
    let (names, commands): (Vec<_>, Vec<_>) = [
        ("cat of a token file", home.cmd("cat .vault-token")),
        ("freshcred-kube, static build", published.cmd(hit::LINES[0])),
        ("freshcred-kube, cargo install", installed.cmd(hit::LINES[0])),
        ("curl to Vault Proxy's cache", home.cmd(&lease)),
        ("Azure's kubelogin", kubelogin(&home, &entra)),
        ("git-credential-manager get", git_credential_manager(&home, "get")),
        ("vault print token", home.cmd("vault print token")),
        ("aws eks get-token", eks_token(&home)),
    ]
    .into_iter()
    .unzip();
    let times: [f64; 8] = medians(ROUNDS, commands.try_into().ok().expect("eight commands"));
    assert_eq!((requests(), fence.connections()), (before, 0), "all were to use their caches");

    let mut rows: Vec<_> = names.into_iter().zip(times).collect();
    rows.sort_by(|a, b| a.1.total_cmp(&b.1));
    for (name, time) in &rows {
        note(&format!("{name} ({:.1}x cat)", time / times[0]), *time, " ms");
    }
    let picture = chart::bars("Time to hand out a credential, with no login", &rows);
    fs::write("docs/speed.svg", picture).expect("a writable checkout");
}

/// A service principal, whose token kubelogin caches.
fn kubelogin(home: &Sandbox, entra: &Azure) -> Cmd {
    let line = format!(
        "kubelogin get-token --login spn --server-id {AKS} --client-id {CLIENT} --tenant-id {TENANT}
         --client-secret {SECRET} --authority-host {}/ --disable-instance-discovery",
        entra.server.url(),
    );
    home.cmd(&line).env("SSL_CERT_FILE", home.write("entra.pem", &entra.ca_pem))
}

/// With its plain-text store, which is its fastest.
fn git_credential_manager(home: &Sandbox, verb: &str) -> Cmd {
    let program = home.program("git-credential-manager");
    let login = if verb == "store" { "username=me\npassword=stored\n" } else { "" };
    home.write(verb, format!("protocol=https\nhost=127.0.0.1\n{login}"));
    home.sh(r#"exec "$1" "$2" <"$2""#)
        .arg(&program)
        .arg(verb)
        .env("DOTNET_ROOT", program.with_file_name("../lib/dotnet"))
        .env("GCM_CREDENTIAL_STORE", "plaintext")
        .env("GCM_PROVIDER", "generic")
        .env("GCM_INTERACTIVE", "never")
}

/// With keys from variables, which is its fastest way. It signs the token locally.
fn eks_token(home: &Sandbox) -> Cmd {
    let (id, secret) = aws::user("alice");
    home.cmd("aws eks get-token --region eu-west-1 --cluster-name prod")
        .env("AWS_ACCESS_KEY_ID", id)
        .env("AWS_SECRET_ACCESS_KEY", secret)
}
