//! The kit's own tests, so that a failure elsewhere can be laid at the product's door.
#![cfg(unix)]

mod doubles;
mod servers;
