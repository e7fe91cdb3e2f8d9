//! Terraform and OpenTofu, with `terraform-credentials-freshcred` as their helper.

use freshcred_testkit::http::{Response, Server, Tls};
use freshcred_testkit::{Ca, Sandbox, programs};
use serde_json::json;

use crate::support::*;

const HELPER: &str = "terraform-credentials-freshcred";

const REGISTRY_CONFIG: &str = "[credential.registry]
    source = 'static'
    token = 'registry-token'
    [helpers]
    terraform.'registry.invalid' = 'registry'";

/// Runs `init` on a module of `registry.invalid`, which wants `token`.
pub(crate) fn init(sandbox: &Sandbox, program: &str, token: &str) {
    let (ca, token) = (Ca::generate(), token.to_owned());
    sandbox.write("module/main.tf", "");
    let module = format!("file://{}", sandbox.path("module").display());
    let registry = Server::https(Tls::new(&ca), move |request| match request.path() {
        _ if request.bearer() != Some(&token) => Response::empty(401),
        "/modules/team/app/none/versions" => {
            Response::json(200, json!({ "modules": [{ "versions": [{ "version": "1.0.0" }] }] }))
        }
        "/modules/team/app/none/1.0.0/download" => {
            Response::empty(204).header("X-Terraform-Get", &module)
        }
        _ => Response::empty(404),
    });

    // The `host` block stands in for discovery, so the name is never looked up.
    let services = format!(r#"services = {{ "modules.v1" = "{}/modules/" }}"#, registry.url());
    sandbox.write(".terraformrc", format!(r#"host "registry.invalid" {{ {services} }}"#));
    sandbox.write("root/main.tf", r#"module "app" { source = "registry.invalid/team/app/none" }"#);

    let init = sandbox.cmd(&format!("{program} -chdir=root init -no-color"));
    init.env("SSL_CERT_FILE", sandbox.write("ca.pem", ca.pem())).run().success();
    assert_eq!(registry.count("/modules/team/app/none/1.0.0/download"), 1);
}

fn init_sends_the_token(program: &str) {
    if programs::available(&[program]) {
        let sandbox = configured(REGISTRY_CONFIG);
        sandbox.cmd("freshcred setup terraform").run().success();
        init(&sandbox, program, "registry-token");
    }
}

// Go takes its trust roots from SSL_CERT_FILE everywhere but on macOS.
#[test]
#[cfg_attr(target_os = "macos", ignore = "the test's CA cannot be trusted")]
fn terraform_init_sends_the_helpers_token() {
    init_sends_the_token("terraform");
}

#[test]
#[cfg_attr(target_os = "macos", ignore = "the test's CA cannot be trusted")]
fn tofu_init_sends_the_helpers_token() {
    init_sends_the_token("tofu");
}

#[test]
fn another_host_gets_no_token() {
    let sandbox = configured(REGISTRY_CONFIG);
    let get = |host| sandbox.cmd(HELPER).arg("get").arg(host).run().silent().json();
    assert_eq!(get("registry.invalid"), json!({ "token": "registry-token" }));
    assert_eq!(get("other.invalid"), json!({}));
}
