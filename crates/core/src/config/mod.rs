//! Reads the config. Every error gives its line and never quotes a value, which may be a secret.

mod catalog;
mod document;
mod implied;
mod schema;
mod syntax;
mod table;
mod values;

pub use self::catalog::{Catalog, MAX_DEPTH, POLICY_KEYS};
pub use self::document::{Document, Setting};
pub use self::schema::{Key, Shape};
pub use self::table::{Item, Table};
pub use self::values::{VALUE_FORMS, VALUE_KEYS};
