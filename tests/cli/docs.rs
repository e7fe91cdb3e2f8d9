//! The manual's examples, run as they are written.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;

fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn pages() -> Vec<PathBuf> {
    let (mut pages, mut pending) =
        (Vec::new(), vec![checkout().join("README.md"), checkout().join("docs")]);
    while let Some(path) = pending.pop() {
        match fs::read_dir(&path) {
            Ok(entries) => pending.extend(entries.flatten().map(|entry| entry.path())),
            Err(_) => pages.extend(path.extension().is_some_and(|own| own == "md").then_some(path)),
        }
    }
    pages
}

#[test]
fn the_first_command_of_the_readme_prints_the_same_token_twice() {
    let command = blocks(include_str!("../../README.md"), "sh")[0];
    let command = command.strip_prefix("cargo run -q --bin ").unwrap().replace(" -- ", " ");
    let sandbox = sandbox();
    let run = || sandbox.sh(&format!("cd \"$1\" && {command}")).arg(checkout()).run().json();
    let first = run();
    assert_eq!(first["kind"], "ExecCredential");
    assert_eq!(freshcred_testkit::jwt::claims(text(&first["status"]["token"]))["sub"], "you");
    assert_eq!(run(), first);
}

#[test]
fn every_config_in_the_manual_loads() {
    let pages: Vec<String> = pages().iter().map(|page| fs::read_to_string(page).unwrap()).collect();
    let configs: Vec<&str> = pages.iter().flat_map(|page| blocks(page, "toml")).collect();
    assert!(configs.len() > 5);
    for config in configs {
        let outcome = configured(config)
            .cmd("freshcred status")
            .env("NOMAD_SECRETS_DIR", "/nonexistent")
            .run();
        assert!(outcome.status.success(), "{config}\n{outcome}");
    }
}

#[test]
fn every_link_in_the_manual_leads_somewhere() {
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        for target in text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next()) {
            let exists = target.contains("://") || page.with_file_name(target).exists();
            assert!(exists, "{} links to {target}", page.display());
        }
    }
}
