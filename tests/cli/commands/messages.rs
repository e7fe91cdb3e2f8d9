//! What the programs say when something is wrong or slow.

use freshcred_testkit::http::{Request, Response, Server};
use freshcred_testkit::{Terminal, lab};
use serde_json::Value;

use crate::keepalive::file_support::*;
use crate::support::*;

#[test]
fn status_reports_the_rest_beside_a_mistake() {
    let server = Server::http(fake_vault(3600));
    let sandbox = configured(
        fake_login(server.url())
            + "[credential.typo]\nsource = 'static'\ntokn = 'x'
               [files.set]\ndir = '~/out'\ncontent.a = { credential = 'typo' }",
    );
    sandbox.get("vault");
    let named = sandbox.cmd("freshcred status vault --json").run();
    named.code(CONFIG).stderr_has("tokn");
    let json: Value = serde_json::from_str(&named.stdout).unwrap();
    assert_eq!(json["credentials"][0]["state"], "fresh");

    let metrics = sandbox.cmd("freshcred status --format prometheus").run();
    metrics
        .code(CONFIG)
        .stdout_has("freshcred_present{kind=\"credential\",name=\"vault\"} 1")
        .stdout_has("freshcred_failing{kind=\"credential\",name=\"typo\"} 1")
        .stdout_has("freshcred_failing{kind=\"files\",name=\"set\"} 1");
}

#[test]
fn the_watcher_logs_times_and_says_once_that_files_have_expired() {
    let sandbox = configured(
        "[credential.brief]\nsource = 'command'\ncommand = ['once']
         fields = { token = '/token' }\nexpiry = '/life'
         [files.set]\ndir = '~/out'\ncontent.a = { credential = 'brief' }",
    );
    sandbox.script("once", r#"[ $RUN = 1 ] && echo '{"token": "t", "life": 4}'"#);
    let watcher = watch(&sandbox);
    logged(&sandbox, "expired at");
    crate::keepalive::exec::signal(&sandbox, "TERM", watcher.pid());
    watcher.wait().success();
    let log = read(sandbox.path("log"));
    assert_eq!(log.matches("out expired at").count(), 1, "{log}");
    for line in log.lines() {
        let time = timestamp(&line.split(' ').next().into());
        assert_about(time, freshcred_testkit::unix_now());
    }
}

#[test]
fn the_hint_for_a_short_life_names_ttl_only_where_there_is_one() {
    let server = Server::http(fake_vault(60));
    let sandbox = configured(
        fake_login(server.url())
            + "[credential.signed]\nsource = 'jwt'\ngenerate_key = true\nttl = '1m'",
    );
    let get = |name| sandbox.cmd("freshcred get --min-ttl 1h").arg(name).run();
    get("signed").code(1).stderr_has("raise `ttl`");
    get("vault").code(1).stderr_has("have its issuer grant a longer life").stderr_lacks("`ttl`");
}

#[test]
fn toml_mistakes_are_named_in_plain_words() {
    for (line, cause) in [
        ("role=nope", "text must be in quotes"),
        ("role = team", "text must be in quotes"),
        ("role = admin", "text must be in quotes"),
        ("role =\u{A0}'a'", "a no-break space"),
        ("\u{A0}role = 'a'", "a no-break space"),
        ("role = \u{201C}a\u{201D}", "a curly quote"),
        ("role = 'a\u{A0}b' c", "must be valid TOML"),
    ] {
        let sandbox = configured(format!("[credential.a]\n{line}\n"));
        let outcome = sandbox.cmd("freshcred get a").run();
        outcome.code(CONFIG).stderr_has("config.toml:2: ").stderr_has(cause).stderr_lacks("role");
    }
}

#[test]
fn doctor_and_status_generate_no_key() {
    let sandbox = configured(
        "[credential.signed]\nsource = 'jwt'\ngenerate_key = true\nkey_file = '~/key.pem'
         [credential.child]\nsource = 'static'\ntoken = { credential = 'signed' }
         [credential.any]\nsource = 'first-of'\ncredentials = ['signed']",
    );
    sandbox.cmd("freshcred doctor").run().success().stdout_lacks("key.pem");
    sandbox.cmd("freshcred status").run().success();
    assert!(!sandbox.path("key.pem").exists());
    sandbox.get("any");
    assert!(sandbox.path("key.pem").exists());
}

#[test]
fn a_slow_miss_says_once_what_it_waits_for_but_only_on_a_terminal() {
    let server = Server::http(|_: &Request| Response::stall());
    let config = fake_login(server.url()) + &secret("kv/app");
    let (seen, unseen) = (configured(&config), configured(&config));
    let script = unseen.cmd("freshcred get secret --timeout 5s").spawn();
    let mut terminal = Terminal::run(seen.cmd("freshcred get secret --timeout 5s"));
    terminal.expect(&format!("waiting for `vault` from {}", server.url()));
    terminal.wait();
    assert_eq!(terminal.screen().matches("waiting for").count(), 1);
    script.wait().code(UNAVAILABLE).stderr_lacks("waiting for");
}

#[test]
fn a_command_that_may_be_prompting_is_not_interrupted() {
    let sandbox = configured("[credential.a]\nsource = 'command'\ncommand = ['slow']");
    sandbox.script("slow", "sleep 3; echo the-token");
    let terminal = Terminal::run(sandbox.cmd("freshcred get a"));
    terminal.expect("the-token");
    assert!(!terminal.screen().contains("waiting for"));
}

#[test]
fn the_vault_helper_tells_the_terminal_why_it_has_no_token() {
    let server = Server::http(|_: &Request| {
        Response::json(400, serde_json::json!({ "errors": ["invalid role or secret ID"] }))
    });
    let refused = fake_login(server.url()) + "[helpers]\nvault = ['vault']";
    for (config, cause) in [("", "there is no token for"), (&refused, "invalid role or secret ID")]
    {
        let sandbox = configured(config);
        let hidden = sandbox.sh("freshcred-vault get 2>/dev/null").env("VAULT_ADDR", server.url());
        let mut terminal = Terminal::run(hidden);
        terminal.expect(cause);
        assert!(terminal.wait().success());
    }
}

#[test]
fn a_corrected_mistake_is_no_longer_reported() {
    let server = Server::http(fake_vault(3600));
    let right = fake_login(server.url());
    let sandbox = sandbox();
    let states = || {
        let rows = sandbox.cmd("freshcred status --json").run().json()["credentials"].take();
        Vec::from_iter(rows.as_array().unwrap().iter().map(|row| text(&row["state"]).to_owned()))
    };
    let doctor = || sandbox.cmd("freshcred doctor").run();
    let with_mount =
        |mount| sandbox.config(format!("{right}mount = '{mount}'\n{}", secret("kv/app")));
    for mount in ["wrong", "other"] {
        with_mount(mount);
        sandbox.cmd("freshcred get secret").run().code(REFUSED);
        assert_eq!(states(), ["failing", "failing"]);
    }
    // The child's own settings are the same, so its failure stays until its next attempt.
    with_mount("approle");
    assert_eq!(states(), ["failing", "empty"]);
    assert_eq!(doctor().stdout.matches("the last attempt failed").count(), 1);
    sandbox.get("secret");
    assert_eq!(states(), ["fresh", "fresh"]);
    doctor().stdout_lacks("the last attempt failed");

    // A failure with the present settings shows, even if another entry is newer.
    with_mount("wrong");
    assert_eq!(states(), ["fresh", "outdated", "failing"]);
    doctor().stdout_has("auth/wrong");
}

#[test]
fn a_newcomers_mistakes_with_vault_get_the_hint_that_fits() {
    let Some(vault) = lab::vault() else { return };
    let sandbox = sandbox();
    let get = || sandbox.cmd("freshcred get vault").run();
    get().code(CONFIG).stderr_has("missing or empty");
    let config = login(vault, "jwt") + "mount = 'absent'\nrole = 'a'\njwt = 'b'";
    sandbox.config(&config);
    get().code(REFUSED).stderr_has("check the login's `method`, `mount`");
    sandbox.config(config.replace("https://", "http://"));
    get().code(UNAVAILABLE).stderr_has("start its address with https://");
}
