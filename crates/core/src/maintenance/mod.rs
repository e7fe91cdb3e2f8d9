//! Work on the cache as a whole: listing, forgetting, revoking and pruning, and runs.

mod ending;
mod inventory;
mod marking;
mod report;
mod revoke;
mod runs;
mod selection;

pub use self::ending::Lookup;
pub use self::inventory::{
    Import, Report, drop_dead_import, forget, forget_import, has_ended, has_import, import,
    is_stored, last_error, last_import, report, reports,
};
pub use self::report::{RevokeReport, StillValid};
pub use self::revoke::{clean_up_after_runs, end_run, prune, revoke};
pub use self::runs::{Registration, has_run, in_other_runs, running_commands};
