//! What a config that does not load, or a cache that is locked, means for other hosts.

use freshcred_testkit::http::{Response, Server, Tls};
use freshcred_testkit::{Ca, Sandbox, programs};
use serde_json::json;

use crate::support::*;

const HOSTS: &str = "[helpers]
    terraform.'own.invalid' = { env = 'HOME' }
    git.'own.invalid' = { username = 'me', password = 'p' }
    docker.'own.invalid' = { username = 'me', password = 'p' }\n";

const LOCKED: &str = "[cache]\nencrypt = { env = 'UNSET_KEY' }";

/// Homes in which freshcred cannot work, each with a word that its error must have.
fn out_of_order() -> [(Sandbox, &'static str); 4] {
    let flaws: [(&[u8], _); 4] = [
        (LOCKED.as_bytes(), "UNSET_KEY"),
        (b"[broken", "config.toml:5"),
        (b"gti = 1", "gti"),
        (b"# caf\xe9", "UTF-8"),
    ];
    flaws.map(|(flaw, cause)| {
        let sandbox = sandbox();
        sandbox.write(".config/freshcred/config.toml", [HOSTS.as_bytes(), flaw].concat());
        (sandbox, cause)
    })
}

#[test]
fn a_locked_cache_fails_only_the_configs_own_hosts_and_a_broken_config_serves_none() {
    for (sandbox, cause) in out_of_order() {
        let terraform = |host| sandbox.cmd("terraform-credentials-freshcred get").arg(host).run();
        let docker = |host: &str| sandbox.cmd("docker-credential-freshcred get").stdin(host).run();
        let git = |host| {
            let request = format!("protocol=https\nhost={host}\n");
            sandbox.cmd("git-credential-freshcred get").stdin(request).run()
        };
        terraform("other.invalid").success().stdout_is("{}\n");
        terraform("own.invalid").stderr_has(cause).stdout_lacks("token");
        docker("own.invalid").code(CONFIG).stdout_has(cause);
        git("own.invalid").stdout_is("quit=1\n").stderr_has(cause);
        if cause == "UNSET_KEY" {
            terraform("own.invalid").code(CONFIG);
            docker("other.invalid").stdout_is("credentials not found in native keychain\n");
            git("other.invalid").stdout_is("");
        } else {
            docker("other.invalid").code(CONFIG);
            git("other.invalid").stdout_is("quit=1\n");
        }
    }
}

#[test]
fn a_named_config_that_is_missing_serves_no_host_either() {
    let mut sandbox = sandbox();
    sandbox.set_env("FRESHCRED_CONFIG", "gone.toml");
    sandbox.cmd("docker-credential-freshcred get").stdin("any.invalid").run().code(CONFIG);
    let terraform = sandbox.cmd("terraform-credentials-freshcred get any.invalid").run();
    terraform.stdout_is("{}\n").stderr_has("gone.toml does not exist");
}

/// Terraform gives up on a provider's registry if the helper fails for it.
#[test]
#[cfg_attr(target_os = "macos", ignore = "the test's CA cannot be trusted")]
fn terraform_still_reaches_another_registry() {
    if !programs::available(&["terraform"]) {
        return;
    }
    let ca = Ca::generate();
    for (sandbox, _) in out_of_order() {
        let registry =
            Server::https(Tls::new(&ca), |_| Response::json(200, json!({ "versions": [] })));
        // `setup` needs a config that loads. The helper is then pointed at the usual one.
        sandbox
            .cmd("freshcred setup terraform --config")
            .arg(sandbox.write("empty.toml", ""))
            .run()
            .success();
        sandbox.write(".terraform.d/freshcred.tfrc", "credentials_helper \"freshcred\" {}");
        // The `host` block stands in for discovery, so the name is never looked up.
        let services = format!(r#"services = {{ "providers.v1" = "{}/" }}"#, registry.url());
        sandbox.write(".terraformrc", format!(r#"host "other.invalid" {{ {services} }}"#));
        let provider = "required_providers {\n a = { source = \"other.invalid/team/a\" }\n}";
        sandbox.write("root/main.tf", format!("terraform {{\n{provider}\n}}"));
        let init = sandbox.cmd("terraform -chdir=root init -no-color");
        let outcome = init.env("SSL_CERT_FILE", sandbox.write("ca.pem", ca.pem())).run();
        assert_eq!(registry.count("/team/a/versions"), 1, "{outcome}");
    }
}
