//! Reads and logins that work with the CLIs of Vault and OpenBao.

use freshcred_testkit::http::{Request, Response, Server};
use freshcred_testkit::lab;
use serde_json::json;

use crate::support::*;

#[test]
fn version_one_data_may_look_like_a_reply_of_version_two() {
    let Some(vault) = lab::vault() else { return };
    let role = vault.approle(json!({}));
    for inner in [json!(null), json!({ "token": "inner" })] {
        let data = json!({ "token": "outer", "data": inner, "metadata": { "version": 3 } });
        assert_eq!(configured(approle(&role) + &secret(&vault.kv1(data))).get("secret"), "outer");
    }
}

#[test]
fn a_query_selects_a_version() {
    let Some(vault) = lab::vault() else { return };
    let (role, path) = (vault.approle(json!({})), vault.kv2(json!({ "token": "first" })));
    vault.write(&path, json!({ "data": { "token": "second" } }));
    let sandbox = sandbox();
    for path in [&path, &path.replace("/data/", "/")] {
        for (query, token) in [("", "second"), ("query = { version = 1 }", "first")] {
            sandbox.config(approle(&role) + &secret(path) + query);
            assert_eq!(sandbox.get("secret"), token);
        }
    }
}

#[test]
fn a_query_is_escaped_and_takes_lists_and_values() {
    let server = Server::http(fake_vault(600));
    let query = "query = { a = ['x&y', 2], b = { env = 'B' } }";
    let mut sandbox = configured(fake_login(server.url()) + &secret("kv/app") + query);
    sandbox.set_env("B", "one two");
    sandbox.get("secret");
    let read = server.requests().pop().unwrap();
    assert_eq!((&*read.method, &*read.target), ("GET", "/v1/kv/app?a=x%26y&a=2&b=one+two"));
}

#[test]
fn openbaos_wrapping_token_is_unwrapped_and_never_sent_as_a_secret_id() {
    const WRAPPING: &str = "s.AbCdEfGhIjKlMnOpQrStUv12";
    let logins = fake_vault(600);
    let server = Server::http(move |request: &Request| match request.path() {
        "/v1/sys/wrapping/lookup" => Response::json(
            200,
            json!({ "data": { "creation_path": "auth/approle/role/r/secret-id" } }),
        ),
        "/v1/sys/wrapping/unwrap" => {
            Response::json(200, json!({ "data": { "secret_id": "inner" } }))
        }
        _ => logins(request),
    });
    let config = fake_login(server.url()).replace("secret-id", WRAPPING);
    configured(&config)
        .cmd("freshcred get vault")
        .run()
        .code(CONFIG)
        .stderr_has("wrapped_secret_id");
    assert_eq!(server.connections(), 0);
    assert_eq!(
        configured(config.replace("secret_id", "wrapped_secret_id")).get("vault"),
        "token-1"
    );
    assert_eq!(server.requests().pop().unwrap().json()["secret_id"], "inner");
}

#[test]
fn a_login_that_only_the_cli_can_do_fails_at_once() {
    let pages = [
        json!({ "auth_url": "https://id.invalid/auth?state=s&response_mode=form_post" }),
        json!({ "auth_url": "https://id.invalid/device", "poll_interval": "5" }),
    ];
    for page in pages {
        let server = Server::http(move |_: &Request| Response::json(200, json!({ "data": page })));
        let sandbox = configured(format!(
            "[credential.vault]
             source = 'vault-login'
             address = '{}'
             method = 'oidc'
             redirect_port = 0",
            server.url()
        ));
        sandbox.cmd("freshcred login vault").run().code(CONFIG).stderr_has("method = \"stored\"");
    }
}
