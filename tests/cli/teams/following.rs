//! One command follows the team's file, `doctor` says when it is due, and messages can be followed.

use freshcred_testkit::http::{Response, Server};
use freshcred_testkit::{Sandbox, lab, programs};
use serde_json::json;

use super::init::CONFIG_FILE;
use crate::setup::wiring::read;
use crate::support::*;

fn cluster(name: &str, port: u16) -> String {
    format!(
        "credential.{name} = {{ source = 'static', token = 't', kube.server = 'https://127.0.0.1:{port}' }}\n"
    )
}

fn host(name: &str) -> String {
    ["git", "docker"]
        .map(|tool| format!("helpers.{tool}.'{name}' = {{ username = 'x', password = 'team' }}\n"))
        .concat()
}

/// The message of each finding whose fix is `setup --all`.
fn differences(sandbox: &Sandbox) -> String {
    let report: serde_json::Value =
        serde_json::from_str(&sandbox.cmd("freshcred doctor --json").run().stdout).expect("JSON");
    let findings = report["findings"].as_array().expect("a list").iter();
    let own =
        findings.filter(|one| one["fix"].as_str().is_some_and(|fix| fix.contains("setup --all")));
    own.map(|one| format!("{}: {}\n", text(&one["area"]), text(&one["message"]))).collect()
}

#[test]
fn doctor_names_each_difference_and_setup_all_adds_changes_and_removes() {
    if !programs::available(&["git"]) {
        return;
    }
    let sandbox = configured(
        [cluster("staging", 1), cluster("prod", 2), host("old.test"), host("kept.test")].concat(),
    );
    let (git, docker) =
        ("[credential]\n\thelper = store\n", r#"{ "credHelpers": { "old.test": "pass" } }"#);
    sandbox.write(".gitconfig", git);
    sandbox.write(".git-credentials", "https://me:mine@old.test\n");
    sandbox.write(".docker/config.json", docker);
    sandbox
        .cmd("freshcred setup --all")
        .run()
        .code(CONFIG)
        .stderr_has("docker is left as it is")
        .stdout_has("clusters[prod]");
    sandbox.cmd("freshcred setup --all --force").run().success();
    let password = || sandbox.cmd("git credential fill").stdin("url=https://old.test/r\n\n").run();
    password().stdout_has("password=team");
    assert_eq!(differences(&sandbox), "");

    sandbox.config([cluster("staging", 3), cluster("dev", 4), host("kept.test")].concat());
    let found = differences(&sandbox);
    for part in [
        "`staging` differ",
        "`dev` is missing",
        "`prod` is no longer",
        "https://old.test] asks",
        "freshcred for old.test",
    ] {
        assert!(found.contains(part), "{part}\n{found}");
    }
    let before = read(&sandbox, ".kube/config");
    sandbox.cmd("freshcred setup --all --dry-run").run().success().stdout_has("127.0.0.1:3");
    assert_eq!(read(&sandbox, ".kube/config"), before);
    sandbox.cmd("freshcred setup --all").run().success();
    assert_eq!(differences(&sandbox), "");
    password().stdout_has("password=mine");
    assert!(read(&sandbox, ".docker/config.json").contains(r#""old.test": "pass""#));

    sandbox.cmd("freshcred setup --all --undo").run().success();
    assert_eq!(
        [read(&sandbox, ".gitconfig"), read(&sandbox, ".docker/config.json")],
        [git, docker]
    );
    assert!(!sandbox.path(".kube").exists());
}

#[test]
fn the_hosts_of_another_config_stay_and_a_missing_config_removes_nothing() {
    let sandbox = configured(host("own.test"));
    sandbox.write("other.toml", host("other.test"));
    sandbox.sh("freshcred setup --all && freshcred setup --all --config other.toml && freshcred setup git").run().success();
    std::fs::remove_file(sandbox.path(CONFIG_FILE)).unwrap();
    sandbox.cmd("freshcred setup --all").run().code(CONFIG).stderr_has("there is no config");
    for file in [".gitconfig", ".docker/config.json"].map(|file| read(&sandbox, file)) {
        assert!(file.contains("own.test") && file.contains("other.test"), "{file}");
    }
}

#[test]
fn a_file_that_needs_a_later_version_says_so_before_any_unknown_key() {
    let (sandbox, app) = (sandbox(), "credential.a = { source = 'static', token = 't' }");
    sandbox.write("team.toml", "requires = '99.1'\nnew_section = 1");
    for config in [
        format!("requires = '0.10'\nnew_section = 1\n{app}"),
        format!("include = ['~/team.toml']\n{app}"),
    ] {
        sandbox.config(config);
        sandbox
            .cmd("freshcred get a")
            .run()
            .code(CONFIG)
            .stderr_has(".toml:1: this file needs freshcred")
            .stderr_has("upgrade");
    }
    sandbox.config(format!("requires = 0.2\n{app}"));
    sandbox.cmd("freshcred get a").run().code(CONFIG).stderr_has("in quotes");
    for version in ["0", "0.2", env!("CARGO_PKG_VERSION")] {
        sandbox.config(format!("requires = '{version}'\n{app}"));
        sandbox.cmd("freshcred status").run().success();
    }
}

#[test]
fn init_adds_an_include_to_a_config_and_names_a_clash() {
    let own = "#:schema ./schema.json\n# Mine.\n[credential.aws-prod]\nsource = 'aws'\nprofile = 'prod'\n";
    let sandbox = configured(own);
    let clashing = "[credential.aws-prod]\nsource = 'aws'\nambient = 'container'\n";
    sandbox.write("team.toml", clashing);
    let init = |file| sandbox.cmd(&format!("freshcred init --yes --include {file}")).run();
    init("team.toml").code(CONFIG).stderr_has("define [credential.aws-prod]");
    assert_eq!(read(&sandbox, CONFIG_FILE), own);
    let with_set = configured("env.deploy.VAULT_TOKEN = 'mine'");
    with_set.write("team.toml", "env.deploy.VAULT_ADDR = 'https://team.test'");
    with_set
        .cmd("freshcred init --yes --include team.toml")
        .run()
        .stderr_has("define [env.deploy]");

    sandbox.write("team.toml", cluster("one", 1));
    sandbox.write("more.toml", cluster("two", 2));
    for file in ["team.toml", "more.toml", "team.toml"] {
        init(file).success();
    }
    let line =
        format!("include = {:?}\n\n", ["team.toml", "more.toml"].map(|file| sandbox.path(file)));
    assert_eq!(read(&sandbox, CONFIG_FILE), own.replace("# Mine", &(line + "# Mine")));
    assert!(read(&sandbox, ".kube/config").contains("127.0.0.1:2"));

    sandbox.write("team.toml", clashing);
    sandbox
        .cmd("freshcred get aws-prod")
        .run()
        .code(CONFIG)
        .stderr_has("its settings are merged from");
}

#[test]
fn a_mistyped_set_may_be_a_credential() {
    let sandbox = configured(cluster("staging", 1) + "env.work.A = 'a'");
    sandbox.cmd("freshcred env stagin").run().stderr_has("did you mean `staging`?");
}

#[test]
fn the_prompt_shows_the_kube_context_beside_a_set() {
    let sandbox = configured(cluster("prod", 1) + "env.app.A = 'a'");
    sandbox.cmd("freshcred setup kube prod").run().success();
    sandbox.cmd("freshcred exec app -- freshcred prompt").run().stdout_is("app, prod\n");
    sandbox.cmd("freshcred exec prod -- freshcred prompt").run().stdout_is("prod\n");
}

#[test]
fn a_refusal_names_who_was_refused_and_a_deleted_user_is_not_blamed_on_the_address() {
    let Some(vault) = lab::vault() else { return };
    let auth = vault.enable_auth("userpass");
    let user = auth.path("users/alice");
    vault.write(&user, json!({ "password": "horse", "token_ttl": "10m", "token_max_ttl": "1h" }));
    let settings = format!("mount = '{}'\nusername = 'alice'\npassword = 'horse'\n", auth.mount);
    let sandbox = configured(
        login(vault, "userpass")
            + &settings
            + &secret("closed/path")
            + "[env.e]\nT = { credential = 'vault' }",
    );
    sandbox
        .cmd("freshcred get secret")
        .run()
        .code(REFUSED)
        .stderr_has("it was asked as alice with `vault`");

    vault.send("DELETE", &user, &[("x-vault-token", &vault.root_token)], json!({}));
    let said = sandbox
        .sh("freshcred exec e -- true; freshcred get vault --min-ttl 30m; freshcred status >&2")
        .run();
    said.stderr_lacks("gateway")
        .stderr_lacks("has no `auth`")
        .stderr_has("invalid username or password");
}

#[test]
fn the_command_in_a_hint_works_as_printed_whatever_the_name() {
    let server = Server::http(|_| Response::empty(500));
    for name in ["my login", "it's $(touch ran)", "-x"] {
        let config = format!(
            "[credential.{}]\nsource = 'vault-login'\naddress = '{}'\nmethod = 'userpass'\nusername = 'u'",
            json!(name),
            server.url()
        );
        let sandbox = configured(config);
        let refused = sandbox.cmd("freshcred get --").arg(name).without_terminal().run();
        let command =
            refused.code(REFUSED).stderr.split("run `").nth(1).unwrap().split('`').next().unwrap();
        let terminal = freshcred_testkit::Terminal::run(sandbox.sh(command));
        terminal.expect("assword");
        assert!(!sandbox.path("ran").exists());
    }
}
