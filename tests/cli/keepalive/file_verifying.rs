//! `verify` and `on_stale`, against real servers, and `status` for monitoring.

use freshcred_testkit::http::{Request, Response, Server, Tls};
use freshcred_testkit::lab::{self, Consul, Daemon, Port};
use freshcred_testkit::{Ca, Sandbox, programs};
use serde_json::json;

use crate::keepalive::file_support::*;
use crate::support::*;

const GUIDE: &str = include_str!("../../../docs/guides/consul-and-nginx.md");

/// The serial number that a server presents, by another TLS library than freshcred's.
fn presented(sandbox: &Sandbox, port: u16) -> String {
    let script = "\"$1\" s_client -connect 127.0.0.1:$2 2>/dev/null | \"$1\" x509 -noout -serial";
    let line =
        sandbox.sh(script).arg(sandbox.program("openssl")).arg(port.to_string()).run().line();
    line.trim_start_matches("serial=").to_lowercase()
}

fn serial(sandbox: &Sandbox, credential: &str) -> String {
    sandbox.get(&format!("{credential} --field serial_number"))
}

#[test]
fn the_guides_consul_and_nginx_present_the_new_certificate_on_every_port() {
    let Some(vault) = lab::vault().filter(|_| programs::available(&["consul", "nginx", "openssl"]))
    else {
        return;
    };
    let (role, pki, sandbox) = (vault.approle(json!({})), vault.pki_role(), sandbox());
    let guide = blocks(GUIDE, "toml")[0];
    let config = approle(&role) + &guide[guide.find("[credential.tls]").unwrap()..];
    let config = config
        .replace("role = \"server\"", &format!("role = '{}'", pki.name))
        .replace("/etc/", "~/")
        .replace("group = ", "# ");
    sandbox.config(&config);
    sandbox.cmd("freshcred sync --write-only").run().success();

    let (consul, port) = (Consul::start(&sandbox.path("consul.d/tls")), Port::claim());
    let server = blocks(GUIDE, "nginx")[0]
        .replace("443", &format!("127.0.0.1:{port}"))
        .replace("/etc/", sandbox.path("").to_str().unwrap());
    let mut nginx = nginx(&sandbox, &server);
    nginx.wait_until(|| port.is_open());
    sandbox.config(
        config
            .replace(":8501", &format!(":{}", consul.https))
            .replace(":8502", &format!(":{}", consul.grpc))
            .replace(":443", &format!(":{port}"))
            .replace("/run/consul/consul.pid", consul.pid_file().to_str().unwrap())
            .replace("/run/nginx.pid", "~/nginx.pid"),
    );

    let old = serial(&sandbox, "tls");
    sandbox.cmd("freshcred sync --refresh").run().success().silent();
    let new = serial(&sandbox, "tls");
    assert_ne!(new, old);
    for port in [&consul.https, &consul.grpc, &port] {
        // nginx's old workers take a moment to stop accepting.
        freshcred_testkit::eventually("it is live", || {
            presented(&sandbox, port.number()) == new.replace(':', "")
        });
    }
}

#[test]
fn of_two_servers_that_share_files_the_one_that_did_not_reload_is_named_and_put_right() {
    let Some((vault, cluster)) = lab::private_cluster() else { return };
    let (role, pki, sandbox) = (vault.approle(json!({})), vault.pki_role(), sandbox());
    // kube-apiserver's own plain files, which the set takes over.
    let (dir, port) = (cluster.ca_file.parent().unwrap(), Port::claim());
    let set = pair_set("cert")
        .replace("~/tls", dir.to_str().unwrap())
        .replace("cert.pem", "tls.pem")
        .replace("key.pem", "tls.key");
    let config = approle(&role) + &certificate(&pki.name) + &set;
    sandbox.config(config.clone() + &format!("verify = '{}'", cluster.address));
    sandbox.cmd("freshcred sync").run().success();
    let (old, expiry) =
        (serial(&sandbox, "cert"), sandbox.cmd("freshcred status web --json").run().json());

    let listener = json!({ "tcp": {
        "address": format!("127.0.0.1:{port}"), "tls_cert_file": dir.join("tls.pem"), "tls_key_file": dir.join("tls.key"),
    } });
    let settings = json!({ "disable_mlock": true, "storage": { "inmem": {} }, "listener": [listener], "pid_file": sandbox.path("vault.pid") });
    let mut server = Daemon::start(
        "vault",
        &[("vault.json", &settings.to_string())],
        &["server", "-config=vault.json"],
    );
    server.wait_until(|| port.is_open() && sandbox.path("vault.pid").exists());
    let config = config
        + &format!("verify = ['{}', '127.0.0.1:{port}']\nverify_timeout = '5s'\n", cluster.address);
    sandbox.config(&config);

    let outcome = sandbox.cmd("freshcred sync --refresh").run();
    outcome.code(1).stderr_has(&format!("127.0.0.1:{port} presents the certificate {old}"));
    outcome
        .stderr_has(&serial(&sandbox, "cert"))
        .stderr_lacks(cluster.address.trim_start_matches("https://"));
    let told = outcome.stderr.split("expires at ").nth(1).unwrap().split(',').next().unwrap();
    assert_about(timestamp(&told.into()), timestamp(&expiry["files"][0]["expires_at"]));
    sandbox
        .cmd("freshcred status web --check 1s")
        .run()
        .code(1)
        .stderr_has(&format!("is stale at 127.0.0.1:{port}"));
    sandbox
        .cmd("freshcred status --format prometheus")
        .run()
        .stdout_has("freshcred_stale_addresses{kind=\"files\",name=\"web\"} 1\n");

    let remedy =
        sandbox.script("remedy", "echo $FRESHCRED_STALE >~/stale; kill -HUP $(cat ~/vault.pid)");
    sandbox.config(config + "on_stale = { command = ['remedy'] }");
    sandbox.cmd("freshcred sync").run().success().silent();
    assert_eq!((remedy.runs(), read(sandbox.path("stale"))), (1, format!("127.0.0.1:{port}\n")));
    sandbox.cmd("freshcred status web --check 1s").run().success();
}

#[test]
fn on_stale_runs_once_for_each_certificate() {
    let (stuck, closed) = (
        Server::https(Tls::new(&Ca::generate()), |_: &Request| Response::empty(200)),
        Port::claim(),
    );
    let verify = format!(
        "verify = ['127.0.0.1:{}', '127.0.0.1:{closed}']\nverify_timeout = '0s'\n",
        stuck.port()
    );
    let sandbox = configured(
        OWN.to_owned() + &pair_set("own") + &verify + "on_stale = { command = ['remedy'] }",
    );
    let remedy = sandbox.script("remedy", "");
    for certificates in 1..=2 {
        supply(&sandbox);
        for _ in 0..2 {
            sandbox
                .cmd("freshcred sync")
                .run()
                .code(1)
                .stderr_has(&format!(":{closed} presents no certificate"));
        }
        assert_eq!(remedy.runs(), certificates);
    }
    assert!(stuck.requests().is_empty(), "nothing is sent but the handshake");
}

#[test]
fn an_entry_can_give_a_server_name_protocols_and_a_client_certificate() {
    let sandbox = sandbox();
    let (ca, port) = (Ca::generate(), Port::claim());
    let (own, other, client) = (supply(&sandbox), ca.issue_loopback(), ca.issue(&["prober"]));
    sandbox.write("client.pem", client.certificate + &client.private_key);
    if !programs::available(&["openssl"]) {
        return;
    }
    let files = [
        ("own.pem", &*(own.certificate + &own.private_key)),
        ("other.pem", &(other.certificate + &other.private_key)),
        ("ca.pem", &ca.pem()),
    ];
    // Only the right name gets the set's certificate.
    let arguments = format!(
        "s_server -accept 127.0.0.1:{port} -www -cert other.pem -servername web.test -cert2 own.pem -key2 own.pem -alpn h2 -Verify 1 -CAfile ca.pem"
    );
    let mut server = Daemon::start("openssl", &files, &arguments.split(' ').collect::<Vec<_>>());
    server.wait_until(|| port.is_open());
    let config = OWN.to_owned() + &pair_set("own") + "verify_timeout = '2s'\n";
    sandbox.config(format!("{config}verify = ['127.0.0.1:{port}']"));
    sandbox.cmd("freshcred sync").run().code(1).stderr_has("presents the certificate");
    let entry = format!(
        "address = '127.0.0.1:{port}', server_name = 'web.test', alpn = ['h2'], client_cert = '~/client.pem'"
    );
    sandbox.config(format!("{config}verify = [{{ {entry} }}]"));
    sandbox.cmd("freshcred sync").run().success();
    freshcred_testkit::eventually("the server has seen the client's certificate", || {
        read(server.path("log")).contains("prober")
    });
}

#[test]
fn a_server_that_never_answers_costs_only_the_timeout() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let verify = format!("verify = '{}'\nverify_timeout = '1s'", listener.local_addr().unwrap());
    let sandbox = configured(OWN.to_owned() + &pair_set("own") + &verify);
    supply(&sandbox);
    sandbox
        .cmd("freshcred sync")
        .run()
        .code(1)
        .stderr_has("the TLS handshake timed out")
        .within_secs(20);
}

#[test]
fn check_and_metrics_cover_what_is_cached_what_is_brought_and_what_is_written() {
    let issuer = Server::http(fake_vault(600));
    let unused = "[credential.'un\"used']\nsource = 'static'\ntoken = { env = 'UNSET' }\n";
    let sandbox = configured(fake_login(issuer.url()) + OWN + unused + &pair_set("own"));
    let own = supply(&sandbox);
    let check = |arguments: &str| sandbox.cmd(&format!("freshcred status {arguments}")).run();
    check("--check 1h").code(1).stderr_has("files `web` is missing").stderr_lacks("credential");
    for name in ["vault", "web", "un\"used"] {
        check(&format!("{name} --check 1h")).code(1).stderr_has("is missing");
    }
    sandbox.get("vault");
    sandbox.cmd("freshcred sync").run().success();
    check("--check 5m").success().silent();
    check("--check 1h").code(1).stderr_has("credential `vault` expires in ").stderr_lacks("web");
    check("own web --check 6d").success();
    check("own web --check 8d")
        .code(1)
        .stderr_has("credential `own` expires")
        .stderr_has("files `web` expires");
    assert_eq!(issuer.requests().len(), 1);

    check("--format prometheus")
        .success()
        .stdout_has(&format!(
            "freshcred_expiry_timestamp_seconds{{kind=\"files\",name=\"web\"}} {}\n",
            own.not_after
        ))
        .stdout_has("freshcred_present{kind=\"credential\",name=\"un\\\"used\"} 0\n")
        .stdout_has("freshcred_present{kind=\"credential\",name=\"vault\"} 1\n")
        .stdout_has("freshcred_failing{kind=\"credential\",name=\"own\"} 0\n");
    std::fs::remove_file(sandbox.path("tls/key.pem")).unwrap();
    check("web --check 1s").code(1).stderr_has("is missing");
    sandbox.config(fake_login(issuer.url()) + "namespace = 'other'\n" + OWN);
    check("vault --check 1s").code(1).stdout_has("outdated");
    sandbox.get("vault");
    check("vault --check 1s").success().stdout_has("outdated");

    sandbox.write("own.key", Ca::generate().issue_loopback().private_key);
    check("--check 1s")
        .code(1)
        .stderr_has("credential `own` is failing: the private key does not match");
}

#[test]
fn a_watcher_takes_up_a_new_input_while_it_waits_for_a_server() {
    let closed = Port::claim();
    let verify = format!("verify = '127.0.0.1:{closed}'\nverify_timeout = '1h'");
    let sandbox = configured(OWN.to_owned() + &pair_set("own") + &verify);
    let old = supply(&sandbox);
    let _watcher = watch(&sandbox);
    supply(&sandbox);
    renewed(&sandbox.path("tls/cert.pem"), &old.certificate);
}

#[test]
fn files_that_change_during_on_stale_are_still_notified() {
    let closed = Port::claim();
    let verify = format!("verify = '127.0.0.1:{closed}'\nverify_timeout = '0s'\n");
    let remedy = "on_stale = { command = ['remedy'] }";
    let sandbox = configured(OWN.to_owned() + &pair_set("own") + HOOK + &verify + remedy);
    let (hook, next) = (sandbox.script("hook", ""), Ca::generate().issue_loopback());
    supply(&sandbox);
    sandbox.write("next.crt", next.certificate);
    sandbox.write("next.key", next.private_key);
    sandbox.script("remedy", "cd; mv next.crt own.crt; mv next.key own.key; ! freshcred sync");
    sandbox.cmd("freshcred sync").run().code(1);
    assert_eq!(hook.runs(), 2);
}
