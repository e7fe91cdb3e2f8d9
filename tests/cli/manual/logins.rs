//! The pages on which a person logs in: `init`, a team's file, and the moves from each kubelogin.

use std::collections::BTreeSet;
use std::fs;

use freshcred_testkit::azure::{self, Azure};
use freshcred_testkit::http::{Response, Server, Tls};
use freshcred_testkit::lab::{self, Port};
use freshcred_testkit::{Browser, Ca, Sandbox, Terminal, jwt, programs};
use serde_json::json;

use super::page::{Page, indented};
use super::shell::Shell as _;
use crate::support::*;
use crate::teams::first_day::start_vault;

/// What a "Before" block leaves out of its exec entry.
const VERSION: &str = "apiVersion: client.authentication.k8s.io/v1beta1\n";

/// Writes a kubeconfig with this exec entry, and returns the double of its API server.
fn use_plugin(sandbox: &Sandbox, exec: &str) -> Server {
    let ca = Ca::generate();
    let server = Server::https(Tls::new(&ca), |_| Response::text(200, "ok"));
    let kubeconfig = format!(
        "apiVersion: v1\nkind: Config\ncurrent-context: one\n\
         contexts: [{{ name: one, context: {{ cluster: one, user: one }} }}]\n\
         clusters: [{{ name: one, cluster: {{ server: '{}', certificate-authority: '{}' }} }}]\n\
         users:\n- name: one\n  user:\n    exec:\n{}",
        server.url(),
        sandbox.write("cluster-ca.pem", ca.pem()).display(),
        indented("      ", exec),
    );
    sandbox.write(".kube/config", kubeconfig);
    server
}

/// The token that kubectl sends to the server of [`use_plugin`].
#[track_caller]
fn token_sent(sandbox: &Sandbox, server: &Server) -> String {
    sandbox.cmd("kubectl get --raw /healthz").run().success();
    server.requests()[0].bearer().expect("a token").to_owned()
}

#[test]
fn init_turns_kubelogins_entry_into_the_login_that_its_guide_shows() {
    let Some(provider) = lab::provider(3600) else { return };
    if !programs::available(&["kubectl"]) {
        return;
    }
    let port = Port::claim();
    let redirect = format!("http://127.0.0.1:{port}/callback");
    let guide = Page::read("docs/guides/from-kubelogin.md")
        .with("https://id.example.com", provider.issuer())
        .with("client-id=kubernetes", "client-id=cli")
        .with("\"kubernetes\"", "\"cli\"")
        .with("http://localhost:8000", &redirect);
    let mut sandbox = sandbox();
    let browser = Browser::install(&mut sandbox, &provider.ca_pem);
    sandbox.set_env("SSL_CERT_FILE", sandbox.write("ca.pem", &provider.ca_pem));
    // kubelogin's usual port may be taken.
    let own_port =
        format!("  - --listen-address=127.0.0.1:{port}\n  - --oidc-redirect-url={redirect}\n");
    let before = [VERSION, guide.block("yaml", "# Before"), &own_port].concat();
    let server = use_plugin(&sandbox, &before);

    let init = Page::read("docs/reference/init.md");
    let mut terminal = Terminal::run(sandbox.typed(init.block("sh", "freshcred init\n")));
    terminal.type_keys("y\ry\r");
    browser.log_in(&browser.tab(1), "alice");
    assert!(terminal.wait().success(), "{}", terminal.screen());
    assert_eq!(jwt::claims(&token_sent(&sandbox, &server))["sub"], "alice");

    sandbox.config(guide.block("toml", "[credential.sso]"));
    let server = use_plugin(&sandbox, guide.block("yaml", "# After"));
    let mut terminal = Terminal::run(sandbox.cmd("freshcred login sso"));
    browser.log_in(&browser.tab(2), "alice");
    assert!(terminal.wait().success(), "{}", terminal.screen());
    assert_eq!(jwt::claims(&token_sent(&sandbox, &server))["sub"], "alice");

    let scopes = |tab: usize| -> BTreeSet<String> {
        let page = browser.tab(tab);
        let (_, scopes) = page.query_pairs().find(|(name, _)| name == "scope").unwrap();
        scopes.split(' ').map(str::to_owned).collect()
    };
    assert_eq!(scopes(1), scopes(2));
}

#[test]
#[cfg_attr(target_os = "macos", ignore = "the test's CA cannot be trusted")]
fn kubectl_is_the_same_person_before_and_after_the_move_from_azures_kubelogin() {
    if !programs::available(&["kubectl", "kubelogin"]) {
        return;
    }
    let entra = Azure::start();
    entra.state().device_user = Some("alice".to_owned());
    let page = Page::read("docs/guides/from-azure-kubelogin.md")
        .with("80faf920-1908-4b52-b5ef-a8e7bedfc67a", azure::CLIENT);
    let authority = format!("{}/", entra.server.url());
    let config = page.block("toml", "[credential.aks]");
    let mut sandbox = configured(format!("{config}authority = '{authority}'"));
    let other_hosts = sandbox.refuse_other_hosts();
    sandbox.install(&["kubelogin"]);
    sandbox.set_env("SSL_CERT_FILE", sandbox.write("ca.pem", &entra.ca_pem));
    sandbox.cmd("freshcred login aks").without_terminal().run().success();

    let own_host = format!("  - --authority-host={authority}\n  - --disable-instance-discovery\n");
    let before = [VERSION, page.block("yaml", "# Before"), &own_host].concat();
    for exec in [&before, page.block("yaml", "# After")] {
        let claims = azure::verified(&token_sent(&sandbox, &use_plugin(&sandbox, exec)));
        assert_eq!([&claims["aud"], &claims["oid"]], [azure::AKS, "alice"]);
    }
    assert_eq!(other_hosts.connections(), 0);
}

#[test]
fn a_teams_file_takes_one_browser_tab_for_kubectl_and_vault() {
    let (Some((_, cluster)), Some(provider)) = (lab::cluster(), lab::provider(3600)) else {
        return;
    };
    let vault = start_vault("eu", &provider, cluster);
    vault.write("kv/app", json!({ "password": "of-the-app" }));
    let team = crate::checkout::read("examples/team.toml")
        .replace("https://sso.example.com", provider.issuer())
        .replace("\"freshcred\"", "\"cli\"")
        .replace("https://{region}{number}.k8s.example.com", &cluster.address)
        .replace("https://vault-{region}.example.com", &vault.address)
        .replace("[\"vault-eu\", \"vault-us\", \"vault-ap\"]", "[\"vault-eu\"]")
        .replace("\"web\"", "\"default\"");
    let roots = [&vault.ca_file, &cluster.ca_file].map(|file| fs::read_to_string(file).unwrap());
    let teams =
        Page::read("docs/guides/teams.md").with("https://vault-eu.example.com", &vault.address);
    let init = Page::read("docs/reference/init.md");
    let morning = teams.block("sh", "kubectl --context");

    for (file, first_day) in [
        ("team.toml", teams.block("sh", "init --include")),
        ("freshcred.toml", init.block("sh", "init --include")),
    ] {
        let mut sandbox = sandbox();
        let browser = Browser::install(&mut sandbox, &provider.ca_pem);
        sandbox.install(&["kubectl", "vault"]);
        sandbox.set_env("VAULT_CACERT", &vault.ca_file);
        sandbox.write(format!("src/platform/{file}"), &team);
        sandbox.write("src/platform/ca.pem", roots.concat() + &provider.ca_pem);
        let mut terminal = Terminal::run(sandbox.typed(&[first_day, morning].concat()));
        browser.log_in(&browser.tab(1), "alice");
        terminal.expect("in default namespace");
        terminal.expect("of-the-app");
        assert!(terminal.wait().success() && browser.tabs() == 1, "{}", terminal.screen());
    }
}

#[test]
fn config_prints_the_settings_that_the_teams_guide_shows() {
    let page = Page::read("docs/guides/teams.md");
    let sandbox = configured(page.block("toml", "kube.namespace = \"payments\""));
    sandbox.write("src/platform/freshcred/team.toml", page.block("toml", "for_each.cluster"));
    let (command, shown) = page.block("text", "$ freshcred config").split_once('\n').unwrap();
    let outcome = sandbox.typed(command.trim_start_matches("$ ")).run();
    for line in shown.lines().filter(|line| *line != "…") {
        outcome.success().stdout_has(line.split(" #").next().unwrap().trim_end());
    }
}
