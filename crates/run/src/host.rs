//! The engine's host during a run. It asks nobody once the command has started, obtains nothing
//! once the run is ending, and does checks on a thread.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use freshcred_core::engine::{Answer, Engine, Question};
use freshcred_core::{Clock, Environment, Host, Job, Moment, Result, log, mutex};

use crate::threads::{Mailbox, Threads};

pub(crate) struct RunHost {
    this: Weak<Self>,
    /// The engine outside the run, with the process's own host.
    outside: Engine,
    threads: Arc<dyn Threads>,
    /// This host is for the revocation, which nothing cancels.
    is_for_revocation: bool,
    had_person: OnceLock<bool>,
    has_started: AtomicBool,
    is_ending: AtomicBool,
    /// Each mint in progress has a clone.
    mints: Arc<()>,
    /// The jobs that threads are doing, by a number of their own.
    jobs: Mutex<BTreeMap<u64, Job>>,
    job_count: AtomicU64,
    /// What was said before the command's start.
    said: Mutex<BTreeSet<String>>,
}

impl RunHost {
    pub(crate) fn new(outside: &Engine, threads: &Arc<dyn Threads>) -> Arc<Self> {
        Self::make(outside, threads, false)
    }

    /// The engine that revokes the run's scope.
    pub(crate) fn engine_for_revocation(&self) -> Engine {
        Engine { host: Self::make(&self.outside, &self.threads, true), ..self.outside.clone() }
    }

    /// From now on the terminal is the command's.
    pub(crate) fn stop_asking(&self) {
        self.has_started.store(true, Ordering::SeqCst);
    }

    /// Whether there was a person to ask at the start.
    pub(crate) fn had_person(&self) -> bool {
        *self.had_person.get_or_init(|| self.outside.host.has_person())
    }

    pub(crate) fn cancel(&self) {
        self.stop_asking();
        self.is_ending.store(true, Ordering::SeqCst);
    }

    pub(crate) fn is_minting(&self) -> bool {
        Arc::strong_count(&self.mints) > 1
    }

    /// Waits up to `limit` until each credential that is being made has its record. Returns
    /// whether they all have.
    pub(crate) fn wait_for_mints(&self, limit: Duration) -> bool {
        let began = self.now();
        while self.is_minting() && self.elapsed(began) < limit {
            self.sleep(Duration::from_millis(10));
        }
        !self.is_minting()
    }

    /// Gives the unfinished checks to workers, so that later calls learn of a slow issuer's answer.
    pub(crate) fn leave_checks_to_workers(&self) {
        let jobs = std::mem::take(&mut *mutex::lock(&self.jobs));
        for job in jobs.values() {
            let _ = self.outside.host.start_worker(job, Duration::ZERO);
        }
    }

    fn make(outside: &Engine, threads: &Arc<dyn Threads>, is_for_revocation: bool) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            outside: outside.clone(),
            threads: Arc::clone(threads),
            is_for_revocation,
            had_person: OnceLock::new(),
            has_started: is_for_revocation.into(),
            is_ending: false.into(),
            mints: Arc::default(),
            jobs: Mutex::default(),
            job_count: 0.into(),
            said: Mutex::default(),
        })
    }

    fn may_ask(&self) -> bool {
        !self.has_started.load(Ordering::SeqCst)
    }
}

impl Host for RunHost {
    fn has_person(&self) -> bool {
        self.may_ask() && self.had_person()
    }

    fn may_have_person(&self) -> bool {
        self.may_ask() && self.outside.host.may_have_person()
    }

    fn begin_wait(&self, subject: &dyn Fn() -> String) -> Option<log::Wait> {
        self.may_ask().then(|| self.outside.host.begin_wait(subject)).flatten()
    }

    fn is_cancelled(&self) -> bool {
        self.is_ending.load(Ordering::SeqCst)
            || (!self.is_for_revocation && self.outside.host.is_cancelled())
    }

    fn begin_mint(&self) -> Option<Box<dyn Send>> {
        Some(Box::new(Arc::clone(&self.mints)))
    }

    fn has_threads_for_checks(&self) -> bool {
        true
    }

    fn start_worker(&self, job: &Job, wait: Duration) -> io::Result<()> {
        let (Some(definitions), Some(host)) = (job.for_thread.clone(), self.this.upgrade()) else {
            return self.outside.host.start_worker(job, wait);
        };
        let (number, job) = (self.job_count.fetch_add(1, Ordering::Relaxed), job.clone());
        mutex::lock(&self.jobs).insert(number, job.clone());
        let done = Mailbox::new(&*self.threads);
        let sender = Arc::clone(&done);
        self.threads.start(Box::new(move || {
            Engine { host: host.clone(), ..host.outside.clone() }.work(&definitions, &job);
            mutex::lock(&host.jobs).remove(&number);
            sender.post(());
        }))?;
        done.take(Some(wait));
        Ok(())
    }

    fn random(&self) -> u64 {
        self.outside.host.random()
    }

    fn say(&self, message: &str) {
        // The set-up may go over its credentials more than once.
        if !self.may_ask() || mutex::lock(&self.said).insert(message.to_owned()) {
            self.outside.host.say(message);
        }
    }

    fn can_wait_for_person(&self) -> bool {
        self.outside.host.can_wait_for_person()
    }

    fn ask_to_agree(&self, question: &str, is_cancelled: &dyn Fn() -> bool) -> Option<bool> {
        self.outside.host.ask_to_agree(question, is_cancelled)
    }

    fn calling_program(&self) -> Option<String> {
        self.outside.host.calling_program()
    }

    fn ask_outer_run(&self, question: &Question) -> Result<Answer> {
        self.outside.host.ask_outer_run(question)
    }

    fn run_on_threads(&self, count: usize, work: &(dyn Fn() + Sync)) {
        self.outside.host.run_on_threads(count, work);
    }
}

impl Clock for RunHost {
    fn now(&self) -> Moment {
        self.outside.host.now()
    }

    fn boot_id(&self) -> String {
        self.outside.host.boot_id()
    }

    fn sleep(&self, span: Duration) {
        self.outside.host.sleep(span);
    }
}

impl Environment for RunHost {
    fn var_os(&self, name: &str) -> Option<OsString> {
        self.outside.host.var_os(name)
    }

    fn vars(&self) -> Vec<(OsString, OsString)> {
        self.outside.host.vars()
    }
}
