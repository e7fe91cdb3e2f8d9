//! kubectl with a bare plugin, and with the same plugin after `setup kube --wrap`.

use freshcred_testkit::lab::{self, Cluster};
use freshcred_testkit::{Sandbox, Terminal, unix_now};
use serde_json::{Value, json};

use super::kubectl::V1;
use crate::support::*;

/// What becomes of a reply: whether kubectl works bare, and how often two wrapped commands run it.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Expected {
    WorksAndIsStored,
    WorksAndIsNotStored,
    /// Both fail, and freshcred says this.
    Fails(&'static str),
    /// An intended difference, which `docs/reference/consumers/kubectl.md` lists.
    WorksOnlyWrapped,
}

fn use_plugin(sandbox: &Sandbox, cluster: &Cluster) {
    let exec = json!({ "apiVersion": V1, "command": "plugin", "interactiveMode": "Never" });
    sandbox.write(".kube/config", cluster.kubeconfig(json!({ "exec": exec })));
}

fn wrap(sandbox: &Sandbox) {
    sandbox.cmd("freshcred setup kube --wrap --user lab").run().success();
}

fn reply(status: Value) -> String {
    json!({ "apiVersion": V1, "kind": "ExecCredential", "status": status }).to_string()
}

fn replies(token: &str, pair: &Value) -> Vec<(&'static str, String, Expected)> {
    use Expected::*;
    let later = rfc3339(unix_now() + 3600);
    let until = |time: Value| reply(json!({ "token": token, "expirationTimestamp": time }));
    let usual = until(json!(later));
    let (certificate, key) = (&pair["certificate"], &pair["private_key"]);
    let yaml =
        format!("apiVersion: {V1}\nstatus:\n  token: {token}\n  expirationTimestamp: {later}\n");
    let with_pair = json!({
        "token": "", "clientCertificateData": certificate, "clientKeyData": key,
        "expirationTimestamp": later,
    });
    vec![
        ("the usual", usual.clone(), WorksAndIsStored),
        ("no kind", usual.replace(r#""kind":"ExecCredential","#, ""), WorksAndIsStored),
        ("unknown fields", usual.replacen('{', r#"{"spec":{},"x":[1],"#, 1), WorksAndIsStored),
        ("white space", format!("\r\n  {usual}\r\n\n"), WorksAndIsStored),
        ("a byte order mark", format!("\u{feff}{usual}"), WorksAndIsStored),
        ("YAML", yaml, WorksAndIsStored),
        (
            "a fraction and an offset",
            until(json!("2099-01-01T00:00:00.123456789+05:30")),
            WorksAndIsStored,
        ),
        ("a certificate beside an empty token", reply(with_pair), WorksAndIsStored),
        ("no expiry", reply(json!({ "token": token })), WorksAndIsNotStored),
        ("a null expiry", until(Value::Null), WorksAndIsNotStored),
        ("Go's zero time", until(json!("0001-01-01T00:00:00Z")), WorksAndIsNotStored),
        ("a past expiry", until(json!(rfc3339(unix_now() - 3600))), WorksAndIsNotStored),
        ("an empty token", reply(json!({ "token": "" })), Fails("its token is empty")),
        ("no status", reply(Value::Null), Fails("its token is empty")),
        ("no key", reply(json!({ "clientCertificateData": certificate })), Fails("but not both")),
        ("no zone", until(json!("2099-01-01T00:00:00")), Fails("not an RFC 3339 time")),
        ("text before", format!("Logged in.\n{usual}"), Fails("other text before its JSON")),
        ("nothing", String::new(), Fails("it is empty")),
        ("another version", usual.replace("/v1", "/v1beta1"), WorksOnlyWrapped),
        ("a plain token", token.to_owned(), WorksOnlyWrapped),
    ]
}

#[test]
fn every_reply_has_the_same_outcome_bare_and_wrapped() {
    let Some((vault, cluster)) = lab::cluster() else { return };
    let issuing =
        configured(approle(&vault.approle(json!({}))) + &certificate(&vault.pki_role().name));
    let pair = issuing.cmd("freshcred get cert --format json").run().json()["fields"].take();
    // Unlike a service account's, this token states no expiry of its own.
    for (case, output, expected) in replies(&cluster.admin_token, &pair) {
        let sandbox = sandbox();
        sandbox.write("reply", output);
        let plugin = sandbox.script("plugin", "cat ~/reply");
        let kubectl = || sandbox.cmd("kubectl get --raw /api").run();
        use_plugin(&sandbox, cluster);
        let works_bare = kubectl().status.success();
        wrap(&sandbox);
        let (before, wrapped) = (plugin.runs(), kubectl());
        let found = match (works_bare, wrapped.status.success(), expected) {
            (true, true, _) => {
                kubectl().success();
                let is_stored = plugin.runs() == before + 1;
                if is_stored { Expected::WorksAndIsStored } else { Expected::WorksAndIsNotStored }
            }
            (false, true, _) => Expected::WorksOnlyWrapped,
            (false, false, Expected::Fails(cause)) if wrapped.stderr.contains(cause) => expected,
            _ => panic!("{case}: bare it works: {works_bare}\n{wrapped}"),
        };
        assert_eq!(found, expected, "{case}");
    }
}

#[test]
fn a_reply_that_is_not_stored_keeps_its_expiry_and_version() {
    let sandbox = sandbox();
    let status = json!({ "token": "t", "expirationTimestamp": "2020-01-01T00:00:00Z" });
    sandbox.script("plugin", &format!("echo '{}'", reply(status.clone())));
    // Some clients do not say which version they want, and expect the entry's.
    let served = sandbox.cmd("freshcred-kube -- plugin").run().json();
    assert_eq!((&served["apiVersion"], &served["status"]), (&json!(V1), &status));
}

#[test]
fn a_new_kubectl_runs_a_plugin_that_has_just_failed() {
    let Some((_, cluster)) = lab::cluster() else { return };
    let sandbox = sandbox();
    let plugin = sandbox.script("plugin", "cat ~/reply");
    use_plugin(&sandbox, cluster);
    wrap(&sandbox);
    for _ in 0..6 {
        sandbox.cmd("kubectl get --raw /api").run().code(1);
    }
    assert_eq!(plugin.runs(), 6);
    // With no discovery cache, kubectl asks five times.
    sandbox.cmd("kubectl get namespaces").run().code(1);
    assert_eq!(plugin.runs(), 7);
    sandbox.write("reply", reply(json!({ "token": cluster.admin_token })));
    sandbox.cmd("kubectl get --raw /api").run().success();
}

#[test]
fn a_completion_does_not_wait_for_a_prompt_and_still_works_without_one() {
    let Some((_, cluster)) = lab::cluster() else { return };
    let sandbox = sandbox();
    sandbox.write("reply", reply(json!({ "token": cluster.admin_token })));
    sandbox.script("plugin", "test -e ~/logged-in || read code </dev/tty || exit 1; cat ~/reply");
    use_plugin(&sandbox, cluster);
    wrap(&sandbox);
    let complete = || Terminal::run(sandbox.cmd("kubectl __complete get namespaces").arg("kube-s"));
    let mut prompting = complete();
    prompting.expect("`plugin` failed");
    prompting.wait();
    sandbox.write("logged-in", "");
    complete().expect("kube-system");
}

#[test]
fn a_browser_login_gets_a_persons_time_though_kubectl_keeps_the_terminal() {
    let Some((_, cluster)) = lab::cluster() else { return };
    let sandbox = sandbox();
    sandbox.write("reply", reply(json!({ "token": cluster.admin_token })));
    sandbox.script("plugin", "echo waiting >&2; sleep 16; echo still >&2; sleep 16; cat ~/reply");
    use_plugin(&sandbox, cluster);
    wrap(&sandbox);
    let mut terminal = Terminal::run(sandbox.cmd("kubectl get --raw /api"));
    terminal.expect("still");
    terminal.expect("APIVersions");
    assert!(terminal.wait().success());
}
