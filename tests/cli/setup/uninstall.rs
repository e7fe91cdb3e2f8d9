//! `uninstall` leaves the home as it was, and nothing alive.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use freshcred_testkit::{Sandbox, Terminal, eventually, lab, programs};
use serde_json::json;

use crate::support::*;

/// Every file, link and folder of the home and the runtime folders, but for the config.
fn all_there(sandbox: &Sandbox) -> BTreeMap<PathBuf, Vec<u8>> {
    let found = sandbox.sh("find . ../run ../tmp ! -path './.config*'").run();
    found
        .stdout
        .lines()
        .map(|path| (path.into(), fs::read(sandbox.path(path)).unwrap_or_default()))
        .collect()
}

#[test]
fn after_init_and_a_days_use_the_home_is_as_before_and_nothing_is_alive() {
    let Some(vault) = lab::vault().filter(|_| programs::available(&["git"])) else { return };
    let (mut sandbox, leases) = (sandbox(), vault.leases());
    let team = format!(
        "{}{}kube.server = 'https://127.0.0.1:1'\n{}
         [credential.keys]\nsource = 'aws'\naccess_key_id = 'id'\nsecret_access_key = 'secret'
         [files.web]\ndir = '~/web'\ncontent.key = {{ credential = 'cert', field = 'private_key' }}
         [helpers]\nvault = ['vault']\nterraform.'a.test' = 'vault'
         git.'a.test' = {{ username = 'x', password = {{ credential = 'secret' }} }}
         docker.'a.test' = {{ username = 'x', password = {{ credential = 'secret' }} }}",
        approle(&vault.approle(json!({}))),
        secret(&leases.path),
        certificate(&vault.pki_role().name),
    );
    sandbox.use_vault(vault);
    sandbox.write("team.toml", team);
    sandbox.write(".gitconfig", "[user]\n\tname = Me\n");
    sandbox.write(".aws/config", "[profile mine]\nregion = eu-west-1\n");
    sandbox.write("web/mine", "not freshcred's");
    let before = all_there(&sandbox);

    let day = "freshcred init --yes --include team.toml && freshcred sync && freshcred exec secret -- freshcred prompt &&
        freshcred get secret --scope job && freshcred-vault get && echo url=https://a.test | git credential fill";
    sandbox.sh(day).run().success();
    let tokens = ["vault", "vault --scope job"].map(|name| sandbox.get(name));
    let used = all_there(&sandbox);
    sandbox
        .cmd("freshcred uninstall --dry-run")
        .run()
        .success()
        .stdout_has("the file set in")
        .stdout_has("job");
    sandbox.cmd("freshcred uninstall").without_terminal().run().code(USAGE);
    let mut terminal = Terminal::run(sandbox.cmd("freshcred uninstall"));
    terminal.expect("[y/N]");
    terminal.type_keys("\n");
    assert!(!terminal.wait().success());
    assert!(all_there(&sandbox) == used && leases.users().len() == 2);

    sandbox
        .cmd("freshcred uninstall --yes")
        .run()
        .success()
        .stdout_has("The config stays")
        .stdout_has("freshcred-kube");
    assert!(leases.users().is_empty() && !tokens.iter().any(|token| vault.accepts(token)));
    let after = all_there(&sandbox);
    assert_eq!(Vec::from_iter(after.keys()), Vec::from_iter(before.keys()));
    assert!(after == before && sandbox.path(".config/freshcred/config.toml").exists());
}

#[test]
fn it_waits_for_runs_keeps_what_a_failed_revocation_needs_and_removes_no_other_file() {
    let Some(vault) = lab::private_vault() else { return };
    let files = "[cache]\ndir = '~/shared'\n[files.f]\ndir = '~/f'\ncontent.a = 'a'";
    let sandbox = configured(approle(&vault.approle(json!({}))) + files);
    sandbox.write("shared/mine", "mine");
    let token = sandbox.get("vault");
    sandbox.sh("freshcred sync && echo edited >f/a").run().success();
    let uninstall = || sandbox.cmd("freshcred uninstall --yes").run();
    let run = sandbox
        .cmd("freshcred exec vault -- sh -c")
        .arg("echo $$ >started; until [ -e end ]; do sleep 0.05; done")
        .spawn();
    let id = || fs::read_to_string(sandbox.path("started")).unwrap_or_default();
    eventually("it has started", || id().ends_with('\n'));
    let named = format!("process {}, ", id().trim());
    eventually("it is named", || uninstall().code(1).stderr.contains(&named));
    sandbox.write("end", "");
    run.wait().success();

    vault.seal();
    uninstall().code(1).stderr_has("`vault` is not revoked").stderr_has("run this again");
    vault.unseal();
    assert!(vault.accepts(&token));
    uninstall().success();
    assert!(!vault.accepts(&token));
    sandbox
        .sh("ls -A shared; cat f/..replaced/*; ls -A f")
        .run()
        .stdout_is("mine\nedited\n..replaced\n");
}

#[test]
fn it_finds_a_moved_file_set_and_goes_on_without_the_teams_file() {
    let sandbox = configured("include = ['~/team.toml']");
    for dir in ["old", "new"] {
        sandbox.write("team.toml", format!("[files.f]\ndir = '~/{dir}'\ncontent.a = 'a'"));
        sandbox.cmd("freshcred sync").run().success();
    }
    sandbox.write("other.toml", "[files.f]\ndir = '~/others'\ncontent.a = 'a'");
    sandbox
        .sh("freshcred sync --config other.toml && freshcred setup vault && rm team.toml")
        .run()
        .success();
    let outcome = sandbox.cmd("freshcred uninstall --yes").run();
    outcome.code(CONFIG).stderr_has("others stay").stderr_has("again with --cache-dir");
    assert!(["old", "new", ".vault"].iter().all(|name| !sandbox.path(name).exists()));
    sandbox.sh("freshcred uninstall --yes --cache-dir ~/.cache/freshcred").run().success();
    assert!(sandbox.path("others/a").exists() && !sandbox.path(".local/state/freshcred").exists());
}

#[test]
fn it_removes_nothing_of_another_programs_that_has_a_name_of_the_cache() {
    let sandbox = configured("cache.dir = '~/shared'");
    let theirs =
        ["v1/mine", "v1/docs/mine", "v1/Cargo.lock", "v1/a.tmp", "v1/@types/a", "CACHEDIR.TAG"]
            .map(|name| sandbox.write(format!("shared/{name}"), "mine"));
    sandbox.cmd("freshcred uninstall --yes").run().success();
    assert!(theirs.iter().all(|path| path.exists()));
    let file = sandbox.write("other/v1", "mine");
    sandbox.cmd("freshcred uninstall --yes --cache-dir other").run().success();
    assert!(file.exists());
}

#[test]
fn it_revokes_what_any_cache_has_under_the_key_before_that_is_removed() {
    let Some(vault) = lab::vault() else { return };
    let role = vault.approle(json!({ "token_ttl": "72h", "token_max_ttl": "72h" }));
    let sandbox = configured(format!("cache.dir = '~/own'\n{}", approle(&role)));
    let token = sandbox.get("vault");
    let typo = sandbox.cmd("freshcred uninstall --yes --config typo.toml").run();
    typo.code(CONFIG).stderr_has("typo.toml").stderr_has("--cache-dir");
    assert_eq!(sandbox.get("vault"), token);
    sandbox.write("sub/other.toml", "");
    let script = "mkdir gone; cd gone; freshcred get vault --cache-dir ../second; rmdir ../gone";
    let second = sandbox.sh(script).run().line();
    sandbox.sh("ln -s own link; freshcred get vault --refresh --cache-dir link").run().success();
    sandbox
        .cmd("freshcred uninstall --yes --config sub/other.toml --cache-dir link")
        .run()
        .success();
    assert!(!vault.accepts(&token) && !vault.accepts(&second) && !sandbox.path("own/v1").exists());
}
