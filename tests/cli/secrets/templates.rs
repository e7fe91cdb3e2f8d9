//! Template files, and escapes.

use std::fs;

use freshcred_testkit::programs;
use serde_json::{Value, json};

use super::app_with;
use crate::support::*;

const AWKWARD: &str = "a\"b\\n 'c' $(touch ran) `d`\n&e=/%é";

fn with_template(name: &str, template: impl AsRef<[u8]>) -> freshcred_testkit::Sandbox {
    let sandbox = sandbox();
    let app = app_with(&sandbox, &[("password".to_owned(), AWKWARD.to_owned())].into());
    sandbox.config(format!(
        "{app}[files.app]\ndir = '~/out'\ncontent.'{name}' = {{ template_file = '~/template' }}"
    ));
    sandbox.write("template", template);
    sandbox
}

#[test]
fn each_escape_is_read_back_by_its_own_reader() {
    let template = r#"{ "whole": ${app.password|json}, "in \" a": "<${app.password | json}>", "url": "${app.password|url}" }"#;
    let sandbox = with_template("a.json", template);
    sandbox.cmd("freshcred sync").run().success();
    let read: Value =
        serde_json::from_slice(&fs::read(sandbox.path("out/a.json")).unwrap()).unwrap();
    assert_eq!(
        [&read["whole"], &read["in \" a"]],
        [&json!(AWKWARD), &json!(format!("<{AWKWARD}>"))]
    );
    if programs::available(&["python"]) {
        let unquote =
            "import sys, urllib.parse as p; print(p.parse_qs('a=' + sys.argv[1])['a'][0])";
        sandbox
            .cmd("python -c")
            .arg(unquote)
            .arg(text(&read["url"]))
            .run()
            .stdout_is(&format!("{AWKWARD}\n"));
    }
    let sandbox = with_template("a.sh", "# It's quoted.\nprintf '%s' ${app.password|sh}");
    sandbox.sh("freshcred sync >/dev/null; . out/a.sh").run().stdout_is(AWKWARD);
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn json_stays_whole_in_a_scripts_quotes_and_here_documents() {
    for template in [
        "printf %s '[${app.password|json}]'",
        "printf %s '[\n${app.password|json}\n]'",
        "printf '[%s]' '${app.password|json}'",
        "R=\"$$(cat <<END\n[${app.password|json}]\nEND\n)\"; printf %s \"$$R\"",
        "R=`printf %s '[${app.password|json}]'`; printf %s \"$$R\"",
        "cat <<END\n[${app.password|json}]\nEND",
        "printf %s \"[\\\"${app.password|json}\\\"]\"",
    ] {
        let sandbox = with_template("a.sh", template);
        let read = sandbox.sh("freshcred sync >/dev/null; . out/a.sh").run().json();
        assert!(read == json!([AWKWARD]) && !sandbox.path("ran").exists(), "{template}: {read}");
    }
}

#[test]
fn json_has_the_usual_escapes_outside_a_script() {
    let sandbox =
        with_template("a.env", "# It's for dotenv.\nB=Bob's shop\nA=${app.password|json}");
    let written = sandbox.sh("freshcred sync >/dev/null; tail -n 1 out/a.env").run();
    written.stdout_is(&format!("A={}", json!(AWKWARD)));
}

#[test]
fn a_template_file_gives_the_same_result_however_it_was_saved() {
    let clean = "a = ${app.password|url}\nb = $$\n";
    let utf16 =
        [0xFEFF].into_iter().chain(clean.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    let forms = [
        clean.into(),
        clean.replace('\n', "\r\n").into(),
        format!("\u{FEFF}{clean}").into(),
        utf16,
    ];
    let results = forms.map(|saved: Vec<u8>| {
        let sandbox = with_template("a", saved);
        sandbox.cmd("freshcred sync").run().success();
        fs::read_to_string(sandbox.path("out/a")).unwrap()
    });
    assert!(results[0].starts_with("a = a%22b") && results[0].ends_with("\nb = $\n"));
    assert!(results.iter().all(|result| *result == results[0]));
}

#[test]
fn a_mistake_names_its_line_and_what_to_write_and_no_file_is_written() {
    for (template, cause) in [
        ("{ \"a\": \"${app.password}\" }", "write ${app.password|json}"),
        ("{}\n\n$host", "template:3: the template has a lone `$`"),
        ("\n${ap.password}", "template:2: unknown credential `ap`"),
        ("echo \"x ${app.password|sh}\"", "close the quotes"),
        ("echo \"x\n${app.password|sh}\"", "close the quotes"),
        ("# ${app.password|sh}", "close the quotes"),
        ("echo `echo ${app.password|sh}`", "close the quotes"),
        ("cat <<END\n${app.password|sh}\nEND", "assign it to a variable"),
        ("echo \"$$(echo \"${app.password|sh}\")\"", "assign it to a variable"),
        ("['5\" disk', ${app.password|json}]", "a line of its own"),
        ("R=\"$$(echo '[\"a\", ${app.password|json}]')\"", "a line of its own"),
        ("A=x<<y\nB=${app.password|json}", "would not suit a .env file"),
        ("password: '${app.password|json}'", "take the single quotes away"),
        ("${app.password|yaml}", "has no field `password|yaml`"),
    ] {
        let sandbox = with_template("a.json", template);
        sandbox.cmd("freshcred sync").run().code(CONFIG).stderr_has(cause).stderr_lacks("touch");
        assert!(!sandbox.path("out/a.json").exists());
    }
    let sandbox = configured(
        "[files.app]\ndir = 'out'\ncontent.'c.yaml' = { template = { file = 'c.tpl' } }",
    );
    sandbox.cmd("freshcred sync").run().code(CONFIG).stderr_has("write template_file = ");
}

#[test]
fn an_unescaped_field_cannot_add_a_key_to_a_json_file_but_may_be_json_itself() {
    for (value, template, is_written) in [
        (r#"x", "admin": "true"#, r#"{ "a": "${app.password}" }"#, false),
        (r"x\ty", r#"{ "a": "${app.password}" }"#, false),
        (r#"{ "b": 1 }"#, r#"{ "a\"": ${app.password} }"#, true),
    ] {
        let sandbox = with_template("a.json", template);
        let app = app_with(&sandbox, &[("password".to_owned(), value.to_owned())].into());
        sandbox.config(
            app + "[files.app]\ndir = '~/out'\ncontent.'a.json'.template_file = '~/template'",
        );
        sandbox.cmd("freshcred sync").run().code(if is_written { 0 } else { CONFIG });
        assert_eq!(sandbox.path("out/a.json").exists(), is_written);
    }
}

#[test]
fn a_credential_is_obtained_anew_when_its_template_file_changes() {
    let sandbox = configured(
        "[credential.app]\nsource = 'command'\ncommand = ['printenv', 'WHO']\ncache_for = '1h'\nenv.WHO = { template_file = '~/who' }",
    );
    for who in ["alice", "bob"] {
        sandbox.write("who", who);
        assert_eq!(sandbox.get("app"), who);
    }
}
