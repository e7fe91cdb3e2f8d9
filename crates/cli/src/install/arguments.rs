//! The flags that a consumer has been told to pass to a helper.

use std::ops::Range;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::app::from_user;

/// A list of arguments. `None` if it holds anything but text.
pub(crate) fn of(list: &Value) -> Option<Vec<String>> {
    list.as_array().into_iter().flatten().map(|word| word.as_str().map(str::to_owned)).collect()
}

/// The path after `--config`.
pub(crate) fn config(words: &[String]) -> Option<&Path> {
    Some(find(words, "--config")?.1.as_ref())
}

/// The path after `--config`, if nothing is there. The helper then fails, whatever it is asked.
pub(crate) fn missing_config(words: &[String]) -> Option<PathBuf> {
    missing(config(words)?)
}

/// The path, if nothing is there. A relative one depends on where the consumer runs, so it passes.
pub(crate) fn missing(path: &Path) -> Option<PathBuf> {
    let is_fixed = path.is_absolute() || path.starts_with("~");
    from_user(path).ok().filter(|path| is_fixed && path.try_exists().is_ok_and(|exists| !exists))
}

/// Drops a `--config` whose file is missing, and sets each of `flags`. Whatever was added by hand stays.
pub(crate) fn update(words: &mut Vec<String>, flags: &[String]) {
    if missing_config(words).is_some() {
        remove(words, "--config");
    }
    for pair in flags.chunks(2).rev() {
        let place = find(words, &pair[0]).map_or(0..0, |(place, _)| place);
        words.splice(place, pair.iter().cloned());
    }
}

/// Drops a flag and its value.
pub(crate) fn remove(words: &mut Vec<String>, flag: &str) {
    if let Some((place, _)) = find(words, flag) {
        words.drain(place);
    }
}

/// Where a flag is, and its value. What follows `--` is another program's.
fn find<'w>(words: &'w [String], flag: &str) -> Option<(Range<usize>, &'w str)> {
    let mut own = words.iter().take_while(|word| *word != "--").enumerate();
    own.find_map(|(at, word)| match word.strip_prefix(flag)? {
        "" => Some((at..at + 2, words.get(at + 1)?.as_str())),
        rest => Some((at..at + 1, rest.strip_prefix('=')?)),
    })
}

/// The words of a command line, as a POSIX shell splits it.
pub(crate) fn split(line: &str) -> Vec<String> {
    shlex::split(line).unwrap_or_default()
}
