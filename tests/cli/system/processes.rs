//! Children, signals, and a stderr that nobody reads.

use std::io::Write as _;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use freshcred_testkit::{Sandbox, eventually, poll};

use crate::keepalive::exec::{read_when_written, signal};
use crate::keepalive::file_support::*;
use crate::support::*;

fn is_running(sandbox: &Sandbox, pid: &str) -> bool {
    let state = sandbox.cmd("ps -o stat= -p").arg(pid).run().stdout;
    !state.trim().is_empty() && !state.trim().starts_with('Z')
}

#[test]
fn the_watcher_goes_on_and_stops_while_nobody_reads_its_stderr() {
    let sandbox = configured(format!("{OWN}{}", pair_set("own")));
    supply(&sandbox);
    let (_unread, mut stderr) = UnixStream::pair().unwrap();
    stderr.set_nonblocking(true).unwrap();
    while stderr.write(&[b'x'; 512]).is_ok() {}
    stderr.set_nonblocking(false).unwrap();
    let mut command = sandbox.cmd("freshcred sync --watch").into_inner();
    let mut watcher = command.stderr(OwnedFd::from(stderr)).spawn().unwrap();

    let file = sandbox.path("tls/cert.pem");
    let first = renewed(&file, "");
    supply(&sandbox);
    renewed(&file, &first);
    signal(&sandbox, "TERM", watcher.id());
    assert!(poll("the watcher ends", || watcher.try_wait().unwrap()).success());
}

#[test]
fn a_hanging_plugin_and_its_children_end_with_their_caller() {
    for name in ["TERM", "KILL"] {
        let sandbox = sandbox();
        sandbox.script("plugin", "sleep 100 & echo $$ $! >pids; wait");
        let caller = sandbox.cmd("freshcred-kube -- plugin").without_terminal().spawn();
        let pids = read_when_written(&sandbox, "pids");
        signal(&sandbox, name, format_args!("-{}", caller.pid()));
        caller.wait().within_secs(20);
        for pid in pids.split(' ') {
            eventually("it has ended", || !is_running(&sandbox, pid));
        }
    }
}

#[test]
fn an_agent_that_a_finished_command_started_lives_on() {
    let sandbox = configured("[credential.a]\nsource = 'command'\ncommand = ['login']");
    sandbox.script("login", "sleep 100 >/dev/null 2>&1 & echo $! >~/pid; echo token");
    assert_eq!(sandbox.get("a"), "token");
    let pid = read_when_written(&sandbox, "pid");
    assert!(is_running(&sandbox, &pid));
    signal(&sandbox, "KILL", pid);
}

#[test]
fn as_process_1_exec_reaps_orphans_and_passes_on_signals_and_the_exit_status() {
    let sandbox = sandbox();
    if !has_namespaces(&sandbox) {
        return;
    }
    sandbox.script(
        "workload",
        "trap 'exit 7' WINCH
         (sleep 0.1 & echo $! >orphan)
         while [ -e /proc/$(cat orphan) ]; do sleep 0.1; done
         kill -WINCH 1
         while :; do sleep 0.1; done",
    );
    sandbox.cmd(&format!("{CONTAINED} --kill-child freshcred exec -- workload")).run().code(7);
}

#[test]
#[cfg(target_os = "linux")]
fn every_signal_that_is_meant_for_the_command_reaches_it_once() {
    let (sandbox, names) = (sandbox(), ["WINCH", "ALRM", "CONT", "URG", "TSTP", "TTIN", "40"]);
    let script = format!(
        "for s in {}; do trap \"echo $s >>got\" $s; done; trap exit TERM
         echo >ready; while :; do sleep 0.1; done",
        names.join(" ")
    );
    let run = sandbox.cmd("freshcred exec -- sh -c").without_terminal().arg(script).spawn();
    read_when_written(&sandbox, "ready");
    for (index, name) in names.into_iter().enumerate() {
        signal(&sandbox, name, run.pid());
        eventually(name, || read(sandbox.path("got")).lines().count() > index);
    }
    signal(&sandbox, "TERM", run.pid());
    run.wait();
    assert_eq!(read(sandbox.path("got")).lines().collect::<Vec<_>>(), names);
}

#[test]
fn a_resized_window_does_not_interrupt_the_set_up() {
    let sandbox = configured("[env.run]\nA = { command = ['resize'] }");
    sandbox.script("resize", "kill -WINCH $PPID; sleep 0.5; echo value");
    assert_eq!(sandbox.cmd("freshcred exec run -- printenv A").run().line(), "value");
}
