//! What `setup` and `doctor` do alike for every consumer. It names none of them.

pub(crate) mod arguments;
pub(crate) mod checks;
pub(crate) mod context;
pub(crate) mod findings;
pub(crate) mod journal;
pub(crate) mod paths;
pub(crate) mod report;
pub(crate) mod undo;
