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
    Json {
        /// If not, the template has them.
        with_quotes: bool,
        /// It may stand in a shell's quotes or here-document. It then has `\u` escapes for all that
        /// a shell acts on, which a reader of `.env` files would not decode.
        is_in_script: bool,
    },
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
            Self::Json { with_quotes, is_in_script } => {
                let quote = if with_quotes { "\"" } else { "" };
                format!("{quote}{}{quote}", in_json_string(raw, is_in_script))
            }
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

fn in_json_string(raw: &str, is_in_script: bool) -> String {
    let escape = |c: char| match c {
        '"' | '\'' | '\\' | '$' | '`' if is_in_script => format!("\\u{:04x}", u32::from(c)),
        _ => {
            let quoted = serde_json::Value::from(c.to_string()).to_string();
            quoted[1..quoted.len() - 1].to_owned()
        }
    };
    raw.chars().map(escape).collect()
}
