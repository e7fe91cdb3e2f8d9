//! What could stand in place of the last word.

use std::path::Path;
use std::sync::Arc;

use clap::{Arg, Command, ValueHint};
use clap_complete::engine::{self, ArgValueCandidates, CompletionCandidate};
use freshcred_core::config::Catalog;

use crate::app::{Common, Inputs};

/// Each word, unquoted, and what it means. A config that does not load only leaves out its names.
pub(super) fn find(
    words: &[String],
    common: Common,
    programs: Vec<Command>,
) -> Vec<(String, String)> {
    let [first, .., last] = words else { return Vec::new() };
    let is_typed =
        |program: &Command| Path::new(first).file_stem() == Some(program.get_name().as_ref());
    let Some(program) = programs.into_iter().find(is_typed) else { return Vec::new() };

    // Only parsed: nothing is run, read from the cache or asked of a keyring.
    let config = typed_config(words).map(Into::into).or(common.config.clone());
    let inputs = Inputs::load(Common { config, ..common });
    let document = inputs.map_or_else(|_| Arc::default(), |inputs| inputs.document);
    let mut program = match crate::app::config::parse(&document) {
        Ok(catalog) => with_names(program, &catalog),
        Err(_) => program,
    };

    let (line, folder) = (words.iter().map(Into::into).collect(), std::env::current_dir().ok());
    let found = engine::complete(&mut program, line, words.len() - 1, folder.as_deref());
    let described = |candidate: CompletionCandidate| {
        let help = candidate.get_help().map(ToString::to_string).unwrap_or_default();
        let word = candidate.get_value().to_str()?.to_owned();
        Some((word, help.lines().next().unwrap_or_default().to_owned()))
    };
    // Flags would crowd out the names, so they wait for a dash.
    let is_wanted = |word: &str| last.starts_with('-') || !word.starts_with('-');
    let candidates = found.into_iter().flatten().filter_map(described);
    candidates.filter(|(word, _)| is_wanted(word) && !word.contains(char::is_control)).collect()
}

fn typed_config(words: &[String]) -> Option<&str> {
    words.windows(2).take_while(|pair| pair[0] != "--").find_map(|pair| match &*pair[0] {
        "--config" => Some(&*pair[1]),
        word => word.strip_prefix("--config="),
    })
}

/// Goes by each argument's field name, so that a new command needs nothing here.
fn with_names(command: Command, catalog: &Catalog) -> Command {
    let own = command.get_name().to_owned();
    let offer = |argument: Arg| {
        let sections: &[(&str, &str)] = match (own.as_str(), argument.get_id().as_str()) {
            ("status", "names") => &[("credential", "credential"), ("files", "file set")],
            ("config", "name") => {
                &[("credential", "credential"), ("env", "env set"), ("files", "file set")]
            }
            (_, "name" | "names") => &[("credential", "credential")],
            ("sync", "sets") | (_, "files") => &[("files", "file set")],
            (_, "sets") => &[("env", "env set"), ("credential", "credential")],
            (_, "command") => return argument.value_hint(ValueHint::AnyPath),
            _ => return argument,
        };
        let names: Vec<(String, &str)> = sections
            .iter()
            .flat_map(|&(section, what)| {
                catalog.names(section).into_iter().map(move |name| (name.to_owned(), what))
            })
            .collect();
        argument.add(ArgValueCandidates::new(move || {
            let candidate = |(name, what): &(String, &'static str)| {
                CompletionCandidate::new(name).help(Some((*what).into()))
            };
            names.iter().map(candidate).collect::<Vec<_>>()
        }))
    };
    command.mut_args(offer).mut_subcommands(|inner| with_names(inner, catalog))
}
