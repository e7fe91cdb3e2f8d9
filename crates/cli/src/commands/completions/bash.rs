//! bash neither unquotes what it passes nor quotes what it inserts, so both are done here.

use super::candidates;
use crate::app::Common;

/// The request is the text that bash will replace, a newline, and the line up to the cursor. That
/// text may be only the end of a word: it starts after an open quote, an `=` or a `:`.
pub(super) fn answer(request: &str, common: Common, programs: Vec<clap::Command>) -> String {
    let (replaced, line) = request.split_once('\n').unwrap_or_default();
    let (before, quote) = split(line.strip_suffix(replaced).unwrap_or(line));
    let kept = before.last().map_or("", String::as_str);
    let found = candidates::find(&split(line).0, common, programs);
    let ends = found.iter().filter_map(|(word, _)| word.strip_prefix(kept));
    ends.map(|end| quoted(end, quote) + "\n").collect()
}

/// The words, of which the last may be empty, and the quote that is still open.
fn split(line: &str) -> (Vec<String>, Option<char>) {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut chars = line.chars().peekable();
    while let Some(next) = chars.next() {
        let literal = match (quote, next) {
            (None, ' ' | '\t' | '\n') => {
                words.extend(word.take());
                continue;
            }
            (None, '\\') if chars.next_if_eq(&'\n').is_some() => continue,
            (None, '\\') => chars.next(),
            (Some('"'), '\\') => chars.next_if(|c| "$`\"\\".contains(*c)).or(Some('\\')),
            (None, '\'' | '"') => {
                quote = Some(next);
                None
            }
            (Some(open), _) if open == next => {
                quote = None;
                None
            }
            _ => Some(next),
        };
        word.get_or_insert_default().extend(literal);
    }
    words.push(word.unwrap_or_default());
    (words, quote)
}

fn quoted(text: &str, quote: Option<char>) -> String {
    let escape = |(at, c): (usize, char)| match (quote, c) {
        (Some('\''), '\'') => r"'\''".to_owned(),
        // A backslash in double quotes would stop history expansion, but stay.
        (Some('"'), '!') => r#""\!""#.to_owned(),
        (Some('"'), '$' | '`' | '"' | '\\') => format!("\\{c}"),
        (Some(_), _) => c.to_string(),
        (None, '~') if at == 0 && text.starts_with("~/") => c.to_string(),
        (None, _) if c.is_alphanumeric() || "-_./=:,+%".contains(c) => c.to_string(),
        (None, _) => format!("\\{c}"),
    };
    text.char_indices().map(escape).collect()
}
