//! Real git clones with an App's tokens.

use std::fs;

use freshcred_testkit::github_app::GitHubApp;
use freshcred_testkit::{Outcome, Sandbox, eventually, programs};

use super::{config, revoked, start};
use crate::support::*;

/// Gives each owner a repository `web`, whose file `OWNER` names it.
const CREATE_REPOSITORIES: &str = r#"
    set -e
    for owner in acme globex; do
        "$1" init --quiet "work/$owner"
        echo "$owner" >"work/$owner/OWNER"
        "$1" -C "work/$owner" add OWNER
        "$1" -C "work/$owner" -c user.name=A -c user.email=a@acme.test commit --quiet -m Start
        "$1" clone --quiet --bare "work/$owner" "hosted/$owner/web.git"
        "$1" -C "hosted/$owner/web.git" update-server-info
    done"#;

/// A machine on which `setup git` has run. The password is the credential `name`.
fn wired(settings: &str, name: &str) -> Option<(GitHubApp, Sandbox)> {
    if !programs::available(&["git"]) {
        return None;
    }
    let (github, mut sandbox) = start("");
    let helper = format!(
        "[credential.either]
         source = 'first-of'
         credentials = ['app']
         [helpers]
         git.'127.0.0.1:{}' = {{ password = {{ credential = '{name}' }} }}",
        github.server.port(),
    );
    sandbox.config(config(&github, settings) + &helper);
    sandbox.set_env("GIT_TERMINAL_PROMPT", "0");
    sandbox.sh(CREATE_REPOSITORIES).arg(sandbox.program("git")).run().success();
    github.state().repositories = sandbox.path("hosted");
    sandbox.cmd("freshcred setup git").run().success();
    Some((github, sandbox))
}

fn list(github: &GitHubApp, sandbox: &Sandbox, owner: &str) -> Outcome {
    sandbox.cmd(&format!("git ls-remote {}/{owner}/web.git", github.server.url())).run()
}

#[test]
fn the_remotes_owner_picks_the_installation_and_has_its_own_token() {
    let Some((github, sandbox)) = wired("", "either") else { return };
    // The first request with a new token fails, and git would not send another.
    github.state().lagging_replies = 1;
    for (folder, owner) in [("a", "acme"), ("b", "globex"), ("c", "ACME"), ("d", "globex")] {
        let clone = format!("git clone --quiet {}/{owner}/web.git {folder}", github.server.url());
        sandbox.cmd(&clone).run().success().silent();
        let content = fs::read_to_string(sandbox.path(folder).join("OWNER")).unwrap();
        assert_eq!(content.trim(), owner.to_lowercase());
    }
    assert_eq!(revoked(&github), [false, false]);
    let status = sandbox.cmd("freshcred status app").run();
    status.success().stdout_has("deployer on acme").stdout_has("deployer on globex");

    // One owner's trouble is no other's.
    list(&github, &sandbox, "initech").code(128).stderr_has("not installed for `initech`");
    github.state().tokens[0].is_revoked = true;
    list(&github, &sandbox, "acme").code(128).stderr_has("Authentication failed");
    for owner in ["acme", "globex"] {
        list(&github, &sandbox, owner).success();
    }
    assert_eq!(revoked(&github), [true, false, false]);
}

#[test]
fn a_worker_replaces_the_token_of_the_owner_that_git_named() {
    let Some((github, sandbox)) = wired("check_every = '0s'", "app") else { return };
    list(&github, &sandbox, "globex").success();
    age(&sandbox);
    github.state().tokens[0].is_revoked = true;
    // The helper alone, since git would report the rejection by itself.
    let request =
        format!("protocol=http\nhost=127.0.0.1:{}\npath=globex/web", github.server.port());
    sandbox.cmd("git-credential-freshcred get").stdin(request).run().success();
    eventually("there is another token", || revoked(&github) == [true, false]);
    assert_eq!(github.state().tokens[1].owner, "globex");
}

#[test]
fn exec_revokes_the_tokens_that_git_has_used() {
    let Some((github, sandbox)) = wired("", "app") else { return };
    list(&github, &sandbox, "acme").success();
    let script = r#"for owner in acme globex; do "$0" clone "$1/$owner/web.git" $owner; done"#;
    let run = sandbox.cmd("freshcred exec --revoke -- sh -ec").arg(script);
    run.arg(sandbox.program("git")).arg(github.server.url()).run().success();
    assert!(sandbox.path("globex/OWNER").exists());
    assert_eq!(revoked(&github), [false, true, true]);
}

#[test]
fn with_an_owner_in_the_config_no_remote_gets_another_owners_token() {
    let Some((github, sandbox)) = wired("owner = 'acme'", "app") else { return };
    sandbox.cmd("git config --get-regexp usehttppath").run().code(1);
    sandbox.cmd("git config --global credential.useHttpPath true").run().success();
    list(&github, &sandbox, "acme").success();
    list(&github, &sandbox, "globex").code(128).stderr_has("not found");
    assert_eq!(revoked(&github), [false]);
}

#[test]
fn doctor_finds_a_git_that_sends_no_path_and_setup_mends_it() {
    let Some((github, sandbox)) = wired("", "app") else { return };
    let run = |line: &str| sandbox.cmd(line).run();
    run("freshcred doctor").stdout_has("git asks freshcred").stdout_lacks("useHttpPath");
    run("freshcred setup git --undo").success();
    run("git config --get-regexp credential").code(1);

    run("freshcred setup git").success();
    let key = format!("credential.{}.useHttpPath", github.server.url());
    run(&format!("git config --global {key} false")).success();
    run("freshcred doctor").code(1).stdout_has("useHttpPath");
    list(&github, &sandbox, "acme").code(128).stderr_has("freshcred setup git");
    run("freshcred setup git").success();
    list(&github, &sandbox, "acme").success();
}
