//! The kit's own tests, which show that a failure elsewhere is the product's and not the kit's.

mod doubles;
mod servers;
