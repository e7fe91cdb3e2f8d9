//! Work on the cache as a whole: listing, forgetting, revoking and pruning, and the notes of runs.

mod inventory;
mod revoke;
mod runs;

pub use self::inventory::{Report, forget, has_import, import, last_error, reports};
pub use self::revoke::{Lookup, RevokeReport, StillValid, prune, revoke, revoke_ended_runs};
pub use self::runs::{Run, RunNote};
