//! Patterns in names, the order of `status`, and the names that completions offer.

use freshcred_testkit::{Sandbox, Terminal};

use crate::support::*;

fn team(count: usize) -> Sandbox {
    let sandbox = configured("include = ['~/team.toml']");
    let numbers = Vec::from_iter(1..=count);
    let team = format!(
        "credential.'eu1*' = {{ source = 'jwt', generate_key = true }}
         credential.'eu{{n}}' = {{ for_each.n = {numbers:?}, source = 'jwt', generate_key = true }}
         env.'set{{n}}' = {{ for_each.n = [1], A = 'a' }}"
    );
    sandbox.write("team.toml", team);
    sandbox
}

/// The names in the table of `status ARGS` whose lines have `word`.
fn listed(sandbox: &Sandbox, args: &str, word: &str) -> String {
    let status = sandbox.cmd(&format!("freshcred status {args}")).run();
    let lines = status.success().stdout.lines().skip(1).filter(|line| line.contains(word));
    Vec::from_iter(lines.filter_map(|line| line.split(' ').next())).join(" ")
}

#[test]
fn patterns_pick_names_and_an_exact_name_wins() {
    let sandbox = team(12);
    assert_eq!(listed(&sandbox, "*2 eu2 eu1*", ""), "eu2 eu12 eu1*");
    sandbox.cmd("freshcred login *1 *2").run().success();
    assert_eq!(listed(&sandbox, "", "fresh"), "eu1 eu2 eu11 eu12");
    sandbox.cmd("freshcred forget eu1*").run().success();
    sandbox.cmd("freshcred forget e*11").run().success();
    assert_eq!(listed(&sandbox, "", "fresh"), "eu1 eu2 eu12");

    for command in ["status", "forget", "revoke", "login"] {
        let outcome = sandbox.cmd(&format!("freshcred {command} us*")).run();
        outcome.code(CONFIG).stderr_has("no name matches `us*`");
    }
    // What the config no longer has is found in the cache.
    sandbox.config("");
    sandbox.cmd("freshcred revoke *2").run().success();
    assert_eq!(listed(&sandbox, "", "fresh"), "eu1");
}

#[test]
fn a_terminal_is_spared_the_empty_rows_of_a_large_config() {
    let sandbox = team(200);
    sandbox.get("eu150");
    let terminal = Terminal::run(sandbox.cmd("freshcred status"));
    terminal.expect("Not shown: 200 empty");
    assert!(terminal.screen().contains("eu150") && terminal.screen().lines().count() == 3);
    assert_eq!(listed(&sandbox, "", "").split(' ').count(), 201);
    let json = sandbox.cmd("freshcred status --json").run().json();
    assert_eq!(json["credentials"][2]["name"], "eu10");
}

#[test]
fn completions_offer_the_members_of_included_files() {
    let sandbox = team(2);
    for (words, name) in [("login\neu1", "eu2"), ("config", "set1"), ("exec", "set1")] {
        let answer = sandbox.cmd("freshcred completions fish --answer");
        let answer = answer.stdin(format!("freshcred\n{words}\n\n")).run();
        answer.success().stdout_has(&format!("{name}\t")).stdout_lacks("{n}");
    }
}
