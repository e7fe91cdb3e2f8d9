//! Real Terraform under `freshcred exec`.

use std::fs;

use freshcred_testkit::{Sandbox, Terminal, eventually, lab, programs};
use serde_json::json;

use crate::keepalive::exec::{read_when_written, signal};
use crate::support::*;

const GUIDE: &str = include_str!("../../../docs/guides/terraform.md");

#[test]
fn a_saved_plan_is_applied_after_its_token_has_expired_and_holds_no_secret() {
    let Some(((vault, cluster), plugins)) =
        lab::cluster().zip(programs::terraform_plugins(&["vault", "kubernetes"]))
    else {
        return;
    };
    let (creds, update) =
        (cluster.admin_creds(), json!({ "capabilities": ["create", "read", "update"] }));
    let policy = json!({ "path": { &creds: update, "sys/policies/acl/web": update } });
    vault.write("sys/policies/acl/guide", json!({ "policy": policy.to_string() }));
    let role = vault.approle(json!({ "token_ttl": "8s", "token_policies": ["guide"] }));
    let config = blocks(GUIDE, "toml")[0]
        .replace("https://vault.example.com", &vault.address)
        .replace("https://kube.example.com", &cluster.address)
        .replace(
            "role_id = \"deploy\"",
            &format!("role_id = '{}'\nmount = '{}'\n{HALF_WAY}", role.role_id, role.auth.mount),
        )
        .replace("kubernetes/creds/deployer", &creds)
        .replace("\"web\"", "'default'");
    let mut sandbox = configured(config);
    sandbox.use_vault(vault);
    sandbox.set_env("DEPLOY_SECRET_ID", &role.secret_id);
    sandbox.write(".config/freshcred/kube-ca.pem", fs::read(&cluster.ca_file).unwrap());
    sandbox.write("main.tf", [0, 2].map(|index| blocks(GUIDE, "hcl")[index]).concat());
    sandbox.set_env("MIGRATION_TOKEN", "token-at-plan");
    let terraform = format!(
        "echo $VAULT_TOKEN >>secrets; exec {} \"$@\"",
        sandbox.program("terraform").display()
    );
    sandbox.script("terraform", &terraform);
    sandbox.cmd("terraform init -plugin-dir").arg(plugins).run().success();

    let (plan, apply) = blocks(GUIDE, "sh")[0].split_once('\n').unwrap();
    sandbox.sh(&format!("{} -detailed-exitcode", plan.replace(" --revoke", ""))).run().code(2);
    let tokens = || -> Vec<String> {
        let requests = vault.requests(&creds);
        requests.iter().map(|entry| text(&entry["auth"]["client_token"]).to_owned()).collect()
    };
    eventually("the plan's token has expired", || !vault.accepts(&tokens()[0]));
    sandbox
        .sh(apply)
        .env("MIGRATION_TOKEN", "token-at-apply")
        .run()
        .success()
        .stdout_has("3 added");
    assert_eq!(read_when_written(&sandbox, "migrated"), "token-at-apply");
    assert!(!vault.accepts(tokens().last().unwrap()));

    let shown = sandbox.cmd("terraform show -json plan").run().success().stdout.clone();
    let saved = shown + &fs::read_to_string(sandbox.path("terraform.tfstate")).unwrap();
    let secrets = read_when_written(&sandbox, "secrets");
    assert_eq!(secrets.lines().count(), 2);
    for secret in secrets.lines().chain([&role.secret_id, "hvs.", "eyJ", "token-at-"]) {
        assert!(!saved.contains(secret), "{secret} is in {saved}");
    }
}

#[test]
fn an_alias_reaches_a_second_vault_through_an_outer_run() {
    let Some(((us, eu), plugins)) =
        lab::vault().zip(lab::private_vault()).zip(programs::terraform_plugins(&["vault"]))
    else {
        return;
    };
    let (mut config, mut module) = (String::new(), blocks(GUIDE, "hcl")[1].to_owned());
    let reads = [("us", us, "vault"), ("eu", &eu, "vault.eu")].map(|(name, vault, provider)| {
        let login = approle(&vault.approle(json!({})));
        config += &login.replace("credential.vault", &format!("credential.{name}"));
        config += &format!("[env.{name}]\nrefreshing = {{ vault = '{name}' }}\n");
        let path = vault.kv2(json!({ "token": name }));
        let mount = path.split('/').next().unwrap();
        module += &format!(
            "ephemeral \"vault_kv_secret_v2\" \"{name}\" {{
               provider = {provider}
               mount = \"{mount}\"
               name = \"app\"
             }}\n"
        );
        (vault, vault.count(&path), path)
    });
    let sandbox = configured(config);
    sandbox.write("main.tf", module);
    sandbox.script("terraform", &format!("exec {} \"$@\"", sandbox.program("terraform").display()));
    sandbox.cmd("terraform init -plugin-dir").arg(plugins).run().success();
    sandbox.sh(blocks(GUIDE, "sh")[1]).env("TF_CLI_ARGS_apply", "-auto-approve").run().success();
    for (vault, before, path) in reads {
        assert!(vault.count(&path) > before, "{path} was not read");
    }
}

#[test]
fn one_interrupt_stops_terraform_gracefully_however_it_is_sent() {
    if !programs::available(&["terraform"]) {
        return;
    }
    let ways: [fn(&Sandbox, &mut Terminal); 3] = [
        |_, terminal| terminal.type_keys("\x03"),
        |sandbox, terminal| signal(sandbox, "TERM", terminal.pid()),
        |sandbox, terminal| signal(sandbox, "TERM", format!("-{}", terminal.pid())),
    ];
    for interrupt in ways {
        let sandbox = sandbox();
        // The state is saved slowly, which gives a second signal the time to force the exit.
        let backend = freshcred_testkit::http::Server::http(|request| {
            let pause =
                std::time::Duration::from_millis(if request.method == "POST" { 700 } else { 0 });
            freshcred_testkit::http::Response::empty(if request.method == "GET" {
                404
            } else {
                200
            })
            .after(pause)
        });
        let url = backend.url();
        let module = format!(
            r#"terraform {{
              backend "http" {{
                address = "{url}/state"
                lock_address = "{url}/lock"
                unlock_address = "{url}/unlock"
              }}
            }}
            resource "terraform_data" "slow" {{
              provisioner "local-exec" {{ command = "echo >started; exec sleep 60" }}
            }}"#
        );
        sandbox.write("main.tf", module);
        sandbox.cmd("terraform init").run().success();
        let exec = sandbox.cmd("freshcred exec --revoke --").arg(sandbox.program("terraform"));
        let mut terminal = Terminal::run(exec.arg("apply").arg("-auto-approve").arg("-no-color"));
        read_when_written(&sandbox, "started");
        interrupt(&sandbox, &mut terminal);
        assert_eq!(terminal.wait().code(), Some(1), "{}", terminal.screen());
        terminal.expect("Gracefully shutting down");
        assert!(!terminal.screen().contains("Two interrupts"), "{}", terminal.screen());
        assert_eq!(backend.count("/unlock"), backend.count("/lock"));
    }
}
