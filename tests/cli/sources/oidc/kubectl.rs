//! kubectl in a terminal, and a real API server that trusts the provider.

use std::net::TcpListener;

use freshcred_testkit::lab::Cluster;
use freshcred_testkit::{Terminal, eventually};
use serde_json::json;

use super::*;
use crate::consumers::kubectl::V1;

fn with_cluster() -> Option<(Laptop, &'static Cluster)> {
    let (laptop, (_, cluster)) = (Laptop::new(HOUR, "")?, lab::cluster()?);
    let exec = json!({
        "apiVersion": V1, "command": "freshcred-kube", "args": ["sso"], "interactiveMode": "IfAvailable",
    });
    laptop.sandbox.write(".kube/config", cluster.kubeconfig(json!({ "exec": exec })));
    Some((laptop, cluster))
}

#[test]
fn the_browser_flow_and_the_device_flow_reach_the_cluster() {
    let Some((laptop, cluster)) = with_cluster() else { return };
    let Laptop { sandbox, provider, browser } = &laptop;
    let _trust = cluster.trust(provider.issuer(), &provider.ca_pem, "cli");
    laptop.log_in("scout");
    let token = sandbox.get("sso");
    eventually("the cluster trusts the provider", || cluster.accepts(&token));

    sandbox.cmd("freshcred logout sso").run().success();
    let mut terminal = Terminal::run(sandbox.cmd("kubectl auth whoami"));
    terminal.expect(browser.tab(2).as_str());
    assert!(browser.log_in(&browser.tab(2), "alice").contains("You are logged in"));
    terminal.expect("oidc:alice");
    assert!(terminal.wait().success());

    // With no browser to open, the device flow is chosen.
    sandbox.cmd("freshcred logout sso").run().success();
    let mut terminal = Terminal::run(sandbox.cmd("kubectl auth whoami").env_remove("BROWSER"));
    terminal.expect("\n");
    let screen = terminal.screen();
    let page = screen.split_whitespace().find(|word| word.starts_with(provider.issuer()));
    browser.log_in(&page.expect(&screen).parse().unwrap(), "bob");
    terminal.expect("oidc:bob");
    assert!(terminal.wait().success());

    sandbox.cmd("kubectl get namespaces").run().success().silent().stdout_has("kube-system");
    assert_eq!((browser.tabs(), provider.relay.count("/device/auth")), (2, 1));
}

#[test]
fn a_completion_neither_starts_a_login_nor_waits_for_one() {
    let Some((Laptop { sandbox, provider, browser }, _)) = &with_cluster() else { return };
    let complete = |cause| {
        let mut terminal = Terminal::run(sandbox.cmd("kubectl __complete get pods").arg(""));
        terminal.wait();
        [cause, HINT].iter().for_each(|text| terminal.expect(text));
    };
    complete("nobody is there");
    assert_eq!((browser.tabs(), provider.relay.connections()), (0, 0));

    let _login = alone(sandbox, "login sso").spawn();
    browser.tab(1);
    complete("not finished");
}

#[test]
fn a_cancelled_login_is_one_prompt_for_a_cold_get_and_frees_its_port() {
    for is_killed in [false, true] {
        let Some((Laptop { sandbox, browser, .. }, _)) = &with_cluster() else { return };
        let mut terminal = Terminal::run(sandbox.cmd("kubectl get pods"));
        let address = callback_address(browser, 1);
        if is_killed {
            sandbox.sh(&format!("kill {}", sandbox.lock_holder())).run().success();
        } else {
            browser.visit(&way_back(browser, 1, "error=access_denied"));
        }
        assert!(!terminal.wait().success());
        terminal.expect("exit code 77");
        assert!(terminal.screen().matches(HINT).count() > 1, "{}", terminal.screen());
        assert_eq!(browser.tabs(), 1);
        eventually("the port is free", || TcpListener::bind(&address).is_ok());
    }
}
