//! Declares settings, once, for the reader's suggestions, the JSON Schema and `freshcred config`.

/// One setting: its name, the form of its value, and a line of help.
#[derive(Clone, Copy)]
pub struct Key {
    pub name: &'static str,
    pub shape: Shape,
    pub help: &'static str,
    /// It is required whatever the other settings are.
    pub is_required: bool,
}

impl Key {
    /// A setting that may be left out.
    pub const fn new(name: &'static str, shape: Shape, help: &'static str) -> Self {
        Self { name, shape, help, is_required: false }
    }

    /// A setting that must be there.
    pub const fn required(name: &'static str, shape: Shape, help: &'static str) -> Self {
        Self { name, shape, help, is_required: true }
    }
}

/// The form of a setting's value.
#[derive(Clone, Copy)]
pub enum Shape {
    /// Text that is not secret, so it may be shown. Use [`Self::Value`] for text that may be
    /// secret.
    Text,
    /// A list of texts, or just one.
    Texts,
    Flag,
    Number,
    Duration,
    OneOf(&'static [&'static str]),
    Value,
    /// A credential's name, or a value that is written as a table.
    NameOrValue,
    /// A value's text, with other credentials' fields in it.
    Template,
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
