//! Whatever freshcred agrees to write as dotenv, each of the usual readers takes for the same value.

use std::collections::BTreeMap;

use freshcred_testkit::programs;
use proptest::prelude::*;
use proptest::strategy::ValueTree as _;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use super::app_with;
use crate::support::*;

#[test]
fn python_node_compose_and_sh_read_back_the_same_values() {
    if !programs::available(&["node", "docker-compose"]) || !programs::python_with("dotenv") {
        return;
    }
    let special = r#"([ \t\n'"`$\\;#=!{}nrtu0%~\u{85}\u{a0}\u{2028}\u{feff}\x01\x0b\x0c\x1b\x7f]|\$HOME|\$\(touch ran\)|\nexport A=| #|a){0,8}"#;
    let (strategy, mut runner) =
        (prop_oneof![special, special, "[^\0]{1,20}"], TestRunner::deterministic());
    let all = (0..4000).map(|_| strategy.new_tree(&mut runner).unwrap().current());
    let accepted = all.filter(|value| freshcred_core::dotenv::line("V", value).is_ok());
    let fields =
        BTreeMap::from_iter(accepted.enumerate().map(|(n, value)| (format!("V{n}"), value)));
    assert!(fields.len() > 3000, "{}", fields.len());

    let sandbox = sandbox();
    let config = app_with(&sandbox, &fields);
    sandbox.config(
        config
            + "[files.app]\ndir = '~/out'\ncontent.env = { credential = 'app', format = 'dotenv' }",
    );
    sandbox.cmd("freshcred sync").run().success();
    let printed = sandbox.cmd("freshcred-env app --format dotenv").run();
    printed.success().stdout_is(&std::fs::read_to_string(sandbox.path("out/env")).unwrap());

    let python = "import dotenv, json; print(json.dumps(dotenv.dotenv_values('out/env')))";
    let node = "console.log(JSON.stringify(process.env))";
    sandbox.write("compose.yaml", "services:\n  app:\n    image: none\n    env_file: out/env\n");
    let compose = sandbox.cmd("docker-compose --project-name p config --format json").run().json();
    // Compose prints a config for itself, in which a dollar sign is doubled.
    let compose = compose["services"]["app"]["environment"].to_string().replace("$$", "$");
    let shell = sandbox
        .sh(r#"set -a; . out/env; exec "$1" -e "$2""#)
        .arg(sandbox.program("node"))
        .arg(node);
    let readings = [
        ("python-dotenv", sandbox.cmd("python -c").arg(python).run().json()),
        ("Node", sandbox.cmd("node --env-file out/env -e").arg(node).run().json()),
        ("Compose", serde_json::from_str::<Value>(&compose).unwrap()),
        ("sh", shell.run().json()),
    ];
    for (reader, read) in readings {
        for (name, value) in &fields {
            assert_eq!(read[name], json!(value), "{reader}");
        }
    }
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn a_value_or_a_name_that_they_would_read_differently_is_refused_by_name() {
    let sandbox = sandbox();
    for (name, value) in [
        ("A", "x${MARKER}"),
        ("A", "MARKER\r"),
        ("A", "MARKER\\"),
        ("A", "MARKER'\""),
        ("a-b", "MARKER"),
    ] {
        app_with(&sandbox, &[(name.to_owned(), value.to_owned())].into());
        let outcome = sandbox.cmd("freshcred-env app --format dotenv").run();
        outcome.code(CONFIG).stdout_is("").stderr_has(&format!("`{name}`")).stderr_lacks("MARKER");
    }
}
