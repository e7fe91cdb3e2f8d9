//! What `setup` and `doctor` do alike for every consumer. It names none of them.

pub(crate) mod arguments;
pub(crate) mod checks;
mod context;
mod findings;
mod journal;
pub(crate) mod paths;
pub(crate) mod report;
pub(crate) mod undo;

pub(crate) use self::context::{Purpose, SetupContext, helper_flags};
pub(crate) use self::findings::{Findings, Level};
pub(crate) use self::journal::{Journal, JournalRecord, SetupSubject};
pub(crate) use self::undo::rules::{Selection, UndoPlan, UndoRules};
