//! What a value takes from a credential, and in which form.

use super::dotenv;
use crate::{Error, Fields, Result, Secret, shell, text};

/// One field of a credential, or all of them.
#[derive(Clone, PartialEq, Eq)]
pub enum Part {
    Field(String),
    /// In a template: `${name.field|escape}`.
    Escaped(String, Escape),
    All(Layout),
}

/// Makes any text safe at one kind of place.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Escape {
    /// A JSON string, with its quotes.
    Json,
    /// The same without the quotes, since the template has those.
    InJsonString,
    /// One word for a POSIX shell.
    Sh,
    /// One component of a URL.
    Url,
}

/// How all fields are written as one text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Dotenv,
    Json,
}

impl Part {
    /// `None` if it is all fields.
    pub fn field(&self) -> Option<&str> {
        match self {
            Self::Field(name) | Self::Escaped(name, _) => Some(name),
            Self::All(_) => None,
        }
    }

    /// Its text, given the fields that it takes.
    pub(crate) fn render(&self, fields: &Fields) -> Result<Secret> {
        Ok(match self {
            Self::Field(name) => fields.expose(name).into(),
            Self::Escaped(name, escape) => escape.apply(fields.expose(name))?.into(),
            Self::All(Layout::Json) => format!("{:#}\n", serde_json::json!(fields)).into(),
            Self::All(Layout::Dotenv) => {
                let lines = fields.iter().map(|(name, value)| dotenv::line(name, value.expose()));
                lines.collect::<Result<String>>()?.into()
            }
        })
    }
}

impl Escape {
    pub(crate) fn apply(self, raw: &str) -> Result<String> {
        Ok(match self {
            Self::Json => format!("\"{}\"", in_json_string(raw)),
            Self::InJsonString => in_json_string(raw),
            Self::Sh if raw.contains('\0') => {
                return Err(Error::config("a field has a NUL byte, which no shell can hold")
                    .hint("use `|json` or `|url` in place of `|sh`"));
            }
            Self::Sh => shell::single_quoted(raw),
            Self::Url => {
                text::escape(raw, |byte| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte))
            }
        })
    }
}

/// Has `\u` escapes for all that a shell acts on, since JSON often stands in a script's quotes or in
/// a here-document.
fn in_json_string(raw: &str) -> String {
    let escape = |c: char| match c {
        '\0'..' ' | '"' | '\'' | '\\' | '$' | '`' => format!("\\u{:04x}", u32::from(c)),
        _ => c.to_string(),
    };
    raw.chars().map(escape).collect()
}
