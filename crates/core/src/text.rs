//! Text that comes from outside: how it is decoded, and how it is shown.

use std::fmt::Write as _;

/// Decodes a file or a command's output as editors and PowerShell save it: UTF-8 or UTF-16,
/// with or without a byte order mark.
pub fn decode(mut bytes: Vec<u8>) -> Result<String, &'static str> {
    const NOT_TEXT: &str = "it is not UTF-8 or UTF-16 text";
    let (units, unit): (_, fn(_) -> u16) = match bytes.as_slice() {
        [0xFF, 0xFE, 0, 0, ..] => return Err(NOT_TEXT), // UTF-32
        [0xFF, 0xFE, rest @ ..] => (rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => (rest, u16::from_be_bytes),
        all @ [1..=0x7F, 0, 1..=0x7F, 0, ..] => (all, u16::from_le_bytes),
        all @ [0, 1..=0x7F, 0, 1..=0x7F, ..] => (all, u16::from_be_bytes),
        _ => {
            if bytes.starts_with(b"\xEF\xBB\xBF") {
                bytes.drain(..3);
            }
            return String::from_utf8(bytes).map_err(|_| NOT_TEXT);
        }
    };
    let (pairs, []) = units.as_chunks() else { return Err(NOT_TEXT) };
    char::decode_utf16(pairs.iter().copied().map(unit))
        .collect::<Result<_, _>>()
        .map_err(|_| NOT_TEXT)
}

/// Drops one line ending and nothing else, since a password may end in a space.
pub fn without_line_ending(text: &str) -> &str {
    text.strip_suffix('\n').map_or(text, |line| line.strip_suffix('\r').unwrap_or(line))
}

/// One line that can neither steer a terminal nor pass for a CI runner's command.
pub fn printable(text: &str) -> String {
    let steers =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    // Runners look for `##[` and `##vso[` anywhere in a line. One pass leaves pairs in a longer run.
    text.replace(steers, " ").replace("##", "# #").replace("##", "# #")
}

pub fn hex(bytes: &[u8]) -> String {
    let digit = |nibble: u8| char::from(b"0123456789abcdef"[usize::from(nibble)]);
    bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]).collect()
}

/// Percent-encodes every byte that `keep` turns down.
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

/// A hint for a name that is not among `known`: the nearest, or else the list.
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
        for text in ["word é", "\u{FEFF}word é"] {
            assert_eq!(decode(wide(text, u16::to_le_bytes)).unwrap(), "word é");
            assert_eq!(decode(wide(text, u16::to_be_bytes)).unwrap(), "word é");
        }
        assert!(decode(b"caf\xE9".to_vec()).is_err());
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
