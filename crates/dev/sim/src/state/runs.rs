//! The truth about each run and its command.

use std::collections::BTreeMap;

use super::issuer::Id;
use crate::units::{Pid, Time};

#[derive(Default)]
pub(crate) struct Runs {
    /// By the id of the run's process.
    pub(crate) all: BTreeMap<Pid, RunState>,
    /// Since when the person's login has surely been good. `None` while it may be gone or another's.
    pub(crate) logged_in_since: Option<Time>,
    /// When something last happened that may have ended that login.
    pub(crate) login_harmed_at: Time,
    /// Until when a person may be logging in. The login cannot be refreshed meanwhile.
    pub(crate) asking_until: Time,
    /// Each yes: the scope that it is for, and when the person began and finished giving it.
    pub(crate) approvals: Vec<(&'static str, Time, Time)>,
}

#[derive(Default)]
pub(crate) struct RunState {
    /// The name of its scope in the issuer's notes.
    pub(crate) scope: &'static str,
    pub(crate) began_at: Time,
    pub(crate) has_started: bool,
    /// Since when it may obtain nothing new.
    pub(crate) ending_since: Option<Time>,
    /// It was killed, or a signal has stopped its revocation.
    pub(crate) was_cut_short: bool,
    /// It has started without the answer of a slow issuer.
    pub(crate) is_unconfirmed: bool,
    /// All that its command has been given, at any start.
    pub(crate) given: Vec<Id>,
}
