//! Real git, a loopback remote, and `git-credential-freshcred` between them.

use std::sync::{Arc, Mutex};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use freshcred_testkit::http::{Response, Server};
use freshcred_testkit::{Outcome, Sandbox, Script, programs};

use crate::support::*;

pub(crate) const LOGIN: &str = "{ username = 'ci', password = { credential = 'app' } }";

/// A repository that takes one `Authorization` header at a time.
pub(crate) struct Remote {
    server: Server,
    wanted: Arc<Mutex<String>>,
}

impl Remote {
    pub(crate) fn wanting(password: &str) -> Self {
        let wanted = Arc::new(Mutex::new(String::new()));
        let header = Arc::clone(&wanted);
        let server = Server::http(move |request| match request.path() {
            _ if request.header("authorization") != Some(&header.lock().expect("a lock")) => {
                Response::empty(401).header("WWW-Authenticate", "Basic realm=\"git\"")
            }
            "/app.git/info/refs" => {
                Response::text(200, format!("{}\trefs/heads/main\n", "1".repeat(40)))
            }
            _ => Response::empty(404),
        });
        let remote = Self { server, wanted };
        remote.want(password);
        remote
    }

    fn want(&self, password: &str) {
        *self.wanted.lock().expect("a lock") =
            format!("Basic {}", STANDARD.encode(format!("ci:{password}")));
    }

    pub(crate) fn host(&self) -> String {
        format!("127.0.0.1:{}", self.server.port())
    }

    pub(crate) fn list(&self, sandbox: &Sandbox) -> Outcome {
        let command = sandbox.cmd(&format!("git ls-remote {}/app.git", self.server.url()));
        command.env("GIT_TERMINAL_PROMPT", "0").run()
    }
}

/// A credential named `app`, whose tokens are `token-1`, `token-2` and so on.
pub(crate) fn counting(helper: &str, host: &str, login: &str) -> (Sandbox, Script) {
    let sandbox = configured(format!(
        "[credential.app]
         source = 'command'
         command = ['issuer']
         vary_env = []
         [credential.either]
         source = 'first-of'
         credentials = ['app']
         [helpers]
         {helper}.'{host}' = {login}"
    ));
    let reply = r#"echo "{\"access_token\":\"token-$RUN\",\"expires_in\":3600}""#;
    let issuer = sandbox.script("issuer", reply);
    (sandbox, issuer)
}

fn wired(remote: &Remote, login: &str) -> Option<(Sandbox, Script)> {
    let (sandbox, issuer) = counting("git", &remote.host(), login);
    sandbox.write(".gitconfig", "[credential]\nhelper = freshcred\n");
    programs::available(&["git"]).then_some((sandbox, issuer))
}

#[test]
fn a_rejected_token_is_replaced_each_time_that_one_has_worked() {
    let remote = Remote::wanting("token-1");
    let Some((sandbox, issuer)) = wired(&remote, &LOGIN.replace("app", "either")) else { return };
    for count in 1..=3 {
        for _ in 0..2 {
            remote.list(&sandbox).success().silent().stdout_has("refs/heads/main");
        }
        assert_eq!(issuer.runs(), count);
        remote.want(&format!("token-{}", count + 1));
        remote.list(&sandbox).code(128).stderr_has("Authentication failed");
    }
}

#[test]
fn a_remote_that_rejects_everything_causes_no_stream_of_tokens() {
    let remote = Remote::wanting("never");
    let Some((sandbox, issuer)) = wired(&remote, LOGIN) else { return };
    (0..5).for_each(|_| _ = remote.list(&sandbox).code(128));
    assert_eq!(issuer.runs(), 2);
}

#[test]
fn git_sends_a_bearer_token() {
    let remote = Remote::wanting("");
    *remote.wanted.lock().unwrap() = "Bearer token-2".to_owned();
    let Some((sandbox, _)) = wired(&remote, "{ bearer = { credential = 'app' } }") else { return };
    remote.list(&sandbox).code(128);
    remote.list(&sandbox).success().stdout_has("refs/heads/main");
}

#[test]
fn a_failure_is_shown_and_git_asks_nobody_else() {
    let remote = Remote::wanting("token-1");
    let login = "{ username = 'ci', password = { env = 'UNSET_PASSWORD' } }";
    let Some((sandbox, _)) = wired(&remote, login) else { return };
    remote.list(&sandbox).code(128).stderr_has("UNSET_PASSWORD").stderr_has("told us to quit");
}

#[test]
fn only_the_right_host_user_and_token_count() {
    let (sandbox, issuer) = counting("git", "git.invalid", LOGIN);
    let call = |verb, lines: &str| {
        sandbox.cmd("git-credential-freshcred").arg(verb).stdin(lines.replace(' ', "\n")).run()
    };
    for other in [
        "protocol=https host=git.invalid:8443",
        "protocol=smtp host=git.invalid",
        "protocol=https host=git.invalid username=someone",
    ] {
        call("get", other).success().stdout_is("");
    }
    call("get", "protocol=http host=git.invalid").stdout_is("quit=1\n").stderr_has("allow_http");
    call("erase", "protocol=https host=git.invalid password=token-1").success();
    call("a-new-verb", "").success().silent();
    assert_eq!(issuer.runs(), 0);

    let get = || call("get", "protocol=https host=GIT.invalid:443");
    get().stdout_has("username=ci\npassword=token-1\npassword_expiry_utc=");
    call("erase", "protocol=https host=git.invalid password=an-older-one").success();
    get().stdout_has("password=token-1\n");
}

#[test]
fn with_no_username_the_remote_names_the_user() {
    if !programs::available(&["git"]) {
        return;
    }
    let (sandbox, issuer) = counting("git", "git.invalid", "{ password = { credential = 'app' } }");
    sandbox.cmd("freshcred setup git").run().success();
    let fill = |user: &str| {
        let request = format!("url=https://{user}git.invalid/app\n\n");
        sandbox.cmd("git credential fill").env("GIT_TERMINAL_PROMPT", "0").stdin(request).run()
    };
    for user in ["one", "two"] {
        fill(&format!("{user}@")).stdout_has(&format!("username={user}\npassword=token-1\n"));
    }
    fill("").code(128).stderr_has("set `username`");
    assert_eq!(issuer.runs(), 1);
}

/// Each way to add `store` after `setup git`. They run in a repository.
const LATER_STORE: [&str; 5] = [
    "git config --global credential.helper store",
    "git config credential.helper store",
    "git config credential.http://ci@HOST.helper store",
    "git config -f ~/more credential.helper store; git config --global include.path more",
    "export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=credential.helper GIT_CONFIG_VALUE_0=store",
];

#[test]
fn a_helper_that_is_added_later_stores_no_token() {
    if !programs::available(&["git"]) {
        return;
    }
    for addition in LATER_STORE {
        let remote = Remote::wanting("token-2");
        let (sandbox, issuer) = counting("git", &remote.host(), LOGIN);
        sandbox.sh("freshcred setup git && git init -q work").run().success();
        let git = |line: &str| {
            let script = format!("cd work; {addition}; {line}").replace("HOST", &remote.host());
            // The system's own git may be older than 2.46.
            let script = format!("git() {{ \"$GIT\" \"$@\"; }}; {script}");
            sandbox
                .sh(&script)
                .env("GIT", sandbox.program("git"))
                .env("GIT_TERMINAL_PROMPT", "0")
                .run()
        };
        // The rejected token is still replaced.
        git("git ls-remote http://ci@HOST/app.git").code(128);
        git("git ls-remote http://ci@HOST/app.git").success().stdout_has("refs/heads/main");
        assert!(!sandbox.path(".git-credentials").exists(), "{addition}");

        // Like a git before 2.46, this announces no capability.
        let old = git("echo url=http://ci@HOST/app.git | git credential fill");
        old.code(128).stdout_lacks("token").stderr_has("which may store it");
        assert_eq!(issuer.runs(), 2);
    }
}

#[test]
fn with_the_settings_of_setup_a_hit_runs_no_git() {
    if !programs::available(&["git"]) {
        return;
    }
    let (sandbox, _) = counting("git", "git.invalid", LOGIN);
    sandbox.write(".gitconfig", "[credential]\nhelper = store\n");
    let script = "freshcred setup git && git config -f more user.name me &&
        git config --global include.path more &&
        git config --global credential.https://other.invalid.helper store";
    sandbox.sh(script).run().success();
    let git = sandbox.script("git", "");
    let get = sandbox.cmd("git-credential-freshcred get").stdin("protocol=https\nhost=git.invalid");
    get.run().stdout_has("password=token-1\n");
    assert_eq!(git.runs(), 0);
}
