//! Which files and variables a confined command has, and which sandboxes are refused.

use std::os::unix::fs::symlink;

use super::support::*;
use crate::support::*;

#[test]
fn it_has_the_project_an_empty_home_and_what_the_set_names() {
    let set =
        "confine = { read = ['~/tools', '~/absent'], write = ['~/state'], keep = ['AGENT_*'] }\n";
    let secret = "[credential.other]\nsource = 'static'\ntoken = { env = 'AGENT_SECRET' }";
    let Some(sandbox) = confinable(format!("{STATIC}{set}{secret}")) else { return };
    sandbox.write("tools/tool", "tool\n");
    sandbox.write("state/old", "");
    let script = r#"ls -A ~; cat ~/tools/tool; touch ~/tools/new || echo read-only; touch ~/state/new made ~/lost /tmp/lost
        echo "$TOKEN $AGENT_MODE $LANG [$AGENT_SECRET$OTHER$XDG_RUNTIME_DIR]"; freshcred get prod"#;
    // A set that has `confine` needs no flag.
    let run = in_project(&sandbox, "freshcred exec agent -- sh -c").arg(script);
    let run = [("AGENT_MODE", "fast"), ("LANG", "C"), ("AGENT_SECRET", "s"), ("OTHER", "o")]
        .iter()
        .fold(run, |run, (name, value)| run.env(name, value));
    run.run()
        .code(REFUSED)
        .stdout_is("project\nstate\ntools\ntool\nread-only\nof-staging fast C []\n");
    assert_eq!(
        ["state/new", "project/made", "lost"].map(|file| sandbox.path(file).exists()),
        [true, true, false]
    );
    sandbox.cmd("freshcred env agent").run().code(CONFIG).stdout_lacks("of-staging");
}

#[test]
fn git_is_read_only_or_cannot_be_made_unless_the_set_allows_it() {
    let Some(sandbox) = confinable(format!("{STATIC}[env.commits]\nconfine.git = true")) else {
        return;
    };
    let change = "mkdir -p .git/hooks && touch .git/hooks/pre-commit";
    // The first sandbox's end must not take the protection from the second.
    let second = confined(
        &sandbox,
        &format!("echo >started; until [ -e go ]; do sleep 0.05; done; {change}"),
    )
    .spawn();
    wait_for_line(&sandbox, "project/started");
    confined(&sandbox, change).run().code(1).stderr_has("Read-only");
    sandbox.write("project/go", "");
    second.wait().code(1).stderr_has("Read-only");
    assert!(!sandbox.path("project/.git").exists());

    sandbox.write("project/.git", "gitdir: real");
    sandbox.write("project/real/config", "");
    confined(&sandbox, "echo x >.git || echo x >real/config || exit 9").run().code(9);
    std::fs::remove_file(sandbox.path("project/.git")).unwrap();
    in_project(&sandbox, "freshcred exec agent commits -- sh -c").arg(change).run().success();
}

#[test]
fn a_sandbox_that_would_show_a_secret_is_refused_before_anything_is_obtained() {
    let Some(sandbox) = confinable("") else { return };
    let issuer = sandbox.script("issuer", "echo token");
    sandbox.write("keys/id", "key");
    sandbox.write("project/get.sh", "");
    std::fs::create_dir(sandbox.path("agents")).unwrap();
    let _socket = std::os::unix::net::UnixListener::bind(sandbox.path("agents/ssh")).unwrap();
    symlink("../keys", sandbox.path("project/link")).unwrap();
    symlink(".config", sandbox.path("alias")).unwrap();
    let key = "[credential.k]\nsource = 'static'\ntoken = { file = '~/keys/id' }";
    let script = format!(
        "[credential.k]\nsource = 'command'\ncommand = ['sh', '{}']",
        sandbox.path("project/get.sh").display()
    );
    let runtime = format!("confine.read = ['{}']", sandbox.root().join("run").display());
    for (settings, cause) in [
        ("confine.read = ['~']", "your whole home folder"),
        ("confine.read = ['/']", "your whole home folder"),
        ("confine.read = ['/proc']", "every process"),
        ("confine.read = ['~/.config']", "see the config"),
        ("confine.read = ['~/alias']", "see the config"),
        ("confine.write = ['~/.cache']", "confine.write"),
        ("confine.read = ['~/agents']", "is a socket"),
        ("confine.read = ['~/project/link']", "leads through the link"),
        ("[cache]\ndir = '~/project/cache'", "see the cache"),
        (&runtime, "the files of other runs"),
        (&format!("confine.read = ['~/keys']\n{key}"), "see an input of `k`"),
        (&key.replace("keys", "project/link"), "change an input of `k`"),
        ("OWN = { file = '~/project/get.sh' }", "change an input of [env.agent]"),
        (&script, "change an input of `k`"),
        ("confine.hosts = ['https://a.test']", "is not a host"),
    ] {
        sandbox.config(format!("[env.agent]\nTOKEN = {{ command = ['issuer'] }}\n{settings}"));
        confined(&sandbox, "true").run().code(125).stderr_has(cause);
    }
    sandbox.config("[env.agent]\nTOKEN = { command = ['issuer'] }");
    sandbox
        .cmd("freshcred exec agent --confine -- true")
        .run()
        .code(125)
        .stderr_has("run it in a project's folder");
    assert_eq!(issuer.runs(), 0);
    confined(&sandbox, "true").run().success().silent();
}

#[test]
fn with_no_working_bubblewrap_the_command_is_not_run_and_doctor_says_why() {
    let Some(mut sandbox) = confinable(format!("{STATIC}confine = {{}}")) else { return };
    sandbox
        .cmd("freshcred doctor")
        .run()
        .success()
        .stdout_has("ok       sandbox: a command can be confined");
    in_project(&sandbox, "freshcred exec agent -- absent")
        .run()
        .code(127)
        .stderr_has("confine.read");

    let programs = sandbox.root().join("bin");
    sandbox.set_env("PATH", &programs);
    std::fs::remove_file(programs.join("bwrap")).unwrap();
    let check = |sandbox: &freshcred_testkit::Sandbox, cause: &str| {
        in_project(sandbox, "freshcred exec agent -- /bin/touch ran")
            .run()
            .code(125)
            .stderr_has(cause);
        sandbox.cmd("freshcred doctor").run().code(1).stdout_has(cause);
        assert!(!sandbox.path("project/ran").exists());
    };
    check(&sandbox, "apt install bubblewrap");
    sandbox.set_env("PATH", format!("{}:/usr/bin", programs.display()));
    sandbox.script("bwrap", "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1");
    check(&sandbox, "cannot confine the command: bwrap: setting up uid map");
}

#[test]
fn doctor_knows_the_apparmor_setting_of_ubuntu() {
    let sandbox = configured(format!("{STATIC}confine = {{}}"));
    if !has_namespaces(&sandbox) {
        return;
    }
    sandbox.script(
        "bwrap",
        "echo 'bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted' >&2; exit 1",
    );
    sandbox.write("kernel/apparmor_restrict_unprivileged_userns", "1\n");
    let doctor = "unshare --map-root-user --mount sh -c 'mount --bind kernel /proc/sys/kernel && freshcred doctor'";
    sandbox.sh(doctor).run().code(1).stdout_has("bwrap-userns-restrict");
}
