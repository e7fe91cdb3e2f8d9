//! Terraform's real providers for the clouds, against the doubles. They are too large for every
//! run of the tests, so `scripts/check-providers` installs them and runs these.

use std::collections::BTreeSet;

use freshcred_testkit::azure::{self, Azure, CLIENT, TENANT};
use freshcred_testkit::http::{Response, Server, Tls};
use freshcred_testkit::{Ca, Sandbox, programs};
use serde_json::json;

use super::aws::{self, LIFE};
use super::google;

/// Applies a module that reads a data source four times, with a life between one and the next.
fn apply(sandbox: &mut Sandbox, provider: &str, settings: &str, source: &str, arguments: &str) {
    let plugins = programs::terraform_plugins(&[provider]).expect("scripts/check-providers");
    // Whatever has no setting for its address ends here.
    let proxy = Server::http(|_| Response::empty(403));
    sandbox.set_env("HTTPS_PROXY", proxy.url());
    let mut module = format!("provider \"{provider}\" {{\n{settings}\n}}\n");
    for step in 0..4 {
        let (pause, after) = match step {
            0 => (0, String::new()),
            _ => (LIFE, format!("data.{source}.read{}", step - 1)),
        };
        module += &format!(
            r#"resource "terraform_data" "pause{step}" {{
                 depends_on = [{after}]
                 provisioner "local-exec" {{ command = "sleep {pause}" }}
               }}
               data "{source}" "read{step}" {{
                 depends_on = [terraform_data.pause{step}]
                 {arguments}
               }}
            "#
        );
    }
    sandbox.write("main.tf", module);
    sandbox.cmd("terraform init -plugin-dir").arg(plugins).run().success();
    let run = sandbox.cmd("freshcred exec run --revoke --").arg(sandbox.program("terraform"));
    let outcome = run.arg("apply").arg("-auto-approve").arg("-no-color").run();
    outcome.success().stdout_has("4 added");
}

#[test]
#[ignore = "scripts/check-providers runs it"]
fn the_aws_provider_outlasts_three_lives_of_its_keys() {
    let (double, mut sandbox) = aws::account(LIFE);
    let url = double.server.url();
    let settings = format!(
        "max_retries = 1\nendpoints {{\nsts = \"{url}\"\nsso = \"{url}\"\niam = \"{url}\"\n}}"
    );
    apply(&mut sandbox, "aws", &settings, "aws_caller_identity", "");
    assert!(aws::keys_used(&double) > 3);
    let state = sandbox.sh("cat terraform.tfstate").run();
    state.stdout_has("assumed-role/deploy/").stdout_lacks("user/bob").stdout_lacks("ASIA");
}

#[test]
#[ignore = "scripts/check-providers runs it"]
fn the_azurerm_provider_outlasts_three_lives_of_its_assertion() {
    let (entra, ca, mut sandbox) = (Azure::start(), Ca::generate(), super::azure::federated());
    entra.state().ttl = LIFE;
    let login = entra.server.url().to_owned();
    let manager = Server::https(Tls::new(&ca), move |request| {
        if request.path() != "/metadata/endpoints" {
            azure::verified(request.bearer().unwrap());
            let group = json!({ "id": request.path(), "name": "web", "location": "westeurope" });
            return Response::json(200, group);
        }
        let own = format!("https://{}", request.header("host").unwrap());
        let authentication = json!({
            "loginEndpoint": login, "audiences": [own], "tenant": "common", "identityProvider": "AAD",
        });
        let cloud = json!({
            "name": "lab", "resourceManager": own, "microsoftGraphResourceId": own,
            "suffixes": { "keyVaultDns": "vault.test", "storage": "storage.test" },
            "authentication": authentication,
        });
        Response::json(200, cloud)
    });
    let roots = sandbox.write("roots.pem", ca.pem() + &entra.ca_pem);
    sandbox.set_env("SSL_CERT_FILE", roots);
    sandbox.set_env("ARM_METADATA_HOSTNAME", format!("127.0.0.1:{}", manager.port()));
    sandbox.set_env("ARM_PROVIDER_ENHANCED_VALIDATION", "false");
    sandbox.set_env("ARM_TENANT_ID", TENANT);
    sandbox.set_env("ARM_CLIENT_ID", CLIENT);
    sandbox.set_env("ARM_SUBSCRIPTION_ID", azure::OTHER_TENANT);
    let settings = "features {}\nresource_provider_registrations = \"none\"";
    apply(&mut sandbox, "azurerm", settings, "azurerm_resource_group", "name = \"web\"");
    let grants = entra.grants("client_credentials");
    let assertions: BTreeSet<_> = grants.iter().map(|one| one.form("client_assertion")).collect();
    assert!(assertions.len() > 3 && google::tokens_used(&manager) > 3);
}

#[test]
#[ignore = "scripts/check-providers runs it"]
fn the_google_provider_outlasts_three_lives_of_its_token() {
    let (api, mut sandbox) = google::project();
    let settings = format!("project = \"acme\"\npubsub_custom_endpoint = \"{}/v1/\"", api.url());
    apply(&mut sandbox, "google", &settings, "google_pubsub_topic", "name = \"events\"");
    assert_eq!((api.requests().len(), google::tokens_used(&api)), (4, 4));
}
