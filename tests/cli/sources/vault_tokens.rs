//! What limits a Vault token beside its TTL: a number of uses, a proxy's cache, and an idle person.

use freshcred_testkit::Terminal;
use freshcred_testkit::lab::{self, Daemon, Port};
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn a_token_with_a_use_limit_is_never_served_twice() {
    let Some(vault) = lab::vault() else { return };
    let role = vault.approle(json!({ "token_num_uses": 2 }));
    let path = vault.kv1(json!({ "token": "from-kv" }));
    let sandbox = configured(approle(&role) + &secret(&path));
    for _ in 0..3 {
        let token = sandbox.get("vault");
        for _ in 0..2 {
            vault.send("GET", &path, &[("X-Vault-Token", &token)], Value::Null).success(&path);
        }
    }
    assert_eq!([sandbox.get("secret"), sandbox.get("secret")], ["from-kv", "from-kv"]);
    assert_eq!(role.logins(), 4);

    let unused = sandbox.get("vault");
    sandbox.cmd("freshcred revoke --all").run().success();
    assert!(!vault.accepts(&unused));
}

#[test]
fn the_children_of_a_token_with_a_use_limit_share_it_until_it_is_spent() {
    let Some(vault) = lab::vault() else { return };
    let role = vault.approle(json!({ "token_num_uses": 10 }));
    let path = vault.kv1(json!({ "token": "from-kv" }));
    let (mut config, mut set) = (approle(&role), "[env.all]\n".to_owned());
    for n in 0..24 {
        config += &secret(&path).replace("credential.secret", &format!("credential.s{n}"));
        set += &format!("S{n} = {{ credential = 's{n}' }}\n");
    }
    let sandbox = configured(config + &set);
    sandbox.cmd("freshcred env all").run().success().stdout_has("from-kv");
    assert_eq!(role.logins(), 3);
    assert_eq!(vault.lookup(&sandbox.get("vault")).unwrap()["num_uses"], 10);
}

#[test]
fn behind_a_caching_proxy_each_login_is_its_own() {
    let Some(vault) = lab::vault() else { return };
    let port = Port::claim();
    let config = json!({
        "vault": { "address": vault.address, "ca_cert": vault.ca_file },
        "cache": {},
        "listener": [{ "tcp": { "address": format!("127.0.0.1:{port}"), "tls_disable": true } }],
    });
    let files = [("proxy.json", &*config.to_string())];
    let mut proxy = Daemon::start("vault", &files, &["proxy", "-config=proxy.json"]);
    proxy.wait_until(|| port.is_open());
    let role = vault.approle(json!({}));
    let sandbox =
        configured(approle(&role).replace(&vault.address, &format!("http://127.0.0.1:{port}")));

    let (own, job) = (sandbox.get("vault"), sandbox.get("vault --scope job"));
    sandbox.cmd("freshcred revoke --all --scope job").run().success();
    assert!(vault.accepts(&own) && !vault.accepts(&job));
    assert_ne!(sandbox.get("vault --refresh"), own);
}

#[test]
fn status_says_when_a_persons_login_lapses_if_it_is_not_used() {
    let Some(vault) = lab::vault() else { return };
    let auth = vault.enable_auth("userpass");
    vault.write(&auth.path("users/alice"), json!({ "password": "hunter2", "token_ttl": "10m" }));
    let own = format!("mount = '{}'\nusername = 'alice'\n", auth.mount);
    let sandbox = configured(login(vault, "userpass") + &own);
    let mut terminal = Terminal::run(sandbox.cmd("freshcred login vault"));
    terminal.expect("password of alice");
    terminal.type_keys("hunter2\n");
    assert!(terminal.wait().success(), "{}", terminal.screen());

    let status = sandbox.status("vault");
    assert_about(status["next_login"]["in"].as_i64().unwrap(), 600);
    assert_eq!(status["next_login"]["at"], status["expires_at"]);
    sandbox.cmd("freshcred status").run().success().stdout_has(", or later if it is used");
}
