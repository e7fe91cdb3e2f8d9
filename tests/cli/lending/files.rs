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
fn the_folder_cannot_become_a_bare_repository_and_a_killed_run_leaves_nothing_in_it() {
    let make = "mkdir -p objects refs/heads; echo . >commondir; echo 'ref: refs/heads/main' >HEAD";
    for before in ["true", "git init -q ..", "git init -q ..; mkdir refs"] {
        let Some(sandbox) = confinable(STATIC) else { return };
        let run = |script| in_project(&sandbox, "sh -c").arg(script).run();
        let is_repository = || run("git rev-parse --git-dir").stdout == ".\n";
        run(before).success();
        let script = format!("(rmdir *; {make}) 2>/dev/null; echo >done; sleep 100");
        let confined_run = confined(&sandbox, &script).spawn();
        wait_for_line(&sandbox, "project/done");
        assert!(!is_repository(), "{before}");
        confined_run.kill();
        freshcred_testkit::eventually("no placeholder is left", || {
            run("find . -type d -perm 555").stdout.is_empty()
        });
        assert!(!is_repository(), "{before}");
        in_project(&sandbox, "freshcred exec agent -- sh -c").arg(make).run().success();
        assert!(is_repository(), "{before}");
        confined(&sandbox, "true").run().code(125).stderr_has("take its folder for a repository");
    }
}

#[test]
fn git_works_in_a_subfolder_of_a_repository_that_can_be_read() {
    let Some(sandbox) = confinable(format!("{STATIC}confine.read = ['~/project']")) else { return };
    let commit = "git -c user.name=a -c user.email=a@a.test commit -qm first";
    let script = format!(
        "git init -q && mkdir sub && echo a >sub/a && git add . && {commit} && cd sub &&
         freshcred exec agent -- sh -c 'echo b >a; git diff HEAD --name-only; git status -s'"
    );
    in_project(&sandbox, "sh -c").arg(script).run().success().stdout_is("sub/a\n M a\n");
}

#[test]
fn the_lender_follows_no_variable_into_a_folder_that_the_command_can_write() {
    let Some(sandbox) = confinable(format!(
        "{STATIC}confine.keep = ['*PATH']\n[env.run]\nSEEN = {{ command = ['issuer'] }}"
    )) else {
        return;
    };
    sandbox.script("issuer", "echo \"$PYTHONPATH\"");
    let project = sandbox.path("project");
    let run = |sets| {
        in_project(&sandbox, &format!("freshcred exec {sets} -- sh -c"))
            .arg("echo $SEEN $PYTHONPATH")
    };
    let list = format!("{}:/opt/lib", project.display());
    run("agent run")
        .env("PYTHONPATH", &list)
        .run()
        .success()
        .stdout_is(&format!("/opt/lib {list}\n"));
    run("agent").env("BASH_ENV", project.join("rc")).run().success();
    run("agent run")
        .env("BASH_ENV", project.join("rc"))
        .run()
        .code(125)
        .stderr_has("env -u BASH_ENV");
    run("agent")
        .env("AWS_CONFIG_FILE", project.join("aws"))
        .run()
        .code(125)
        .stderr_has("env -u AWS_CONFIG_FILE");
}

#[test]
fn a_wildcard_keeps_no_variable_that_may_be_a_secret() {
    let others =
        "confine.keep = ['*', 'NAMED']\n[env.other]\nA = { env = 'OF_SET' }\nB = { env = 'NAMED' }
        [helpers.docker.'a.test']\npassword = { env = 'OF_HELPER' }";
    let Some(mut sandbox) = confinable(format!("{STATIC}{others}")) else { return };
    for name in ["PLAIN", "NAMED", "OF_SET", "OF_HELPER", "AWS_SECRET_ACCESS_KEY", "VAULT_TOKEN"] {
        sandbox.set_env(name, "marked");
    }
    confined(&sandbox, "env | grep =marked | sort").run().stdout_is("NAMED=marked\nPLAIN=marked\n");
}

#[test]
fn a_sandbox_that_would_show_a_secret_is_refused_before_anything_is_obtained() {
    let Some(sandbox) = confinable("") else { return };
    let issuer = sandbox.script("issuer", "echo token");
    sandbox.write("keys/id", "key");
    sandbox.write("project/get.sh", "");
    sandbox.write(".aws/credentials", "[p]\naws_access_key_id = a\naws_secret_access_key = b");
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
        (
            "[credential.k]\nsource = 'command'\ncommand = ['sh', '../../project/get.sh']",
            "change an input of `k`",
        ),
        (
            "[env.other]\nA = { command = ['sh', '-c', 'sh ~/project/get.sh'] }",
            "an input of [env.other]",
        ),
        (
            &format!("confine.read = ['~/keys']\n{key}\nrefresh_before = 'soon'"),
            "see an input of `k`",
        ),
        (
            "[credential.k]\nsource = 'jwt'\nprivate_key = '~/project/get.sh'\nkye = 1",
            "see an input of `k`",
        ),
        ("[files.app]\ndir = '~/project/out'", "see the folder of [files.app]"),
        (
            "[helpers.git.'a.test']\npassword = { file = '~/project/new' }",
            "see an input of [helpers]",
        ),
        (
            "confine.read = ['~/.aws']\n[credential.k]\nsource = 'aws'\nprofile = 'p'",
            "see the login of `aws`",
        ),
        (
            "on_approval = ['k']\nA = { credential = 'k' }\n[credential.k]\nsource = 'static'\ntoken = 't'",
            "also lend it with no approval",
        ),
        ("confine.hosts = ['https://a.test']", "is not a host"),
    ] {
        sandbox.config(format!("[env.agent]\nTOKEN = {{ command = ['issuer'] }}\n{settings}"));
        confined(&sandbox, "true").run().code(125).stderr_has(cause);
    }
    sandbox.config("include = ['~/p*/more.toml']\n[env.agent]");
    confined(&sandbox, "true")
        .run()
        .code(125)
        .stderr_has("change a folder that `include` searches");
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
