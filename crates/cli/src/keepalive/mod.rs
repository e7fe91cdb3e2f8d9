//! Sets of variables and files, and the scheduler that keeps them current.

pub(crate) mod alarm;
pub(crate) mod envset;
pub(crate) mod fileset;
pub(crate) mod scheduler;
