//! The warnings of `exec`, and what `env` says of `refreshing`.

use freshcred_testkit::{Sandbox, eventually, lab};
use serde_json::json;

use crate::keepalive::exec::{VAULT_SET, WAIT, read_when_written, signal};
use crate::support::*;

/// The set `run` has a JWT, which cannot be renewed.
pub(super) fn with_jwt(ttl: &str, more: &str) -> Sandbox {
    configured(format!(
        "[credential.me]\nsource = 'jwt'\ngenerate_key = true\nttl = '{ttl}'\n{HALF_WAY}
         [env.run]\nJWT = {{ credential = 'me' }}\n{more}"
    ))
}

#[test]
fn a_variable_that_ends_within_the_hour_gets_a_warning_before_the_command_starts() {
    let sandbox = with_jwt("15m", "");
    let outcome = sandbox.cmd("freshcred exec run -- sh -c").arg("echo started >&2").run();
    outcome.success().stderr_has("JWT will work for 1").stderr_has("use --restart");
    assert!(outcome.stderr.ends_with("\nstarted\n"), "{outcome}");
    for flags in ["--restart", "--min-ttl 5m"] {
        sandbox.cmd(&format!("freshcred exec run {flags} -- true")).run().success().silent();
    }
    with_jwt("2h", "").cmd("freshcred exec run -- true").run().success().silent();
}

#[test]
fn a_renewal_that_is_cut_short_gets_one_warning_while_the_token_still_works() {
    let Some(vault) = lab::vault() else { return };
    let role = vault.approle(json!({ "token_ttl": "12s", "token_max_ttl": "14s" }));
    let sandbox = configured(approle(&role) + HALF_WAY + VAULT_SET);
    let script = "until [ -s log ]; do sleep 0.05; done; echo $VAULT_TOKEN";
    let token = sandbox.sh("freshcred exec run -- sh -c \"$1\" 2>log").arg(script).run().line();
    assert!(vault.accepts(&token));
    assert_eq!(vault.count_by(&token, "auth/token/renew-self"), 1);
    let log = sandbox.sh("cat log").run();
    log.stdout_has("VAULT_TOKEN will stop working within").stdout_has("--restart").line();
}

#[test]
fn a_command_that_ignores_a_stop_signal_is_not_restarted_and_gets_a_warning() {
    let sandbox = configured(
        "[files.app]\ndir = '~/app'\ncontent.input = { file = '~/input' }\non_change = 'restart'",
    );
    sandbox.write("input", "first");
    let script = format!("trap 'echo TERM >>events' TERM; echo start >>events; {WAIT}; exit 5");
    let run =
        sandbox.sh("exec freshcred exec --files app -- sh -c \"$1\" 2>log").arg(script).spawn();
    read_when_written(&sandbox, "pid");
    signal(&sandbox, "TERM", run.pid());
    eventually("TERM is passed on", || read_when_written(&sandbox, "events").ends_with("TERM"));

    sandbox.write("input", "second");
    let log = read_when_written(&sandbox, "log");
    assert!(log.contains("the command is not restarted, since it was sent a signal"), "{log}");
    sandbox.write("go", "");
    run.wait().code(5);
    assert_eq!(read_when_written(&sandbox, "events"), "start\nTERM");
}

#[test]
fn a_restart_warns_when_its_source_gives_the_same_token_with_no_expiry() {
    let sandbox = configured(format!(
        "[credential.me]\nsource = 'command'\ncommand = ['issue']\n{HALF_WAY}
         [env.run]\nTOKEN = {{ credential = 'me' }}"
    ));
    sandbox.script(
        "issue",
        r#"if [ $RUN = 1 ]; then echo '{"access_token": "same", "expires_in": 4}'; else echo same; fi"#,
    );
    let script = format!("echo start >>events; {WAIT}");
    let run =
        sandbox.sh("exec freshcred exec run --restart -- sh -c \"$1\" 2>log").arg(script).spawn();
    let log = read_when_written(&sandbox, "log");
    sandbox.write("go", "");
    run.wait().success();
    assert!(log.contains("waits for new variables: a source gives the same credential"), "{log}");
    assert_eq!(read_when_written(&sandbox, "events"), "start");
}

#[test]
fn env_refuses_a_set_with_refreshing() {
    let sandbox = with_jwt("1h", "refreshing = { azure = 'me' }");
    for command in ["freshcred env run", "freshcred-env run"] {
        sandbox.cmd(command).run().code(CONFIG).stdout_lacks("JWT").stderr_has("freshcred exec");
    }
    assert_eq!(sandbox.status("me")["state"], "empty");
}

#[test]
fn a_mistake_under_refreshing_is_named() {
    for (table, named) in [("{ gcp = 'me' }", "gcp"), ("{ aws = 'nobody' }", "nobody")] {
        let sandbox = with_jwt("2h", &format!("refreshing = {table}"));
        sandbox
            .cmd("freshcred exec run -- echo ran")
            .run()
            .code(125)
            .stdout_is("")
            .stderr_has(named);
    }
}
