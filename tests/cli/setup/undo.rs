//! `freshcred setup --undo` after somebody else's edits: it loses nothing.

use std::fs;

use freshcred_testkit::{Sandbox, programs};
use serde_json::json;

use crate::setup::kube::{PLUGINS, view};
use crate::setup::wiring::{ALL, read, setup};
use crate::support::*;

const CONFIG_FILE: &str = ".kube/config";
const ADD: &str = "kube app --server https://a.invalid";
const MINE: &str = "\
current-context: mine
clusters: [{name: lab, cluster: {server: 'https://lab.invalid'}}]
contexts: [{name: mine, context: {cluster: lab, user: b}}]
users: [{name: b, user: {token: hunter2}}]
";

fn after(content: &str, args: &str) -> Option<Sandbox> {
    programs::available(&["kubectl"]).then(|| {
        let sandbox = configured(ALL);
        sandbox.write(CONFIG_FILE, content);
        setup(&sandbox, args).success();
        sandbox
    })
}

fn kubectl(sandbox: &Sandbox, args: &str) {
    sandbox.cmd(&format!("kubectl config {args}")).run().success();
}

#[test]
fn a_replaced_token_stays_on_record_until_it_is_back() {
    let tune = "set-credentials b --exec-arg=--min-ttl=5m --exec-arg=app";
    for (edit, repair, flags) in [
        (tune, "set-credentials b --exec-arg=app", ""),
        (tune, "view", "--force"),
        ("delete-user b", "view", "--force"),
    ] {
        let Some(sandbox) = after(MINE, "kube app --user b --force") else { return };
        kubectl(&sandbox, edit);
        for args in ["kube --undo --dry-run", "kube --undo", "kube --undo"] {
            setup(&sandbox, args)
                .code(1)
                .stdout_has("! users[b]")
                .stdout_has("setup still remembers");
        }
        kubectl(&sandbox, repair);
        setup(&sandbox, &format!("kube --undo {flags}")).success();
        assert_eq!(view(&sandbox)["users"][0]["user"], json!({ "token": "hunter2" }));
        assert!(!read(&sandbox, ".local/state/freshcred/setup.json").contains("hunter2"));
    }
}

#[test]
fn a_file_that_was_moved_aside_is_undone_once_it_is_back() {
    for args in ["kube app --user b --force", ADD] {
        let Some(sandbox) = after(MINE, args) else { return };
        fs::rename(sandbox.path(CONFIG_FILE), sandbox.path("aside")).unwrap();
        setup(&sandbox, "kube --undo").code(1).stdout_has("is not there");
        assert!(!sandbox.path(CONFIG_FILE).exists());
        fs::rename(sandbox.path("aside"), sandbox.path(CONFIG_FILE)).unwrap();
        setup(&sandbox, "kube --undo").success();
        assert_eq!(read(&sandbox, CONFIG_FILE), MINE);
    }
}

#[test]
fn a_plugin_is_unwrapped_whatever_flags_were_added() {
    let Some(sandbox) = after(PLUGINS, "kube --wrap") else { return };
    let args = ["--vary-env=AWS_*", "--", "aws", "eks", "--", "new"];
    let args = args.map(|arg| format!("--exec-arg={arg}")).join(" ");
    kubectl(&sandbox, &format!("set-credentials eks {args}"));
    setup(&sandbox, "kube --wrap --undo").success();
    let users = &view(&sandbox)["users"];
    let call = |at: usize| ["command", "args"].map(|key| users[at]["user"]["exec"][key].clone());
    assert_eq!(call(0), [json!("aws"), json!(["eks", "--", "new"])]);
    assert_eq!(call(1), [json!("./tsh"), json!(null)]);
}

#[test]
fn an_entry_that_has_been_added_to_or_is_in_use_stays() {
    for (edit, lists) in [
        ("set-credentials app --token=hunter2", &["users"][..]),
        ("set-cluster app --proxy-url=http://proxy.invalid", &["clusters"]),
        ("set-context app --namespace=web", &["users", "clusters", "contexts"]),
        ("set-context own --cluster=app --user=b", &["clusters"]),
        ("set-context own --cluster=lab --user=app", &["users"]),
    ] {
        let Some(sandbox) = after(MINE, ADD) else { return };
        kubectl(&sandbox, edit);
        let outcome = setup(&sandbox, "kube --undo");
        let left = view(&sandbox);
        for list in ["users", "clusters", "contexts"] {
            let is_reported = outcome.code(1).stdout.contains(&format!("! {list}[app]"));
            let stays = left[list].as_array().unwrap().iter().any(|own| own["name"] == "app");
            assert_eq!([stays, is_reported], [lists.contains(&list); 2], "{edit}: {outcome}");
        }
        setup(&sandbox, "kube --undo --force").success();
        assert!(!read(&sandbox, CONFIG_FILE).contains("name: app"));
    }
}

#[test]
fn a_context_in_another_file_keeps_its_user_unless_it_had_none_before() {
    let context = "contexts: [{name: own, context: {user: app}}]";
    let Some(mut sandbox) = after(MINE, ADD) else { return };
    sandbox.set_env("KUBECONFIG", ".kube/config:more");
    sandbox.write("more", context);
    setup(&sandbox, "kube --undo").code(1).stdout_has("! users[app] is still in use");
    sandbox.write("more", "");
    setup(&sandbox, "kube --undo").success();

    let Some(sandbox) = after(context, "kube app") else { return };
    setup(&sandbox, "kube --undo").success();
    assert_eq!(read(&sandbox, CONFIG_FILE), context);
}

#[test]
fn the_current_context_is_never_one_that_has_gone() {
    let unset = MINE.replace("current-context: mine\n", "");
    for (content, switch) in [(MINE, "app"), (&unset, "mine")] {
        let Some(sandbox) = after(content, ADD) else { return };
        kubectl(&sandbox, &format!("use-context {switch}"));
        setup(&sandbox, "kube --undo").success();
        assert_eq!(view(&sandbox)["current-context"], "mine");
    }
}

#[test]
fn a_flag_narrows_what_is_undone_or_is_refused() {
    let sandbox = configured(ALL);
    let changes = ["kube app", "kube app --kubeconfig own", "aws app", "aws app --profile default"];
    changes.iter().for_each(|args| _ = setup(&sandbox, args).success());
    for flag in ["--user", "--cluster", "--context"] {
        setup(&sandbox, &format!("kube --undo {flag} app")).code(USAGE).stderr_has(flag);
    }
    setup(&sandbox, "kube --undo --kubeconfig own").success();
    assert!(!sandbox.path("own").exists() && sandbox.path(CONFIG_FILE).exists());
    setup(&sandbox, "aws --undo --profile other").success().stdout_has("Nothing to undo");
    setup(&sandbox, "aws --undo --profile app").success();
    assert!(read(&sandbox, ".aws/config").starts_with("[default]"));
    setup(&sandbox, "aws --undo --profile default").success();
    assert!(!sandbox.path(".aws").exists());
}

#[test]
fn terraform_is_undone_whole_or_not_at_all() {
    let sandbox = configured(ALL);
    let (other, own) = ("credentials_helper \"other\" {}\n", ".terraform.d/freshcred.tfrc");
    sandbox.write(".terraformrc", other);
    setup(&sandbox, "terraform --force").success();
    sandbox.write(own, read(&sandbox, own).replace("[]", "[\"--min-ttl=5m\"]"));
    setup(&sandbox, "terraform --undo").code(1);
    sandbox.cmd("freshcred doctor").run().stdout_has("names the helper").stdout_lacks("second");
    setup(&sandbox, "terraform --undo --force").success();
    assert_eq!(read(&sandbox, ".terraformrc"), other);
    assert!(!sandbox.path(".terraform.d").exists());
}
