//! `eval "$(freshcred-env SET)"` in real shells.

use freshcred_testkit::{Outcome, Sandbox, programs};
use serde_json::json;

use crate::support::*;

const SHELLS: [&str; 2] = ["dash", "bash"];

const AWKWARD: [&str; 14] = [
    "two  words",
    " padded ",
    "it's",
    "'''",
    "\"quoted\"",
    r"back\slash\",
    r"\n",
    "$HOME ${HOME} $(touch ran) `touch ran`",
    "'; touch ran; '",
    "first\nsecond\n\n",
    "tab\there",
    "* ? [a] ~ # ! & | < > %s",
    "-n",
    "caf\u{e9} \u{2019} \u{1f511}",
];

fn awkward_set() -> Sandbox {
    // A JSON string is also a TOML string.
    let lines = AWKWARD.iter().enumerate().map(|(n, value)| format!("V{n} = {}\n", json!(value)));
    configured("[env.awkward]\n".to_owned() + &lines.collect::<String>())
}

fn eval(sandbox: &Sandbox, shell: &str, args: &str, then: &str) -> Outcome {
    let script = format!("set -e; eval \"$(freshcred-env {args})\"; {then}");
    sandbox.cmd(shell).arg("-c").arg(script).run()
}

#[test]
fn awkward_values_reach_a_child_of_the_shell_exactly() {
    if !programs::available(&SHELLS) {
        return;
    }
    let sandbox = awkward_set();
    let print: String = (0..AWKWARD.len()).map(|n| format!("printenv V{n}; ")).collect();
    for shell in SHELLS {
        let expected = AWKWARD.join("\n") + "\n";
        eval(&sandbox, shell, "awkward", &print).success().silent().stdout_is(&expected);
    }
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn json_carries_the_same_values() {
    let sandbox = awkward_set();
    for program in ["freshcred-env", "freshcred env"] {
        let variables = sandbox.cmd(&format!("{program} awkward --format json")).run().json();
        for (n, value) in AWKWARD.iter().enumerate() {
            assert_eq!(variables[format!("V{n}")], *value);
        }
    }
}

#[test]
fn any_failure_stops_the_script() {
    if !programs::available(&SHELLS) {
        return;
    }
    let sandbox = configured(
        "[credential.broken]
         source = 'command'
         command = ['false']
         [env.fine]
         A = 'a'
         [env.failing]
         A = 'a'
         B = { credential = 'broken' }
         [env.absent]
         A = { env = 'NOT_SET' }",
    );
    sandbox.write("broken.toml", "[env");
    let failures = [
        "failing",
        "fine failing",
        "absent",
        "unknown",
        "",
        "fine --no-such-flag",
        "fine --timeout soon",
        "fine --config broken.toml",
        "fine --config missing.toml",
    ];
    for shell in SHELLS {
        eval(&sandbox, shell, "fine", "echo went on").success().stdout_is("went on\n");
        for args in failures {
            let outcome = eval(&sandbox, shell, args, "echo went on");
            outcome.stdout_is("").stderr_has("freshcred-env");
            assert!(!outcome.status.success(), "{outcome}");
        }
    }
}

#[test]
fn a_failed_set_exports_none_of_its_variables() {
    let sandbox = configured("[env.half]\nA = 'early'\nB = { env = 'NOT_SET' }");
    sandbox
        .cmd("freshcred-env half")
        .run()
        .code(CONFIG)
        .stdout_lacks("early")
        .stderr_has("NOT_SET");
}

#[test]
#[cfg(unix)]
fn one_set_resolves_each_credential_once() {
    // With no expiry it is not stored, so a second resolution would be a second run.
    let sandbox = configured(
        "[credential.once]
         source = 'command'
         command = ['issuer']
         [env.pair]
         PLAIN = { credential = 'once' }
         HEADER = { template = 'Bearer ${once.token} $$5' }",
    );
    sandbox.script("issuer", "echo token-$RUN");
    let variables = sandbox.cmd("freshcred-env pair --format json").run().json();
    assert_eq!(variables, json!({ "PLAIN": "token-1", "HEADER": "Bearer token-1 $5" }));
}

#[test]
#[cfg(debug_assertions)]
fn a_panic_stops_the_script() {
    if !programs::available(&SHELLS) {
        return;
    }
    let mut sandbox = configured("[env.fine]\nA = 'a'");
    sandbox.set_env("FRESHCRED_TEST_PANIC", "1");
    for shell in SHELLS {
        eval(&sandbox, shell, "fine", "echo went on")
            .code(1)
            .stdout_is("")
            .stderr_has("internal error");
    }
}

#[test]
fn a_name_that_one_shell_keeps_for_itself_fails_only_there() {
    if !programs::available(&["zsh", "bash", "dash"]) {
        return;
    }
    for (name, refusing) in [("USERNAME", "zsh"), ("GROUPS", "bash")] {
        let sandbox = configured(format!("[env.set]\n{name} = 'value'"));
        for shell in ["zsh", "bash", "dash"] {
            let outcome = eval(&sandbox, shell, "set", &format!("printenv {name}"));
            if shell == refusing {
                outcome
                    .code(CONFIG)
                    .stdout_is("")
                    .stderr_has(&format!("keeps the variable {name}"));
            } else {
                outcome.success().silent().stdout_is("value\n");
            }
        }
    }
}

#[test]
fn azure_is_told_to_keep_the_case_of_a_name() {
    let sandbox = configured("[env.set]\nTF_VAR_zone = 'a'");
    let expected = "##vso[task.setvariable variable=TF_VAR_zone;preservecase=true]a\n";
    sandbox.cmd("freshcred-env set --format azure").run().stdout_has(expected);
}
