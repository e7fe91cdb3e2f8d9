//! The `freshcred setup` commands that `init` offers. They run exactly as if they were typed.

use std::collections::BTreeSet;

use clap::Parser;
use freshcred_core::config::{Catalog, Item};
use freshcred_core::{Error, Result, log};
use freshcred_protocols::shell;

use crate::app::binary::write_stdout;
use crate::app::{Common, Output};
use crate::commands::setup::SetupCommand;
use crate::install::helper_flags;
use crate::install::report::line;

/// One `freshcred setup CONSUMER ARGUMENTS`.
pub(super) struct SetupCall {
    consumer: &'static str,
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

    fn run(&self, common: &Common) -> Result<Output> {
        let words = ["setup", self.consumer].into_iter();
        let parsed =
            SetupLine::try_parse_from(words.chain(self.arguments.iter().map(String::as_str)));
        parsed.map_err(|error| Error::usage(error.kind().to_string()))?.command.run(common.clone())
    }
}

/// The wiring for what a config defines: its clusters, and the consumers that `[helpers]` lists.
pub(super) fn of_config(catalog: &Catalog) -> Result<Vec<SetupCall>> {
    let mut calls = Vec::new();
    for name in catalog.names("credential") {
        if has_cluster(catalog, name)? {
            calls.push(SetupCall::new("kube", &["--all"]));
            break;
        }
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

fn has_cluster(catalog: &Catalog, name: &str) -> Result<bool> {
    let table = catalog.named("credential", name, "credential")?;
    Ok(match catalog.credential(name)?.kind {
        "kubernetes" | "aws-eks" => true,
        "rancher" if table.has("cluster") => true,
        _ => table.optional("kube", Item::table)?.is_some_and(|kube| kube.has("server")),
    })
}

/// Runs them all, even after one has failed.
pub(super) fn run(calls: &[SetupCall], common: &Common) -> Result<()> {
    let (mut wired, mut failed) = (BTreeSet::new(), Vec::new());
    for call in calls {
        let command = call.command_line(common)?;
        write_stdout(&format!("\n{}", line(format_args!("$ {command}"))).into())?;
        match call.run(common) {
            Ok(output) => {
                write_stdout(&output.stdout)?;
                wired.insert(format!("`freshcred setup {} --undo`", call.consumer));
            }
            Err(error) => {
                log::error(&error);
                failed.push(format!("`{command}`"));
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
