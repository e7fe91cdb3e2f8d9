//! `.env` files. There is no standard, so only what python-dotenv, Node, Docker Compose and a POSIX
//! shell all read in one way is written.

use crate::{Error, Result};

/// One variable's line, or why those readers would disagree on it.
pub fn line(name: &str, value: &str) -> Result<String> {
    let refusal = |cause: &str| {
        Error::config(format!("`{name}` cannot go into a dotenv file: {cause}"))
            .hint("use the JSON format, or pass it as a variable with `freshcred exec`")
    };
    if !is_identifier(name) {
        return Err(refusal("its name must be letters, digits and `_`, with no digit first"));
    }
    let cause = if value.contains(['\r', '\0']) {
        "it has a carriage return or a NUL byte"
    } else if value.contains("${") {
        "it has `${`, which python-dotenv expands even in single quotes"
    } else if value.contains(r"\\") || value.ends_with('\\') {
        "it has two backslashes, or one at its end, which some readers take for an escape"
    } else if !value.contains('\'') {
        return Ok(format!("{name}='{value}'\n"));
    } else if value.contains(['"', '\\', '$', '`']) {
        "it has `'` together with a double quote, a backslash, a backtick or `$`"
    } else {
        return Ok(format!("{name}=\"{value}\"\n"));
    };
    Err(refusal(cause))
}

/// Whether every shell takes this as a variable's name.
pub fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
