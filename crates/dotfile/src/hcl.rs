//! HCL 1, in which Vault and Terraform keep their CLI settings. The crates for HCL read version 2,
//! which refuses quoted keys and gives `${` a meaning.
//!
//! A key path is a top-level attribute, or a block's kind and name.

use std::ops::Range;
use std::str::Chars;

use serde_json::{Value, json};

use super::{KeyPath, Splice, SyntaxError, line_end};

const MAX_DEPTH: usize = 64;

struct HclItem {
    keys: Vec<String>,
    value: Value,
    range: Range<usize>,
}

struct HclReader<'t> {
    text: &'t str,
    at: usize,
}

pub(super) fn parse(text: &str) -> Result<Value, SyntaxError> {
    let items = HclReader { text, at: 0 }.items(0)?;
    // The Vault CLI does not start if this setting is repeated.
    if let Some(second) = items.iter().filter(|item| item.keys == ["token_helper"]).nth(1) {
        return Err(SyntaxError(second.range.start, "`token_helper` is set twice".into()));
    }
    Ok(object(items))
}

pub(super) fn set(text: &str, place: &KeyPath, new: &Value) -> Result<Vec<Splice>, SyntaxError> {
    let keys = place.keys();
    let items = HclReader { text, at: 0 }.items(0)?;
    // JSON's strings and lists are HCL's too.
    let written = match (&keys[..], new) {
        ([kind, name], Value::Object(members)) => {
            let body: String = members.iter().map(|(k, v)| format!("  {k} = {v}\n")).collect();
            format!("{kind} {} {{\n{body}}}", json!(name))
        }
        _ => format!("{} = {new}", keys.join(" ")),
    };
    Ok(vec![match items.into_iter().rfind(|item| item.keys == keys) {
        Some(item) if new.is_null() => Splice::remove(text, item.range),
        Some(item) => Splice::new(item.range, written),
        None => Splice::append(text, &written),
    }])
}

fn object(items: Vec<HclItem>) -> Value {
    let mut root = json!({});
    for HclItem { keys, value, .. } in items {
        let slot = keys.iter().fold(&mut root, |parent, key| {
            if !parent.is_object() {
                *parent = json!({});
            }
            &mut parent[key]
        });
        *slot = value;
    }
    root
}

impl HclReader<'_> {
    /// Reads items up to the closing brace, or at the top level up to the end of the text.
    fn items(&mut self, depth: usize) -> Result<Vec<HclItem>, SyntaxError> {
        let (mut items, opened) = (Vec::new(), self.at);
        while !(depth > 0 && self.take('}')?) {
            match self.peek()? {
                None if depth == 0 => break,
                None => return Err(SyntaxError(opened, "this `{` is never closed".into())),
                Some(_) => {}
            }
            let (start, mut keys) = (self.at, vec![self.word()?]);
            while !self.take('=')? && self.peek()? != Some('{') {
                keys.push(
                    self.word().map_err(|_| SyntaxError(start, "this has no `=` or `{`".into()))?,
                );
            }
            let value = self.value(depth + 1)?;
            items.push(HclItem { keys, value, range: start..self.at });
            self.take(',')?;
        }
        Ok(items)
    }

    fn value(&mut self, depth: usize) -> Result<Value, SyntaxError> {
        if depth > MAX_DEPTH {
            return Err(self.error("it is nested too deeply"));
        }
        if self.take('{')? {
            return self.items(depth).map(object);
        }
        if self.take('[')? {
            let mut items = Vec::new();
            while !self.take(']')? {
                items.push(self.value(depth + 1)?);
                self.take(',')?;
            }
            return Ok(items.into());
        }
        if self.text[self.at..].starts_with("<<") {
            return self.heredoc();
        }
        let (start, is_quoted) = (self.at, self.peek()? == Some('"'));
        let word = self.word().map_err(|error| if is_quoted { error } else { unquoted(start) })?;
        match word.as_str() {
            _ if is_quoted => Ok(word.into()),
            "true" | "false" => Ok((word == "true").into()),
            // No setting that is read here is a number, so octal and hexadecimal ones stay text.
            _ if word.trim_start_matches(['-', '.']).starts_with(|c: char| c.is_ascii_digit()) => {
                Ok(word.parse().map_or_else(|_| word.into(), Value::Number))
            }
            _ => Err(unquoted(start)),
        }
    }

    /// A bare word, or text in quotes.
    fn word(&mut self) -> Result<String, SyntaxError> {
        if self.peek()? == Some('"') {
            let cause = "this string has no closing quote, or has an invalid escape";
            return self.quoted().ok_or_else(|| self.error(cause));
        }
        let line = &self.text[self.at..line_end(self.text, self.at)];
        let rest = line.trim_start_matches(|c: char| c.is_alphanumeric() || "_-.+".contains(c));
        match &line[..line.len() - rest.len()] {
            "" => Err(self.error("it is not HCL: a name or a value is missing")),
            word => {
                self.at += word.len();
                Ok(word.to_owned())
            }
        }
    }

    /// Text in quotes. Between `${` and `}` it may hold anything, even quotes and line breaks.
    fn quoted(&mut self) -> Option<String> {
        let (mut chars, mut word, mut braces) =
            (self.text[self.at + 1..].chars(), String::new(), 0);
        loop {
            let c = chars.next()?;
            match c {
                '"' if braces == 0 => break,
                '\n' if braces == 0 => return None,
                '\\' => {
                    word.push(escape(&mut chars)?);
                    continue;
                }
                '{' if braces > 0 || word.ends_with('$') => braces += 1,
                '}' if braces > 0 => braces -= 1,
                _ => {}
            }
            word.push(c);
        }
        self.at = self.text.len() - chars.as_str().len();
        Some(word)
    }

    fn heredoc(&mut self) -> Result<Value, SyntaxError> {
        let mut lines = self.text[self.at..].split_inclusive('\n');
        let opening = lines.next().unwrap_or_default();
        let (marker, mut body) = (opening.trim_start_matches(['<', '-']).trim(), String::new());
        for line in lines {
            if line.trim() == marker {
                self.at += opening.len() + body.len() + line.trim_end().len();
                return Ok(body.into());
            }
            body.push_str(line);
        }
        Err(self.error("this `<<` is never closed"))
    }

    fn take(&mut self, wanted: char) -> Result<bool, SyntaxError> {
        let is_there = self.peek()? == Some(wanted);
        self.at += usize::from(is_there);
        Ok(is_there)
    }

    /// Moves past white space and comments.
    fn peek(&mut self) -> Result<Option<char>, SyntaxError> {
        loop {
            let rest = self.text[self.at..].trim_start();
            self.at = self.text.len() - rest.len();
            if rest.starts_with('#') || rest.starts_with("//") {
                self.at = line_end(self.text, self.at);
            } else if let Some(comment) = rest.strip_prefix("/*") {
                self.at +=
                    4 + comment.find("*/").ok_or_else(|| self.error("`/*` is never closed"))?;
            } else {
                return Ok(rest.chars().next());
            }
        }
    }

    fn error(&self, cause: &str) -> SyntaxError {
        SyntaxError(self.at, cause.to_owned())
    }
}

/// The character that follows a backslash, as in Go.
fn escape(chars: &mut Chars) -> Option<char> {
    let rest = chars.as_str();
    let (digits, radix) = match chars.next()? {
        '0'..='7' => (0..3, 8),
        'x' => (1..3, 16),
        'u' => (1..5, 16),
        'U' => (1..9, 16),
        letter => return "\x07\x08\x0C\n\r\t\x0B\\\"".chars().nth("abfnrtv\\\"".find(letter)?),
    };
    *chars = rest.get(digits.end..)?.chars();
    char::from_u32(u32::from_str_radix(rest.get(digits)?, radix).ok()?)
}

fn unquoted(at: usize) -> SyntaxError {
    SyntaxError(at, "a value is missing here, or needs double quotes".into())
}
