//! A person with a project's folder, and a lender that runs beside the test.

use std::fs;
use std::path::{Path, PathBuf};

use freshcred_testkit::http::{Handler, Request, Response};
use freshcred_testkit::{Cmd, Outcome, Running, Sandbox, Terminal, poll, programs};
use serde_json::Value;

use crate::support::*;

/// The set `agent` has the token of `staging`, and nothing of `prod`. It is open for more settings.
pub(crate) const STATIC: &str = "
    credential.staging = { source = 'static', fields = { token = 'of-staging', other = 'unlent-field' } }
    credential.prod = { source = 'static', token = 'of-production' }
    [env.agent]
    TOKEN = { credential = 'staging' }
";

/// A fake Vault that agrees to revoke a token, as the end of a loan asks.
pub(crate) fn revoking_vault(ttl: u64) -> impl Handler {
    let vault = fake_vault(ttl);
    move |request: &Request| match request.path() {
        "/v1/auth/token/revoke-self" => Response::empty(204),
        _ => vault(request),
    }
}

/// A person who is not root, has `~/project`, and can confine a command. `None` if nobody can here.
pub(crate) fn confinable(config: impl AsRef<str>) -> Option<Sandbox> {
    if !programs::available(&["bwrap"]) {
        return None;
    }
    let mut sandbox = configured(config);
    sandbox.never_as_root();
    fs::create_dir(sandbox.path("project")).expect("a folder");
    put_on_path(&sandbox, "bwrap");
    has_namespaces(&sandbox).then_some(sandbox)
}

pub(crate) fn put_on_path(sandbox: &Sandbox, name: &str) {
    let link = sandbox.root().join("bin").join(name);
    std::os::unix::fs::symlink(sandbox.program(name), link).expect("a link");
}

/// A line of the config that lets a confined command run these programs.
pub(crate) fn reading(programs: &[&str]) -> String {
    let prefix = |name: &&str| Some(programs::find(name)?.parent()?.parent()?.to_owned());
    let folders = programs.iter().filter_map(prefix).filter(|folder| folder != Path::new("/"));
    format!("confine.read = {:?}\n", Vec::from_iter(folders))
}

/// Runs `line` in `~/project`.
pub(crate) fn in_project(sandbox: &Sandbox, line: &str) -> Cmd {
    sandbox.cmd(line).current_dir(sandbox.path("project"))
}

/// A script in the sandbox of the set `agent`. Further arguments become `$1` and so on.
pub(crate) fn confined(sandbox: &Sandbox, script: &str) -> Cmd {
    in_project(sandbox, "freshcred exec agent --confine -- sh -c").arg(script).arg("sh")
}

/// A running `freshcred lend`.
pub(crate) struct Lender {
    pub(crate) socket: PathBuf,
    pub(crate) running: Running,
}

impl Lender {
    pub(crate) fn start(sandbox: &Sandbox, arguments: &str) -> Self {
        let _ = fs::remove_file(sandbox.path("lent-at"));
        let running = sandbox.sh(&format!("exec freshcred lend {arguments} >lent-at")).spawn();
        Self { socket: wait_for_line(sandbox, "lent-at").into(), running }
    }

    /// A script under `borrow`, with no home, config or cache.
    pub(crate) fn borrow(&self, sandbox: &Sandbox, script: &str) -> Cmd {
        let borrow = sandbox.cmd("freshcred borrow --socket").arg(&self.socket).env_remove("HOME");
        borrow.env("FRESHCRED_CONFIG", "/none").arg("--").arg("sh").arg("-c").arg(script).arg("sh")
    }

    pub(crate) fn stop(self, sandbox: &Sandbox) -> Outcome {
        send(sandbox, "TERM", self.running.pid());
        self.running.wait()
    }
}

pub(crate) fn send(sandbox: &Sandbox, signal: &str, pid: u32) {
    sandbox.sh(&format!("kill -{signal} {pid}")).run().success();
}

#[track_caller]
pub(crate) fn wait_for_line(sandbox: &Sandbox, file: &str) -> String {
    let read = || fs::read_to_string(sandbox.path(file)).ok().filter(|text| text.ends_with('\n'));
    poll(&format!("{file} has a line"), read).trim().to_owned()
}

/// Waits until `approve` lists so many requests, and returns its list.
#[track_caller]
pub(crate) fn wait_for_requests(sandbox: &Sandbox, count: usize) -> String {
    let list = || sandbox.cmd("freshcred approve").run().success().stdout.clone();
    poll("the requests are listed", || {
        Some(list()).filter(|list| list.matches(" asks for ").count() == count)
    })
}

/// Runs `freshcred approve ARGUMENTS` on a terminal, where it must show `outcome`.
#[track_caller]
pub(crate) fn approve(sandbox: &Sandbox, arguments: &str, outcome: &str) {
    let mut terminal = Terminal::run(sandbox.cmd(&format!("freshcred approve {arguments}")));
    terminal.expect(outcome);
    assert!(terminal.wait().success());
}

/// The history's loans, approvals and refusals, each as its kind, its name and any cause.
pub(crate) fn lending_events(sandbox: &Sandbox) -> (Vec<String>, Vec<Value>) {
    let lines = sandbox.cmd("freshcred history --json").run().success().stdout.clone();
    let mut events = Vec::from_iter(
        lines.lines().map(|line| serde_json::from_str::<Value>(line).expect("JSON")),
    );
    events.retain(|event| ["loan", "approval", "refusal"].contains(&text(&event["event"])));
    let words = |event: &Value| {
        let all = ["event", "name", "refusal"].map(|key| event[key].as_str().unwrap_or_default());
        all.join(" ").trim().to_owned()
    };
    (events.iter().map(words).collect(), events)
}

/// Checks that no run has left a file, a socket or a note.
#[track_caller]
pub(crate) fn assert_nothing_is_left(sandbox: &Sandbox) {
    let search = "find ../run ../tmp .cache -type s -o -name 'run-*' -o -path '*/@runs/exec/*' -o -name 'exec-*' -o -path '*/approvals/*'";
    sandbox.sh(search).run().stdout_is("");
}

/// Runs `$2..` as the user 2 in new mount and network namespaces, with the folder `$1` at /mnt. The
/// repository has the programs, so it is put back if the new /tmp hides it.
pub(crate) const CONTAINER: &str = concat!(
    "export REPOSITORY='",
    env!("CARGO_MANIFEST_DIR"),
    r#"'
exec unshare --mount --net sh -ec '
    cd "$REPOSITORY"; mount --bind "$1" /mnt; mount -t tmpfs none /tmp; shift
    [ -d "$REPOSITORY" ] || { mkdir -p "$REPOSITORY"; mount --no-canonicalize --bind . "$REPOSITORY"; }
    cd /tmp
    "$PYTHON" -c "import fcntl, socket, struct; fcntl.ioctl(socket.socket(), 0x8914, struct.pack(\"16sH22x\", b\"lo\", 65))"
    exec setpriv --reuid 2 --regid 2 --clear-groups env -i PATH="$PATH" NO_GCE_CHECK=true \
        AWS_EC2_METADATA_DISABLED=true SNOWFLAKE_DISABLE_PLATFORM_DETECTION=true "$@"' sh "$@""#
);

/// Only root can become another user.
pub(crate) fn has_container(sandbox: &Sandbox) -> bool {
    let has = sandbox.sh("unshare --mount --net setpriv --reuid 2 true").run().status.success();
    if !has {
        programs::not_run("root");
    }
    has && programs::available(&["python"])
}
