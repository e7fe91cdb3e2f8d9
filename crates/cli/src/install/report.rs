//! Shows changes setting by setting. A diff would show the secrets beside them.

use std::fmt::Display;

use freshcred_core::text;
use freshcred_dotfile::{Dotfile, Edit, FileFormat, KeyPath};
use serde_json::Value;

pub(crate) const NO_CHANGE: &str = "Nothing to change.";

pub(crate) fn changes(files: &[Dotfile], is_dry: bool) -> String {
    if files.is_empty() {
        return line(NO_CHANGE);
    }
    let mut shown = String::new();
    for file in files {
        let new = if file.exists() { "" } else { " (new)" };
        shown += &line(format_args!("{}{new}", file.path.display()));
        for Edit { place, before, after } in &file.edits {
            let sign = if before.is_null() { '+' } else { '~' };
            shown += &match (file.format, after) {
                (FileFormat::Link, _) => line(format_args!("  {sign} a link to {}", file.text)),
                (_, Value::Null) => line(format_args!("  - {place}")),
                _ => settings(sign, place, after),
            };
        }
    }
    shown + ending(is_dry)
}

pub(crate) const PARTLY_UNDONE: &str = "\
The settings marked ! were not undone, and setup still remembers their earlier values. Put them back
as setup left them and run this again, or add --force to overwrite the later changes.
";

pub(crate) fn undone(edit: &Edit) -> String {
    restored(&edit.place, &edit.before)
}

/// The restored value is not shown, since it may be a token.
pub(crate) fn restored(place: &KeyPath, value: &Value) -> String {
    let what = name(place);
    line(if value.is_null() { format!("  - {what}") } else { format!("  ~ {what}, as it was") })
}

pub(crate) fn left_alone(place: &KeyPath, cause: &str) -> String {
    line(format_args!("  ! {} {cause}, and is not undone", name(place)))
}

fn name(place: &KeyPath) -> String {
    if *place == KeyPath::default() { "the link".to_owned() } else { place.to_string() }
}

pub(crate) fn ending(is_dry: bool) -> &'static str {
    if is_dry { "This was a dry run: nothing was written.\n" } else { "" }
}

pub(crate) fn line(content: impl Display) -> String {
    text::printable(&content.to_string()) + "\n"
}

fn settings(sign: char, place: &KeyPath, value: &Value) -> String {
    let shown = match value {
        Value::Object(members) => {
            let members = members.iter().filter(|(key, _)| *key != "name");
            return members.map(|(key, value)| settings(sign, &place.key(key), value)).collect();
        }
        // A wrapped plugin's own arguments may hold a client secret.
        Value::Array(args) => match args.iter().position(|arg| arg == "--") {
            Some(dashes) if args.len() > dashes + 2 => {
                Value::from([&args[..dashes + 2], &["…".into()]].concat()).to_string()
            }
            _ => value.to_string(),
        },
        Value::String(data) if place.to_string().ends_with("-data") => format!("{data:.24}…"),
        other => other.to_string(),
    };
    line(format_args!("  {sign} {place} = {shown}"))
}
