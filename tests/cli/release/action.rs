//! The GitHub Action's two steps, run with node as a runner would.

use std::collections::BTreeMap;
use std::fs;

use freshcred_testkit::{Outcome, Sandbox, lab, programs};
use serde_json::json;

use crate::checkout::{checkout, read};
use crate::support::*;

const SET: &str = "[env.'-de ploy $(x)']\nVAULT_TOKEN = { credential = 'vault' }\n";

struct Job(Sandbox);

impl Job {
    fn new(config: &str) -> Self {
        let mut sandbox = sandbox();
        sandbox.write("ci/freshcred.toml", config);
        sandbox.set_env("GITHUB_ENV", sandbox.write("env", ""));
        sandbox.set_env("GITHUB_STATE", sandbox.write("state", ""));
        sandbox.set_env("INPUT_CONFIG", "ci/freshcred.toml");
        Self(sandbox)
    }

    /// Runs the script that action.yml names for this step.
    fn step(&self, step: &str, variables: &[(&str, &str)]) -> Outcome {
        let action = read("packaging/action/action.yml");
        let script = action.lines().find_map(|line| line.strip_prefix(&format!("  {step}: ")));
        let script = checkout().join("packaging/action").join(script.expect("a step"));
        let mut node = self.0.cmd("node").arg(script);
        for (name, value) in self.assigned("state") {
            node = node.env(&format!("STATE_{name}"), value);
        }
        variables.iter().fold(node, |node, (name, value)| node.env(name, value)).run()
    }

    fn assigned(&self, file: &str) -> BTreeMap<String, String> {
        let text = fs::read_to_string(self.0.path(file)).expect("the runner's file");
        let (mut lines, mut values) = (text.lines(), BTreeMap::new());
        while let Some((name, end)) = lines.next().and_then(|line| line.split_once("<<")) {
            let value: Vec<_> = lines.by_ref().take_while(|line| *line != end).collect();
            values.insert(name.to_owned(), value.join("\n"));
        }
        values
    }
}

#[test]
fn the_action_exports_a_set_and_revokes_only_its_own_scope() {
    let Some(vault) = lab::vault().filter(|_| programs::available(&["node"])) else { return };
    let job = Job::new(&(approle(&vault.approle(json!({}))) + SET));
    let foreign = job.0.get("vault --config ci/freshcred.toml");

    let main = job.step("main", &[("INPUT_SETS", "-de ploy $(x)\n"), ("INPUT_MIN-TTL", "5m")]);
    let exported = job.assigned("env");
    let token = &exported["VAULT_TOKEN"];
    main.success().stdout_is(&format!("::add-mask::{token}\n"));
    assert!(vault.accepts(token) && *token != foreign);
    let later = job.0.sh("cd / && freshcred get vault");
    assert_eq!(
        exported.iter().fold(later, |sh, (name, value)| sh.env(name, value)).run().line(),
        *token
    );

    job.step("post", &[("FRESHCRED_SCOPE", "default"), ("FRESHCRED_CACHE_DIR", "moved")]).success();
    assert!(!vault.accepts(token) && vault.accepts(&foreign));
}

#[test]
fn the_action_revokes_what_a_failed_export_left() {
    let Some(vault) = lab::vault().filter(|_| programs::available(&["node"])) else { return };
    let config = approle(&vault.approle(json!({}))) + &secret("denied/app") + SET;
    let job = Job::new(&(config + "X = { credential = 'secret' }"));
    job.step("main", &[("INPUT_SETS", "-de ploy $(x)")]).code(1).stdout_has("::error::");
    let exported = job.assigned("env");
    assert!(!exported.contains_key("VAULT_TOKEN"));
    let scope = &exported["FRESHCRED_SCOPE"];
    let token = job.0.get(&format!("vault --config ci/freshcred.toml --scope {scope}"));
    assert_eq!(vault.count_by(&token, "denied/app"), 1);
    job.step("post", &[]).success();
    assert!(!vault.accepts(&token));
}

#[test]
fn the_action_explains_what_is_missing() {
    if !programs::available(&["node"]) {
        return;
    }
    let job = Job::new("");
    job.step("main", &[]).code(1).stdout_has("::error::the input `sets` is empty");
    let no_program = ("PATH", "/nonexistent");
    job.step("post", &[no_program]).success();
    job.step("main", &[("INPUT_SETS", "a"), no_program]).code(1).stdout_has("install it");
}
