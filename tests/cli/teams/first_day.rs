//! `examples/team.toml`, with three real Vaults, an OpenID provider, kubectl and Terraform.

use std::{fs, thread};

use freshcred_testkit::lab::{self, Cluster, Provider, Vault};
use freshcred_testkit::{Browser, Cmd, Sandbox, programs};
use serde_json::json;

use crate::consumers::terraform;
use crate::support::*;

const TEAM: &str = include_str!("../../../examples/team.toml");
const TEAM_FILE: &str = "platform/team.toml";

/// A region's Vault. Its first two clusters have roles, and both are the lab's one cluster.
pub(crate) fn start_vault(region: &str, provider: &Provider, cluster: &Cluster) -> Vault {
    let vault = lab::private_vault().expect("the lab's cluster has a Vault too");
    let policy = r#"path "kubernetes/*" { capabilities = ["update"] }
                    path "kv/*" { capabilities = ["read"] }"#;
    vault.write("sys/policies/acl/engineer", json!({ "policy": policy }));
    vault.write("sys/auth/jwt", json!({ "type": "jwt" }));
    let discovery = json!({ "oidc_discovery_url": provider.issuer(), "oidc_discovery_ca_pem": provider.ca_pem });
    vault.write("auth/jwt/config", discovery);
    let role = json!({
        "role_type": "jwt", "user_claim": "sub", "bound_audiences": ["cli"],
        "token_policies": ["engineer"], "token_ttl": "1h",
    });
    vault.write("auth/jwt/role/engineer", role);
    vault.write("sys/mounts/kv", json!({ "type": "kv" }));
    vault.write("kv/terraform", json!({ "token": format!("registry-{region}") }));

    let engine = json!({
        "kubernetes_host": cluster.address, "service_account_jwt": cluster.admin_token,
        "kubernetes_ca_cert": fs::read_to_string(&cluster.ca_file).expect("the cluster's CA"),
        "disable_local_ca_jwt": true,
    });
    let role =
        json!({ "service_account_name": "lab", "allowed_kubernetes_namespaces": ["default"] });
    for number in [1, 2] {
        let mount = format!("kubernetes/{region}{number}");
        vault.write(&format!("sys/mounts/{mount}"), json!({ "type": "kubernetes" }));
        vault.write(&format!("{mount}/config"), engine.clone());
        for name in ["view", "edit", "admin"] {
            vault.write(&format!("{mount}/roles/{name}"), role.clone());
        }
    }
    vault
}

/// Puts the team's file in the sandbox, with the lab's addresses, and returns its text.
fn publish(
    sandbox: &Sandbox,
    provider: &Provider,
    cluster: &Cluster,
    vaults: &[Vault; 3],
) -> String {
    let mut team = TEAM
        .replace("https://sso.example.com", provider.issuer())
        .replace("\"freshcred\"", "\"cli\"")
        .replace("https://{region}{number}.k8s.example.com", &cluster.address)
        .replace("registry.example.com", "registry.invalid")
        .replace("address = \"https://vault-{region}.example.com\"\n", "")
        .replace("\"web\"", "\"default\"");
    for (region, vault) in ["eu", "us", "ap"].iter().zip(vaults) {
        team += &format!("[credential.vault-{region}]\naddress = '{}'\n", vault.address);
    }
    assert!(!team.contains("example.com"), "{team}");
    sandbox.write(TEAM_FILE, &team);
    let files = vaults.iter().map(|vault| &vault.ca_file).chain([&cluster.ca_file]);
    let roots: String = files.map(|path| fs::read_to_string(path).expect("a CA")).collect();
    sandbox.write("platform/ca.pem", roots + &provider.ca_pem);
    team
}

#[test]
fn twelve_clusters_three_roles_and_three_vaults_take_under_forty_lines() {
    assert!(TEAM.lines().count() < 40);
    let status = configured(TEAM).cmd("freshcred status --json").run().success().json();
    let rows = status["credentials"].as_array().unwrap();
    let count = |part: &str| rows.iter().filter(|row| text(&row["name"]).contains(part)).count();
    assert_eq!(["-view", "-edit", "-admin", "vault-"].map(count), [12, 12, 12, 3]);
}

#[test]
#[cfg_attr(target_os = "macos", ignore = "the test's CA cannot be trusted")]
fn a_new_person_needs_three_commands_and_one_tab_and_can_then_extend_the_teams_file() {
    let (Some((_, cluster)), Some(provider)) = (lab::cluster(), lab::provider(3600)) else {
        return;
    };
    if !programs::available(&["terraform"]) {
        return;
    }
    let vaults = thread::scope(|scope| {
        let provider = &provider;
        ["eu", "us", "ap"]
            .map(|region| scope.spawn(move || start_vault(region, provider, cluster)))
            .map(|starting| starting.join().unwrap())
    });
    let mut sandbox = sandbox();
    let browser = Browser::install(&mut sandbox, &provider.ca_pem);
    let team = publish(&sandbox, &provider, cluster, &vaults);

    // The first command.
    sandbox.cmd(&format!("freshcred init --include {TEAM_FILE} --yes")).run().success();
    // The second.
    let login = sandbox.cmd("freshcred login --all").without_terminal().spawn();
    browser.log_in(&browser.tab(1), "alice");
    login.wait().success().stdout_has("sso is valid");
    // The third, which only the Vault CLI needs: `export VAULT_ADDR`.
    sandbox.use_vault(&vaults[1]);

    let pods = |context: &str| sandbox.cmd(&format!("kubectl --context {context} get pods"));
    for context in ["eu1-view", "us2-edit", "ap1-admin"] {
        pods(context).run().success().stderr_has("in default namespace");
    }
    sandbox.cmd("vault read -field=token kv/terraform").run().success().stdout_is("registry-us");
    terraform::init(&sandbox, "terraform", "registry-eu");
    sandbox.cmd("freshcred login --all").without_terminal().run().success();
    assert_eq!(browser.tabs(), 1);
    assert_eq!(vaults.each_ref().map(|vault| vault.count("auth/jwt/login")), [1, 1, 1]);

    // The person overrides one setting of one member, and a project adds a credential.
    let own = format!("include = ['~/{TEAM_FILE}']\n[credential.eu1-view]\n");
    sandbox.config(own + "kube.namespace = 'kube-public'");
    let project = sandbox.write(
        "shop/freshcred.toml",
        format!(
            "include = ['~/.config/freshcred/config.toml']
             credential.us1-view.path = 'kubernetes/us1/creds/edit'
             [credential.shop]
             source = 'vault-secret'
             vault = 'vault-eu'
             path = 'kubernetes/eu2/creds/edit'
             data.kubernetes_namespace = 'default'
             kube = {{ server = '{}', ca_file = '../platform/ca.pem' }}",
            cluster.address
        ),
    );
    let inside = |cmd: Cmd| cmd.env("FRESHCRED_CONFIG", &project).run();
    inside(sandbox.cmd("freshcred setup kube --all")).success();
    sandbox.cmd("freshcred setup kube --all").run().success().stdout_has("Nothing to change.");

    for (context, namespace) in
        [("eu1-view", "kube-public"), ("shop", "default"), ("us1-view", "default")]
    {
        pods(context).run().success().stderr_has(&format!("in {namespace} namespace"));
        inside(pods(context)).success().stderr_has(&format!("in {namespace} namespace"));
    }
    // Both share each token, but for the one that the project overrides.
    for (vault, path) in
        [(0, "eu1/creds/view"), (0, "eu2/creds/edit"), (1, "us1/creds/view"), (1, "us1/creds/edit")]
    {
        assert_eq!(vaults[vault].count(&format!("kubernetes/{path}")), 1, "{path}");
    }
    assert_eq!(browser.tabs(), 1);
    assert_eq!(fs::read_to_string(sandbox.path(TEAM_FILE)).unwrap(), team);
}
