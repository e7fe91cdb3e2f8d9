//! Vault as a provider, and as the place that a person logs in to.

use std::fs;

use serde_json::{Value, json};

use super::*;

#[test]
fn vaults_own_provider_gives_an_id_token_that_ends_at_its_exp() {
    let Some(vault) = lab::vault() else { return };
    let client = json!({
        "client_type": "public", "redirect_uris": ["http://127.0.0.1/callback"],
        "assignments": ["allow_all"], "id_token_ttl": "10m", "access_token_ttl": "2h",
    });
    vault.write("identity/oidc/client/laptop", client);
    vault.write("identity/oidc/provider/laptop", json!({ "allowed_client_ids": ["*"] }));
    let client = vault.read("identity/oidc/client/laptop");
    let issuer = format!("{}/v1/identity/oidc/provider/laptop", vault.address);
    let trust = format!("ca_file = '{}'\n", vault.ca_file.display());
    let person = approle(&vault.approle(json!({})));
    let mut sandbox =
        configured(sso(&issuer, text(&client["data"]["client_id"])) + &trust + &person);
    let browser = Browser::install(&mut sandbox, &fs::read_to_string(&vault.ca_file).unwrap());

    // What Vault's web page does for somebody who is logged in to it.
    let (session, login) = (sandbox.get("vault"), alone(&sandbox, "login sso").spawn());
    let page = browser.tab(1).to_string();
    let path = page.split_once("/ui/vault/").unwrap().1;
    let answer = vault.send("GET", path, &[("X-Vault-Token", &session)], Value::Null).success(path);
    browser.visit(&way_back(&browser, 1, &format!("code={}", text(&answer["code"]))));
    login.wait().success();

    assert_eq!(subject(&sandbox.get("sso")), vault.lookup(&session).unwrap()["entity_id"]);
    assert_about(sandbox.status("sso")["next_login"]["in"].as_i64().unwrap(), 600);
}

#[test]
fn a_person_logs_in_to_vault_and_out_again() {
    let (Some(vault), Some(laptop)) = (lab::vault(), Laptop::new(HOUR, "")) else { return };
    let Laptop { sandbox, provider, browser } = &laptop;
    let (auth, path) = (vault.oidc_auth(provider), vault.kv1(json!({ "token": "s" })));
    let own = format!("mount = '{}'\nrole = 'lab'\nredirect_port = 0\n", auth.mount);
    sandbox.config(login(vault, "oidc") + &own + &secret(&path));
    alone(sandbox, "get secret").run().code(REFUSED).stderr_has("freshcred login vault");

    assert_eq!(laptop.answer(attended(sandbox, "get secret"), "alice").line(), "s");
    let first = sandbox.get("vault --scope job");
    assert_eq!(sandbox.status("vault")["identity"], format!("{}-alice", auth.mount));

    laptop.answer(alone(sandbox, "login vault"), "bob").success().stdout_has("-bob for ");
    let second = sandbox.get("vault");
    sandbox.get("secret");
    assert_eq!([&first, &second].map(|token| vault.count_by(token, &path)), [1, 1]);

    alone(sandbox, "logout vault").run().success().stdout_has("logged out");
    assert!(!vault.accepts(&first) && !vault.accepts(&second));
    assert_eq!(browser.tabs(), 2);

    sandbox.config(login(vault, "oidc") + &own + "redirect_url = 'http://localhost/elsewhere'");
    alone(sandbox, "login vault").run().code(CONFIG).stderr_has("allowed_redirect_uris");
}
