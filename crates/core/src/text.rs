//! Text that comes from outside: how it is decoded, and how it is shown.

use std::fmt::Write as _;

use encoding_rs::{Encoding, UTF_8};

/// How PEM starts once it is encoded in base64, as in a kubeconfig: this stands for `-----BEGIN`.
pub const BASE64_PEM_START: &str = "LS0tLS1CRUdJT";

/// Decodes a file or a command's output: as UTF-16 if a byte order mark says so, and otherwise as
/// UTF-8. The mark is dropped, and malformed text is an error.
pub fn decode(bytes: Vec<u8>) -> Result<String, &'static str> {
    const NOT_TEXT: &str = "it is not UTF-8 or UTF-16 text";
    // The mark of UTF-32 starts with that of UTF-16.
    if bytes.starts_with(b"\xFF\xFE\0\0") {
        return Err(NOT_TEXT);
    }
    // The result is a copy, and the bytes may be a secret.
    let bytes = zeroize::Zeroizing::new(bytes);
    let (encoding, mark) = Encoding::for_bom(&bytes).unwrap_or((UTF_8, 0));
    let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..]);
    text.map(String::from).ok_or(NOT_TEXT)
}

/// Drops one line ending and nothing else, since a password may end in a space.
pub(crate) fn without_line_ending(text: &str) -> &str {
    text.strip_suffix('\n').map_or(text, |line| line.strip_suffix('\r').unwrap_or(line))
}

/// Makes text safe to print: one line, with no control characters and no CI runner's commands.
pub fn printable(text: &str) -> String {
    let steers =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    // Runners look for `##[` and `##vso[` anywhere in a line. One pass leaves pairs in a longer run.
    text.replace(steers, " ").replace("##", "# #").replace("##", "# #")
}

/// The bytes as lower-case hexadecimal digits.
pub fn hex(bytes: &[u8]) -> String {
    let digit = |nibble: u8| char::from(b"0123456789abcdef"[usize::from(nibble)]);
    bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]).collect()
}

/// Percent-encodes every byte for which `keep` returns false.
pub fn escape(text: &str, keep: impl Fn(u8) -> bool) -> String {
    let mut escaped = String::with_capacity(text.len());
    for byte in text.bytes() {
        if keep(byte) {
            escaped.push(byte.into());
        } else {
            let _ = write!(escaped, "%{byte:02X}");
        }
    }
    escaped
}

/// Matches `text` against a pattern in which `*` stands for any run of characters.
pub fn glob(pattern: &str, text: &str) -> bool {
    let Some((head, tail)) = pattern.split_once('*') else { return pattern == text };
    let Some(mut rest) = text.strip_prefix(head) else { return false };
    let (middle, last) = tail.rsplit_once('*').unwrap_or(("", tail));
    for part in middle.split('*') {
        let Some((_, after)) = rest.split_once(part) else { return false };
        rest = after;
    }
    rest.ends_with(last)
}

/// A hint for an unknown name: the most similar of `known`, or else the list of them.
pub fn suggest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    let scores = known.iter().map(|candidate| {
        (strsim::jaro_winkler(&name.to_lowercase(), &candidate.to_lowercase()), candidate)
    });
    match scores.max_by(|a, b| a.0.total_cmp(&b.0)) {
        None => "there are none yet".to_owned(),
        Some((score, nearest)) if score > 0.8 => format!("did you mean `{nearest}`?"),
        Some(_) if known.len() > 30 => {
            format!("the choices include `{}`", known[..30].join("`, `"))
        }
        Some(_) => format!("the choices are `{}`", known.join("`, `")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_encoding_gives_the_same_text() {
        let wide = |text: &str, unit: fn(u16) -> [u8; 2]| {
            text.encode_utf16().flat_map(unit).collect::<Vec<u8>>()
        };
        for text in ["pässword ", "\u{FEFF}pässword "] {
            assert_eq!(decode(text.into()).unwrap(), "pässword ");
        }
        for unit in [u16::to_le_bytes, u16::to_be_bytes] {
            assert_eq!(decode(wide("\u{FEFF}word é", unit)).unwrap(), "word é");
        }
        for bytes in [&b"caf\xE9"[..], b"\xFF\xFEa", b"\xFF\xFE\0\xD8", b"\xFF\xFE\0\0a\0\0\0"] {
            assert!(decode(bytes.to_vec()).is_err());
        }
    }

    #[test]
    fn zero_bytes_are_not_taken_for_utf_16() {
        for text in ["a\0b\0c\0", "\0a\0b\0c"] {
            assert_eq!(decode(text.into()).unwrap(), text);
        }
    }

    #[test]
    fn a_star_matches_any_run() {
        assert!(
            glob("AWS_*", "AWS_")
                && glob("*_ID", "A_ID")
                && glob("A*B*C", "AxBxBC")
                && glob("*", "")
        );
        assert!(!glob("AWS", "AWS_X") && !glob("AB*BC", "ABC") && !glob("A*B*C", "AC"));
    }

    #[test]
    fn printable_text_holds_no_command() {
        assert_eq!(printable("a\n::error::b\x1b[2J ##vso[x]"), "a ::error::b [2J # #vso[x]");
    }
}
