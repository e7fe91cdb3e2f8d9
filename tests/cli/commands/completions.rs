//! Completions in the real shells. What counts is the argument that the program then gets.

use std::fs;

use freshcred_testkit::{Sandbox, Terminal, poll, programs};
use serde_json::json;

use crate::checkout::binaries;
use crate::support::*;

/// No two start alike.
const NAMES: [&str; 5] = [
    "production",
    "it's $(touch ran) `touch ran` \"x\"!y",
    "host:8200",
    r"back\slash *;é’x",
    "two words",
];

/// What is typed before Tab, and the last argument that must come of it.
const CASES: [(&str, &str); 19] = [
    ("freshcred sta", "status"),
    ("freshcred rancher sw", "sweep"),
    ("freshcred get --min", "--min-ttl"),
    ("freshcred get x --format j", "json"),
    ("freshcred get x --format=j", "--format=json"),
    ("freshcred get pro", NAMES[0]),
    ("freshcred get it", NAMES[1]),
    ("freshcred get \"it", NAMES[1]),
    ("freshcred get 'it", NAMES[1]),
    ("freshcred get host:8", NAMES[2]),
    ("freshcred revoke production ba", NAMES[3]),
    ("freshcred login 'two w", NAMES[4]),
    ("freshcred-kube pro", NAMES[0]),
    ("freshcred-env d", "deploy"),
    ("freshcred exec pro", NAMES[0]),
    ("freshcred sync ", "web"),
    ("freshcred exec deploy --files ", "web"),
    ("freshcred --config oth", "other config.toml"),
    ("freshcred --config 'other config.toml' get ", "elsewhere"),
];

/// The programs write down their last argument, unless they are asked for completions.
fn prepared() -> Sandbox {
    let credentials: String = NAMES.map(|name| format!("[credential.{}]\n", json!(name))).concat();
    let sandbox = configured(credentials + "[env.deploy]\n[files.web]\n");
    sandbox.write("other config.toml", "[credential.elsewhere]");
    let body = format!(
        r#"if [ "$1" = completions ]; then exec '{}' "$@"; fi
           for last; do :; done; printf %s "$last" >last.new; mv last.new last"#,
        env!("CARGO_BIN_EXE_freshcred")
    );
    for name in ["freshcred", "freshcred-kube", "freshcred-env"] {
        sandbox.script(name, &body);
    }
    sandbox
}

fn press_tab(shell: &str, setup: &str) {
    if !programs::available(&[shell.split(' ').next().expect("a name")]) {
        return;
    }
    let sandbox = prepared();
    let mut terminal = Terminal::run(sandbox.cmd(shell).env("TERM", "dumb").env("LANG", "C.UTF-8"));
    terminal.type_keys(&format!("{setup}; freshcred ready\n"));
    let last = || {
        let path = sandbox.path("last");
        let word = poll("the line is run", || fs::read_to_string(&path).ok());
        fs::remove_file(path).expect("a file in the sandbox");
        word
    };
    assert_eq!(last(), "ready");
    for (typed, expected) in CASES {
        terminal.type_keys(&format!("{typed}\t\n"));
        assert_eq!(last(), expected, "{typed}\n{}", terminal.screen());
    }
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn bash_completes_names_as_text() {
    press_tab("bash --norc", r#"eval "$(freshcred completions bash)""#);
}

#[test]
fn zsh_completes_names_as_text() {
    let setup = r#"autoload compinit; compinit -u; eval "$(freshcred completions zsh)""#;
    press_tab("zsh -f", setup);
}

#[test]
fn zsh_loads_the_script_from_its_function_path() {
    let setup = "freshcred completions zsh >_freshcred; fpath+=~; autoload compinit; compinit -u";
    press_tab("zsh -f", setup);
}

#[test]
fn fish_completes_names_as_text() {
    press_tab("fish --no-config", "freshcred completions fish | source");
}

/// Through the function behind its Tab key, since its line editor needs a real screen.
#[test]
fn powershell_completes_names_as_text() {
    if !programs::available(&["pwsh"]) {
        return;
    }
    let script = "freshcred completions powershell | Out-String | Invoke-Expression
        foreach ($typed in $env:TYPED -split \"`n\") {
            $found = TabExpansion2 $typed $typed.Length
            Invoke-Expression ($typed.Substring(0, $found.ReplacementIndex) + $found.CompletionMatches[0].CompletionText)
            Get-Content last
        }";
    let (sandbox, typed) = (prepared(), CASES.map(|(typed, _)| typed).join("\n"));
    let shell = sandbox.cmd("pwsh -NoProfile -NonInteractive -Command").arg(script);
    let outcome = shell
        .env("TYPED", typed)
        .env("POWERSHELL_TELEMETRY_OPTOUT", "1")
        .env("POWERSHELL_UPDATECHECK", "Off")
        .env("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1")
        .run();
    outcome.success().silent().stdout_is(&(CASES.map(|(_, last)| last).join("\n") + "\n"));
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn every_binary_is_completed_even_with_a_broken_config() {
    let sandbox = configured("not TOML");
    for binary in binaries() {
        let ask = sandbox.cmd("freshcred completions fish --answer");
        ask.stdin(format!("{binary}\n--cach\n")).run().success().silent().stdout_has("--cache-dir");
    }
}
