//! Real Vault's `aws` method, which passes our signed request on to STS.

use freshcred_testkit::lab::{self, AuthMount, Vault};
use serde_json::json;

use super::Machine;
use crate::support::*;

/// A mount that asks the STS at `url`, and whose role `lab` is for `principal`.
fn mount<'v>(vault: &'v Vault, url: &str, principal: &str) -> AuthMount<'v> {
    let auth = vault.enable_auth("aws");
    let client = json!({
        "sts_endpoint": url, "iam_endpoint": url, "endpoint": url, "sts_region": "us-east-1",
        "access_key": "unused", "secret_key": "unused", "iam_server_id_header_value": "vault.test",
        "max_retries": 0,
    });
    vault.write(&auth.path("config/client"), client);
    let role = json!({
        "auth_type": "iam", "bound_iam_principal_arn": principal, "resolve_aws_unique_ids": false,
    });
    vault.write(&auth.path("role/lab"), role);
    auth
}

fn login_with(auth: &AuthMount, keys: &str, server_id: &str) -> String {
    let settings = format!("mount = '{}'\nrole = 'lab'\nserver_id = '{server_id}'", auth.mount);
    login(auth.vault, "aws") + &format!("aws = '{keys}'\n{settings}\n")
}

#[test]
fn an_assumed_role_logs_in_and_a_wrong_secret_or_server_id_does_not() {
    let (Some(vault), Some(moto)) = (lab::vault(), lab::moto()) else { return };
    moto.verify_signatures();
    let auth = mount(vault, &moto.url, &moto.role_arn);
    let get = |keys, secret: &str, server_id| {
        let sandbox = configured(format!(
            "[credential.user]
             source = 'aws'
             access_key_id = '{}'
             secret_access_key = '{secret}'
             [credential.role]
             source = 'aws'
             aws = 'user'
             role_arn = '{}'
             endpoints.sts = '{}'
             {}",
            moto.user.0,
            moto.role_arn,
            moto.url,
            login_with(&auth, keys, server_id),
        ));
        sandbox.cmd("freshcred get vault").run()
    };
    let token = get("role", &moto.user.1, "vault.test").line();
    assert_eq!(vault.lookup(&token).unwrap()["path"], auth.path("login"));
    get("role", &moto.user.1, "other.test").code(REFUSED).stderr_has("`server_id`");
    get("user", &moto.user.1, "vault.test").code(REFUSED).stderr_has("bound to");
    get("user", "wrong-secret", "vault.test").code(UNAVAILABLE).stderr_has("check the AWS keys");
}

#[test]
fn an_outage_of_sts_is_no_refusal() {
    let Some(vault) = lab::vault() else { return };
    let machine = Machine::new("");
    machine.aws.set(|settings| settings.throttled = 100);
    let auth = mount(vault, machine.aws.server.url(), "arn:aws:iam::111122223333:user/alice");
    machine.sandbox.config(super::keys("user") + &login_with(&auth, "user", "vault.test"));
    machine.run("get vault").code(UNAVAILABLE).stderr_has("that Vault can reach STS");
}
