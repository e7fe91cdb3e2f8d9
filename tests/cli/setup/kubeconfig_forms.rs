//! Each form of kubeconfig goes through kubectl alone, and through `setup kube` and then kubectl.

use std::fs;

use freshcred_testkit::{Sandbox, programs};
use serde_json::{Value, json};

use self::Expected::{Broken, OnlyKubectlReads, OnlySetupReads, Works};
use crate::setup::kube::echoing_cluster;
use crate::setup::wiring::{ALL, setup, utf16};
use crate::support::*;

const VERSION: &str = "client.authentication.k8s.io/v1beta1";

const PLAIN: &str = "\
apiVersion: v1
kind: Config
users:
- name: me
  user:
    exec:
      apiVersion: VERSION
      command: tsh
      args:
      - one
contexts:
- name: lab
  context: {user: me, cluster: lab}
clusters:
- name: lab
  cluster:
    server: SERVER
    certificate-authority: ../ca.pem
current-context: lab
";

const JSON: &str = r#"{
	"users": [{"name": "me", "user": {"exec": {"apiVersion": "VERSION", "command": "tsh", "args": ["one"]}}}],
	"contexts": [{"name": "lab", "context": {"user": "me", "cluster": "lab"}}],
	"clusters": [{"name": "lab", "cluster": {"server": "SERVER", "certificate-authority": "../ca.pem"}}],
	"current-context": "lab"
}"#;

/// The last two are the intended differences, which docs/reference/setup.md lists.
#[derive(Clone, Copy)]
enum Expected {
    /// kubectl sends the same token before and after.
    Works,
    /// Both refuse it.
    Broken,
    /// `setup` refuses it, with these words.
    OnlyKubectlReads(&'static str),
    /// `setup` checks only what it needs, and kubectl refuses the file before and after.
    OnlySetupReads,
}

type Form = (&'static str, String, Expected);

fn with(old: &str, new: &str) -> String {
    assert!(PLAIN.contains(old), "{old}");
    PLAIN.replace(old, new)
}

fn lines_and_documents() -> Vec<Form> {
    let indented = PLAIN.lines().map(|line| format!("  {line}\n")).collect();
    vec![
        ("plain", PLAIN.into(), Works),
        ("JSON", JSON.into(), Works),
        ("CRLF and a byte order mark", format!("\u{FEFF}{}", with("\n", "\r\n")), Works),
        ("UTF-16", PLAIN.into(), Works),
        ("CR alone", with("\n", "\r"), Works),
        ("CR CR LF", with("\n", "\r\r\n"), Works),
        ("tabs at the ends, and no last line ending", with("\n", "\t\n").trim_end().into(), Works),
        ("indented", indented, Works),
        ("a directive and an end mark", format!("%YAML 1.1\n---\n{PLAIN}...\n"), Works),
        ("a broken second document", format!("{PLAIN}---\n{{{{ ]"), Works),
        ("two files joined", format!("users: 3\n{PLAIN}{PLAIN}"), Works),
        ("an empty kind", with("kind: Config", "kind: ''"), Works),
    ]
}

fn values_and_aliases() -> Vec<Form> {
    let second = |user: &str| format!("- name: two\n  user: {user}\ncontexts:");
    let own =
        &PLAIN[PLAIN.find("    exec:").expect("exec")..PLAIN.find("contexts:").expect("an end")];
    let exec = "{apiVersion: VERSION, command: tsh, args: [one], provideClusterInfo: no}";
    let shared = |anchored: &str, user: &str| format!("x: &x {anchored}\n{}", with(own, user));
    vec![
        (
            "brackets on several lines",
            with("args:\n      - one", "args: [\n      one\n      ]"),
            Works,
        ),
        (
            "an explicit key and folded text",
            with("command: ", "? command\n      : >-\n        "),
            Works,
        ),
        (
            "a name with a tag",
            with("name: me", "name: !!str 12").replace("user: me", "user: '12'"),
            Works,
        ),
        ("a command in base64", with("command: tsh", "command: !!binary dHNo"), Works),
        (
            "a shared plugin",
            with("exec:", "exec: &x").replace("contexts:", &second("{exec: *x}")),
            Works,
        ),
        (
            "a shared user",
            with("  user:\n", "  user: &x\n").replace("contexts:", &second("*x")),
            Works,
        ),
        ("an alias", shared(exec, "    exec: *x\n"), Works),
        ("a merged plugin", shared(exec, "    exec:\n      <<: *x\n"), Works),
        ("a merged user", shared(&format!("{{exec: {exec}}}"), "    <<: [*x]\n"), Works),
        (
            "a merge that overrides",
            shared(exec, "    exec:\n      command: other\n      <<: *x\n"),
            Works,
        ),
        ("an empty item", with("users:\n", "users:\n-\n"), Works),
    ]
}

fn flaws_and_differences() -> Vec<Form> {
    let deep = format!("{PLAIN}x: {}{}", "[".repeat(70), "]".repeat(70));
    let not_yaml = OnlyKubectlReads("it is not YAML");
    vec![
        ("another kind", with("kind: Config", "kind: Pod"), Broken),
        ("a name twice", with("contexts:", "- name: me\n  user: {}\ncontexts:"), Broken),
        ("users that are no list", format!("{PLAIN}users: {{}}"), Broken),
        ("an unknown anchor", with("- one", "- *one"), Broken),
        ("a NUL", format!("{PLAIN}\0"), Broken),
        ("U+2028 as the line ending", with("\n", "\u{2028}"), not_yaml),
        ("no space before a comment", with("- one", "- 'one'#why"), not_yaml),
        ("a lone dash in brackets", with("args:\n      - one", "args: [one, -]"), not_yaml),
        ("deep nesting", deep, OnlyKubectlReads("more than 64 deep")),
        ("another version", with("apiVersion: v1\n", "apiVersion: v2\n"), OnlySetupReads),
        ("a number for text", with("- one", "- 1"), OnlySetupReads),
    ]
}

/// The token that kubectl sends, if it gets that far.
fn token(sandbox: &Sandbox, flags: &str) -> Option<String> {
    let outcome = sandbox.cmd(&format!("kubectl get --raw / {flags}")).run();
    outcome.status.success().then_some(outcome.stdout)
}

fn compare(forms: Vec<Form>) {
    if !programs::available(&["kubectl"]) {
        return;
    }
    let sandbox = configured(ALL);
    let cluster = echoing_cluster(&sandbox);
    let reply =
        json!({ "apiVersion": VERSION, "kind": "ExecCredential", "status": { "token": "%s" } });
    // Only a wrapped entry has `provideClusterInfo`, so the token shows whether it is wrapped.
    let which = r#"case $KUBERNETES_EXEC_INFO in *server*) how=wrapped;; *) how=bare;; esac"#;
    sandbox.script("tsh", &format!("{which}; printf '{reply}' \"$1-$how\""));
    for (name, form, expected) in forms {
        let text = form.replace("VERSION", VERSION).replace("SERVER", cluster.url());
        let content = if name == "UTF-16" { utf16(&text) } else { text.into_bytes() };
        let path = sandbox.write(".kube/config", &content);

        let alone = token(&sandbox, "");
        let is_read = matches!(expected, Works | OnlyKubectlReads(_));
        assert_eq!(alone.as_deref(), is_read.then_some("one-bare"), "{name}");
        for args in ["kube --wrap", "kube app --cluster lab"] {
            let outcome = setup(&sandbox, args);
            let code = if matches!(expected, Works | OnlySetupReads) { 0 } else { CONFIG };
            assert_eq!(outcome.status.code(), Some(code), "{name}: {outcome}");
            if let OnlyKubectlReads(cause) = expected {
                outcome.stderr_has(cause);
            }
        }
        match expected {
            Works => {
                assert_eq!(token(&sandbox, "").as_deref(), Some("one-wrapped"), "{name}");
                assert_eq!(token(&sandbox, "--context app").as_deref(), Some("hunter2"), "{name}");
            }
            OnlySetupReads => assert_eq!(token(&sandbox, ""), None, "{name}"),
            Broken | OnlyKubectlReads(_) => {}
        }
        setup(&sandbox, "kube --undo").success();
        assert!(fs::read(path).expect("the file") == content, "{name} is not as it was");
    }
}

#[test]
fn kubectl_and_setup_agree_on_lines_and_documents() {
    compare(lines_and_documents());
}

#[test]
fn kubectl_and_setup_agree_on_values_and_aliases() {
    compare(values_and_aliases());
}

#[test]
fn kubectl_and_setup_differ_only_where_it_is_intended() {
    compare(flaws_and_differences());
}

#[test]
fn a_kubeconfig_that_holds_nothing_gets_an_entry() {
    if !programs::available(&["kubectl"]) {
        return;
    }
    for content in ["null\n", "---\n", "---\n...\n", "{}", "# nothing\n"] {
        let mut sandbox = configured(ALL);
        let cluster = echoing_cluster(&sandbox);
        sandbox.write("own", content);
        sandbox.set_env("KUBECONFIG", "/dev/null:own");
        let flags = format!("--server {} --certificate-authority ca.pem", cluster.url());
        setup(&sandbox, &format!("kube app {flags}")).success();
        assert_eq!(token(&sandbox, "").as_deref(), Some("hunter2"), "{content}");
    }
}

#[test]
fn a_kubeconfig_may_be_larger_than_other_inputs() {
    let sandbox = configured(ALL);
    let path = sandbox.write(".kube/config", format!("# {}\n", "x".repeat(4 << 20)));
    setup(&sandbox, "kube app").success();
    assert!(fs::read_to_string(path).unwrap().contains("freshcred-kube"));
}

/// fabric8 and Ruby's kubeclient run the entry with no request, and want its version in the reply.
#[test]
fn the_entry_works_for_a_client_that_sends_no_request() {
    let sandbox = configured(ALL);
    let path = sandbox.write(".kube/config", "{}");
    setup(&sandbox, "kube app").success();
    let config: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    let exec = &config["users"][0]["user"]["exec"];
    let mut plugin = sandbox.cmd(text(&exec["command"]));
    for word in exec["args"].as_array().unwrap() {
        plugin = plugin.arg(text(word));
    }
    assert_eq!(plugin.run().silent().json()["apiVersion"], exec["apiVersion"]);
}
