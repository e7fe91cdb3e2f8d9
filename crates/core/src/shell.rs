//! Quotes one word of a command line.

use crate::os;

/// One word of a command line, as a POSIX shell reads it. git has such a shell on every system.
pub fn posix_word(word: &str) -> String {
    if is_plain(word) { word.to_owned() } else { single_quoted(word) }
}

/// One word of a command line, as this system's programs split it.
pub fn native_word(word: &str) -> String {
    if os::HAS_POSIX_QUOTING || is_plain(word) { posix_word(word) } else { format!("\"{word}\"") }
}

/// A name from the config as the last word of a command that a message tells the person to run.
pub fn last_word(name: &str) -> String {
    format!("{}{}", if name.starts_with('-') { "-- " } else { "" }, native_word(name))
}

/// `text` in a POSIX shell's single quotes, inside which nothing is expanded.
pub fn single_quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Whether no shell gives any character of it a meaning.
pub fn is_plain(word: &str) -> bool {
    !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "/._-+:@".contains(c))
}
