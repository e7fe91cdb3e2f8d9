//! Input as editors, Windows and people really save it.

use freshcred_testkit::google::{Google, ROBOT};
use freshcred_testkit::http::{Request, Response, Server};
use serde_json::json;

use crate::support::*;

/// The same lines, saved in every way that leaves each line as it is.
fn encodings(text: &str) -> Vec<Vec<u8>> {
    let windows = format!("\u{FEFF}{}", text.replace('\n', "\r\n"));
    let wide = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect();
    vec![
        text.into(),
        text.trim_end_matches('\n').into(),
        text.replace('\n', "\r\n").into(),
        format!("\u{FEFF}{text}").into(),
        wide(&windows, u16::to_le_bytes),
        wide(&windows, u16::to_be_bytes),
        wide(&format!("\u{FEFF}{text}"), u16::to_le_bytes),
    ]
}

/// Those, and with stray spaces and blank lines.
fn forms(text: &str) -> Vec<Vec<u8>> {
    let untidy = format!("\n  {}\n\t\n", text.replace('\n', " \t\n"));
    [encodings(text), encodings(&untidy)].concat()
}

#[test]
fn every_form_of_a_config_is_the_same_identity() {
    let (server, sandbox) = (Server::http(fake_vault(600)), sandbox());
    for form in forms(&(fake_login(server.url()) + "# café\n")) {
        sandbox.write(".config/freshcred/config.toml", form);
        assert_eq!(sandbox.get("vault"), "token-1");
    }
}

#[test]
fn an_unknown_encoding_or_a_blank_token_is_named_and_not_guessed_at() {
    let sandbox = configured("[credential.a]\nsource = 'static'\ntoken = { file = '~/token' }");
    for (content, cause) in [
        (&b"caf\xE9"[..], "save it as UTF-8"),
        (b"\xFF\xFE\0\0t\0\0\0", "save it as UTF-8"),
        (b" \r\n\r\n", "only white space"),
    ] {
        sandbox.write("token", content);
        sandbox.cmd("freshcred get a").run().code(CONFIG).stderr_has(cause);
    }
}

#[test]
fn every_form_of_a_token_file_gives_the_token() {
    let sandbox = configured("[credential.a]\nsource = 'static'\ntoken = { file = '~/token' }");
    for form in forms("hvs.token\n") {
        sandbox.write("token", form);
        assert_eq!(sandbox.get("a"), "hvs.token");
    }
    sandbox.config("[credential.a]\nsource = 'static'\ntoken = { env = 'T' }");
    assert_eq!(sandbox.cmd("freshcred get a").env("T", "\u{FEFF}t\r").run().line(), "t");
}

#[test]
#[cfg(unix)]
fn every_form_of_a_plugins_output_gives_the_token() {
    let sandbox = sandbox();
    let reply = json!({ "kind": "ExecCredential", "status": { "token": "t-1" } });
    for form in [forms(&format!("{reply:#}\n")), forms("t-1\n")].concat() {
        sandbox.write("output", form);
        let plugin = sandbox.cmd("freshcred-kube -- cat").arg(sandbox.path("output"));
        assert_eq!(plugin.run().json()["status"]["token"], "t-1");
    }
}

#[test]
fn every_form_of_a_google_key_file_gives_a_token() {
    let google = Google::start();
    let mut sandbox = configured("[credential.a]\nsource = 'google'\ncredentials_file = '~/key'");
    sandbox.set_env("HTTPS_PROXY", google.server.url());
    for form in forms(&format!("{:#}\n", google.key_file())) {
        sandbox.write("key", form);
        assert_eq!(google.access(&sandbox.get("a --refresh")).principal, ROBOT);
    }
}

#[test]
#[cfg(unix)]
fn white_space_in_a_password_is_never_changed() {
    const PASSWORD: &str = " \tcorrect  hörse\u{A0} ";
    let server = Server::http(|request: &Request| match request.json()["password"].as_str() {
        Some(PASSWORD) => token_reply(),
        _ => Response::json(400, json!({ "errors": ["invalid username or password"] })),
    });
    let mut sandbox = sandbox();
    sandbox.set_env("PASSWORD", PASSWORD);
    let literal = format!("'{PASSWORD}'");
    let values = [
        &literal,
        "{ env = 'PASSWORD' }",
        "{ file = '~/pw' }",
        "{ command = ['cat', '../../pw'] }",
    ];
    for form in encodings(&format!("{PASSWORD}\n")) {
        sandbox.write("pw", form);
        for value in values {
            sandbox.config(format!(
                "[credential.a]
                 source = 'vault-login'
                 address = '{}'
                 method = 'userpass'
                 username = 'me'
                 password = {value}",
                server.url()
            ));
            sandbox.get("a --refresh");
        }
    }
}

#[test]
fn every_spelling_of_an_address_reaches_the_same_place_and_finds_its_token() {
    // As a proxy, it sees each whole URL.
    let proxy = Server::http(|_: &Request| token_reply());
    let spellings = ["http://v.test/a", "HTTP://V.Test/a/", " http://v.test:80/a// "];
    for configured_as in spellings {
        let config = fake_login(configured_as) + "allow_http = true\n[helpers]\nvault = 'vault'";
        let mut sandbox = configured(config);
        sandbox.set_env("HTTP_PROXY", proxy.url());
        for address in spellings {
            sandbox.cmd("freshcred-vault get").env("VAULT_ADDR", address).run().stdout_is("t");
        }
        sandbox.cmd("freshcred-vault get").env("VAULT_ADDR", "http://v.test/A").run().stdout_is("");
    }
    assert_eq!(proxy.count("http://v.test/a/v1/auth/approle/login"), spellings.len());
}

#[test]
fn durations_are_read_as_vault_and_go_write_them() {
    for ttl in ["5400", "'5400'", "'5400s'", "'90m'", "'1h30m0s'", "'1.5h'", "' 1h 30m '"] {
        let config = format!("[credential.a]\nsource = 'jwt'\ngenerate_key = true\nttl = {ttl}");
        let claims = freshcred_testkit::jwt::claims(&configured(config).get("a"));
        assert_about(claims["exp"].as_i64().unwrap() - freshcred_testkit::unix_now(), 5400);
    }
}

#[test]
#[cfg(unix)]
fn a_home_may_have_spaces_accents_and_quotes() {
    let (server, mut sandbox) = (Server::http(fake_vault(600)), sandbox());
    let home = "Zoë O'Neil $(x) 100%";
    let login = fake_login(server.url()).replace("'secret-id'", "{ file = '~/my secret' }");
    let sets = "check_every = '0s'
        [env.run]\nFILE = { credential = 'vault', as_file = true }
        [files.web]\ndir = '~/tls é'\ncontent.token = { credential = 'vault' }";
    sandbox.write(format!("{home}/.config/freshcred/config.toml"), login + sets);
    sandbox.write(format!("{home}/my secret"), "secret-id\n");
    for name in ["HOME", "XDG_RUNTIME_DIR"] {
        sandbox.set_env(name, sandbox.path(home));
    }
    assert_eq!(sandbox.get("vault"), "token-1");
    let run = sandbox.cmd("freshcred exec run --files web -- sh -c");
    run.arg("cat \"$FILE\" ~/'tls é/token'").run().success().stdout_is("token-1token-1");
    assert!(server.count("/v1/auth/token/lookup-self") > 0, "no worker found the config");
}

fn token_reply() -> Response {
    Response::json(200, json!({ "auth": { "client_token": "t", "lease_duration": 600 } }))
}
