//! What has happened so far, as far as the checks of the promises need it.

use std::collections::{BTreeMap, BTreeSet};

use freshcred_core::Timestamp;

use super::issuer::{Id, Need};
use crate::units::{Pid, SECOND, Time};

#[derive(Default)]
pub(crate) struct History {
    /// Anything that can make a call fail or wait.
    pub(crate) trouble: LastTime,
    /// Anything that can make the cache lose or drop what it knew.
    pub(crate) loss: LastTime,
    /// Processes that are causing a loss for as long as they run.
    pub(crate) losing: BTreeSet<Pid>,
    pub(crate) failed_write: LastTime,
    /// Processes that may be going on without a lock.
    pub(crate) unlocked: BTreeSet<Pid>,
    /// Records that could not be written, or may fall short.
    pub(crate) unwritten: String,
    /// Each with when it was last handed out, and the expiry that came with it.
    pub(crate) served: BTreeMap<Need, (Id, Time, Timestamp)>,
    /// Each revocable secret, and when it was first handed out.
    pub(crate) handed_out: Vec<(Id, Time)>,
    /// Each need's newest secret, and the time before which no other is needed.
    pub(crate) newest: BTreeMap<Need, (Id, Time)>,
    /// When each user's password was refused.
    pub(crate) refusals: Vec<(&'static str, Time)>,
    /// How many logins in a row may have counted as refused, for each user.
    pub(crate) failed_logins: BTreeMap<&'static str, u32>,
    /// What each live run has been given, and when that run began.
    pub(crate) held: Vec<(Pid, Id, Time)>,
    /// Who last logged in at the browser, and when they were first served as such.
    pub(crate) person: Option<(&'static str, Option<Time>)>,
    pub(crate) calls: u64,
}

/// The last time that something happened.
#[derive(Clone, Copy, Default)]
pub(crate) struct LastTime(Option<Time>);

impl LastTime {
    pub(crate) fn extend_to(&mut self, time: Time) {
        self.0 = self.0.max(Some(time));
    }

    pub(crate) fn last(self) -> Time {
        self.0.unwrap_or_default()
    }

    pub(crate) fn is_before(self, time: Time) -> bool {
        self.0.is_none_or(|last| last < time)
    }
}

impl History {
    pub(crate) fn failed_to_write(&mut self, pid: Pid, now: Time) {
        self.failed_write.extend_to(now);
        self.unlocked.insert(pid);
        self.losing.insert(pid);
    }

    pub(crate) fn ended(&mut self, pid: Pid, now: Time) {
        self.held.retain(|(run, ..)| *run != pid);
        if self.unlocked.remove(&pid) {
            self.failed_write.extend_to(now);
        }
        if self.losing.remove(&pid) {
            self.loss.extend_to(now);
        }
    }

    /// A request takes a moment to reach the issuer, whose times these are.
    pub(crate) fn is_intact_since(&self, time: Time) -> bool {
        self.losing.is_empty() && self.loss.is_before(time - SECOND)
    }

    pub(crate) fn has_written_all_since(&self, time: Time) -> bool {
        self.unlocked.is_empty() && self.failed_write.is_before(time)
    }

    pub(crate) fn has_no_fault_since(&self, time: Time) -> bool {
        self.is_intact_since(time) && self.trouble.is_before(time)
    }
}
