//! The manual: its examples run as they are written, and its links lead somewhere.
//!
mod ci_guides;
mod docs;
mod links;
mod page;
mod recipes;
mod shell;
