//! `sync --watch` and `exec --files`: sets that are kept current.

use std::fs;
use std::os::unix::net::UnixDatagram;

use freshcred_testkit::http::{Request, Response, Server};
use freshcred_testkit::lab::{self, Nomad, Vault};
use freshcred_testkit::{Ca, PATIENCE, eventually};
use serde_json::json;

use crate::keepalive::exec::signal;
use crate::keepalive::file_support::*;
use crate::support::*;

/// A certificate named `cert`, from whatever token is in `~/token`.
fn from_token_file(vault: &Vault, role: &str, ttl: &str) -> String {
    let token = "token = { file = '~/token', rotates = true }\n";
    login(vault, "token") + token + &certificate(role) + &format!("ttl = '{ttl}'\n") + HALF_WAY
}

/// Notes each start and each SIGHUP.
const WORKLOAD: &str = "trap 'echo hup >>events' HUP; trap exit TERM
    echo $$ >pid; env >env; echo start >>events
    while :; do sleep 0.1; done";

#[test]
fn under_every_mode_a_new_token_changes_nothing_and_renewal_goes_on_with_it() {
    let Some(vault) = lab::vault() else { return };
    let modes = [
        ("'none'", ""),
        ("{ command = ['sh', '-c', 'echo hook >>~/events'] }", "hook\n"),
        ("{ signal = 'HUP', pid_file = '~/pid' }", "hup\n"),
        ("{ signal = 'HUP' }", "hup\n"),
        ("'restart'", "start\n"),
    ];
    let try_mode = |(mode, event): (&str, &str)| {
        let pki = vault.pki_role();
        let sandbox = configured(
            from_token_file(vault, &pki.name, "12s") + &pair_set("cert") + "on_change = " + mode,
        );
        let [old, new] = [(); 2].map(|()| vault.token(json!({})));
        sandbox.write("token", &old);
        sandbox.script("workload", WORKLOAD);
        let run = sandbox.cmd("freshcred exec --files web -- workload").spawn();
        let events = || read(sandbox.path("events"));
        eventually("the workload has started", || !events().is_empty());
        let first = shown(&sandbox);

        sandbox.write("token", &new);
        vault.revoke(&old);
        renewed(&sandbox.path("tls/cert.pem"), &first);
        eventually("it has been told", || events() == format!("start\n{event}"));
        let requests = vault.requests(&format!("pki_int/issue/{}", pki.name));
        let tokens: Vec<_> =
            requests.iter().map(|request| text(&request["auth"]["client_token"])).collect();
        assert_eq!(tokens[..2], [&old, &new], "{mode}");
        let [at_first, at_second] = [0, 1].map(|index| timestamp(&requests[index]["time"]));
        assert!(at_second - at_first >= 5, "{mode}: the new token caused a new certificate");

        sandbox.sh("grep -rqF -e \"$1\" -e \"$2\" env tls").arg(&old).arg(&new).run().code(1);
        signal(&sandbox, "TERM", run.pid());
        run.wait().stderr_lacks("warning");
    };
    std::thread::scope(|scope| {
        modes.into_iter().for_each(|mode| _ = scope.spawn(move || try_mode(mode)))
    });
}

#[test]
fn the_guides_nomad_task_keeps_its_certificate_renewing_after_its_token_is_revoked() {
    let Some(vault) = lab::vault().filter(|_| freshcred_testkit::programs::available(&["nomad"]))
    else {
        return;
    };
    let (pki, sandbox) = (vault.pki_role(), sandbox());
    let workload = sandbox.script("workload", WORKLOAD);
    let guide = include_str!("../../../docs/guides/nomad.md");
    let config = blocks(guide, "toml")[0]
        .replace(
            "\"https://vault.example.com\"",
            &format!("'{}'\nca_file = '{}'", vault.address, vault.ca_file.display()),
        )
        .replace("role = \"web\"", &format!("role = '{}'", pki.name))
        .replace("\"24h\"", &format!("'12s'\n{HALF_WAY}"));
    let job = blocks(guide, "hcl")[0]
        .replace("/usr/local/bin/freshcred", sandbox.program("freshcred").to_str().unwrap())
        .replace("/etc/freshcred/web.toml", sandbox.config(config).to_str().unwrap())
        .replace("/usr/local/bin/web", workload.path.to_str().unwrap());
    let nomad = Nomad::start(vault, "4s");
    let task = nomad.run(&job);
    let (certificate, events) = (task.join("secrets/tls/cert.pem"), || read(task.join("events")));
    eventually("the workload has started", || !events().is_empty());
    let (first, old) = (read(&certificate), read(task.join("secrets/vault_token")));

    vault.revoke(&old);
    let new = renewed(&task.join("secrets/vault_token"), &old);
    let path = format!("pki_int/issue/{}", pki.name);
    eventually("the new token is used", || vault.count_by(&new, &path) > 0);
    renewed(&certificate, &renewed(&certificate, &first));

    let issued: Vec<_> =
        vault.requests(&path).into_iter().filter(|one| one["error"].is_null()).collect();
    let times: Vec<_> = issued.iter().map(|request| timestamp(&request["time"])).collect();
    assert!(times.windows(2).all(|two| two[1] - two[0] >= 5), "one was issued early: {times:?}");
    eventually("each renewal, and nothing else, is signalled", || {
        let count = vault.requests(&path).iter().filter(|one| one["error"].is_null()).count();
        events() == "start\n".to_owned() + &"hup\n".repeat(count - 1)
    });
    assert_eq!(nomad.allocation()["TaskStates"]["web"]["Restarts"], 0);
    let search = sandbox.sh("cd \"$1\" && grep -rqF -e \"$2\" -e \"$3\" env secrets/tls");
    search.arg(&task).arg(&old).arg(&new).run().code(1);
}

#[test]
fn an_input_is_picked_up_whether_it_is_rewritten_renamed_or_swapped_by_link() {
    let sandbox = configured(
        "[files.web]\ndir = '~/tls'\ncontent.'cert.pem' = { file = '~/in' }\n".to_owned() + HOOK,
    );
    let hook = sandbox.script("hook", "");
    sandbox.write("in", "0");
    let _watcher = watch(&sandbox);
    let changes = [
        "printf 1 1<>in",
        "printf 2 >new; mv new in",
        "mkdir a; printf 3 >a/f; ln -s a data; ln -s data/f new; mv new in",
        "mkdir b; printf 4 >b/f; ln -sfn b data",
    ];
    for (number, change) in (1..).zip(changes) {
        eventually("the last change has been told", || hook.runs() == number);
        sandbox.sh(change).run().success();
        eventually(change, || shown(&sandbox) == number.to_string());
    }
}

#[test]
fn a_commands_output_is_polled() {
    let sandbox = configured(
        "[files.web]\ndir = '~/tls'\npoll_every = '1s'\ncontent.'cert.pem' = { command = ['next'] }",
    );
    sandbox.script("next", "echo $RUN");
    let _watcher = watch(&sandbox);
    renewed(&sandbox.path("tls/cert.pem"), "1");
}

#[test]
fn a_hangup_reloads_the_config_unless_the_new_one_is_bad() {
    let set =
        |name: &str| format!("[files.{name}]\ndir = '~/{name}'\ncontent.x = {{ file = '~/in' }}\n");
    let sandbox = configured(set("a"));
    sandbox.write("in", "1");
    let watcher = watch(&sandbox);
    let key = "[cache]\nencrypt = { file = '~/key' }\n";
    sandbox.write("key", "k".repeat(32));
    sandbox.config(key.to_owned() + &set("a") + "on_chnage = 'none'");
    signal(&sandbox, "HUP", watcher.pid());
    logged(&sandbox, "keeping the old config: ");
    assert!(!sandbox.path(".cache/freshcred/v1/@sealed").exists(), "it would be locked out");
    sandbox.write("in", "2");
    eventually("the old config is in use", || read(sandbox.path("a/x")) == "2");

    sandbox.config("include = ['~/team.toml']\n".to_owned() + &set("b"));
    sandbox.write("team.toml", set("c"));
    signal(&sandbox, "HUP", watcher.pid());
    logged(&sandbox, "watching 2 file sets");
    sandbox.write("in", "3");
    eventually("the new config is in use", || read(sandbox.path("b/x")) == "3");
    signal(&sandbox, "TERM", watcher.pid());
    watcher.wait().success();
    assert_eq!(read(sandbox.path("a/x")), "2");
}

#[test]
fn systemd_hears_that_it_is_ready_once_the_files_are_there_and_a_restart_issues_nothing() {
    let Some(vault) = lab::vault() else { return };
    let (role, pki) = (vault.approle(json!({})), vault.pki_role());
    let mut sandbox =
        configured(approle(&role) + &certificate(&pki.name) + &pair_set("cert") + HOOK);
    let (hook, socket) = (sandbox.script("hook", ""), sandbox.path("notify"));
    let systemd = UnixDatagram::bind(&socket).unwrap();
    systemd.set_read_timeout(Some(PATIENCE)).unwrap();
    sandbox.set_env("NOTIFY_SOCKET", &socket);
    for lines in [4, 2] {
        let watcher = sandbox.sh("exec freshcred sync --watch 2>log").spawn();
        let mut message = [0; 64];
        let length = systemd.recv(&mut message).unwrap();
        assert_eq!(&message[..length], b"READY=1\n");
        assert!(!shown(&sandbox).is_empty());
        eventually("it has told", || read(sandbox.path("log")).lines().count() == lines - 1);
        signal(&sandbox, "TERM", watcher.pid());
        watcher.wait().success();
        assert_eq!(read(sandbox.path("log")).lines().count(), lines);
    }
    assert_eq!((role.logins(), pki.issued(), hook.runs()), (1, 1, 1));
}

#[test]
fn a_watcher_outlasts_an_outage_and_a_suspend() {
    let Some(vault) = lab::private_vault() else { return };
    let pki = vault.pki_role();
    let sandbox = configured(from_token_file(&vault, &pki.name, "4s") + &pair_set("cert"));
    sandbox.write("token", vault.token(json!({})));
    let (watcher, file) = (watch(&sandbox), sandbox.path("tls/cert.pem"));
    vault.seal();
    logged(&sandbox, "sealed");
    let old = read(&file);
    assert!(old.contains("END CERTIFICATE"));
    sandbox.cmd("freshcred status web --check 0s").run().code(1);
    vault.unseal();
    renewed(&file, &old);
    logged(&sandbox, "all is well again");

    signal(&sandbox, "STOP", watcher.pid());
    sandbox.wait_for_state("cert", "expired");
    let old = read(&file);
    signal(&sandbox, "CONT", watcher.pid());
    renewed(&file, &old);
}

#[test]
fn a_hanging_issuer_holds_up_no_other_set() {
    let issuer = Server::http(|_: &Request| Response::stall());
    let stuck = "[files.stuck]\ndir = '~/stuck'\ncontent.x = { credential = 'vault' }\n";
    let sandbox = configured(fake_login(issuer.url()) + stuck + OWN + &pair_set("own"));
    supply(&sandbox);
    let _watcher = sandbox.cmd("freshcred sync --watch --timeout 10m").spawn();
    let first = renewed(&sandbox.path("tls/cert.pem"), "");
    eventually("the other set is stuck", || issuer.count(FAKE_LOGIN) == 1);
    supply(&sandbox);
    renewed(&sandbox.path("tls/cert.pem"), &first);
}

#[test]
fn a_provider_takes_priority_over_the_operators_pair_for_as_long_as_it_is_there() {
    let Some(vault) = lab::vault() else { return };
    let pki = vault.pki_role();
    let choice = "[credential.tls]\nsource = 'first-of'\ncredentials = ['cert', 'own']\n";
    let sandbox = configured(
        from_token_file(vault, &pki.name, "10m") + OWN + choice + &pair_set("tls") + HOOK,
    );
    let (hook, own) = (sandbox.script("hook", ""), supply(&sandbox));
    let _watcher = watch(&sandbox);
    let settles = |certificate: &str, notices| {
        eventually("the change is told", || {
            shown(&sandbox) == certificate && hook.runs() == notices
        });
    };
    settles(&own.certificate, 1);

    let new = Ca::generate().issue_loopback();
    sandbox.write("own.crt", &new.certificate);
    logged(&sandbox, "does not match");
    settles(&own.certificate, 1);
    sandbox.write("own.key", &new.private_key);
    settles(&new.certificate, 2);

    sandbox.write("token", vault.token(json!({})));
    let provided = renewed(&sandbox.path("tls/cert.pem"), &new.certificate);
    settles(&provided, 3);
    assert_eq!(
        (provided.trim_end(), pki.issued()),
        (sandbox.cmd("freshcred get cert --field certificate").run().stdout.trim_end(), 1)
    );
    assert_eq!(sandbox.status("tls")["identity"], "cert");

    fs::remove_file(sandbox.path("token")).unwrap();
    settles(&new.certificate, 4);
    assert_eq!(sandbox.status("tls")["identity"], "own");
}

#[test]
fn a_watcher_with_no_cache_does_not_wait_for_expiry() {
    let issuer = Server::http(fake_vault(3600));
    let set = "[files.web]\ndir = '~/tls'\npoll_every = '1s'\ncontent.x = { credential = 'vault' }";
    let mut sandbox = configured(fake_login(issuer.url()) + "check_every = '1s'\n" + set);
    let file = sandbox.write("not-a-folder", "");
    for name in ["FRESHCRED_CACHE_DIR", "XDG_RUNTIME_DIR", "TMPDIR"] {
        sandbox.set_env(name, &file);
    }
    let _watcher = watch(&sandbox);
    eventually("it does what is due", || issuer.requests().len() > 1);
}

#[test]
#[cfg(target_os = "linux")] // for /proc
fn a_folder_that_cannot_be_made_is_tried_again_without_haste() {
    let sandbox = configured("[files.web]\ndir = '~/in/tls'\ncontent.x = { file = '~/in' }");
    sandbox.write("in", "a file");
    let watcher = watch(&sandbox);
    std::thread::sleep(std::time::Duration::from_secs(1));
    // Each attempt wakes the scheduler's thread, so a fast loop would show in this count.
    let wakeups = "cat /proc/$1/task/*/status | awk '/^voluntary/ { n += $2 } END { print n + 0 }'";
    let wakeups = sandbox.sh(wakeups).arg(watcher.pid().to_string()).run().line();
    assert!(wakeups.parse::<u32>().unwrap() < 100, "{wakeups} wake-ups");
}
