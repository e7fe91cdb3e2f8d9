//! Reads the config. Every error gives its line and never quotes a value, which may be a secret.

mod catalog;
mod document;
mod for_each;
mod implied;
mod include;
mod inputs;
mod origins;
mod quotes;
mod requires;
mod schema;
mod sections;
mod shared;
mod suggestions;
mod syntax;
mod table;
mod template;
mod tree;
mod values;

pub use self::catalog::{Catalog, MAX_DEPTH, POLICY_KEYS};
pub use self::document::{Document, File, Setting};
pub use self::for_each::FOR_EACH;
pub use self::include::INCLUDE;
pub(crate) use self::origins::Origins;
pub use self::requires::REQUIRES;
pub use self::schema::{Key, Shape};
pub use self::shared::SharedInputs;
pub use self::table::{Item, Table};
pub use self::values::{VALUE_FORMS, VALUE_KEYS};
