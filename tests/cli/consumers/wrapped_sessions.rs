//! A wrapped plugin's logout, or its login as somebody else, shows at the next call.

use std::fs;

use freshcred_testkit::{Cmd, Sandbox, Script, eventually, programs, unix_now};
use serde_json::json;

use super::kubectl::V1;
use crate::support::*;

/// A plugin whose token is what `token` expands to in a shell, and which fails if that fails.
fn plugin(sandbox: &Sandbox, name: &str, token: &str) -> Script {
    let status = json!({ "token": "$token", "expirationTimestamp": rfc3339(unix_now() + 43_200) });
    let reply = json!({ "apiVersion": V1, "kind": "ExecCredential", "status": status });
    sandbox.script(name, &format!("token={token} || exit 1\ncat <<END\n{reply}\nEND"))
}

#[track_caller]
fn token(command: Cmd) -> String {
    text(&command.run().json()["status"]["token"]).to_owned()
}

const DOCTL: &str = if cfg!(target_os = "macos") {
    "Library/Application Support/doctl/config.yaml"
} else {
    ".config/doctl/config.yaml"
};

/// A plugin's call, a variable to set, and a file that its logout removes.
const SESSIONS: &[(&str, &str, &str)] = &[
    ("aws eks get-token", "", ".aws/sso/cache/0a.json"),
    ("aws-iam-authenticator token", "AWS_WEB_IDENTITY_TOKEN_FILE=jwt", "jwt"),
    ("aws eks get-token", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=pod", "pod"),
    ("aws-iam-authenticator token --config=own.yaml", "", "own.yaml"),
    ("aws-vault exec prod", "", ".awsvault/keys/prod"),
    ("gke-gcloud-auth-plugin", "", ".config/gcloud/legacy_credentials/me/adc.json"),
    ("gcloud config config-helper", "", ".config/gcloud/configurations/config_default"),
    ("gcloud --configuration work", "", ".config/gcloud/configurations/config_work"),
    ("gke-gcloud-auth-plugin", "CLOUDSDK_AUTH_ACCESS_TOKEN_FILE=token", "token"),
    ("az account get-access-token", "", ".azure/azureProfile.json"),
    ("kubelogin get-token --server-id x", "", ".kube/cache/kubelogin/auth.json"),
    ("kubelogin get-token --oidc-issuer-url=x", "", ".kube/cache/oidc-login/0a"),
    ("kubelogin --oidc-issuer-url x --token-cache-dir=~/own", "", "own/0a"),
    ("kubectl oidc-login get-token", "KUBECACHEDIR=cache", "cache/oidc-login/0a"),
    ("kubectl-oidc_login get-token", "", ".kube/cache/oidc-login/0a"),
    ("tsh kube credentials", "", ".tsh/current-profile"),
    ("tsh kube credentials", "TELEPORT_HOME=teleport", "teleport/keys/proxy/me.crt"),
    ("tsh kube credentials", "", ".tsh/proxy.yaml"),
    ("doctl kubernetes", "", DOCTL),
    ("doctl kubernetes --config do.yaml", "", "do.yaml"),
    ("oci ce cluster", "", ".oci/config"),
    ("oci ce cluster", "", ".oci/sessions/DEFAULT/token"),
    ("rancher token", "", ".rancher/cli2.json"),
    ("pinniped login oidc", "", ".config/pinniped/sessions.yaml"),
];

#[test]
fn each_known_plugins_logout_and_login_show_at_once() {
    for (call, variable, file) in SESSIONS {
        let sandbox = sandbox();
        let plugin = plugin(&sandbox, call.split(' ').next().unwrap(), &format!("$(cat '{file}')"));
        let wrapped = || sandbox.sh(&format!("set -f; {variable} exec freshcred-kube -- {call}"));
        let session = sandbox.write(file, "alice");
        assert_eq!([token(wrapped()), token(wrapped())], ["alice"; 2]);
        assert_eq!(plugin.runs(), 1, "{call}");
        fs::remove_file(session).unwrap();
        wrapped().run().code(1);
        sandbox.write(file, "carol");
        assert_eq!(token(wrapped()), "carol", "{call}");
    }
}

#[test]
fn a_login_that_the_plugin_does_itself_is_cached_only_from_its_next_run() {
    let sandbox = sandbox();
    let session = sandbox.write(".rancher/cli2.json", "");
    let log_in = "$(test -s .rancher/cli2.json || echo user-$RUN >.rancher/cli2.json; cat .rancher/cli2.json)";
    let plugin = plugin(&sandbox, "rancher", log_in);
    let wrapped = || sandbox.cmd("freshcred-kube -- rancher token");
    assert_eq!([(); 3].map(|()| token(wrapped())), ["user-1"; 3]);
    assert_eq!(plugin.runs(), 2);
    fs::write(session, "").unwrap();
    assert_eq!(token(wrapped()), "user-3");
}

#[test]
fn a_plugins_own_cache_counts_only_when_it_is_removed() {
    let sandbox = sandbox();
    let cache = sandbox.write(".kube/gke_gcloud_auth_plugin_cache", "one context");
    plugin(&sandbox, "gke-gcloud-auth-plugin", "run-$RUN");
    let wrapped = || token(sandbox.cmd("freshcred-kube -- gke-gcloud-auth-plugin"));
    assert_eq!(wrapped(), "run-1");
    fs::write(&cache, "another context").unwrap();
    assert_eq!(wrapped(), "run-1");
    fs::remove_file(cache).unwrap();
    assert_eq!(wrapped(), "run-2");
}

#[test]
fn an_answer_is_not_reused_if_its_session_cannot_be_read() {
    let sandbox = sandbox();
    plugin(&sandbox, "tsh", "$(cat $2)");
    for who in ["alice", "carol"] {
        let line = format!("echo {who} | freshcred-kube -- tsh -i /dev/fd/3 3<&0");
        assert_eq!(token(sandbox.sh(&line)), who);
    }
}

#[test]
fn max_age_ends_the_keeping_and_not_the_credential() {
    let sandbox =
        configured("[credential.c]\nsource = 'command'\ncommand = ['plugin']\nmax_age = '2s'");
    plugin(&sandbox, "plugin", "run-$RUN");
    assert_eq!(sandbox.get("c --min-ttl 1h"), "run-1");
    eventually("it is run again", || sandbox.get("c") == "run-2");

    let told = |line| timestamp(&sandbox.cmd(line).run().json()["status"]["expirationTimestamp"]);
    assert_about(told("freshcred-kube --max-age 5m -- plugin"), unix_now() + 300);
    plugin(&sandbox, "aws-vault", "t");
    assert_about(told("freshcred-kube -- aws-vault exec prod"), unix_now() + 900);
}

#[test]
fn setup_wraps_a_plugin_whose_logout_it_cannot_see_only_by_name_and_limits_its_age() {
    let sandbox = sandbox();
    let user = |name: &str| json!({ "name": name, "user": { "exec": { "apiVersion": V1, "command": name, "args": ["x"] } } });
    let original = json!({ "users": (["vendor", "tsh", "aws-vault"].map(user)) }).to_string();
    let path = sandbox.write(".kube/config", &original);
    let args = || {
        let config: serde_json::Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        json!([0, 1, 2].map(|index| config["users"][index]["user"]["exec"]["args"].clone()))
    };
    let setup = sandbox.cmd("freshcred setup kube --wrap").run();
    setup.success().stdout_has("does not know where `vendor` keeps its login");
    setup.stdout_has("`aws-vault` keeps its login in no file");
    assert_eq!(args(), json!([["x"], ["--", "tsh", "x"], ["x"]]));

    for user in ["vendor", "aws-vault"] {
        let command = format!("freshcred setup kube --wrap --user={user}");
        setup.stdout_has(&command);
        sandbox.cmd(&command).run().success().stdout_has("gets --max-age 15m");
    }
    assert_eq!(args()[0], json!(["--max-age", "15m", "--", "vendor", "x"]));

    let written = fs::read_to_string(&path).unwrap();
    let tuned = written.replace("15m", "8h");
    fs::write(&path, &tuned).unwrap();
    sandbox.cmd("freshcred setup kube --wrap").run().success();
    assert_eq!(fs::read_to_string(&path).unwrap(), tuned);
}

#[test]
fn verbose_names_what_caused_a_miss_and_never_its_value() {
    let sandbox = sandbox();
    plugin(&sandbox, "aws", "run-$RUN");
    let wrapped = |profile| {
        let outcome = sandbox.cmd("freshcred-kube -v -- aws").env("AWS_PROFILE", profile).run();
        outcome.success().stderr_lacks("marker");
        outcome
    };
    wrapped("marker-1");
    wrapped("marker-2").stderr_has("cached only for another value of AWS_PROFILE\n");
    sandbox.write(".aws/sso/cache/0a.json", "marker");
    wrapped("marker-2").stderr_has(".aws/sso/cache/* has changed");
    sandbox.write(".aws/config", "marker");
    wrapped("marker-2").stderr_has(".aws/config\n").stderr_lacks("AWS_PROFILE");
}

#[test]
fn variables_of_other_tools_cause_no_miss_and_similar_names_do() {
    let sandbox = sandbox();
    let plugin = plugin(&sandbox, "plugin", "t");
    let call = |name, value| token(sandbox.cmd("freshcred-kube -- plugin").env(name, value));
    for name in ["SSH_AGENT_PID", "JENKINS_SERVER_COOKIE", "MAKELEVEL", "TMUX_PANE", "NVIM"] {
        call(name, "1");
    }
    assert_eq!(plugin.runs(), 1);
    call("PROMPTLAYER_API_KEY", "alice");
    call("PROMPTLAYER_API_KEY", "carol");
    assert_eq!(plugin.runs(), 3);
}

#[test]
fn a_compiled_known_plugin_counts_its_own_variables_and_a_script_counts_all() {
    if !programs::available(&["printenv"]) {
        return;
    }
    let sandbox = sandbox();
    let call = |name: &str, value| {
        let line = "freshcred-kube --cache-for 1h -- ./tsh SEEN";
        token(sandbox.cmd(line).env("SEEN", value).env(name, value))
    };
    sandbox.sh("cp \"$1\" tsh").arg(sandbox.program("printenv")).run().success();
    assert_eq!(
        [call("OTHER", "1"), call("OTHER", "2"), call("TELEPORT_USER", "3")],
        ["1", "1", "3"]
    );
    sandbox.sh("rm tsh; printf '#!/bin/sh\\necho $SEEN' >tsh; chmod +x tsh").run().success();
    assert_eq!([call("OTHER", "4"), call("OTHER", "5")], ["4", "5"]);
}

#[test]
fn a_script_may_choose_by_the_ssh_agent_or_any_name_that_people_pick() {
    for name in [
        "SSH_AUTH_SOCK",
        "STAGE_NAME",
        "npm_lifecycle_event",
        "npm_package_name",
        "MAKEFLAGS",
        "PYTEST_XDIST_WORKER",
        "GITHUB_ACTION",
        "ITERM_PROFILE",
    ] {
        let sandbox = sandbox();
        let plugin = plugin(&sandbox, "plugin", &format!("${name}"));
        let call = |value| token(sandbox.cmd("freshcred-kube -- plugin").env(name, value));
        assert_eq!(["prod", "dev", "prod"].map(call), ["prod", "dev", "prod"], "{name}");
        assert_eq!(plugin.runs(), 2);
    }
}

#[test]
fn a_script_may_choose_by_the_folder_the_path_or_freshcreds_config() {
    for (setting, choice) in [
        ("cd $1 &&", "$(cat who)"),
        ("PATH=$PWD/$1:$PATH", "$(cat ${PATH%%:*}/who)"),
        ("FRESHCRED_CONFIG=$PWD/$1/config.toml", "$(cat ${FRESHCRED_CONFIG%/*}/who)"),
    ] {
        let sandbox = sandbox();
        let plugin = plugin(&sandbox, "plugin", choice);
        for who in ["prod", "dev", "prod"] {
            sandbox.write(format!("{who}/who"), who);
            sandbox.write(format!("{who}/config.toml"), "");
            let call = sandbox.sh(&format!("{setting} freshcred-kube -- plugin")).arg(who);
            assert_eq!(token(call), who, "{setting}");
        }
        assert_eq!(plugin.runs(), 2);
    }
}

#[test]
fn the_folders_that_git_and_the_system_add_to_the_path_cause_no_miss() {
    let sandbox = sandbox();
    let plugin = plugin(&sandbox, "plugin", "t");
    for setting in
        ["", "GIT_PREFIX=src/ GIT_EXEC_PATH=/git PATH=/git:$PATH", "PATH=$PATH:/snap/bin"]
    {
        token(sandbox.sh(&format!("{setting} freshcred-kube -- plugin")));
    }
    assert_eq!(plugin.runs(), 1);
}

#[test]
fn a_compiled_plugin_counts_each_variable_that_its_source_reads_and_a_shim_counts_all() {
    if !programs::available(&["printenv"]) {
        return;
    }
    for (install, name) in [
        ("cp", "DEFAULT_ROLE"),
        ("cp", "KUBERNETES_AWS_AUTHENTICATOR_CLUSTER_ID"),
        ("ln -s", "MISE_ENV"),
    ] {
        let sandbox = sandbox();
        let install = sandbox.sh(&format!("{install} \"$1\" aws-iam-authenticator"));
        install.arg(sandbox.program("printenv")).run().success();
        let line = format!("freshcred-kube --cache-for 1h -- ./aws-iam-authenticator {name}");
        let call = |value| token(sandbox.cmd(&line).env(name, value));
        assert_eq!(["admin", "reader"].map(call), ["admin", "reader"], "{name}");
    }
}

#[test]
fn the_aws_cli_is_not_cached_for_a_profile_whose_keys_another_program_prints() {
    let sandbox = sandbox();
    sandbox.write(".aws/config", "[profile dev]\ncredential_process = keys\n");
    plugin(&sandbox, "aws", "run-$RUN");
    let call = |profile| token(sandbox.cmd("freshcred-kube -- aws").env("AWS_PROFILE", profile));
    assert_eq!(["dev", "dev", "other", "other"].map(call), ["run-1", "run-2", "run-3", "run-3"]);
}
