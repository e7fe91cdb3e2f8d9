//! What the engine needs from the process that it runs in.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::config::Document;
use crate::engine::{Answer, Question};
use crate::{Clock, Definition, Demand, Environment, Error, Result, Timestamp, os};

/// The process's surroundings. The binaries have a real one, and the simulation a model.
pub trait Host: Clock + Environment {
    /// A random number, for jitter and for names.
    fn random(&self) -> u64;

    /// Writes a line for the user.
    fn say(&self, message: &str);

    /// Whether a person may be asked to log in.
    fn has_person(&self) -> bool;

    /// Whether a person may be there for another program to ask in its own way, such as through
    /// a browser, even if this one must not prompt.
    fn may_have_person(&self) -> bool {
        self.has_person()
    }

    /// Whether the caller can wait while a person logs in for another process.
    fn can_wait_for_person(&self) -> bool;

    /// Asks the person at the terminal a question whose answer is yes or no. `None` if there is no
    /// terminal.
    fn ask_to_agree(&self, _question: &str, _is_cancelled: &dyn Fn() -> bool) -> Option<bool> {
        None
    }

    /// The name of the program that ran this one. A worker gives the same as the caller that sent it.
    fn calling_program(&self) -> Option<String> {
        None
    }

    /// Whether the caller has given up. Nothing new is then obtained, and each wait ends.
    fn is_cancelled(&self) -> bool {
        false
    }

    /// Notes, until the result is dropped, that an issuer may be making a credential. If the
    /// process ended now, that credential would have no record and could never be revoked.
    fn begin_mint(&self) -> Option<Box<dyn Send>> {
        None
    }

    /// Asks the lender, or else the run that this process is inside.
    fn ask_outer_run(&self, _question: &Question) -> Result<Answer> {
        Err(Error::other("this process is not inside a run"))
    }

    /// Starts a worker and waits up to `wait` for it to end. A worker is a process that outlives
    /// this one and calls [`Engine::work`](crate::engine::Engine::work).
    fn start_worker(&self, job: &Job, wait: Duration) -> io::Result<()>;

    /// Whether a [`Job`] that only reads is done on a thread of this process.
    fn has_threads_for_checks(&self) -> bool {
        false
    }

    /// Notes that the caller waits for `subject` until the result is dropped, so that a person can
    /// be told if that takes long.
    fn begin_wait(&self, _subject: &dyn Fn() -> String) -> Option<crate::log::Wait> {
        None
    }

    /// See [`os::run_on_threads`].
    fn run_on_threads(&self, count: usize, work: &(dyn Fn() + Sync)) {
        os::run_on_threads(count, work);
    }
}

/// What a worker is sent to do: obtain, refresh or check some credentials.
#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    /// The caller's config, so that the worker reads the same text.
    pub document: Document,
    /// Their names, with what the caller wants of each. A token comes before its leases.
    pub credentials: Vec<(String, Demand)>,
    /// Their definitions, if the job only checks or reads. Nothing is lost if such a job is cut
    /// short, so a thread of the caller may do it.
    #[serde(skip)]
    pub for_thread: Option<Vec<Arc<Definition>>>,
    /// Lets such a thread use the caller's connections.
    #[serde(skip)]
    pub(crate) shared: crate::engine::request::Shared,
    /// The folder of the caller's scope.
    pub(crate) scope: String,
    pub(crate) parameters: BTreeMap<String, String>,
    /// When the caller began. Work that anybody has done since then is not done again.
    pub(crate) started: Timestamp,
    /// See [`Engine::without_confirm`](crate::engine::Engine::without_confirm).
    pub(crate) skips_confirm: bool,
}
