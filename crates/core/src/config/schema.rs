//! Declares settings, once, for the reader's suggestions and for documentation.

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
}

impl Key {
    pub const fn new(name: &'static str, shape: Shape, help: &'static str) -> Self {
        Self { name, shape, help }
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
    /// Checked by the code that reads it.
    Any,
}
