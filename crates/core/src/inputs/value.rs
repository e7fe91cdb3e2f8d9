//! A value: the config's way to give a secret, a header, a variable or a file's content.

use std::path::PathBuf;
use std::sync::Arc;

use crate::{Definition, Part, Program, Secret, VariableName};

/// A setting's text, or where to get it. With `rotates`, the content is not part of the cache key:
/// it may change without changing who you are.
#[derive(Clone)]
pub enum Value {
    Text(Secret),
    Env {
        name: String,
        rotates: bool,
    },
    File {
        path: PathBuf,
        rotates: bool,
    },
    Command {
        program: Program,
        rotates: bool,
    },
    Credential {
        definition: Arc<Definition>,
        part: Part,
    },
    /// Something that the consumer passes with its request, by name.
    Parameter(&'static str),
    /// Text and credentials' fields, joined.
    Template(Vec<Value>),
    /// What another value's text decodes to. A [`Definition`] lists only that other value.
    Base64(Box<Value>),
}

impl Value {
    /// The content of a variable.
    pub fn env(name: &str) -> Self {
        Self::variable(name, false)
    }

    /// The name is made canonical, so that two values for one variable have the same name.
    pub(crate) fn variable(name: &str, rotates: bool) -> Self {
        Self::Env { name: VariableName::canonical(name).into_owned(), rotates }
    }

    /// The content of a file.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self::File { path: path.into(), rotates: false }
    }

    /// A field of another credential.
    pub fn field(definition: &Arc<Definition>, field: &str) -> Self {
        Self::Credential { definition: Arc::clone(definition), part: Part::Field(field.to_owned()) }
    }

    /// The credentials that it takes fields from.
    pub fn credentials(&self) -> impl Iterator<Item = &Arc<Definition>> {
        self.undecoded().parts().iter().filter_map(|part| match part {
            Self::Credential { definition, .. } => Some(definition),
            _ => None,
        })
    }

    /// Whether `other` is this value, or a piece of this template.
    pub fn contains(&self, other: &Self) -> bool {
        self.undecoded().parts().iter().any(|part| match (part, other.undecoded()) {
            (Self::Text(a), Self::Text(b)) => a == b,
            (Self::Env { name: a, .. }, Self::Env { name: b, .. }) => a == b,
            (Self::File { path: a, .. }, Self::File { path: b, .. }) => a == b,
            (Self::Command { program: a, .. }, Self::Command { program: b, .. }) => {
                (&a.name, &a.arguments) == (&b.name, &b.arguments)
            }
            (Self::Credential { definition: a, .. }, Self::Credential { definition: b, .. }) => {
                a.name == b.name
            }
            _ => false,
        })
    }

    /// The same value without `base64 = true`.
    pub fn undecoded(&self) -> &Self {
        match self {
            Self::Base64(encoded) => encoded,
            other => other,
        }
    }

    /// A template's pieces, or the value itself.
    pub fn parts(&self) -> &[Self] {
        match self {
            Self::Template(parts) => parts,
            other => std::slice::from_ref(other),
        }
    }
}

/// A JSON document from the config, in which any string may be a [`Value`].
#[derive(Clone)]
pub enum Json {
    Plain(serde_json::Value),
    Value(Value),
    Array(Vec<Json>),
    Object(Vec<(String, Json)>),
}
