//! The command line in an AWS profile's `credential_process`. It has to suit two kinds of reader.
//!
//! botocore takes the setting as it is, and splits it into words itself. Go's SDK ends the setting
//! at ` #` or ` ;`, removes a pair of quotes around the whole of it, and gives the rest to `sh -c`
//! or `cmd.exe /C`.

use freshcred_core::shell;

/// The line for Linux and macOS. The first word is an absolute path.
pub fn join_posix(words: &[String]) -> String {
    let quoted = |word: &str| {
        if shell::is_plain(word) {
            return word.to_owned();
        }
        // Some releases of Go's SDK drop a backslash before a quote, so none is used.
        let inside = word.replace('\'', r#"'"'"'"#).replace(" #", " ''#").replace(" ;", " '';");
        format!("'{inside}'")
    };
    let words = words.iter().enumerate().map(|(index, word)| match word.strip_prefix('/') {
        Some(rest) if index == 0 => format!("/{}", quoted(rest)),
        _ => quoted(word),
    });
    words.collect::<Vec<_>>().join(" ")
}

/// The line for Windows. The first word is an absolute path.
///
/// Go's SDK puts a backslash before each quote. So only the parts of a path that need quotes get
/// them, each with the backslash before it: `C:"\Program Files"\freshcred.exe`. cmd.exe then finds
/// the program, though with two backslashes in a row. No argument can be quoted in such a way.
pub fn join_windows(words: &[String]) -> String {
    words.iter().map(|word| windows_word(word)).collect::<Vec<_>>().join(" ")
}

/// Whether cmd.exe finds nothing special in `text`.
pub fn is_plain_on_windows(text: &str) -> bool {
    !text.contains(|c: char| c.is_whitespace() || "\"&|<>^%(),;=".contains(c))
}

fn windows_word(word: &str) -> String {
    let (mut text, mut is_quoted) = (String::new(), false);
    for (index, part) in word.split('\\').enumerate() {
        let is_comment = index == 0 && part.starts_with('#');
        if is_quoted != (is_comment || !is_plain_on_windows(part)) {
            push_quote(&mut text, "\"");
            is_quoted = !is_quoted;
        }
        if index > 0 {
            text.push('\\');
        }
        for c in part.chars() {
            match c {
                '"' => push_quote(&mut text, "\\\""),
                '#' | ';' if text.ends_with(' ') => text.extend(['"', c, '"']),
                _ => text.push(c),
            }
        }
    }
    if is_quoted {
        push_quote(&mut text, "\"");
    }
    text
}

/// Backslashes before a quote count only half, so those are doubled first.
fn push_quote(text: &mut String, quote: &str) {
    let backslashes = text.len() - text.trim_end_matches('\\').len();
    text.extend([&"\\".repeat(backslashes), quote]);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(list: &[&str]) -> Vec<String> {
        list.iter().map(|word| (*word).to_owned()).collect()
    }

    #[test]
    fn only_what_needs_quotes_gets_them() {
        assert_eq!(join_posix(&words(&["/bin/freshcred", "get", "a"])), "/bin/freshcred get a");
        assert_eq!(
            join_posix(&words(&["/my bin/freshcred", "a #1"])),
            "/'my bin/freshcred' 'a ''#1'"
        );
        let plain = [r"C:\Users\José\freshcred.exe", r"\\.\pipe\freshcred-1", r"C:\PROGRA~1\"];
        assert_eq!(join_windows(&words(&plain)), plain.join(" "));
        assert_eq!(
            join_windows(&words(&[r"C:\Program Files (x86)\my tools\freshcred.exe", "a b"])),
            r#"C:"\Program Files (x86)\my tools"\freshcred.exe "a b""#
        );
    }
}
