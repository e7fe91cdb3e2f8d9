//! Each format of `env`, through the program that reads it where that runs here.

use std::fs;

use freshcred_testkit::{Sandbox, programs};
use proptest::prelude::*;
use proptest::strategy::ValueTree as _;
use proptest::test_runner::TestRunner;
use serde_json::json;

use crate::support::*;

/// The same 300 values at every run: any text, and text made of what shells treat specially.
fn values() -> Vec<String> {
    let hostile = r#"([ \t\n\r'"`$\\;&|<>(){}\[\]*?~#!%@=\u{2018}-\u{201E}\x01\x1b\x7f]|\$\(touch ran\)|;touch ran;|a){1,12}"#;
    let (strategy, mut runner) =
        (prop_oneof![hostile, hostile, "[^\0]{1,20}"], TestRunner::deterministic());
    (0..300).map(|_| strategy.new_tree(&mut runner).expect("a value").current()).collect()
}

fn with_values(values: &[String]) -> Sandbox {
    let lines = values
        .iter()
        .enumerate()
        .map(|(n, value)| format!("V{n} = {}\n", json!(value)).replace('\x7f', "\\u007f"));
    configured(
        "[env.broken]\nA = { env = 'NOT_SET' }\n[env.all]\n".to_owned()
            + &lines.collect::<String>(),
    )
}

/// `load` has SET where the set's name goes, and must stop the script if it fails.
fn carries_every_value(shell: &str, load: &str) {
    if !programs::available(&[shell.split(' ').next().expect("a program")]) {
        return;
    }
    let values = values();
    let sandbox = with_values(&values);
    let run = |set| {
        let script = format!("{}\n/usr/bin/env -0", load.replace("SET", set));
        sandbox
            .cmd(shell)
            .arg(script)
            .env("LANG", "C.UTF-8")
            .env("POWERSHELL_TELEMETRY_OPTOUT", "1")
            .env("POWERSHELL_UPDATECHECK", "Off")
            .run()
    };
    let shown = run("all");
    let variables: Vec<&str> = shown.success().stdout.split('\0').collect();
    for (n, value) in values.iter().enumerate() {
        assert!(variables.contains(&&*format!("V{n}={value}")), "{shell} changed {value:?}");
    }
    assert!(!sandbox.path("ran").exists());
    for set in ["broken", "all --no-such-flag"] {
        assert!(!run(set).stdout_lacks("HOME=").status.success());
    }
}

#[test]
fn posix_shells_carry_every_value() {
    for shell in ["dash -c", "bash -c", "zsh -c"] {
        carries_every_value(shell, "set -e; eval \"$(freshcred-env SET)\"");
    }
}

#[test]
fn fish_carries_every_value() {
    carries_every_value("fish --no-config -c", "freshcred-env SET --format fish | source; or exit");
}

#[test]
fn powershell_carries_every_value() {
    carries_every_value(
        "pwsh -NoProfile -Command",
        "freshcred-env SET --format=powershell | Out-String | Invoke-Expression",
    );
}

const CI_SET: &str = "[env.ci]\nPLAIN = 'a%b'\nHEADER = { template = 'Bearer ${s.token}' }\n[credential.s]\nsource = 'static'\ntoken = { env = 'IN' }";

#[test]
fn github_gets_a_mask_for_each_line_and_no_other_command() {
    let (sandbox, secret) = (configured(CI_SET), "one%0A\n::error::two\nEOF\nPATH=x");
    let file = sandbox.write("github-env", "EARLIER=1\n");
    let outcome = sandbox
        .cmd("freshcred-env ci --format github")
        .env("IN", secret)
        .env("GITHUB_ENV", &file)
        .run();
    outcome.success().silent().stdout_is(
        "::add-mask::::error::two\n::add-mask::EOF\n::add-mask::PATH=x\n::add-mask::one%250A\n",
    );

    // As the runner reads it.
    let written = fs::read_to_string(file).unwrap();
    let (mut lines, mut variables) =
        (written.strip_prefix("EARLIER=1\n").unwrap().lines(), Vec::new());
    while let Some((name, end)) = lines.next().map(|line| line.split_once("<<").unwrap()) {
        variables.push(format!(
            "{name}={}",
            lines.by_ref().take_while(|line| *line != end).collect::<Vec<_>>().join("\n")
        ));
    }
    variables.retain(|variable| !variable.starts_with("FRESHCRED_"));
    assert_eq!(variables, [format!("HEADER=Bearer {secret}"), "PLAIN=a%b".into()]);
}

#[test]
fn azure_and_systemd_get_their_own_escapes() {
    let sandbox = configured(CI_SET);
    let env =
        |format| sandbox.cmd("freshcred-env ci --format").arg(format).env("IN", r#"%0A"$`\"#).run();
    env("azure").stdout_has(concat!(
        "##vso[task.setsecret]%AZP250A\"$`\\\n",
        "##vso[task.setvariable variable=HEADER;issecret=true]Bearer %AZP250A\"$`\\\n",
        "##vso[task.setvariable variable=PLAIN]a%AZP25b\n",
    ));
    env("systemd").stdout_is(concat!(r#"HEADER="Bearer %0A\"\$\`\\""#, "\nPLAIN=\"a%b\"\n"));
}

#[test]
fn what_a_format_cannot_carry_is_refused_before_anything_is_printed() {
    let large = format!("B = '{}'", "x".repeat(128 << 10));
    let cases = [
        ("'B;rm' = 'x'", "sh fish powershell github azure systemd"),
        (
            "terraform_tokens = { 'tfe.test:8443' = { env = 'IN' } }",
            "sh fish powershell github azure systemd",
        ),
        ("terraform_tokens = { 'a_b.test' = { env = 'IN' } }", "json"),
        (r#"B = "nul\u0000""#, "sh fish powershell github azure systemd json"),
        (&large, "sh json"),
        ("B = { env = 'IN', as_file = true }", "sh json"),
        ("UID = '5'", "sh"),
        ("NODE_OPTIONS = 'x'", "github"),
        (r#"B = "a\rb""#, "github systemd"),
        ("B = { env = 'IN' }", "azure"),
    ];
    for (setting, formats) in cases {
        let sandbox = configured(format!("[env.set]\nA = {{ env = 'EARLY' }}\n{setting}"));
        let file = sandbox.write("github-env", "");
        for format in formats.split(' ') {
            let env =
                sandbox.cmd("freshcred-env set --format").arg(format).env("GITHUB_ENV", &file);
            env.env("EARLY", "early")
                .env("IN", "two\nlines")
                .run()
                .code(CONFIG)
                .stdout_lacks("early");
        }
        assert_eq!(fs::read(file).unwrap(), b"");
    }
}
