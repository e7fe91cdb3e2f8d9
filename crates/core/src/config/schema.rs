//! Declares settings, once, for the reader's suggestions and for the JSON Schema.

use super::Table;
use crate::{Result, Source};

/// One value of the `source` setting.
pub struct SourceKind {
    pub name: &'static str,
    /// In groups, so that sources can share some.
    pub keys: &'static [&'static [Key]],
    pub build: fn(&Table) -> Result<Box<dyn Source>>,
}

#[derive(Clone, Copy)]
pub struct Key {
    pub name: &'static str,
    pub shape: Shape,
    pub help: &'static str,
    /// Whatever the other settings are.
    pub is_required: bool,
}

impl Key {
    pub const fn new(name: &'static str, shape: Shape, help: &'static str) -> Self {
        Self { name, shape, help, is_required: false }
    }

    pub const fn required(name: &'static str, shape: Shape, help: &'static str) -> Self {
        Self { name, shape, help, is_required: true }
    }
}

#[derive(Clone, Copy)]
pub enum Shape {
    Text,
    /// A list of texts, or just one.
    Texts,
    Flag,
    Number,
    Duration,
    OneOf(&'static [&'static str]),
    Value,
    /// A table of values.
    Values,
    /// A value that is written as a table, which may have these keys too.
    ValueWith(&'static [Key]),
    /// A program and its arguments.
    Words,
    /// Text that matches a regular expression.
    Pattern(&'static str),
    /// A table with these keys and no others.
    Table(&'static [&'static [Key]]),
    /// A table whose keys the user chooses.
    Map(&'static Shape),
    /// A table with these keys, and others that the user chooses.
    Open(&'static [Key], &'static Shape),
    /// A list, or just one element.
    List(&'static Shape),
    Either(&'static [Shape]),
    /// A table whose keys depend on its `source`.
    Credential,
    /// A table of anything.
    Any,
}
