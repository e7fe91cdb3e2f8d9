//! Commands that the prose gives in backticks, against each program's own help.

use std::collections::BTreeMap;

use freshcred_testkit::Sandbox;

use super::page::Page;
use crate::checkout::{binaries, pages};
use crate::support::*;

/// Spans that only look like freshcred's commands: one of aws-vault's, and a file's first line.
const NOT_COMMANDS: [&str; 3] = ["exec --ecs-server", "freshcred cache key", "freshcred sealed 1"];

struct CommandLine {
    sandbox: Sandbox,
    binaries: Vec<String>,
    helps: BTreeMap<String, Option<String>>,
}

impl CommandLine {
    fn new() -> Self {
        Self { sandbox: sandbox(), binaries: binaries(), helps: BTreeMap::new() }
    }

    /// What `COMMAND -h` prints, or `None` if there is no such command.
    fn help(&mut self, command: &str) -> Option<String> {
        let ask = || {
            let outcome = self.sandbox.cmd(command).arg("-h").run();
            outcome.status.success().then_some(outcome.stdout + &outcome.stderr)
        };
        self.helps.entry(command.to_owned()).or_insert_with(ask).clone()
    }

    /// Checks each of freshcred's commands in `span`. The prose often leaves out the program's
    /// name, as in `sync --watch`.
    fn check_span(&mut self, span: &str) -> Result<(), String> {
        let spaced = span.replace("$(", " ").replace(['[', ']', '"', ')'], " ");
        let words: Vec<&str> = spaced.split_whitespace().collect();
        for (index, word) in words.iter().enumerate() {
            if self.binaries.iter().any(|binary| binary == word) {
                self.check(word, &words[index + 1..])?;
            }
        }
        let help = self.help("freshcred").expect("freshcred's help");
        match words.first() {
            Some(first) if help.contains(&format!("\n  {first}  ")) && span.contains(" --") => {
                self.check("freshcred", &words)
            }
            _ => Ok(()),
        }
    }

    /// `words` follow `command`. `a\|b` stands for either, and a word in capitals for anything.
    fn check(&mut self, command: &str, words: &[&str]) -> Result<(), String> {
        let help = self.help(command).ok_or(format!("there is no `{command}`"))?;
        let is_end = |word: &&str| ["--", "|", "||", "\\|", "\\|\\|", "&&", ">"].contains(word);
        let words = &words[..words.iter().position(is_end).unwrap_or(words.len())];
        if let [first, rest @ ..] = words
            && is_literal(first)
            && help.contains("\nCommands:\n")
        {
            for name in first.split("\\|") {
                self.check(&format!("{command} {name}"), rest)?;
            }
            return Ok(());
        }
        for (index, word) in words.iter().enumerate() {
            for flag in word.split("\\|").filter(|part| part.starts_with('-') && *part != "-") {
                let (flag, value) = match flag.split_once('=') {
                    Some(parts) => parts,
                    None => (flag, words.get(index + 1).copied().unwrap_or_default()),
                };
                check_flag(&help, flag, value).map_err(|fault| format!("`{command}` {fault}"))?;
            }
        }
        Ok(())
    }
}

fn is_literal(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_lowercase())
}

/// `next` is checked too, if the flag takes one of a list of values.
fn check_flag(help: &str, flag: &str, next: &str) -> Result<(), String> {
    let declares = |line: &&str| {
        let mut flags = line.split_whitespace().take_while(|word| word.starts_with('-'));
        flags.any(|own| own.trim_end_matches([',', '.']) == flag)
    };
    let line = help.lines().find(declares).ok_or(format!("has no {flag}"))?;
    if let Some((_, list)) = line.split_once("[possible values: ")
        && is_literal(next)
    {
        let values: Vec<&str> = list.split([',', ']']).map(str::trim).collect();
        if !next.split("\\|").all(|value| values.contains(&value)) {
            return Err(format!("has no {flag} {next}"));
        }
    }
    Ok(())
}

#[test]
fn every_command_in_the_prose_has_a_real_subcommand_and_real_flags() {
    let (mut command_line, mut faults) = (CommandLine::new(), Vec::new());
    for page in pages() {
        for span in Page::read(&page).prose().split('`').skip(1).step_by(2) {
            if !NOT_COMMANDS.contains(&span)
                && let Err(fault) = command_line.check_span(span)
            {
                faults.push(format!("{}: `{span}`: {fault}", page.display()));
            }
        }
    }
    assert!(command_line.helps.len() > 25);
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn a_wrong_subcommand_flag_or_value_is_noticed() {
    let mut command_line = CommandLine::new();
    for (span, fault) in [
        ("freshcred setup kube\\|helm", "there is no `freshcred setup helm`"),
        ("freshcred get NAME [--fields F]", "`freshcred get` has no --fields"),
        ("sync --revoke", "`freshcred sync` has no --revoke"),
        ("eval \"$(freshcred-env a --format=csh)\"", "`freshcred-env` has no --format csh"),
    ] {
        assert_eq!(command_line.check_span(span), Err(fault.to_owned()));
    }
}
