//! What lasts for one call of the engine.

use std::any::Any;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::handle::Engine;
use super::served::Served;
use crate::cache::{EntryLock, Slot, View};
use crate::policy::WAIT_WHILE_VALID;
use crate::{Digest, Error, Job, Result, Secret, SecretBytes, Timestamp, mutex, redact};

/// The most requests that one call has in flight.
const MOST_THREADS: usize = 16;

/// One call of the engine. It reads each input once, so that a credential is always stored under
/// the key of the inputs that it really came from. All threads of the call share it.
pub(crate) struct Request {
    pub(crate) engine: Engine,
    pub(crate) view: Arc<View>,
    /// When the caller began. Work that anybody has done since then is not done again.
    pub(super) started: Timestamp,
    /// Until when a caller waits for work on a credential that is valid. `None` once one such wait
    /// has run out: the issuer hangs, so no more time is spent on it.
    wait_deadline: Mutex<Option<Timestamp>>,
    /// The entries that a worker has been sent for already.
    pub(super) tried_early: Mutex<BTreeSet<Slot>>,
    /// The credentials that have no entry, by name, so that a command is run only once.
    pub(super) unstored: Mutex<BTreeMap<String, Arc<Served>>>,
    /// The person has been asked about a credential with `confirm`, and has said no.
    pub(super) is_declined: AtomicBool,
    /// Several threads are at work, so none may ask a person.
    is_side_by_side: AtomicBool,
    /// A worker has no person to ask, and nobody kills it.
    pub(super) is_worker: bool,
    /// The content of variables and files, and the output of `command` values.
    pub(super) inputs: Memo<Option<SecretBytes>>,
    /// By the credential's name.
    pub(super) identities: Memo<Arc<Identity>>,
    /// Every secret that a source was given, to be kept out of its errors.
    secrets: Mutex<BTreeSet<Secret>>,
    pub(super) shared: Shared,
}

/// See [`Context::shared`](super::Context::shared).
pub(crate) type Shared = Arc<Mutex<Vec<Arc<dyn Any + Send + Sync>>>>;

/// Whose credential a definition stands for, given its present inputs.
#[derive(Default)]
pub(super) struct Identity {
    pub(super) slot: Slot,
    /// A digest of everything that decides who you are.
    pub(super) key: Digest,
    /// A digest of the inputs' exact content, which changes when one rotates.
    pub(super) inputs: Digest,
    /// The error for a missing input that is not part of the key, but is needed to obtain the
    /// credential.
    pub(super) absent: Option<Error>,
}

/// Results by name. Each is computed once, even if several threads want it at the same time.
pub(super) struct Memo<T>(Mutex<BTreeMap<String, Arc<Mutex<Option<T>>>>>);

impl Request {
    pub(crate) fn new(engine: &Engine) -> Self {
        let view = engine.view();
        let now = view.origin.wall;
        let (started, shared) = engine.job.clone().unwrap_or((now, Shared::default()));
        Self {
            engine: engine.clone(),
            view,
            started,
            wait_deadline: Some(now + WAIT_WHILE_VALID.min(engine.timeout())).into(),
            tried_early: Mutex::default(),
            unstored: Mutex::default(),
            is_declined: false.into(),
            is_side_by_side: false.into(),
            is_worker: false,
            inputs: Memo(Mutex::default()),
            identities: Memo(Mutex::default()),
            secrets: Mutex::default(),
            shared,
        }
    }

    /// The request of a worker that does this job.
    pub(super) fn of_worker(engine: &Engine, job: &Job) -> Self {
        let (started, shared) = (job.started, Arc::clone(&job.shared));
        let wait_deadline = Some(engine.now() + engine.timeout()).into();
        Self { started, shared, wait_deadline, is_worker: true, ..Self::new(engine) }
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.view.now()
    }

    pub(super) fn shared<T: Any + Default + Send + Sync>(&self) -> Arc<T> {
        let mut shared = mutex::lock(&self.shared);
        if let Some(known) = shared.iter().find_map(|any| Arc::clone(any).downcast().ok()) {
            return known;
        }
        let new = Arc::new(T::default());
        shared.push(new.clone());
        new
    }

    pub(crate) fn lock(&self, slot: &Slot, name: &str) -> Result<EntryLock> {
        EntryLock::take(&self.view, slot, name)
    }

    pub(super) fn ensure_wanted(&self) -> Result<()> {
        if self.engine.host.is_cancelled() { Err(Error::cancelled()) } else { Ok(()) }
    }

    /// Sleeps until `end`, or until the caller gives up.
    pub(super) fn sleep_until(&self, end: Timestamp) {
        while self.now() < end && self.ensure_wanted().is_ok() {
            self.view.sleep(end.since(self.now()).min(Duration::from_millis(250)));
        }
    }

    pub(super) fn has_person(&self) -> bool {
        self.is_alone() && self.engine.host.has_person()
    }

    pub(super) fn may_have_person(&self) -> bool {
        self.is_alone() && self.engine.host.may_have_person()
    }

    fn is_alone(&self) -> bool {
        !self.is_worker && !self.is_side_by_side.load(Ordering::Relaxed)
    }

    pub(super) fn wait_deadline(&self) -> Timestamp {
        mutex::lock(&self.wait_deadline).unwrap_or_default()
    }

    /// Gives the next credential its own time to be refreshed or checked.
    pub(super) fn restart_wait(&self) {
        let next = self.now() + WAIT_WHILE_VALID.min(self.engine.timeout());
        if let Some(deadline) = mutex::lock(&self.wait_deadline).as_mut() {
            *deadline = next;
        }
    }

    pub(super) fn stop_waiting(&self) {
        if !self.is_worker {
            mutex::lock(&self.wait_deadline).take();
        }
    }

    /// Calls `work` for each item, on up to [`MOST_THREADS`] threads. The results are in order.
    pub(crate) fn side_by_side<I: Sync, T: Send>(
        &self,
        items: &[I],
        work: impl Fn(&I) -> T + Sync,
    ) -> Vec<T> {
        let (next, results) = (AtomicUsize::new(0), Mutex::new(BTreeMap::new()));
        self.is_side_by_side.store(true, Ordering::Relaxed);
        self.engine.host.run_on_threads(items.len().min(MOST_THREADS), &|| {
            loop {
                let index = next.fetch_add(1, Ordering::Relaxed);
                let Some(result) = items.get(index).map(&work) else { return };
                mutex::lock(&results).insert(index, result);
            }
        });
        self.is_side_by_side.store(false, Ordering::Relaxed);
        std::mem::take(&mut *mutex::lock(&results)).into_values().collect()
    }

    /// A random number for a back-off or a refresh time.
    pub(super) fn jitter(&self) -> u16 {
        self.engine.host.random() as u16
    }

    pub(super) fn conceal(&self, secret: &Secret) {
        mutex::lock(&self.secrets).insert(secret.trimmed());
    }

    /// Takes every concealed secret out of an error, and shortens it.
    pub(crate) fn scrub(&self, mut error: Error) -> Error {
        let concealed = mutex::lock(&self.secrets);
        let mut secrets = Vec::from_iter(concealed.iter());
        // The longest go first, since one secret may be a part of another.
        secrets.sort_by_key(|secret| Reverse(secret.expose().len()));
        for secret in secrets {
            redact::remove(&mut error.message, secret.expose());
        }
        if let Some((end, _)) = error.message.char_indices().nth(600) {
            error.message.replace_range(end.., "…");
        }
        error
    }
}

impl<T: Clone> Memo<T> {
    pub(super) fn forget(&self, name: &str) {
        mutex::lock(&self.0).remove(name);
    }

    /// The result for `name`, computed now if it is not known. An error is not remembered.
    pub(super) fn get_or_try(&self, name: &str, compute: impl FnOnce() -> Result<T>) -> Result<T> {
        let cell = Arc::clone(mutex::lock(&self.0).entry(name.to_owned()).or_default());
        let mut known = mutex::lock(&cell);
        match &*known {
            Some(result) => Ok(result.clone()),
            None => Ok(known.insert(compute()?).clone()),
        }
    }
}
