//! Sets of variables and files, and the scheduler that keeps them current.

mod alarm;
pub(crate) mod envset;
pub(crate) mod fileset;
mod scheduler;
mod total_size;

pub(crate) use self::alarm::{Alarm, earliest_expiry};
pub(crate) use self::envset::EnvSet;
pub(crate) use self::scheduler::{Scheduler, SchedulerHandle, Task};
pub(crate) use self::total_size::TotalSize;
