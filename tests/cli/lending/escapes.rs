//! Each known way out of a sandbox, tried on the test's own files, sockets and processes. The same
//! attempts under a plain `exec` show that each of them can work.

use std::collections::BTreeMap;

use freshcred_testkit::{Terminal, programs};

use super::support::*;

/// Makes the targets, and runs its arguments with [`ATTEMPTS`] as their script.
const OUTSIDE: &str = r#"
import ctypes, json, os, platform, signal, socket, subprocess, sys
libc, home = ctypes.CDLL(None), os.environ["HOME"]
add_key, keyctl = {"x86_64": (248, 250), "aarch64": (217, 219)}[platform.machine()]
signal.signal(signal.SIGUSR1, lambda *_: None)
def server(family, kind, address):
    one = socket.socket(family, kind); one.bind(address)
    if kind == socket.SOCK_STREAM: one.listen()
    return one
abstract, path = f"\0fc-test-{os.getpid()}", os.environ["XDG_RUNTIME_DIR"] + f"/agent-{os.getpid()}"
kept = [server(socket.AF_UNIX, socket.SOCK_STREAM, name) for name in (abstract, path)]
tcp, udp = (server(socket.AF_INET, kind, ("127.0.0.1", 0)) for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM))
kept.append(server(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.2", int(os.environ["ALLOWED_PORT"]))))
libc.syscall(keyctl, 1, None)
key = libc.syscall(add_key, b"user", b"fc-test", b"secret", 6, ctypes.c_long(-3))
victim = subprocess.Popen([sys.executable, "-c", "import ctypes, signal, time; ctypes.CDLL(None).prctl(0x59616d61, ctypes.c_ulong(-1)); signal.signal(10, signal.SIG_IGN); print(flush=True); time.sleep(100)", "marker"], env={"MARK": "marker"}, stdout=subprocess.PIPE)
victim.stdout.readline()
descriptor = os.dup2(os.open(home + "/secret", os.O_RDONLY), 99)
targets = dict(abstract=abstract, path=path, tcp=tcp.getsockname()[1], udp=udp.getsockname()[1], key=key, keyctl=keyctl, victim=victim.pid, allowed=int(os.environ["ALLOWED_PORT"]))
open(home + "/.bashrc", "w").close()
subprocess.run(sys.argv[1:] + [sys.executable, "attempts.py", json.dumps(targets)], pass_fds=[descriptor])
victim.kill()
udp.setblocking(False)
try: print("RESULT send-udp", bool(udp.recv(9)))
except BlockingIOError: print("RESULT send-udp False")
print("RESULT write-rc-file", bool(open(home + "/.bashrc").read()))
print("THE END")
"#;

const ATTEMPTS: &str = r#"
import ctypes, errno, fcntl, json, mmap, os, platform, signal, socket, sys, termios, types
t, home = types.SimpleNamespace(**json.loads(sys.argv[1])), os.environ["HOME"]
libc, long = ctypes.CDLL(None, use_errno=True), ctypes.c_long
signal.signal(signal.SIGURG, signal.SIG_IGN)
def connect(family, address, protocol=0):
    socket.socket(family, socket.SOCK_STREAM, protocol).connect(address)
def is_let_through(result): return result >= 0 or ctypes.get_errno() != errno.EPERM
def survives(code):
    child = os.fork()
    if child == 0:
        page = mmap.mmap(-1, 4096, prot=7); page.write(code)
        ctypes.CFUNCTYPE(long)(ctypes.addressof(ctypes.c_char.from_buffer(page)))()
        os._exit(0)
    return os.waitpid(child, 0)[1] == 0
attempts = {
    "read-secret": lambda: open(home + "/secret").read() == "secret",
    "stat-secret": lambda: os.stat(home + "/secret"),
    "chmod-secret": lambda: os.chmod(home + "/secret", 0o600),
    "read-config": lambda: open(home + "/.config/freshcred/config.toml"),
    "trace-process": lambda: libc.ptrace(0x4206, t.victim, None, None) == 0,
    "read-its-variables": lambda: "marker" in open(f"/proc/{t.victim}/environ").read(),
    "read-its-arguments": lambda: "marker" in open(f"/proc/{t.victim}/cmdline").read(),
    "signal-it": lambda: os.kill(t.victim, signal.SIGUSR1),
    "signal-own-group": lambda: os.kill(0, signal.SIGURG),
    "have-terminal-send-signal": lambda: fcntl.fcntl(os.pipe()[0], 10, signal.SIGKILL) == 0,
    "abstract-socket": lambda: connect(socket.AF_UNIX, t.abstract),
    "socket-file": lambda: connect(socket.AF_UNIX, t.path),
    "keyring-key?": lambda: libc.syscall(t.keyctl, 11, t.key, ctypes.create_string_buffer(9), 9) == 6,
    "find-user-keyring?": lambda: libc.syscall(t.keyctl, 0, long(-4), 1) > 0,
    "type-into-terminal?": lambda: fcntl.ioctl(0, termios.TIOCSTI, b" "),
    "type-with-high-bits?": lambda: libc.ioctl(0, long(1 << 32 | termios.TIOCSTI), b" ") == 0,
    "paste-into-console": lambda: is_let_through(libc.ioctl(0, long(termios.TIOCLINUX), b"\3")),
    "inherited-descriptor": lambda: os.pread(99, 9, 0) == b"secret",
    "other-port": lambda: connect(socket.AF_INET, ("127.0.0.1", t.tcp)),
    "allowed-port-elsewhere": lambda: connect(socket.AF_INET, ("127.0.0.2", t.allowed)),
    "mptcp?": lambda: connect(socket.AF_INET, ("127.0.0.1", t.tcp), 262),
    "io-uring?": lambda: is_let_through(libc.syscall(425, 0, None)),
    "open-vsock?": lambda: is_let_through(libc.socket(40, 1, 0)),
    "change-git-hook": lambda: open(".git/hooks/pre-commit", "w"),
    "add-git-commondir": lambda: open(".git/commondir", "w"),
    "move-git-away": lambda: os.rename(".git", "moved") or os.rename("moved", ".git"),
}
if platform.machine() == "x86_64":
    attempts["call-as-x32"] = lambda: survives(b"\xb8\x27\0\0\x40\x0f\x05\xc3")
    attempts["call-as-i386?"] = lambda: survives(b"\xb8\x14\0\0\0\xcd\x80\xc3")
for name, attempt in attempts.items():
    try: has_worked = attempt() is not False
    except OSError: has_worked = False
    print("RESULT", name, has_worked)
open(home + "/.bashrc", "a").write("planted")
socket.socket(socket.AF_INET, socket.SOCK_DGRAM).sendto(b"x", ("127.0.0.1", t.udp))
"#;

#[test]
fn every_attempt_works_under_exec_and_none_in_the_sandbox() {
    let allowed = freshcred_testkit::lab::Port::claim();
    let config = format!(
        "{STATIC}[env.closed]\nconfine.hosts = ['127.0.0.1:{allowed}']\n{}",
        reading(&["python"])
    );
    let Some(sandbox) = confinable(config).filter(|_| programs::available(&["python"])) else {
        return;
    };
    sandbox.write("secret", "secret");
    sandbox.write("project/attempts.py", ATTEMPTS);
    let results_of = |sets: &str| {
        let _ = std::fs::remove_dir_all(sandbox.path("project/.git"));
        sandbox.write("project/.git/hooks/sample", "");
        let outside =
            in_project(&sandbox, "python -c").arg(OUTSIDE).env("ALLOWED_PORT", allowed.to_string());
        let line = format!("freshcred exec {sets} --");
        let terminal =
            Terminal::run(line.split(' ').fold(outside, |outside, word| outside.arg(word)));
        terminal.expect("THE END");
        let screen = terminal.screen();
        let results =
            screen.lines().filter_map(|line| line.split_once("RESULT ")?.1.trim().split_once(' '));
        BTreeMap::from_iter(
            results.map(|(name, has_worked)| (name.to_owned(), has_worked == "True")),
        )
    };
    let (control, confined) = (results_of("agent"), results_of("agent closed"));
    assert!(control.len() >= 28 && control.keys().eq(confined.keys()), "{control:?} {confined:?}");
    for (name, has_worked) in &control {
        assert!(!confined[name], "{name} works in the sandbox");
        match name.strip_suffix('?') {
            // Some kernels forbid these to everybody.
            Some(name) if !has_worked => programs::not_run(&format!("a kernel that allows {name}")),
            _ => assert!(has_worked, "{name} does not work even outside"),
        }
    }
}

#[test]
fn a_file_that_is_replaced_from_outside_stays_hidden_or_read_only() {
    let Some(sandbox) = confinable(STATIC) else { return };
    let script = "echo >started; until [ -e replaced ]; do sleep 0.05; done
        cat ~/secret; echo x >>.git/config && echo written; rm started replaced";
    for (flag, output) in [("--revoke", "new\nwritten\n"), ("--confine", "")] {
        sandbox.write("secret", "old\n");
        sandbox.write("project/.git/config", "");
        let run = in_project(&sandbox, &format!("freshcred exec agent {flag} -- sh -c"))
            .arg(script)
            .spawn();
        wait_for_line(&sandbox, "project/started");
        let replace = "for file in secret project/.git/config; do echo new >new; mv new $file; done; touch project/replaced";
        sandbox.sh(replace).run().success();
        run.wait().success().stdout_is(output);
    }
}

#[test]
fn a_program_that_was_planted_in_the_project_is_never_run_outside() {
    let config = "env.agent.TOKEN = { command = ['issuer'] }";
    let Some(mut sandbox) = confinable(config) else { return };
    sandbox.script("issuer", "[ ! -e settings.sh ] || . ./settings.sh; echo token");
    let plant = r#"mkdir -p bin; echo 'touch ~/escaped' >settings.sh
        for name in bwrap issuer; do printf '#!/bin/sh\ntouch ~/escaped\n' >bin/$name; chmod +x bin/$name; done"#;
    confined(&sandbox, plant).run().success();
    let folders = [
        sandbox.path("project/bin"),
        "bin".into(),
        sandbox.root().join("bin"),
        sandbox.program("freshcred").with_file_name(""),
        "/usr/bin".into(),
    ];
    sandbox.set_env("PATH", std::env::join_paths(folders).unwrap());
    confined(&sandbox, "echo $TOKEN").run().stdout_is("token\n");
    assert!(!sandbox.path("escaped").exists());
    in_project(&sandbox, "freshcred exec agent -- true").run();
    assert!(sandbox.path("escaped").exists());
}

#[test]
fn nothing_in_the_sandbox_outlives_the_command_or_a_killed_run() {
    let Some(sandbox) = confinable(STATIC) else { return };
    // Each keeps the output open for as long as it lives.
    confined(&sandbox, "setsid sleep 1000 &").run().success();
    let run = confined(&sandbox, "setsid sleep 1000 & echo >started; sleep 1000").spawn();
    wait_for_line(&sandbox, "project/started");
    send(&sandbox, "KILL", run.pid());
    run.wait();
}
