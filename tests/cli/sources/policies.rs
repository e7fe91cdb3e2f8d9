//! The Vault policies of the manual, against a real Vault: each is enough, and each rule is needed.

use std::sync::atomic::{AtomicUsize, Ordering};

use freshcred_testkit::http::{Response, Server};
use freshcred_testkit::lab::{self, Vault};
use freshcred_testkit::{Outcome, Sandbox};
use serde_json::json;

use crate::checkout::read;
use crate::support::*;

/// The rules of the page's policy that has this text, one to a line.
fn policy(with: &str) -> Vec<String> {
    let page = read("docs/reference/sources/vault.md");
    let found = blocks(&page, "hcl").into_iter().find(|block| block.contains(with));
    found.expect("a policy").lines().map(str::to_owned).collect()
}

/// `work` must succeed for a login with these rules and no default policy, and fail without any one.
fn assert_least(
    vault: &Vault,
    rules: &[String],
    given: &[String],
    config: &str,
    work: impl Fn(&Sandbox) -> Outcome,
) {
    for dropped in [None].into_iter().chain(rules.iter().map(Some)) {
        let role = vault.approle(json!({}));
        let kept = rules.iter().filter(|rule| Some(*rule) != dropped).chain(given);
        let text: Vec<_> = kept.map(String::as_str).collect();
        let name = &role.auth.mount;
        vault.write(&format!("sys/policies/acl/{name}"), json!({ "policy": text.join("\n") }));
        role.update(json!({ "token_policies": [name], "token_no_default_policy": true }));
        let outcome = work(&configured(approle(&role) + config));
        let has_worked = outcome.status.success() && outcome.stderr.is_empty();
        assert_eq!(has_worked, dropped.is_none(), "without {dropped:?}\n{outcome}");
    }
}

fn login_rules() -> Vec<String> {
    policy("auth/token/renew-self")
}

#[test]
fn the_policy_for_a_login() {
    let Some(vault) = lab::vault() else { return };
    let own = login(vault, "token").replace("credential.vault", "credential.own");
    let config = own + "token = { credential = 'vault' }\n";
    assert_least(vault, &login_rules(), &[], &config, |sandbox| {
        // Only a lookup tells a given token's expiry, and only a renewal makes a token last longer.
        let script = r#"freshcred get own --format json | grep -q '"expires_at":"' &&
            [ "$(freshcred get vault)" = "$(freshcred get vault --min-ttl 20m)" ] &&
            freshcred forget own && freshcred revoke vault"#;
        sandbox.sh(script).run()
    });
}

#[test]
fn the_policy_for_a_kv_secret() {
    let Some(vault) = lab::vault() else { return };
    let path = vault.kv2(json!({ "token": "t" }));
    let rules: Vec<_> = policy("secret/data/app")
        .iter()
        .map(|rule| rule.replace("secret/data/app", &path))
        .collect();
    for written in [path.clone(), path.replace("/data/", "/")] {
        assert_least(vault, &rules, &login_rules(), &secret(&written), |sandbox| {
            sandbox.cmd("freshcred get secret").run()
        });
    }
}

#[test]
fn the_policy_for_a_certificate() {
    let Some(vault) = lab::vault() else { return };
    let role = vault.pki_role().name;
    for (example, local_key) in [("pki_int/issue/web", false), ("pki_int/sign/web", true)] {
        let rules: Vec<_> = policy(example).iter().map(|rule| rule.replace("web", &role)).collect();
        let config = certificate(&role) + &format!("local_key = {local_key}");
        assert_least(vault, &rules, &login_rules(), &config, |sandbox| {
            sandbox.cmd("freshcred get cert --field certificate").run()
        });
    }
}

#[test]
fn the_policy_for_a_lease() {
    let Some(vault) = lab::vault() else { return };
    // Vault's Consul engine, whose leases can be renewed, over a stand-in for Consul.
    let count = AtomicUsize::new(0);
    let consul = Server::http(move |_| {
        let id = count.fetch_add(1, Ordering::SeqCst).to_string();
        Response::json(200, json!({ "AccessorID": id, "SecretID": format!("token-{id}") }))
    });
    vault.write("sys/mounts/consul", json!({ "type": "consul" }));
    vault.write("consul/config/access", json!({ "address": consul.url(), "token": "management" }));
    vault.write(
        "consul/roles/app",
        json!({ "consul_policies": ["app"], "ttl": "2m", "max_ttl": "1h" }),
    );

    let config = secret("consul/creds/app") + "check_every = '0s'";
    assert_least(vault, &policy("consul/creds/app"), &login_rules(), &config, |sandbox| {
        let renew = r#"first=$(freshcred get secret) && echo "$first" >first &&
            [ "$(freshcred get secret --min-ttl 5m)" = "$first" ]"#;
        let renewed = sandbox.sh(renew).run();
        if !renewed.status.success() {
            return renewed;
        }
        vault.write("sys/leases/revoke-prefix/consul/creds/app", json!({ "sync": true }));
        // The check runs in a worker, which a busy machine may not wait for.
        let heal = r#"for _ in 1 2 3 4 5; do
            [ "$(freshcred get secret)" != "$(cat first)" ] && exec freshcred revoke secret
            done; false"#;
        sandbox.sh(heal).run()
    });
}
