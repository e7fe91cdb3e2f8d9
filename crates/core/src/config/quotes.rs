//! Follows the quotes of a template, since an escape is right only at one kind of place.

use crate::Escape;

/// What is open at the end of the text that has been read.
#[derive(Default)]
pub(super) struct Quotes {
    /// As JSON has them: this line has an odd number of `"`.
    is_in_string: bool,
    /// As YAML and TOML have them: the quote that is open on this line.
    on_line: Option<char>,
    /// As a shell has them: a quote, a backtick, or `#` for a comment.
    in_shell: Option<char>,
    /// Inside a shell's double quotes, how many `$(` are open.
    substitutions: usize,
    /// The shell's quotes can no longer be followed, as after `<<`.
    is_lost: bool,
    /// This line has a `\"`, as JSON has inside a shell's double quotes.
    has_escaped_quote: bool,
    /// A `"$(` has opened on this line.
    has_substitution: bool,
    /// The last `'` stood between two letters, as in `Bob's`.
    is_apostrophe: bool,
    /// The last two characters that are not spaces.
    last_marks: [char; 2],
    before_last: Option<char>,
    last: Option<char>,
    is_escaped: bool,
}

impl Quotes {
    pub(super) fn read(&mut self, text: &str) {
        for c in text.chars() {
            match c {
                '\n' => {
                    (self.is_in_string, self.on_line) = (false, None);
                    (self.has_escaped_quote, self.has_substitution) = (false, false);
                }
                '"' if self.is_escaped => self.has_escaped_quote = true,
                '"' | '\'' if !self.is_escaped => {
                    self.is_in_string ^= c == '"';
                    self.on_line = self.on_line.map_or(Some(c), |open| (open != c).then_some(open));
                }
                _ => {}
            }
            if c != ' ' {
                self.last_marks = [self.last_marks[1], c];
            }
            if self.last == Some('\'') {
                self.is_apostrophe =
                    c.is_alphabetic() && self.before_last.is_some_and(char::is_alphabetic);
            }
            self.read_as_shell(c);
            self.before_last = self.last;
            (self.last, self.is_escaped) = (Some(c), c == '\\' && !self.is_escaped);
        }
    }

    fn read_as_shell(&mut self, c: char) {
        let is_after = |last| self.last == Some(last);
        match (self.in_shell, c) {
            (Some('#'), '\n') | (Some('\''), '\'') => self.in_shell = None,
            (Some('#' | '\''), _) => {}
            _ if self.is_escaped => {}
            (None, '#') if self.last.is_none_or(|last| " \t\n;&|(".contains(last)) => {
                self.in_shell = Some(c);
            }
            (None, '<') if is_after('<') => self.is_lost = true,
            (None, '\'') if is_after('$') => self.is_lost = true,
            (None, '"' | '\'' | '`') => self.in_shell = Some(c),
            (Some('"'), '(') if is_after('$') || self.substitutions > 0 => {
                (self.substitutions, self.has_substitution) = (self.substitutions + 1, true);
            }
            (Some('"'), ')') => self.substitutions = self.substitutions.saturating_sub(1),
            (Some('"'), '"') if self.substitutions > 0 => self.is_lost = true,
            (Some('"'), '`') => self.is_lost = true,
            (Some(open), _) if open == c => self.in_shell = None,
            _ => {}
        }
    }

    /// Whether a shell would act on what JSON's own escapes leave.
    fn may_be_in_script(&self) -> bool {
        let is_quoted = self.in_shell == Some('\'') && !self.is_apostrophe;
        let is_nested =
            self.substitutions > 0 || self.in_shell == Some('`') || self.has_escaped_quote;
        self.is_lost || is_quoted || is_nested || self.on_line == Some('\'')
    }

    /// The escape of that name for this place, or why there is none and what to do.
    pub(super) fn escape(&self, name: &str) -> Result<Escape, (&'static str, &'static str)> {
        match name {
            "json"
                if self.is_in_string != (self.on_line == Some('"'))
                    || (self.has_substitution && self.substitutions > 0) =>
            {
                Err((
                    "the quotes before `|json` on its line can be read in two ways",
                    "give it a line of its own",
                ))
            }
            "json"
                if matches!(self.last_marks, [':' | '=', '\'']) && self.on_line == Some('\'') =>
            {
                Err((
                    "`|json` begins a value in single quotes, so its own quotes would become part of that",
                    "take the single quotes away",
                ))
            }
            "json"
                if self.may_be_in_script()
                    && matches!(
                        (self.before_last, self.last),
                        (_, Some('=')) | (Some('='), Some('"'))
                    ) =>
            {
                Err((
                    "`|json` follows `=` and may stand in a script, where its escapes would not suit a .env file",
                    "use `format = \"dotenv\"`, or move it above any `<<`, backtick or open quote",
                ))
            }
            "json" => Ok(Escape::Json {
                with_quotes: !self.is_in_string,
                is_in_script: self.may_be_in_script(),
            }),
            "sh" if self.is_lost => Err((
                "`|sh` follows a here-document or nested quotes, and may stand inside them",
                "assign it to a variable at the top of the template",
            )),
            "sh" if self.in_shell.is_some() || self.is_escaped || self.last == Some('$') => Err((
                "`|sh` stands inside quotes or a comment, where its own quotes would have no effect",
                "close the quotes before it",
            )),
            "sh" => Ok(Escape::Sh),
            _ => Ok(Escape::Url),
        }
    }
}
