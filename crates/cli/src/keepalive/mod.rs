//! Sets of variables and files, and the scheduler that keeps them current.

mod alarm;
pub(crate) mod companions;
pub(crate) mod envset;
pub(crate) mod fileset;
pub(crate) mod refreshing;
mod scheduler;
mod total_size;

pub(crate) use self::alarm::{Alarm, earliest_expiry};
pub(crate) use self::envset::EnvSet;
pub(crate) use self::scheduler::{Scheduler, SchedulerHandle, Task, Tasks};
pub(crate) use self::total_size::TotalSize;
