//! What `init` writes logs in, and `setup --undo` gives the old files back.

use freshcred_testkit::aws::{self, Aws};
use freshcred_testkit::azure::{self, Azure};
use freshcred_testkit::lab::{self, Port};
use freshcred_testkit::{Browser, Terminal, eventually};
use serde_json::json;

use super::init::{CONFIG_FILE, plugin, write_users};
use crate::setup::wiring::read;
use crate::support::*;

#[test]
fn a_kubelogin_user_reaches_the_cluster() {
    let (Some(provider), Some((_, cluster))) = (lab::provider(3600), lab::cluster()) else {
        return;
    };
    let (mut sandbox, port) = (sandbox(), Port::claim());
    let browser = Browser::install(&mut sandbox, &provider.ca_pem);
    let user = plugin(&format!(
        "kubectl oidc-login get-token --oidc-issuer-url={} --oidc-client-id=cli
         --certificate-authority={} --listen-address=127.0.0.1:{port}
         --oidc-redirect-url=http://127.0.0.1:{port}/callback",
        provider.issuer(),
        sandbox.write("ca.pem", &provider.ca_pem).display(),
    ));
    let before = cluster.kubeconfig(user);
    sandbox.write(".kube/config", &before);
    sandbox.cmd("freshcred init --yes").run().success();
    assert_eq!(provider.relay.count("/.well-known/openid-configuration"), 0);

    let _trust = cluster.trust(provider.issuer(), &provider.ca_pem, "cli");
    let login = sandbox.cmd("freshcred login sso").spawn();
    browser.log_in(&browser.tab(1), "alice");
    login.wait().success();
    let token = sandbox.get("sso");
    eventually("the cluster trusts the provider", || cluster.accepts(&token));
    sandbox.cmd("kubectl auth whoami").run().success().stdout_has("oidc:alice");

    sandbox.cmd("freshcred setup kube --undo").run().success();
    assert_eq!(read(&sandbox, ".kube/config"), before);
}

#[test]
#[cfg_attr(target_os = "macos", ignore = "the test's CA cannot be trusted")]
fn a_user_of_azures_kubelogin_gets_a_token_for_aks() {
    let (mut sandbox, entra) = (sandbox(), Azure::start());
    entra.state().device_user = Some("alice".to_owned());
    sandbox.set_env("SSL_CERT_FILE", sandbox.write("ca.pem", &entra.ca_pem));
    let user = plugin(&format!(
        "kubelogin get-token --login devicecode --server-id {} --client-id {} --tenant-id {}
         --authority-host {}/",
        azure::AKS,
        azure::CLIENT,
        azure::TENANT,
        entra.server.url(),
    ));
    write_users(&sandbox, &[("clusterUser", user)]);
    sandbox.cmd("freshcred init --yes").run().success();
    sandbox.cmd("freshcred login aks").run().success();
    let claims = azure::verified(&sandbox.get("aks"));
    assert_eq!((text(&claims["oid"]), text(&claims["aud"])), ("alice", azure::AKS));
}

#[test]
fn eks_users_keep_their_profiles_and_roles() {
    let (mut sandbox, cloud) = (sandbox(), Aws::start());
    cloud.serve(&mut sandbox);
    let keys = |profile, user| {
        let (id, secret) = aws::user(user);
        format!("[{profile}]\naws_access_key_id = {id}\naws_secret_access_key = {secret}\n")
    };
    sandbox.write(".aws/credentials", keys("default", "alice") + &keys("ops", "bob"));
    let role = aws::role_arn("admin");
    let profiles = format!("[profile admin]\nrole_arn = {role}\nsource_profile = ops\n");
    sandbox.write(".aws/config", &profiles);
    let cli = "aws --region eu-west-1 eks get-token --output json --cluster-name";
    let users = [
        ("a", plugin(&format!("{cli} one --profile default"))),
        ("b", plugin(&format!("AWS_PROFILE=ops {cli} two --role {role}"))),
        ("c", plugin("AWS_PROFILE=ops aws-iam-authenticator token -i three")),
    ];
    let before = write_users(&sandbox, &users);
    let outcome = sandbox.cmd("freshcred init --yes").run();
    outcome.success();
    assert_eq!(cloud.count("AssumeRole"), 0);
    assert!(!read(&sandbox, CONFIG_FILE).contains(&aws::user("bob").1));

    for (cluster, who) in [("one", "/alice"), ("two", "/admin/EKSGetTokenAuth"), ("three", "/bob")]
    {
        assert!(read(&sandbox, ".kube/config").contains(&format!("eks-{cluster}")));
        let token = sandbox.get(&format!("eks-{cluster}"));
        let arn = cloud.eks_principal(&token, cluster).unwrap().arn;
        assert!(arn.ends_with(who), "{arn}");
    }
    let id = sandbox.get("aws-admin --field access_key_id");
    assert!(cloud.principal(&id).unwrap().arn.contains("/admin/"));

    sandbox.cmd("freshcred setup --all --undo").run().success();
    assert_eq!([read(&sandbox, ".kube/config"), read(&sandbox, ".aws/config")], [before, profiles]);
}

#[test]
fn by_default_vault_login_gives_the_token() {
    let Some(vault) = lab::vault() else { return };
    let mut sandbox = sandbox();
    sandbox.use_vault(vault);
    sandbox.write(".vault", "# mine\n");
    sandbox.cmd("freshcred init --yes").run().success().stdout_has("run `vault login` once");

    let token = vault.token(json!({ "ttl": "1h" }));
    sandbox.cmd("vault login -no-print -").stdin(token.clone()).run().success();
    let elsewhere = sandbox.cmd("freshcred get vault").env_remove("VAULT_ADDR");
    assert_eq!(elsewhere.env_remove("VAULT_CACERT").run().line(), token);

    sandbox.cmd("freshcred setup vault --undo").run().success();
    assert_eq!(read(&sandbox, ".vault"), "# mine\n");
}

#[test]
fn the_answers_about_vault_give_a_login_that_its_cli_uses() {
    let Some(vault) = lab::vault() else { return };
    let auth = vault.enable_auth("userpass");
    vault.write(&auth.path("users/alice"), json!({ "password": "correct-horse" }));
    let mut sandbox = sandbox();
    sandbox.use_vault(vault);
    let mut terminal = Terminal::run(sandbox.cmd("freshcred init"));
    terminal.expect("How do you log in to Vault?");
    terminal.type_keys(&format!("nonsense\ruserpass\r{}\ralice\ry\ry\r", auth.mount));
    assert!(terminal.wait().success(), "{}", terminal.screen());

    let mut terminal = Terminal::run(sandbox.cmd("freshcred login vault"));
    terminal.expect("assword");
    terminal.type_keys("correct-horse\r");
    terminal.expect("valid as alice");
    sandbox.cmd("vault token lookup").run().success().stdout_has("alice");
    assert_eq!(vault.count(&auth.path("login/alice")), 1);
}
