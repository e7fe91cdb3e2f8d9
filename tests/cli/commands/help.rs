//! `--help`, the man pages, and a snapshot of every binary's command line.

use std::collections::BTreeSet;

use freshcred_testkit::{Cmd, Terminal, programs};

use crate::checkout::{assert_snapshot, binaries, product_source};
use crate::support::*;

const COMMON: &str = "Options of every command:";

/// Each command, such as `freshcred rancher sweep`, and its `-h`.
fn commands() -> Vec<(String, String)> {
    let (sandbox, mut pending, mut found) = (sandbox(), binaries(), Vec::new());
    while let Some(command) = pending.pop() {
        let help = help_of(sandbox.cmd(&command).arg("-h"));
        let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
        let names = listed.map_while(|line| line.split_whitespace().next());
        pending
            .extend(names.filter(|name| *name != "help").map(|name| format!("{command} {name}")));
        found.push((command, help));
    }
    found.sort();
    found
}

/// `env` prints its help on stderr.
fn help_of(command: Cmd) -> String {
    let outcome = command.run();
    outcome.success().stdout.clone() + &outcome.stderr
}

#[test]
fn every_command_has_an_example() {
    let commands = commands();
    assert!(commands.iter().any(|(command, _)| command == "freshcred rancher sweep"));
    for (command, _) in commands {
        let help = help_of(sandbox().cmd(&command).arg("--help"));
        let example = help.lines().skip_while(|line| !line.starts_with("Example")).nth(1);
        assert!(example.is_some_and(|line| line.starts_with("  ")), "{help}");
    }
}

#[test]
fn the_command_line_matches_its_snapshot() {
    let (mut surface, mut seen) = (String::new(), BTreeSet::new());
    for (command, help) in commands() {
        surface += &format!("==== {command}\n");
        for part in help.split("\n\n").map(str::trim_end) {
            let is_listing = part.lines().next().is_some_and(|line| line.ends_with(':'));
            if part.starts_with(COMMON) && !seen.insert(part.to_owned()) {
                surface += &format!("{COMMON} as above\n");
            } else if part.starts_with("Usage:") || is_listing && !part.starts_with("Example") {
                surface += &format!("{part}\n");
            }
        }
        surface.push('\n');
    }
    let source = product_source();
    let names = source.split(|c: char| !c.is_ascii_uppercase() && c != '_');
    let is_own = |name: &&str| name.strip_prefix("FRESHCRED_").is_some_and(|end| !end.is_empty());
    surface += "==== variables\n";
    surface
        .extend(BTreeSet::from_iter(names.filter(is_own)).iter().map(|name| format!("{name}\n")));
    assert_snapshot("tests/cli/surface.txt", &surface);
}

#[test]
fn every_command_has_a_man_page_that_renders_cleanly() {
    if !programs::available(&["groff"]) {
        return;
    }
    let (sandbox, commands) = (sandbox(), commands());
    sandbox.cmd("freshcred man pages/man1").run().success().silent();
    for (command, help) in commands {
        let page = format!("pages/man1/{}.1", command.replace(' ', "-"));
        let shown = sandbox.cmd("groff -man -ww -Tascii -P-cbou -rLL=200n").arg(page).run();
        let example = help.lines().skip_while(|line| !line.starts_with("Example")).nth(1).unwrap();
        shown.success().silent().stdout_has("--cache-dir").stdout_has(&format!("{example}\n"));
    }
}

#[test]
fn man_says_which_folder_it_cannot_write() {
    let sandbox = sandbox();
    sandbox.write("taken", "");
    sandbox.cmd("freshcred man taken").run().code(1).stderr_has("taken").stderr_has("hint:");
}

#[test]
fn status_has_colour_only_on_a_terminal_that_wants_it() {
    let sandbox = configured("[credential.me]\nsource = 'jwt'\ngenerate_key = true");
    sandbox.get("me");
    sandbox.cmd("freshcred status").run().stdout_has("fresh").stdout_lacks("\x1b");
    for (name, value, has_colour) in
        [("NO_COLOR", "", true), ("NO_COLOR", "1", false), ("TERM", "dumb", false)]
    {
        let terminal = Terminal::run(sandbox.cmd("freshcred status").env(name, value));
        terminal.expect("fresh");
        assert_eq!(terminal.screen().contains("\x1b[32m"), has_colour, "{name}={value}");
    }
}
