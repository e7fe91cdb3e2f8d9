//! Renewing, replacing, and never serving what has died.

use freshcred_testkit::http::Server;
use freshcred_testkit::{eventually, lab, poll, unix_now};
use serde_json::json;

use crate::support::*;

#[test]
fn a_token_is_renewed_and_then_replaced_at_its_maximum_ttl() {
    let Some(vault) = lab::vault() else { return };
    let role = vault.approle(json!({ "token_ttl": "10s", "token_max_ttl": "18s" }));
    let sandbox = configured(approle(&role) + HALF_WAY);
    let first = sandbox.get("vault");

    // This asks about five times a second, so a spin would show in the counts.
    let second =
        poll("the token is replaced", || Some(sandbox.get("vault")).filter(|t| *t != first));
    assert!(vault.accepts(&second));
    assert_eq!(role.logins(), 2);
    let renewals = vault.count_by(&first, "auth/token/renew-self");
    assert!((1..=4).contains(&renewals), "{renewals} renewals");
}

#[test]
fn a_long_lease_from_a_short_token_is_never_served_dead() {
    let Some((vault, cluster)) = lab::cluster() else { return };
    let role = vault.approle(json!({ "token_ttl": "6s", "token_max_ttl": "6s" }));
    let creds = cluster.generated_account_creds();
    let sandbox = configured(approle(&role) + &kube_secret(&creds));

    let first = sandbox.cmd("freshcred get secret --format json").run().json();
    assert!(timestamp(&first["expires_at"]) <= unix_now() + 7, "outlives its parent: {first}");
    let fetched = vault.requests(&creds);
    let parent = text(&fetched[0]["auth"]["client_token"]);
    eventually("the parent has expired", || !vault.accepts(parent));

    role.update(json!({ "token_ttl": "10m" }));
    let second = sandbox.get("secret");
    assert_ne!(first["fields"]["token"], second);
    eventually("the new account's binding takes effect", || cluster.accepts(&second));
}

#[test]
fn a_lease_lives_on_when_its_parent_is_renewed() {
    let Some((vault, cluster)) = lab::cluster() else { return };
    let role = vault.approle(json!({ "token_ttl": "10s" }));
    let creds = cluster.generated_account_creds();
    let sandbox = configured(approle(&role) + HALF_WAY + &kube_secret(&creds));
    let token = sandbox.get("secret");
    let past_the_first_life = unix_now() + 11;
    eventually("the parent's first life is over", || {
        assert_eq!(sandbox.get("secret"), token);
        unix_now() > past_the_first_life
    });
    assert!(cluster.accepts(&token));
    assert_eq!((role.logins(), vault.count(&creds)), (1, 1));
}

#[test]
fn a_certificate_is_left_alone_when_its_parent_is_replaced() {
    let Some(vault) = lab::vault() else { return };
    let (role, pki) = (vault.approle(json!({})), vault.pki_role());
    let sandbox = configured(approle(&role) + &certificate(&pki.name));
    let fields = || sandbox.cmd("freshcred get cert --format json").run().json()["fields"].clone();
    let before = fields();
    sandbox.cmd("freshcred forget vault").run().success();
    sandbox.get("vault");
    assert_eq!(fields(), before);
    assert_eq!((role.logins(), pki.issued()), (2, 1));
}

#[test]
fn asking_for_more_than_the_issuer_grants_fails_and_does_not_mint_again() {
    let server = Server::http(fake_vault(600));
    let sandbox = configured(fake_login(server.url()));
    for _ in 0..3 {
        let outcome = sandbox.cmd("freshcred get vault --min-ttl 1h").run();
        assert!(!outcome.status.success(), "{outcome}");
        outcome.stdout_is("").stderr_has("1h");
    }
    assert_eq!(sandbox.get("vault --min-ttl 5m"), "token-1");
    assert_eq!(server.count(FAKE_LOGIN), 1);
}

#[test]
#[cfg(unix)]
fn a_part_used_token_from_a_plugin_is_not_taken_for_all_that_it_grants() {
    let sandbox = configured("[credential.c]\nsource = 'command'\ncommand = ['plugin']");
    let plugin = sandbox.script(
        "plugin",
        r#"echo "{\"access_token\":\"t$RUN\",\"expires_in\":$((RUN * RUN * 100))}""#,
    );
    assert_eq!((sandbox.get("c"), sandbox.get("c --min-ttl 5m")), ("t1".into(), "t2".into()));
    for _ in 0..2 {
        sandbox.cmd("freshcred get c --min-ttl 1h").run().code(1).stderr_has("grants 15m");
    }
    assert_eq!(plugin.runs(), 3);
}

#[test]
fn a_token_stored_in_an_outage_is_renewed_once_the_server_is_back() {
    let Some(vault) = lab::vault() else { return };
    let mut sandbox = configured(login(vault, "stored") + "check_every = '0s'");
    sandbox.set_env("VAULT_ADDR", &vault.address);
    let token = vault.token(json!({ "ttl": "10m" }));
    // With no CA, the helper cannot ask about it.
    sandbox.cmd("freshcred-vault store").stdin(&*token).run().success();
    freshcred_testkit::eventually("its expiry is known", || {
        sandbox.get("vault") == token && sandbox.status("vault")["expires_at"].is_string()
    });
    assert_eq!(sandbox.get("vault --min-ttl 20m"), token);
}
