//! HCL 1, in which Vault and Terraform keep their CLI settings. The crates for HCL read version 2,
//! which refuses quoted keys and gives `${` a meaning.
//!
//! A place is a top-level attribute, or a block's kind and name.

use std::ops::Range;

use serde_json::{Value, json};

use super::{Flaw, Place, Splice, line_end};

const MAX_DEPTH: usize = 64;

struct Item {
    keys: Vec<String>,
    value: Value,
    range: Range<usize>,
}

struct Reader<'t> {
    text: &'t str,
    at: usize,
}

pub(super) fn parse(text: &str) -> Result<Value, Flaw> {
    let items = Reader { text, at: 0 }.items(0)?;
    // Vault refuses to start at this.
    if let Some(second) = items.iter().filter(|item| item.keys == ["token_helper"]).nth(1) {
        return Err(Flaw(second.range.start, "`token_helper` is set twice".into()));
    }
    Ok(object(items))
}

pub(super) fn set(text: &str, place: &Place, new: &Value) -> Result<Vec<Splice>, Flaw> {
    let keys = place.keys();
    let items = Reader { text, at: 0 }.items(0)?;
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

fn object(items: Vec<Item>) -> Value {
    let mut root = json!({});
    for Item { keys, value, .. } in items {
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

impl Reader<'_> {
    /// Up to the end of the text, or below the top level to the closing brace.
    fn items(&mut self, depth: usize) -> Result<Vec<Item>, Flaw> {
        let (mut items, opened) = (Vec::new(), self.at);
        while !(depth > 0 && self.take('}')?) {
            match self.peek()? {
                None if depth == 0 => break,
                None => return Err(Flaw(opened, "this `{` is never closed".into())),
                Some(_) => {}
            }
            let (start, mut keys) = (self.at, vec![self.word()?]);
            while !self.take('=')? && self.peek()? != Some('{') {
                keys.push(self.word().map_err(|_| Flaw(start, "this has no `=` or `{`".into()))?);
            }
            let value = self.value(depth + 1)?;
            items.push(Item { keys, value, range: start..self.at });
            self.take(',')?;
        }
        Ok(items)
    }

    fn value(&mut self, depth: usize) -> Result<Value, Flaw> {
        if depth > MAX_DEPTH {
            return Err(self.flaw("it is nested too deeply"));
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
        let word = self.word().map_err(|flaw| if is_quoted { flaw } else { unquoted(start) })?;
        if is_quoted {
            Ok(word.into())
        } else {
            serde_json::from_str(&word).map_err(|_| unquoted(start))
        }
    }

    /// A bare word, or text in quotes.
    fn word(&mut self) -> Result<String, Flaw> {
        let is_quoted = self.peek()? == Some('"');
        let line = &self.text[self.at..line_end(self.text, self.at)];
        if is_quoted {
            let mut strings = serde_json::Deserializer::from_str(line).into_iter::<String>();
            let Some(Ok(word)) = strings.next() else {
                return Err(self.flaw("this text has no closing quote, or a lone backslash"));
            };
            self.at += strings.byte_offset();
            return Ok(word);
        }
        let rest = line.trim_start_matches(|c: char| c.is_alphanumeric() || "_-.".contains(c));
        match &line[..line.len() - rest.len()] {
            "" => Err(self.flaw("it is not HCL: a name or a value is missing")),
            word => {
                self.at += word.len();
                Ok(word.to_owned())
            }
        }
    }

    fn heredoc(&mut self) -> Result<Value, Flaw> {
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
        Err(self.flaw("this `<<` is never closed"))
    }

    fn take(&mut self, wanted: char) -> Result<bool, Flaw> {
        let is_there = self.peek()? == Some(wanted);
        self.at += usize::from(is_there);
        Ok(is_there)
    }

    /// Moves past white space and comments.
    fn peek(&mut self) -> Result<Option<char>, Flaw> {
        loop {
            let rest = self.text[self.at..].trim_start();
            self.at = self.text.len() - rest.len();
            if rest.starts_with('#') || rest.starts_with("//") {
                self.at = line_end(self.text, self.at);
            } else if let Some(comment) = rest.strip_prefix("/*") {
                self.at +=
                    4 + comment.find("*/").ok_or_else(|| self.flaw("`/*` is never closed"))?;
            } else {
                return Ok(rest.chars().next());
            }
        }
    }

    fn flaw(&self, cause: &str) -> Flaw {
        Flaw(self.at, cause.to_owned())
    }
}

fn unquoted(at: usize) -> Flaw {
    Flaw(at, "a value is missing here, or needs double quotes".into())
}
