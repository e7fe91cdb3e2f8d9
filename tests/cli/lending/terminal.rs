//! Keys, signals and exit codes are as under `exec`, and a run on a terminal ends with its record.

use freshcred_testkit::{Sandbox, Terminal, lab};
use serde_json::json;

use super::support::*;
use crate::support::*;

const WRAPPERS: [&str; 2] = ["freshcred exec agent --", "freshcred exec agent --confine --"];

/// An interactive shell in the project, whose prompt is `[outer]`.
struct Shell {
    terminal: Terminal,
    sandbox: Sandbox,
    seen: usize,
}

impl Shell {
    fn start() -> Option<Self> {
        let sandbox = confinable(format!("{STATIC}PS1 = '[inner] '"))?;
        sandbox.write(".bashrc", "PS1='[outer] '");
        let terminal = Terminal::run(in_project(&sandbox, "bash -i").env("TERM", "dumb"));
        let mut shell = Self { terminal, sandbox, seen: 0 };
        shell.answer("", "[outer] ");
        Some(shell)
    }

    #[track_caller]
    fn answer(&mut self, keys: &str, text: &str) -> &mut Self {
        self.terminal.type_keys(keys);
        self.seen = self.terminal.expect_after(self.seen, text);
        self
    }
}

#[test]
fn ctrl_z_and_fg_work_and_a_command_may_ignore_the_keys() {
    let Some(mut shell) = Shell::start() else { return };
    for wrapper in WRAPPERS {
        let script = r#"echo ready$((1 + 1)); read a; sleep 0.5; kill -TSTP 0; read b; trap "" TSTP INT; echo deaf$((1 + 2)); read c; echo got-$a-$b-$c"#;
        shell
            .answer(&format!("{wrapper} sh -c '{script}'\n"), "ready2")
            .answer("\x1a", "Stopped")
            .answer("fg\n", "sh -c")
            .answer("one\n", "Stopped")
            .answer("fg\n", "sh -c")
            .answer("two\n", "deaf3")
            .answer("\x1a", "^Z")
            .answer("\x03", "^C")
            .answer("three\n", "got-one-two-three")
            .answer("", "[outer] ");
    }
    let screen = shell.terminal.screen();
    assert_eq!(screen.matches("Stopped").count(), 4, "{screen}");
}

#[test]
fn ctrl_c_comes_once_and_ends_the_loop_around_the_command_too() {
    let Some(mut shell) = Shell::start() else { return };
    for wrapper in WRAPPERS {
        let counting = r#"n=0; trap "n=\$((n + 1))" INT; echo ready$((1 + 1)); until [ $n = 1 ]; do sleep 0.05; done; sleep 1; echo count=$n"#;
        shell
            .answer(&format!("{wrapper} sh -c '{counting}'\n"), "ready2")
            .answer("\x03", "count=1")
            .answer("", "[outer] ");
        let command = format!("{wrapper} sh -c 'echo ready$((1 + 1)); exec sleep 100'");
        shell.answer(&format!("for n in 1 2; do {command}; touch after; done\n"), "ready2");
        shell.answer("\x03", "[outer] ").answer("echo status=$?\n", "status=130");
        assert!(!shell.sandbox.path("project/after").exists(), "{wrapper}");
    }
}

#[test]
fn the_command_learns_of_a_new_size() {
    let Some(mut shell) = Shell::start() else { return };
    for (wrapper, columns) in WRAPPERS.into_iter().zip([91, 92]) {
        let script = r#"trap "stty size </dev/tty; exit" WINCH; echo ready$((1 + 1)); while sleep 0.05; do :; done"#;
        shell.answer(&format!("{wrapper} sh -c '{script}'\n"), "ready2");
        let resize = format!("stty rows 30 cols {columns} </proc/{}/fd/0", shell.terminal.pid());
        sandbox().sh(&resize).run().success();
        shell.answer("", &format!("30 {columns}")).answer("", "[outer] ");
    }
}

#[test]
fn a_confined_shell_has_job_control_and_gives_the_terminal_back_to_its_script() {
    let Some(mut shell) = Shell::start() else { return };
    shell.sandbox.write(
        "project/script",
        "SHELL=/bin/bash freshcred shell agent --confine; echo status=$?; read a; echo got-$a",
    );
    shell
        .answer("sh script\n", "[inner] ")
        .answer("echo $TOKEN; cat\n", "of-staging")
        .answer("ping\n", "ping\r\nping")
        .answer("\x1a", "Stopped")
        .answer(
            "kill -KILL %1; while kill -0 %1 2>/dev/null; do sleep 0.05; done; exit 3\n",
            "status=3",
        )
        .answer("one\n", "got-one");
}

#[test]
fn a_signal_for_the_run_alone_reaches_the_command_and_its_exit_code_comes_back() {
    let Some(sandbox) = confinable(STATIC) else { return };
    let script =
        "trap 'echo >got' USR1; trap 'exit 7' TERM; echo >started; while :; do sleep 0.05; done";
    let run = confined(&sandbox, script).spawn();
    wait_for_line(&sandbox, "project/started");
    send(&sandbox, "USR1", run.pid());
    wait_for_line(&sandbox, "project/got");
    send(&sandbox, "TERM", run.pid());
    run.wait().code(7);
    confined(&sandbox, "kill -TERM $$").run().code(143);
    confined(&sandbox, "cat; exit 1").stdin("piped").run().code(1).stdout_is("piped").silent();
    assert_nothing_is_left(&sandbox);
}

#[test]
fn a_restart_makes_a_new_sandbox_with_new_variables() {
    let vault = freshcred_testkit::http::Server::http(revoking_vault(4));
    let Some(sandbox) =
        confinable(fake_login(vault.url()) + "[env.agent]\nTOKEN = { credential = 'vault' }")
    else {
        return;
    };
    let script = "echo $TOKEN; [ $TOKEN != token-1 ] || sleep 100";
    in_project(&sandbox, "freshcred exec agent --confine --restart -- sh -c")
        .arg(script)
        .run()
        .success()
        .stdout_is("token-1\ntoken-2\n");
}

#[test]
fn the_history_and_the_last_lines_say_what_was_lent_used_refused_and_revoked() {
    let Some(vault) = lab::vault() else { return };
    let set = "[env.agent]\nFILE = { credential = 'cert', field = 'certificate', as_file = true }\nrefreshing.vault = 'vault'";
    let config = approle(&vault.approle(json!({}))) + &certificate(&vault.pki_role().name) + set;
    let Some(sandbox) = confinable(config) else { return };
    let script = r#"for n in 1 2; do freshcred get prod; curl -s https://a.test; done
        curl -s -o /dev/null -H "X-Vault-Token: $VAULT_TOKEN" $VAULT_ADDR/v1/auth/token/lookup-self"#;
    let mut terminal = Terminal::run(confined(&sandbox, script));
    terminal.expect("freshcred: used: cert, vault\r\nfreshcred: refused: a.test, prod\r\nfreshcred: revoked: vault\r\nfreshcred: still valid: cert\r\n");
    assert!(terminal.wait().success());
    let (words, events) = lending_events(&sandbox);
    assert_eq!(
        words,
        ["loan cert", "loan vault", "refusal prod not-lent", "refusal a.test host-not-allowed"]
    );
    assert!(
        events
            .iter()
            .all(|event| event["scope"] == format!("exec-{}", text(&events[0]["run"])).as_str()
                && event["run"] == events[0]["run"])
    );
    confined(&sandbox, "true").run().success().stderr_lacks("used");
}
