//! Threads, behind a trait so that the simulation can run them in an order of its choice.
//!
//! A simulated thread gives way at each file operation, request and sleep. So no code in a run
//! holds a mutex across one of those.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use freshcred_core::{mutex, os};

pub trait Threads: Send + Sync {
    fn start(&self, work: Box<dyn FnOnce() + Send>) -> io::Result<()>;

    fn new_bell(&self) -> Arc<dyn Bell>;

    /// Gives back the memory that ended threads have used.
    fn release_memory(&self) {}
}

/// Wakes one thread.
pub trait Bell: Send + Sync {
    fn ring(&self);

    /// Waits for a ring, unless there has been one since the last wait. `None` is no limit.
    fn wait(&self, limit: Option<Duration>);
}

/// The operating system's threads.
pub struct SystemThreads;

#[derive(Default)]
struct SystemBell {
    has_rung: Mutex<bool>,
    rung: Condvar,
}

/// Messages from any thread to one.
pub(crate) struct Mailbox<T> {
    messages: Mutex<VecDeque<T>>,
    bell: Arc<dyn Bell>,
}

/// Does `work` on a new thread, or on this one if the system allows no more.
pub(crate) fn start_or_do(threads: &dyn Threads, work: impl FnOnce() + Send + 'static) {
    let work = Arc::new(Mutex::new(Some(work)));
    let take_and_do = move || {
        let work = mutex::lock(&work).take();
        work.into_iter().for_each(|work| work());
    };
    if threads.start(Box::new(take_and_do.clone())).is_err() {
        take_and_do();
    }
}

impl<T> Mailbox<T> {
    pub(crate) fn new(threads: &dyn Threads) -> Arc<Self> {
        Arc::new(Self { messages: Mutex::default(), bell: threads.new_bell() })
    }

    pub(crate) fn post(&self, message: T) {
        mutex::lock(&self.messages).push_back(message);
        self.bell.ring();
    }

    /// The next message. `None` after `limit`, or now and then sooner.
    pub(crate) fn take(&self, limit: Option<Duration>) -> Option<T> {
        let next = || mutex::lock(&self.messages).pop_front();
        next().or_else(|| {
            self.bell.wait(limit);
            next()
        })
    }
}

impl Threads for SystemThreads {
    fn start(&self, work: Box<dyn FnOnce() + Send>) -> io::Result<()> {
        os::start_thread(work)
    }

    fn new_bell(&self) -> Arc<dyn Bell> {
        Arc::new(SystemBell::default())
    }

    fn release_memory(&self) {
        os::release_free_memory();
    }
}

impl Bell for SystemBell {
    fn ring(&self) {
        *mutex::lock(&self.has_rung) = true;
        self.rung.notify_one();
    }

    fn wait(&self, limit: Option<Duration>) {
        let (has_rung, limit) = (mutex::lock(&self.has_rung), limit.unwrap_or(Duration::MAX));
        let waited = self.rung.wait_timeout_while(has_rung, limit, |has_rung| !*has_rung);
        *waited.unwrap_or_else(PoisonError::into_inner).0 = false;
    }
}
