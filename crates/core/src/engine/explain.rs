//! Says, with `--verbose`, which variable or file made a command's credential a miss.
//!
//! Another value gives another key, and so another entry. Each entry therefore lists the names that
//! went into its key, and the entry that is most like the caller's shows what differs.

use std::collections::BTreeSet;

use super::target::Target;
use crate::cache::Entry;
use crate::{Hasher, Value, debug, log};

/// A line for each variable and file that the target's commands count: a short digest, and its name.
pub(super) fn fingerprints(target: &Target) -> String {
    let (engine, mut lines) = (&target.request.engine, String::new());
    for value in target.definition.values.iter().flat_map(Value::parts) {
        let Value::Command { program, rotates: false } = value else { continue };
        let parts = program.identity(engine.host.as_ref(), engine.registry);
        for (name, content) in parts.iter().flat_map(|identity| identity.named_parts()) {
            let mut digest = Hasher::default();
            digest.add(content);
            // Four digits are enough to tell two values apart, and too few to help guess a secret.
            lines += &format!("{:.4} {name}\n", digest.finish().as_str());
        }
    }
    lines
}

/// Logs why `entry` has nothing to serve, if a variable or a file is the cause.
pub(super) fn miss(target: &Target, entry: &Entry) {
    if !log::is_verbose() {
        return;
    }
    let name = target.name();
    if let Some(credential) = &entry.credential {
        for file in credential.session_files.iter().filter(|file| file.has_changed()) {
            debug!("`{name}` is not served, since {} has changed", file.pattern.display());
        }
        return;
    }
    let (engine, own) = (&target.request.engine, fingerprints(target));
    let slots = engine.cache.slots(&engine.scope, Some(name)).into_iter();
    let nearest = slots
        .map(|files| target.request.view.load(&files.slot))
        .filter(|other| other.credential.is_some() && !other.fingerprints.is_empty())
        .filter(|other| other.settings.as_ref() == Some(&target.definition.settings))
        .map(|other| differences(&own, &other.fingerprints))
        .min_by_key(Vec::len);
    if let Some(names) = nearest.filter(|names| !names.is_empty()) {
        debug!("`{name}` is cached only for another value of {}", names.join(", "));
    }
}

/// The names that only one list has, or that have another digest in each.
fn differences(first: &str, second: &str) -> Vec<String> {
    let [first, second] = [first, second].map(|list| list.lines().collect::<BTreeSet<_>>());
    let lines = first.symmetric_difference(&second);
    let names: BTreeSet<_> = lines.filter_map(|line| Some(line.split_once(' ')?.1)).collect();
    names.into_iter().map(str::to_owned).collect()
}
