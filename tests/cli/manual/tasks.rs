//! The guides for an app's secrets, for prod beside staging, and for leaving.

use freshcred_testkit::{Terminal, lab, programs};
use serde_json::json;

use super::page::Page;
use super::shell::Shell as _;
use crate::support::*;

#[test]
fn an_app_gets_its_secret_as_variables_a_dotenv_file_and_a_template() {
    let Some(vault) = lab::vault() else { return };
    let path = vault.kv2(json!({ "DB_PASSWORD": "p\"w/", "API_KEY": "key" }));
    let page = Page::read("docs/guides/app-secrets.md").with("kv/shop", path);
    let own = page.block("toml", "vault-login");
    let config =
        approle(&vault.approle(json!({}))) + &own[own.find("[credential.shop]").unwrap()..];
    let sandbox = configured(config + page.block("toml", "[files.shop]"));
    sandbox.script("npm", "echo $DB_PASSWORD $LOG_LEVEL");
    sandbox.write(".config/freshcred/shop.json.tpl", page.block("text", "|json"));
    sandbox.typed(page.block("sh", "npm start")).run().success().stdout_is("p\"w/\np\"w/ debug\n");
    sandbox.typed(page.block("sh", "freshcred sync")).run().success();
    let files =
        sandbox.sh("cd src/shop/secrets; cat .env; jq -r '.key, .database' config.json").run();
    files.stdout_is("API_KEY='key'\nDB_PASSWORD='p\"w/'\nkey\npostgres://shop:p%22w%2F@db/shop\n");
}

/// The real gcloud asks a mock. Scripts stand in for the other two programs.
#[test]
fn the_stores_of_other_vendors_are_read_through_their_programs() {
    use base64::Engine as _;
    use freshcred_testkit::http::{Response, Server};
    if !programs::available(&["gcloud"]) {
        return;
    }
    let store = Server::http(|request| match (request.path(), request.header("authorization")) {
        ("/v1/projects/acme/secrets/shop/versions/latest:access", Some("Bearer of-google")) => {
            let data = base64::engine::general_purpose::STANDARD.encode("from-google");
            Response::json(
                200,
                json!({ "name": "projects/1/secrets/shop/versions/1", "payload": { "data": data } }),
            )
        }
        _ => Response::empty(403),
    });
    let page = Page::read("docs/guides/app-secrets.md");
    let stores = page
        .block("toml", "gcloud")
        .replace("source = \"google\"", "source = 'static'\ntoken = 'of-google'");
    let mut sandbox = configured(stores);
    let _proxy = sandbox.refuse_other_hosts();
    sandbox.set_env("CLOUDSDK_API_ENDPOINT_OVERRIDES_SECRETMANAGER", format!("{}/", store.url()));
    sandbox.set_env("CLOUDSDK_CORE_CHECK_GCE_METADATA", "false");
    sandbox.install(&["gcloud"]);
    sandbox.script("az", "echo from-azure");
    sandbox.script("op", "echo for-$OP_SERVICE_ACCOUNT_TOKEN");
    sandbox.write(".config/op.token", "op");
    assert_eq!(
        ["in-google", "in-azure", "in-1password"].map(|name| sandbox.get(name)),
        ["from-google", "from-azure", "for-op"]
    );
}

#[test]
fn prod_asks_and_staging_does_not() {
    let page = Page::read("docs/guides/prod-and-staging.md");
    let team = ["staging", "prod"].map(|name| format!("credential.{name} = {{ source = 'static', token = '{name}', kube.server = 'https://{name}.test' }}\n"));
    let sandbox = configured(page.block("toml", "confirm"));
    sandbox.write("src/platform/freshcred/team.toml", team.concat());
    sandbox.script("kubectl", "freshcred prompt");
    let mut terminal = Terminal::run(sandbox.typed(page.block("sh", "freshcred exec staging")));
    terminal.expect("staging\r\n");
    terminal.expect("wants `prod`");
    terminal.type_keys("y\n");
    terminal.expect("prod approved:");
    assert!(terminal.wait().success());
}

#[test]
fn a_person_who_leaves_sees_their_history_and_uninstalls() {
    let Some(vault) = lab::vault() else { return };
    let sandbox = configured(approle(&vault.approle(json!({}))));
    let token = sandbox.get("vault");
    let mut terminal =
        Terminal::run(sandbox.typed(Page::read("docs/guides/leaving.md").block("sh", "uninstall")));
    terminal.expect("[y/N]");
    terminal.type_keys("y\n");
    assert!(terminal.wait().success() && !vault.accepts(&token));
    assert!(
        std::fs::read_to_string(sandbox.path("freshcred-history.json"))
            .unwrap()
            .contains("\"vault\"")
    );
}
