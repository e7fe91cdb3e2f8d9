//! `freshcred shell`, with start-up files that export other values than its set.

use freshcred_testkit::{Sandbox, Terminal, programs};

use crate::support::*;

const EXPORTS: [(&str, &str); 4] =
    [("VAULT_ADDR", "usual"), ("VAULT_TOKEN", "usual"), ("UNWANTED", "usual"), ("OWN", "ran")];

const SHOWN: &str = "FRESHCRED_SETS=staging OWN=ran SECRET=it's-staging VAULT_ADDR=staging end";

/// A home whose `file` has [`EXPORTS`], each as `line` writes it.
fn home(file: &str, line: &str) -> Sandbox {
    let sandbox = configured(
        "env.staging = { VAULT_ADDR = 'staging', SECRET = \"it's-staging\", unset = ['UNW*'] }
         env.prod = { VAULT_ADDR = 'prod', SECRET = 'of-prod', UNRELATED = 'of-prod' }",
    );
    let lines = EXPORTS.map(|(name, value)| line.replace("NAME", name).replace("VALUE", value));
    sandbox.write(file, lines.join("\n") + "\n");
    let names = "VAULT_|UN|OWN|SECRET|ZDOTDIR|FRESHCRED_(SETS|PENDING)";
    sandbox.script("show", &format!("echo $(env | grep -E '^({names})' | sort) end"));
    sandbox
}

fn assert_on_terminal(sandbox: &Sandbox, shell: &str, expected: &str) {
    let program = sandbox.program(shell);
    let command = sandbox.cmd("freshcred shell staging").env("SHELL", program).env("TERM", "dumb");
    let mut terminal = Terminal::run(command);
    terminal.type_keys("show; exit\n");
    terminal.expect(" end");
    assert!(terminal.screen().contains(expected), "{shell}: {}", terminal.screen());
    terminal.wait();
}

#[test]
fn start_up_files_run_and_do_not_override_the_set() {
    if !programs::available(&["bash", "dash", "zsh", "fish"]) {
        return;
    }
    for (shell, file, line) in [
        ("bash", ".bashrc", "export NAME=VALUE"),
        ("dash", ".shrc", "export NAME=VALUE"),
        ("zsh", ".zshrc", "export NAME=VALUE; precmd_functions=()"),
        ("fish", ".config/fish/config.fish", "set -gx NAME VALUE"),
    ] {
        let mut sandbox = home(file, line);
        sandbox.set_env("ENV", "$HOME/.shrc");
        assert_on_terminal(&sandbox, shell, SHOWN);
    }
}

#[test]
fn zsh_finds_the_persons_files_in_their_own_folder() {
    if !programs::available(&["zsh"]) {
        return;
    }
    let mut sandbox = home("zsh/.zshrc", "export NAME=VALUE");
    sandbox.set_env("ZDOTDIR", sandbox.path("zsh"));
    let own_folder = format!("ZDOTDIR={} end", sandbox.path("zsh").display());
    assert_on_terminal(&sandbox, "zsh", &SHOWN.replace("end", &own_folder));
}

#[test]
fn a_set_that_a_start_up_file_loads_is_left_again() {
    if !programs::available(&["bash"]) {
        return;
    }
    let sandbox = home(".bashrc", "export OWN=ran; eval \"$(freshcred-env prod)\"");
    assert_on_terminal(&sandbox, "bash", SHOWN);
}

#[test]
fn the_same_holds_for_commands_from_a_pipe() {
    if !programs::available(&["bash", "zsh", "fish", "pwsh"]) {
        return;
    }
    for (shell, file, line) in [
        ("bash", ".bashenv", "export NAME=VALUE"),
        ("zsh", ".zshenv", "export NAME=VALUE"),
        ("fish", ".config/fish/config.fish", "set -gx NAME VALUE"),
        ("pwsh", ".config/powershell/profile.ps1", "$env:NAME = 'VALUE'"),
    ] {
        let sandbox = home(file, line);
        let command = sandbox.cmd("freshcred shell staging").env("BASH_ENV", "$HOME/.bashenv");
        command
            .env("SHELL", sandbox.program(shell))
            .stdin("show\nexit\n")
            .run()
            .success()
            .stdout_has(SHOWN);
    }
}
