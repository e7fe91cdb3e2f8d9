//! The `freshcred setup` commands that `init` offers. They do what they would do if they were typed.

use std::collections::BTreeSet;

use clap::Parser;
use freshcred_core::config::{Catalog, Item};
use freshcred_core::shell;
use freshcred_core::{Error, Result, log};

use crate::app::binary::write_stdout;
use crate::app::{Common, Output};
use crate::commands::setup::SetupCommand;
use crate::consumers::{SetupTarget, kube};
use crate::install::helper_flags;
use crate::install::report::line;

/// One `freshcred setup CONSUMER ARGUMENTS`.
pub(super) struct SetupCall {
    pub(super) consumer: &'static str,
    arguments: Vec<String>,
}

#[derive(Parser)]
struct SetupLine {
    #[command(flatten)]
    command: SetupCommand,
}

impl SetupCall {
    pub(super) fn new(consumer: &'static str, arguments: &[&str]) -> Self {
        Self { consumer, arguments: arguments.iter().map(|&word| word.to_owned()).collect() }
    }

    pub(super) fn command_line(&self, common: &Common) -> Result<String> {
        let flags = helper_flags(common, true)?;
        let mut line = format!("freshcred setup {}", self.consumer);
        for word in flags.iter().chain(&self.arguments) {
            line.push(' ');
            line += &match word.split_once('=') {
                Some((flag, value)) if flag.starts_with("--") => {
                    format!("{}={}", shell::native_word(flag), shell::native_word(value))
                }
                _ => shell::native_word(word),
            };
        }
        Ok(line)
    }

    /// Whether it gives a tool one of these credentials.
    pub(super) fn names_any(&self, names: &BTreeSet<String>) -> bool {
        self.arguments.first().is_some_and(|first| names.contains(first))
    }

    fn undo_line(&self) -> String {
        format!("`freshcred setup {} --undo`", self.consumer)
    }

    fn parse(&self) -> Result<SetupCommand> {
        let words = ["setup", self.consumer].into_iter();
        let parsed =
            SetupLine::try_parse_from(words.chain(self.arguments.iter().map(String::as_str)));
        Ok(parsed.map_err(|error| Error::usage(error.kind().to_string()))?.command)
    }

    fn group(&self) -> Group {
        match (self.consumer, self.arguments.first().map(String::as_str)) {
            ("kube", Some("--wrap")) => Group::Plugins,
            ("kube", Some(name)) if name != "--all" => Group::Credentials,
            _ => Group::Other,
        }
    }
}

/// There is one command for each of kubectl's users, so those of one kind run together.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Group {
    Credentials,
    Plugins,
    Other,
}

/// The wiring for what a config defines: its clusters, and the consumers that `[helpers]` lists.
pub(super) fn of_config(catalog: &Catalog) -> Result<Vec<SetupCall>> {
    let mut calls = Vec::new();
    for name in catalog.names("credential") {
        if kube::has_cluster(catalog, name)? {
            calls.push(SetupCall::new("kube", &["--all"]));
            break;
        }
    }
    if has_aws(catalog) {
        calls.push(SetupCall::new("aws", &["--all"]));
    }
    let helpers = catalog.root().optional("helpers", Item::table)?;
    for consumer in ["vault", "terraform", "git", "docker"] {
        let Some(setting) = helpers.as_ref().and_then(|table| table.get(consumer)) else {
            continue;
        };
        let count = if setting.is_table() {
            setting.table()?.items().count()
        } else {
            setting.list().len()
        };
        if count > 0 {
            calls.push(SetupCall::new(consumer, &[]));
        }
    }
    Ok(calls)
}

fn has_aws(catalog: &Catalog) -> bool {
    catalog
        .names("credential")
        .into_iter()
        .filter_map(|name| catalog.definition(name))
        .any(|one| one.kind == "aws")
}

/// Runs them all, even after one has failed.
pub(super) fn run(calls: &[SetupCall], common: &Common) -> Result<()> {
    let (mut wired, mut failed) = (BTreeSet::new(), Vec::new());
    let mut calls = Vec::from_iter(calls);
    calls.sort_by_key(|call| call.group());
    for group in calls.chunk_by(|a, b| a.group() == b.group() && a.group() != Group::Other) {
        // If they fail together, they run one by one, so that each error gets its command.
        if group.len() > 1
            && let Ok(output) = run_together(group, common)
        {
            let mut commands = String::from("\n");
            for call in group {
                commands += &line(format_args!("$ {}", call.command_line(common)?));
            }
            write_stdout(&commands.into())?;
            write_stdout(&output.stdout)?;
            wired.insert(group[0].undo_line());
            continue;
        }
        for call in group {
            let command = call.command_line(common)?;
            write_stdout(&format!("\n{}", line(format_args!("$ {command}"))).into())?;
            match call.parse().and_then(|parsed| parsed.run(common.clone())) {
                Ok(output) => {
                    write_stdout(&output.stdout)?;
                    wired.insert(call.undo_line());
                }
                Err(error) => {
                    log::error(&error);
                    failed.push(format!("`{command}`"));
                }
            }
        }
    }
    if !wired.is_empty() {
        let undo = Vec::from_iter(wired).join(", ");
        write_stdout(&format!("\nTo get the old files back: {undo}.\n").into())?;
    }
    if failed.is_empty() {
        return Ok(());
    }
    Err(Error::other("the config is written, but a setup command has failed")
        .hint(format!("see the errors above, and then run {}", failed.join(", "))))
}

/// Runs `setup kube` commands of one [`Group`].
fn run_together(group: &[&SetupCall], common: &Common) -> Result<Output> {
    let mut calls = Vec::new();
    for call in group {
        if let Some(SetupTarget::Kube(arguments)) = call.parse()?.target {
            calls.push(*arguments);
        }
    }
    kube::together::setup(&calls, group[0].parse()?.flags, common)
}
