//! Variables, paths and requests that are not UTF-8.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt as _;

use freshcred_testkit::http::Server;

use crate::support::*;

fn latin_1() -> &'static OsStr {
    OsStr::from_bytes(b"caf\xE9")
}

#[test]
fn a_variable_that_is_not_text_is_an_error_and_never_unset() {
    let server = Server::http(fake_vault(3600));
    let sandbox = configured(
        fake_login(server.url())
            + "[credential.own]\nsource = 'static'\ntoken = { env = 'OWN' }
               [credential.other]\nsource = 'static'\ntoken = 'somebody-else'
               [credential.any]\nsource = 'first-of'\ncredentials = ['own', 'other']",
    );
    sandbox.get("vault");
    for (command, name) in [
        ("get any", "OWN"),
        ("get vault", "FRESHCRED_SCOPE"),
        ("revoke --all", "FRESHCRED_SCOPE"),
        ("get vault", "VAULT_PROXY_ADDR"),
    ] {
        let outcome = sandbox.cmd(&format!("freshcred {command}")).env(name, latin_1()).run();
        outcome.code(CONFIG).stdout_is("").stderr_has(&format!("{name} is not UTF-8"));
    }
    assert_eq!(server.requests().len(), 1);
}

// The file systems of macOS refuse such names.
#[test]
#[cfg(target_os = "linux")]
fn paths_need_not_be_text() {
    let (server, mut sandbox) = (Server::http(fake_vault(3600)), sandbox());
    let folder = sandbox.path(latin_1());
    let config = fake_login(server.url())
        + "[env.token]\nT = { credential = 'vault' }
           [env.file]\nF = { file = '${env:FOLDER}/input', as_file = true }
           [files.set]\ndir = 'out'\ncontent.a = 'b'
           on_change = { command = ['sh', '-c', 'cp \"$FRESHCRED_DIR/a\" ~/copy'] }";
    sandbox.write(folder.join("input"), "content");
    sandbox.set_env("FRESHCRED_CONFIG", sandbox.write(folder.join("config.toml"), config));
    for name in ["FRESHCRED_CACHE_DIR", "XDG_RUNTIME_DIR", "FOLDER"] {
        sandbox.set_env(name, &folder);
    }

    // A worker does the check, and so must be given both paths.
    sandbox.get("vault");
    sandbox.cmd("freshcred env token").run().silent().stdout_has("token-1");
    assert_eq!(server.count("/v1/auth/token/lookup-self"), 1);
    let reader = sandbox.cmd("freshcred exec file -- sh -c").arg("cat \"$F\"");
    reader.run().success().stdout_is("content");
    sandbox.cmd("freshcred sync").run().success();
    assert!(sandbox.path("copy").exists());
}

#[test]
fn git_gets_its_login_whatever_bytes_the_other_lines_hold() {
    let sandbox =
        configured("[helpers.git]\n'git.test' = { username = 'me', password = 'secret' }");
    let request = b"protocol=https\nhost=git.test\nwwwauth[]=Basic realm=\"caf\xE9\"\n";
    let helper = sandbox.cmd("git-credential-freshcred get").stdin(request);
    helper.run().success().stdout_is("username=me\npassword=secret\n");
}
