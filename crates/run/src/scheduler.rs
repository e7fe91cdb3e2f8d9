//! Runs recurring tasks when their alarms are due. Each gets a thread of its own, so that an issuer
//! that hangs holds up nothing else. Between tasks there is one sleeping thread.

use std::sync::Arc;
use std::time::Duration;

use freshcred_core::{Clock, Error, Moment, Result};

use crate::alarm::{Alarm, TICK};
use crate::threads::{self, Mailbox, Threads};

/// While a task is running, others start this far apart, so that quick tasks need few threads.
const STAGGER: Duration = Duration::from_millis(2);

/// If this many are running, their issuer probably hangs, and others start further apart.
const MANY: usize = 32;
const STAGGER_IF_MANY: Duration = Duration::from_millis(50);

pub(crate) trait Task: Send {
    fn alarm(&self) -> &Alarm;

    /// This is asked about once a second, and must be quick.
    fn is_due(&self) -> bool {
        self.alarm().is_due()
    }

    /// Does what is due, and sets the alarm again.
    fn work(&mut self);

    /// Whether it is no longer needed.
    fn is_finished(&self) -> bool {
        false
    }
}

/// Takes tasks from any thread, and runs them once it is started.
#[derive(Clone)]
pub struct Scheduler {
    clock: Arc<dyn Clock>,
    threads: Arc<dyn Threads>,
    messages: Arc<Mailbox<Message>>,
}

/// A running scheduler. Dropping this stops it.
pub struct SchedulerHandle {
    scheduler: Scheduler,
    ended: Arc<Mailbox<()>>,
}

enum Message {
    Add(Box<dyn Task>),
    Done(Box<dyn Task>),
    Wake,
    Stop,
}

impl Scheduler {
    pub fn new(clock: Arc<dyn Clock>, threads: Arc<dyn Threads>) -> Self {
        Self { messages: Mailbox::new(&*threads), clock, threads }
    }

    /// Calls `prepare` on a new thread, and runs the tasks there if it returns true.
    pub fn start(
        &self,
        prepare: impl FnOnce() -> bool + Send + 'static,
    ) -> Result<SchedulerHandle> {
        let handle =
            SchedulerHandle { scheduler: self.clone(), ended: Mailbox::new(&*self.threads) };
        let (scheduler, ended) = (self.clone(), Arc::clone(&handle.ended));
        let started = self.threads.start(Box::new(move || {
            if prepare() {
                scheduler.run();
            }
            ended.post(());
        }));
        started.map(|()| handle).map_err(|error| Error::other(error.to_string()))
    }

    pub(crate) fn add(&self, task: impl Task + 'static) {
        self.messages.post(Message::Add(Box::new(task)));
    }

    /// Has each task asked now whether it is due.
    pub(crate) fn wake(&self) {
        self.messages.post(Message::Wake);
    }

    /// Returns once it has been told to stop and no task is running.
    fn run(&self) {
        let (mut idle, mut due) = (Vec::<Box<dyn Task>>::new(), Vec::new());
        let (mut busy, mut is_stopping) = (0, false);
        let (mut pause, mut last_start) = (Duration::ZERO, Moment::default());
        let mut has_worked = true;
        while !is_stopping || busy > 0 {
            let mut message = self.messages.take(Some(pause));
            let is_quiet = message.is_none() && busy == 0 && pause == TICK;
            if is_quiet && std::mem::take(&mut has_worked) {
                self.threads.release_memory();
            }
            while let Some(next) = message {
                busy -= usize::from(matches!(next, Message::Done(_)));
                match next {
                    Message::Add(task) | Message::Done(task) => idle.push(task),
                    Message::Wake => {}
                    Message::Stop => is_stopping = true,
                }
                message = self.messages.take(Some(Duration::ZERO));
            }
            if is_stopping {
                pause = TICK;
                continue;
            }
            if due.is_empty() {
                idle.retain(|task| !task.is_finished());
                due.extend(idle.extract_if(.., |task| task.is_due()));
            }
            let stagger = if busy < MANY { STAGGER } else { STAGGER_IF_MANY };
            if (busy == 0 || self.clock.elapsed(last_start) >= stagger)
                && let Some(mut task) = due.pop()
            {
                (busy, last_start, has_worked) = (busy + 1, self.clock.now(), true);
                let messages = Arc::clone(&self.messages);
                threads::start_or_do(&*self.threads, move || {
                    task.work();
                    messages.post(Message::Done(task));
                });
            }
            let waits = idle.iter().filter_map(|task| task.alarm().left());
            pause = if due.is_empty() { waits.fold(TICK, Duration::min) } else { stagger };
        }
    }
}

impl SchedulerHandle {
    /// Stops the scheduler, and waits up to `wait` for the tasks that are running.
    pub fn end(self, wait: Duration) {
        self.scheduler.messages.post(Message::Stop);
        self.ended.take(Some(wait));
    }
}

impl Drop for SchedulerHandle {
    fn drop(&mut self) {
        self.scheduler.messages.post(Message::Stop);
    }
}
