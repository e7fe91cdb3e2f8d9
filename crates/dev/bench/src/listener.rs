//! What the listener of `refreshing.vault` adds to a request, beside Vault Proxy.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

use freshcred_testkit::http::Client;
use freshcred_testkit::lab::{self, AppRole, Port};
use freshcred_testkit::{Running, Sandbox, eventually, poll};
use serde_json::json;

use crate::timing::{Usage, Verdicts, note};

const ROUNDS: usize = 2000;
const AT_ONCE: usize = 32;

/// A way to Vault, which keeps its connection.
struct Route {
    client: Client,
    token: String,
}

pub(crate) fn run(programs: &Path, verdicts: &mut Verdicts) {
    let vault = lab::vault().expect("the lab's programs are on PATH");
    let (role, path) = (vault.approle(json!({})), vault.kv1(json!({ "token": "t" })));
    let sandbox = Sandbox::new(programs);
    let set = "[env.run]\nrefreshing = { vault = 'vault' }";
    sandbox.config(crate::hit::config(&role, &path, 0) + set);
    // The command ends when the sandbox is removed.
    let script = "echo $VAULT_ADDR $VAULT_TOKEN >given; while [ -e given ]; do sleep 1; done";
    let exec = sandbox.cmd("freshcred exec run -- sh -c").arg(script).spawn();
    let given = poll("the command has started", || {
        fs::read_to_string(sandbox.path("given")).ok().filter(|text| text.ends_with('\n'))
    });
    let (address, secret) = given.trim().split_once(' ').expect("two words");

    let (port, path) = (Port::claim(), format!("/v1/{path}"));
    let _proxy = vault_proxy(&sandbox, &role, &port, false);
    let ca = fs::read_to_string(&vault.ca_file).expect("Vault's CA");
    let routes = [
        (vault.address.as_str(), vault.token(json!({}))),
        (address, secret.to_owned()),
        (&format!("http://127.0.0.1:{port}"), "replaced".to_owned()),
    ]
    .map(|(address, token)| Route { client: Client::new(address, &ca), token });
    eventually("every route works", || routes.iter().all(|route| route.read(&path)));

    let [direct, listener, proxy] = medians(&routes, &path);
    note("a direct request", direct, " ms");
    verdicts.at_most("the listener adds", listener - direct, 1.0, " ms");
    note("Vault Proxy adds", proxy - direct, " ms");
    verdicts.at_most("through the listener, against Vault Proxy", listener / proxy, 1.0, "x");
    thread::sleep(Duration::from_secs(2));
    let memory = Usage::of(exec.pid()).memory;
    verdicts.at_most("idle memory after those, with the witness", memory, 12.0, " MiB");

    let failures: usize = thread::scope(|scope| {
        let client = || (0..50).filter(|_| !routes[1].read(&path)).count();
        let clients: Vec<_> = (0..AT_ONCE).map(|_| scope.spawn(client)).collect();
        clients.into_iter().map(|client| client.join().expect("no panic")).sum()
    });
    verdicts.at_most("failed requests, 32 at once", failures as f64, 0.0, "");
    note("memory after those", Usage::of(exec.pid()).memory, " MiB");
}

impl Route {
    fn read(&self, path: &str) -> bool {
        self.client.is_ok(path, &[("X-Vault-Token", &self.token)])
    }
}

/// In milliseconds. The routes take turns, so noise falls on all alike.
fn medians(routes: &[Route; 3], path: &str) -> [f64; 3] {
    let mut samples = [const { Vec::new() }; 3];
    for round in 0..ROUNDS {
        for index in (0..3).map(|turn| (turn + round) % 3) {
            let start = Instant::now();
            assert!(routes[index].read(path), "a request failed");
            samples[index].push(start.elapsed().as_secs_f64() * 1000.0);
        }
    }
    samples.map(crate::timing::median)
}

/// Vault Proxy, which logs in by itself. Without a cache, each request reaches Vault.
pub(crate) fn vault_proxy(
    sandbox: &Sandbox,
    role: &AppRole<'_>,
    port: &Port,
    has_cache: bool,
) -> Running {
    let mut config = crate::watch::agent_login(sandbox, role);
    if has_cache {
        config["cache"] = json!({});
    }
    config["api_proxy"] = json!({ "use_auto_auth_token": "force" });
    config["listener"] =
        json!([{ "tcp": { "address": format!("127.0.0.1:{port}"), "tls_disable": true } }]);
    sandbox.write("proxy.json", config.to_string());
    sandbox.cmd("vault proxy -log-level=error -config=proxy.json").spawn()
}
