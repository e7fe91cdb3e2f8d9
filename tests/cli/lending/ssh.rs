//! `lend --ssh`, with the real ssh and a real sshd on loopback.

use std::path::Path;

use freshcred_testkit::lab::{self, Port};
use freshcred_testkit::{Running, Sandbox, Terminal, eventually, programs};
use serde_json::json;

use super::support::*;
use crate::support::*;

/// A person whose ssh knows the host `far`. Its commands get `~/far` as their home.
pub(crate) fn with_sshd(config: &str, has_freshcred: bool) -> Option<(Sandbox, Running, Port)> {
    if !programs::available(&["ssh", "ssh-keygen", "sshd"]) {
        return None;
    }
    let (mut sandbox, port) = (configured(config), Port::claim());
    sandbox.never_as_root();
    let (home, programs) = (sandbox.path(""), sandbox.program("freshcred").with_file_name(""));
    let (home, programs) = (home.display(), if has_freshcred { programs.to_str()? } else { "" });
    sandbox.write("far/.keep", "");
    sandbox.write("sshd", format!(
        "ListenAddress 127.0.0.1:{port}\nHostKey {home}host\nAuthorizedKeysFile {home}id.pub\nPidFile none
         PermitUserRC no\nStrictModes no
         SetEnv HOME={home}far TMPDIR={home}far PATH={programs}:/usr/bin:/bin\n"
    ));
    // ssh finds its config by the account's home, and not by HOME.
    sandbox
        .script("ssh", &format!("exec {} -F {home}ssh \"$@\"", sandbox.program("ssh").display()));
    sandbox.write("ssh", format!(
        "Host far\nHostName 127.0.0.1\nPort {port}\nIdentityFile {home}id\nIdentitiesOnly yes\nBatchMode yes
         StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\nLogLevel ERROR\nRemoteCommand false\n"
    ));
    if !has_namespaces(&sandbox) {
        return None;
    }
    // A system user's shell refuses every command, so this sshd sees an account with another.
    // With no group `tty`, it does not try to give a terminal to that group, which only root may.
    let start = r#"for key in host id; do "$1" -q -t ed25519 -N '' -f $key; done
        echo "$(id -un):x:$(id -u):$(id -g)::$PWD/far:/bin/sh" >passwd; : >group
        exec unshare --map-current-user --keep-caps --mount sh -c \
            'mount --bind passwd /etc/passwd && mount --bind group /etc/group && exec setpriv --inh-caps -all --ambient-caps -all "$0" -D -e -f sshd' "$2" 2>sshd.log"#;
    let sshd =
        sandbox.sh(start).arg(sandbox.program("ssh-keygen")).arg(sandbox.program("sshd")).spawn();
    eventually("sshd listens", || {
        std::fs::read_to_string(sandbox.path("sshd.log")).is_ok_and(|log| log.contains("listening"))
    });
    Some((sandbox, sshd, port))
}

#[test]
fn a_remote_command_gets_the_set_and_its_arguments_as_they_are_and_leaves_no_socket() {
    let Some(vault) = lab::vault() else { return };
    let config =
        format!("{STATIC}refreshing.vault = 'vault'\n{}", approle(&vault.approle(json!({}))));
    let Some((sandbox, _sshd, _port)) = with_sshd(&config, true) else { return };
    let script = r#"echo $FRESHCRED_SOCKET >socket; echo "$TOKEN $1 $(cat)"; freshcred get prod
        curl -fsS -H "X-Vault-Token: $VAULT_TOKEN" $VAULT_ADDR/v1/auth/token/lookup-self >own; exit 7"#;
    let awkward = r#"it's "$(false)" \ ! ;"#;
    let lend =
        sandbox.cmd("freshcred lend agent --ssh far -- sh -c").arg(script).arg("sh").arg(awkward);
    lend.stdin("piped")
        .run()
        .code(7)
        .stdout_is(&format!("of-staging {awkward} piped\n"))
        .stderr_has("not lent");
    let own: serde_json::Value = serde_json::from_str(&wait_for_line(&sandbox, "far/own")).unwrap();
    assert!(!accessors(vault).contains(&text(&own["data"]["accessor"]).to_owned()));
    assert!(!Path::new(&wait_for_line(&sandbox, "far/socket")).exists());
    assert_nothing_is_left(&sandbox);
}

#[test]
fn with_no_command_the_person_gets_a_shell_there() {
    let Some((sandbox, _sshd, _port)) = with_sshd(&format!("{STATIC}PS1 = '[far] '"), true) else {
        return;
    };
    let mut terminal = Terminal::run(sandbox.cmd("freshcred lend agent --ssh far"));
    terminal.expect("[far] ");
    terminal.type_keys("echo $TOKEN; exit 3\n");
    terminal.expect("of-staging");
    assert_eq!(terminal.wait().code(), Some(3));
}

#[test]
fn whichever_side_is_killed_or_runs_out_of_time_the_loan_is_revoked_and_no_socket_stays() {
    let Some(vault) = lab::vault() else { return };
    let config =
        approle(&vault.approle(json!({}))) + "[env.agent]\nTOKEN = { credential = 'vault' }";
    let Some((sandbox, _sshd, _port)) = with_sshd(&config, true) else { return };
    for ending in ["lender", "borrower", "time"] {
        let script = format!(
            "exec >/dev/null 2>&1; echo $TOKEN $FRESHCRED_SOCKET $PPID >{ending}; until [ -e end-{ending} ]; do sleep 0.05; done"
        );
        let limit = if ending == "time" { "8s" } else { "1h" };
        let lend = sandbox
            .cmd(&format!("freshcred lend agent --for {limit} --ssh far -- sh -c"))
            .arg(script)
            .spawn();
        let line = wait_for_line(&sandbox, &format!("far/{ending}"));
        let [token, socket, borrower] = Vec::from_iter(line.split(' '))[..] else {
            panic!("{line}")
        };
        match ending {
            "lender" => send(&sandbox, "KILL", lend.pid()),
            "borrower" => send(&sandbox, "KILL", borrower.parse().unwrap()),
            _ => {}
        }
        eventually("the token is revoked", || !vault.accepts(token));
        sandbox.write(format!("far/end-{ending}"), "");
        let outcome = lend.wait();
        assert!(!outcome.status.success());
        assert_eq!(outcome.stderr.contains("time is over"), ending == "time");
        eventually("the socket is gone", || !Path::new(socket).exists());
    }
}

#[test]
fn a_machine_without_freshcred_says_so() {
    let Some((sandbox, _sshd, _port)) = with_sshd(STATIC, false) else { return };
    sandbox
        .cmd("freshcred lend agent --ssh far -- true")
        .run()
        .code(125)
        .stderr_has("on the remote machine");
}
