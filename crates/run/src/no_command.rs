//! Stands in for the command of a run that only lends.

use std::sync::{Arc, Weak};

use freshcred_core::os::{self, Caught, Exit, Notice, Process, Signal};

use crate::frontend::{Command, Environment};
use crate::shared::Run;

/// It runs until it is stopped or gets a fatal signal, and that is a success.
pub struct NoCommand<'a> {
    run: Weak<Run>,
    on_start: &'a dyn Fn() -> Result<(), u8>,
    has_ended: bool,
    /// The run has given up its revocation, which another process must finish.
    pub is_cleanup_left: bool,
}

impl<'a> NoCommand<'a> {
    pub fn new(run: &Arc<Run>, on_start: &'a dyn Fn() -> Result<(), u8>) -> Self {
        Self { run: Arc::downgrade(run), on_start, has_ended: false, is_cleanup_left: false }
    }
}

impl Command for NoCommand<'_> {
    fn start(&mut self, _: &Environment) -> Result<Option<Process>, u8> {
        (self.on_start)().map(|()| None)
    }

    fn signal(&mut self, signal: Signal) {
        if signal.is_fatal() {
            self.stop();
        }
    }

    fn pass_on(&mut self, caught: Caught) {
        match caught.signal {
            Signal::SUSPEND => os::suspend(),
            signal => self.signal(signal),
        }
    }

    fn stop(&mut self) {
        self.has_ended = true;
        self.run.upgrade().inspect(|run| run.notice(Notice::ChildChanged));
    }

    fn signal_tree(&mut self, signal: Signal) {
        self.signal(signal);
    }

    fn leave_cleanup(&mut self) {
        self.is_cleanup_left = true;
    }

    fn poll(&mut self) -> Option<Exit> {
        std::mem::take(&mut self.has_ended).then_some(Exit::Code(0))
    }
}
