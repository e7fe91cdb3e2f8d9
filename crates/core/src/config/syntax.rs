//! Explains the common mistakes for which the TOML parser's own message misleads.

/// The cause of the parser's error at `offset`, and a hint. Neither quotes the line, which may hold
/// a secret.
pub(super) fn explain(text: &str, offset: usize, message: &str) -> (String, &'static str) {
    let (before, after) = text.split_at_checked(offset).unwrap_or((text, ""));
    let line_start = before.rfind('\n').map_or(0, |end| end + 1);
    let line = text[line_start..].lines().next().unwrap_or_default();
    if let Some((what, found)) = first_lookalike(line) {
        let cause = format!("the line has {what} (U+{:04X})", u32::from(found));
        return (cause, "type the line again; such characters come with text pasted from a page");
    }
    // The parser takes a word that starts like `nan`, `inf`, `true` or `false` for one of those.
    let is_misread =
        ["invalid float", "invalid boolean"].iter().any(|own| message.starts_with(own));
    if (is_misread && after.starts_with(char::is_alphabetic)) || message.contains("must be quoted")
    {
        return (
            "text must be in quotes".to_owned(),
            "write key = \"text\"; only numbers, true and false have none",
        );
    }
    (message.to_owned(), "the config must be valid TOML")
}

/// The first character outside strings and comments that only looks like a space or a quote.
fn first_lookalike(line: &str) -> Option<(&'static str, char)> {
    let (mut quote, mut characters) = (None, line.chars());
    while let Some(character) = characters.next() {
        match (quote, character) {
            (Some('"'), '\\') => _ = characters.next(),
            (Some(open), _) if open == character => quote = None,
            (Some(_), _) => {}
            (None, '#') => break,
            (None, '"' | '\'') => quote = Some(character),
            (None, '\u{A0}' | '\u{202F}') => return Some(("a no-break space", character)),
            (None, '\u{2000}'..='\u{200D}' | '\u{3000}') => {
                return Some(("an unusual space", character));
            }
            (None, '\u{2018}'..='\u{201F}') => return Some(("a curly quote", character)),
            (None, _) => {}
        }
    }
    None
}
