//! The manual's examples, run as they are written.

use std::fs;

use super::page::{Page, words_without_digits};
use crate::checkout::{checkout, pages, product_files, product_source, read};
use crate::support::*;

#[test]
fn the_first_command_of_the_readme_prints_the_same_token_twice() {
    let command = blocks(include_str!("../../../README.md"), "sh")[0];
    let command = command.strip_prefix("cargo run -q --bin ").unwrap().replace(" -- ", " ");
    let sandbox = sandbox();
    let run = || sandbox.sh(&format!("cd \"$1\" && {command}")).arg(checkout()).run().json();
    let first = run();
    assert_eq!(first["kind"], "ExecCredential");
    assert_eq!(freshcred_testkit::jwt::claims(text(&first["status"]["token"]))["sub"], "you");
    assert_eq!(run(), first);
}

#[test]
fn status_has_the_columns_that_are_shown() {
    let (page, sandbox) =
        (Page::read("docs/reference/commands.md"), configured(read("examples/demo.toml")));
    let (command, shown) = page.block("text", "$ freshcred status").split_once('\n').unwrap();
    sandbox.get("demo");
    let outcome = sandbox.cmd(command.strip_prefix("$ ").unwrap()).run();
    assert_eq!(words_without_digits(&outcome.success().stdout), words_without_digits(shown));
}

#[test]
fn every_config_in_the_manual_loads() {
    let mut configs = Vec::new();
    for path in pages() {
        let page = read(&path);
        if ["other-tools.md", "any-api.md", "lending.md", "app-secrets.md"]
            .iter()
            .any(|name| path.ends_with(format!("guides/{name}")))
        {
            // Its blocks are the parts of one config.
            configs.push(blocks(&page, "toml").concat());
        } else {
            configs.extend(blocks(&page, "toml").into_iter().map(str::to_owned));
        }
    }
    assert!(configs.len() > 5);
    let team = configs.iter().find(|config| config.contains("for_each.cluster")).unwrap();
    for config in &configs {
        // What the examples of `include` name.
        let sandbox = configured("include = ['~/src/platform/freshcred/team.toml']");
        sandbox.write(
            "src/platform/freshcred/team.toml",
            format!("{team}\n[credential.prod]\nsource = 'static'\ntoken = 't'"),
        );
        sandbox.write("shop.json.tpl", "");
        sandbox.write("example.toml", config);
        let outcome = sandbox
            .cmd("freshcred status --config example.toml")
            .env("NOMAD_SECRETS_DIR", "/nonexistent")
            .run();
        assert!(outcome.status.success(), "{config}\n{outcome}");
    }
}

#[test]
fn every_message_in_troubleshooting_is_in_the_source() {
    let (page, source) = (read("docs/guides/troubleshooting.md"), product_source());
    let rows = page.lines().filter_map(|line| line.strip_prefix("| `")?.split_once("` |"));
    let messages: Vec<_> = rows.map(|(message, _)| message).collect();
    assert!(messages.len() > 30);
    for message in messages {
        let has_parts = |line: &str| {
            let mut parts = message.split('…').map(str::trim);
            parts.try_fold(line, |rest, part| Some(rest.split_once(part)?.1)).is_some()
        };
        let mut code = source.lines().filter(|line| !line.trim_start().starts_with("//"));
        assert!(code.any(has_parts), "no message says: {message}");
    }
}

#[test]
fn the_manual_states_the_minimum_rust_version() {
    let stated = format!("Rust {} or later", env!("CARGO_PKG_RUST_VERSION"));
    assert!(read("docs/start/install.md").contains(&stated));
}

#[test]
fn platform_code_is_only_where_the_architecture_page_says() {
    let allowed = ["crates/core/src/os", "crates/net/src/server"].map(|one| checkout().join(one));
    for path in
        product_files().iter().filter(|path| !allowed.iter().any(|one| path.starts_with(one)))
    {
        let code = read(path);
        for sign in ["(unix", "(windows", "target_os", "std::os::", "unsafe_code"] {
            assert!(!code.contains(sign), "{} has `{sign}`", path.display());
        }
    }
}

#[test]
fn every_test_that_the_promises_name_exists() {
    let page = include_str!("../../../docs/promises.md");
    let named: Vec<_> = page.split('`').filter_map(|span| span.rsplit_once("::")).collect();
    assert!(named.len() > 40);
    for (topic, name) in named {
        let file = checkout().join("tests/cli").join(topic.replace("::", "/") + ".rs");
        let source = fs::read_to_string(file).unwrap_or_default();
        assert!(
            name == "*" && !source.is_empty() || source.contains(&format!("fn {name}(")),
            "{topic}::{name}"
        );
    }
}
