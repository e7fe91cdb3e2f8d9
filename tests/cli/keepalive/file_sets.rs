//! `sync`: what is on disk, and who is told.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt as _;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use freshcred_testkit::{Ca, lab};
use serde_json::json;

use crate::keepalive::file_support::*;
use crate::support::*;

#[test]
fn a_set_is_written_once_through_links_and_leaves_other_files_alone() {
    let sandbox = configured(OWN.to_owned() + &pair_set("own") + HOOK);
    let (hook, own) = (
        sandbox.script("hook", "echo \"$FRESHCRED_SET $FRESHCRED_DIR\" >~/told"),
        supply(&sandbox),
    );
    sandbox.write("tls/notes", "mine");
    sandbox.write("tls/cert.pem", "from before freshcred");
    sandbox.cmd("freshcred sync").run().success().stderr_has("is kept as").stdout_is("");
    assert_eq!(
        (shown(&sandbox), read(sandbox.path("tls/key.pem"))),
        (own.certificate, own.private_key)
    );
    assert_eq!(
        fs::read_link(sandbox.path("tls/key.pem")).unwrap().to_str(),
        Some("..data/key.pem")
    );
    assert_eq!(read(sandbox.path("told")), format!("web {}\n", sandbox.path("tls").display()));

    let key = || fs::metadata(sandbox.path("tls/key.pem")).unwrap();
    let first = key();
    assert_eq!(first.mode() & 0o777, 0o600);
    fs::remove_file(sandbox.path("tls/cert.pem")).unwrap();
    sandbox.cmd("freshcred sync web").run().success().silent();
    assert_eq!(
        (key().ino(), key().ctime_nsec(), hook.runs()),
        (first.ino(), first.ctime_nsec(), 1)
    );
    assert!(!shown(&sandbox).is_empty(), "the link is mended");

    sandbox.config("[files.web]\ndir = '~/tls'\ncontent.other = 'text'");
    sandbox.cmd("freshcred sync").run().success();
    let listing = sandbox.sh("LC_ALL=C ls -A tls | cut -d- -f1").run();
    listing.stdout_is("..data\n..files\n..freshcred\n..replaced\nnotes\nother\n");
}

#[test]
fn a_template_joins_certificate_key_and_ca_and_files_take_mode_owner_and_group() {
    let Some(vault) = lab::vault() else { return };
    let (role, pki) = (vault.approle(json!({})), vault.pki_role());
    let sandbox = sandbox();
    let mine = fs::metadata(sandbox.path("")).unwrap();
    let (owner, group) = if mine.uid() == 0 { (4321, 4322) } else { (mine.uid(), mine.gid()) };
    sandbox.config(approle(&role) + &certificate(&pki.name) + &format!(
        "[files.web]
         dir = '~/new/tls'
         mode = '0640'
         owner = {owner}
         group = '{group}'
         content.'all.pem' = {{ template = '${{cert.certificate}}${{cert.private_key}}${{cert.ca}}' }}
         content.'ca.pem' = {{ credential = 'cert', field = 'ca', mode = 0o644 }}"
    ));
    sandbox.sh("umask 077; freshcred sync").run().success().silent();
    let all = read(sandbox.path("new/tls/all.pem"));
    let labels: Vec<_> = all.lines().filter_map(|line| line.strip_prefix("-----BEGIN ")).collect();
    assert_eq!(
        labels,
        ["CERTIFICATE-----", "CERTIFICATE-----", "EC PRIVATE KEY-----", "CERTIFICATE-----"]
    );
    let access = |path: &str| {
        let found = fs::metadata(sandbox.path(path)).unwrap();
        (found.mode() & 0o777, found.uid(), found.gid())
    };
    assert_eq!(access("new/tls/all.pem"), (0o640, owner, group));
    assert_eq!(access("new/tls/ca.pem"), (0o644, owner, group));
    assert_eq!([access("new").0, access("new/tls/..data").0], [0o755; 2]);
}

#[test]
fn a_reader_never_finds_a_partial_file_or_a_mismatched_pair_though_the_writer_is_killed() {
    let sandbox = configured(OWN.to_owned() + &pair_set("own"));
    let ca = Ca::generate();
    let pairs: BTreeMap<_, _> = std::iter::repeat_with(|| ca.issue_loopback())
        .map(|pair| (pair.certificate, pair.private_key))
        .take(201)
        .collect();
    let mut supplies = pairs.iter().map(|(certificate, key)| {
        sandbox.write("own.crt", certificate);
        sandbox.write("own.key", key);
        certificate
    });
    supplies.next();
    let whole = sandbox.cmd("freshcred sync").run().success().elapsed;

    let is_done = AtomicBool::new(false);
    let seen = thread::scope(|scope| {
        let reader = scope.spawn(|| {
            let mut seen = std::collections::BTreeSet::new();
            while !is_done.load(Ordering::Relaxed) {
                let data =
                    sandbox.path("tls").join(fs::read_link(sandbox.path("tls/..data")).unwrap());
                let [certificate, key] =
                    ["cert.pem", "key.pem"].map(|name| fs::read_to_string(data.join(name)));
                // A generation that has been replaced is removed.
                if let (Ok(certificate), Ok(key)) = (certificate, key) {
                    assert_eq!(pairs.get(&certificate), Some(&key));
                    seen.insert(certificate);
                }
                assert!(fs::symlink_metadata(sandbox.path("tls/key.pem")).is_ok());
                thread::sleep(Duration::from_micros(100));
            }
            seen.len()
        });
        let writer = scope.spawn(|| {
            for (round, certificate) in (0_u32..).zip(supplies) {
                let doomed = sandbox.cmd("freshcred sync").spawn();
                thread::sleep(whole * (round * 37 % 100) / 70);
                doomed.kill();
                assert_eq!(pairs.get(&shown(&sandbox)), Some(&read(sandbox.path("tls/key.pem"))));
                sandbox.cmd("freshcred sync").run().success();
                assert_eq!(shown(&sandbox), *certificate);
            }
        });
        let written = writer.join();
        is_done.store(true, Ordering::Relaxed);
        written.and(reader.join()).unwrap()
    });
    assert!(seen > 20, "the reader saw only {seen} generations");
    assert_eq!(sandbox.sh("ls -d tls/..files-*").run().stdout.lines().count(), 1);
}

#[test]
fn a_key_that_does_not_match_or_half_a_file_leaves_the_old_files_in_place() {
    let direct = "[files.web]\ndir = '~/tls'\ncontent.'cert.pem' = { file = '~/own.crt' }\ncontent.'key.pem' = { file = '~/own.key' }\n";
    for set in [pair_set("own"), direct.to_owned()] {
        let sandbox = configured(OWN.to_owned() + &set + HOOK);
        let (hook, old) = (sandbox.script("hook", ""), supply(&sandbox));
        sandbox.cmd("freshcred sync").run().success();
        let new = Ca::generate().issue_loopback();
        for (certificate, cause) in [
            (new.certificate.as_str(), "does not match"),
            (&new.certificate[..200], "cut short"),
            (&new.certificate[..8], "cut short"),
            ("", "is empty"),
        ] {
            sandbox.write("own.crt", certificate);
            sandbox
                .cmd("freshcred sync")
                .run()
                .code(CONFIG)
                .stderr_has("file set `web`")
                .stderr_has(cause);
            assert_eq!((shown(&sandbox), hook.runs()), (old.certificate.clone(), 1));
        }
        let new = supply(&sandbox);
        sandbox.cmd("freshcred sync").run().success();
        assert_eq!((shown(&sandbox), hook.runs()), (new.certificate, 2));
    }
}

#[test]
fn a_failed_notification_is_owed_until_it_succeeds() {
    let sandbox = configured(OWN.to_owned() + &pair_set("own") + HOOK);
    let (hook, own) = (sandbox.script("hook", "[ $RUN -gt 2 ]"), supply(&sandbox));
    sandbox.cmd("freshcred sync --write-only").run().success();
    assert_eq!((shown(&sandbox), hook.runs()), (own.certificate, 0));
    for _ in 0..2 {
        sandbox.cmd("freshcred sync").run().code(1).stderr_has("`on_change` failed");
        sandbox.cmd("freshcred sync --write-only").run().success();
        sandbox
            .cmd("freshcred status --check 1h")
            .run()
            .code(1)
            .stderr_has("files `web` is failing");
    }
    for _ in 0..2 {
        sandbox.cmd("freshcred sync").run().success().silent();
    }
    assert_eq!(hook.runs(), 3);
    sandbox.cmd("freshcred status --check 1h").run().success();
}

#[test]
fn a_pid_file_that_names_no_other_process_signals_nobody() {
    let sandbox = configured(
        OWN.to_owned() + &pair_set("own") + "on_change = { signal = 'HUP', pid_file = '~/pid' }",
    );
    supply(&sandbox);
    sandbox.cmd("freshcred sync").run().code(1).stderr_has("pid does not exist");
    for content in ["", "0", "-1", "nginx"] {
        sandbox.write("pid", content);
        sandbox.cmd("freshcred sync").run().code(1).stderr_has("does not name another process");
    }
}

#[test]
fn syncs_at_once_issue_once_and_notify_once_even_for_a_hook_that_syncs() {
    let Some(vault) = lab::vault() else { return };
    let (role, pki) = (vault.approle(json!({})), vault.pki_role());
    let sandbox = configured(approle(&role) + &certificate(&pki.name) + &pair_set("cert") + HOOK);
    let hook = sandbox.script("hook", "freshcred sync");
    for outcome in at_once(8, || sandbox.cmd("freshcred sync")) {
        outcome.success().silent();
    }
    assert_eq!((pki.issued(), hook.runs()), (1, 1));
}

#[test]
fn refresh_gives_sets_that_share_a_credential_the_same_new_one() {
    let Some(vault) = lab::vault() else { return };
    let (role, pki) = (vault.approle(json!({})), vault.pki_role());
    let twin = pair_set("cert").replace("web", "twin").replace("~/tls", "~/twin");
    let sandbox = configured(approle(&role) + &certificate(&pki.name) + &pair_set("cert") + &twin);
    sandbox.cmd("freshcred sync").run().success();
    let old = shown(&sandbox);
    sandbox.cmd("freshcred sync --refresh").run().success();
    assert_ne!(shown(&sandbox), old);
    assert_eq!((read(sandbox.path("twin/cert.pem")), pki.issued()), (shown(&sandbox), 2));
}

#[test]
fn one_failing_set_does_not_stop_the_others() {
    let broken = "[files.broken]\ndir = '~/broken'\ncontent.x = { env = 'MISSING' }\n";
    let sandbox = configured(OWN.to_owned() + broken + &pair_set("own"));
    let own = supply(&sandbox);
    sandbox
        .cmd("freshcred sync")
        .run()
        .code(CONFIG)
        .stderr_has("file set `broken`: the variable MISSING");
    assert_eq!(shown(&sandbox), own.certificate);
}

#[test]
fn a_mistake_in_a_set_is_refused_with_its_line_before_anything_is_written() {
    let names = ["../x", "/etc/x", "a/b", "a\\b", "..", ".", "", "..data"];
    let names = names.map(|name| (format!("content.'{name}' = 'x'"), "is not a name for a file"));
    let others = [
        ("content.cert.pem = { env = 'X' }", "write content.\"cert.pem\""),
        ("content.x = { file = '~/tls/x' }", "both an input"),
        ("mode = 640", "octal in quotes"),
        ("on_change = 'reload'", "must be \"none\""),
        ("on_change = { signal = 'HOP' }", "one of HUP"),
        ("on_change = { command = 'nginx -s reload' }", "a list of words"),
        ("verify = ['localhost']", "HOST:PORT"),
        ("on_stale = { command = ['x'] }", "has no effect"),
        ("on_chnage = 'none'", "on_change"),
    ];
    for (line, cause) in
        names.into_iter().chain(others.map(|(line, cause)| (line.to_owned(), cause)))
    {
        let sandbox = configured(format!("[files.web]\ndir = '~/tls'\n{line}\ncontent.fine = 'x'"));
        sandbox
            .cmd("freshcred sync")
            .run()
            .code(CONFIG)
            .stderr_has("config.toml:3")
            .stderr_has(cause);
        assert!(!sandbox.path("tls").exists());
    }
    let sandbox = configured(
        "[files.a]\ndir = '~/x'\ncontent.a = 'a'\n[files.b]\ndir = '~/x/'\ncontent.b = 'b'",
    );
    sandbox.cmd("freshcred sync a").run().code(CONFIG).stderr_has("the same folder");
    sandbox.config("[files.a]\ndir = '~/x'\ncontent.a = 'a'\non_change = 'restart'");
    sandbox.cmd("freshcred sync").run().code(CONFIG).stderr_has("exec --files=a");
}

#[test]
fn an_input_is_never_overwritten_by_way_of_a_link() {
    for (dir, input) in [("alias", "real/x"), ("real", "alias/x"), ("real", "link")] {
        let sandbox = configured(format!(
            "[files.web]\ndir = '~/{dir}'\ncontent.x = {{ file = '~/{input}' }}"
        ));
        sandbox.sh("mkdir real; echo mine >real/x; ln -s real alias; ln -s alias/x link").run();
        sandbox.cmd("freshcred sync").run().code(CONFIG).stderr_has("both an input");
    }
}
