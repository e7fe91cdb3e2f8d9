//! Serves credentials: read; and only if that is not enough, lock, read again, obtain, store.
//!
//! The engine reaches the world only through a [`Host`], a [`Cache`] and the sources, so that
//! tests can replace all three.

mod context;
mod exported;
mod failure;
mod fetch;
mod guards;
mod healing;
#[path = "../maintenance/inventory.rs"]
mod inventory;
mod key;
mod locking;
mod plan;
mod prompt;
#[path = "../maintenance/revoke.rs"]
mod revoke;
#[path = "../maintenance/runs.rs"]
mod runs;
mod serve;
mod session;
mod temporary;
mod tidy;

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::context::Context;
pub use self::healing::{Probe, Verdict};
pub use self::inventory::Report;
use self::key::Identity;
pub use self::locking::PERSON_TIMEOUT;
pub use self::revoke::{RevokeReport, Revoker, StillValid};
pub use self::runs::Run;
pub use self::temporary::TemporaryToken;
use crate::cache::{Cache, CachedCredential, Entry, Link, Lock, Scope, Slot};
use crate::policy::PATIENCE;
use crate::{Definition, Digest, Error, Fields, Moment, Result, Secret, Timestamp, text};

/// The process's surroundings.
pub trait Host: Send + Sync {
    fn now(&self) -> Moment;
    /// Tells this start of this machine from any other.
    fn boot_id(&self) -> String;
    fn sleep(&self, span: Duration);
    fn random(&self) -> u64;
    fn var(&self, name: &str) -> Option<String>;
    /// Writes a line for the user.
    fn say(&self, message: &str);
    /// Whether a person may be asked to log in.
    fn has_person(&self) -> bool;
    /// Whether the caller can wait while a person logs in for another process.
    fn can_wait_for_person(&self) -> bool;

    /// Has a process that outlives this one call [`Engine::work`], and waits up to `wait` for it.
    fn detach(
        &self,
        definition: &Arc<Definition>,
        job: &Job,
        wait: Duration,
    ) -> std::io::Result<()>;
}

#[derive(Clone)]
pub struct Engine {
    pub host: Arc<dyn Host>,
    pub cache: Arc<Cache>,
    pub scope: Scope,
    /// The limit on each wait, network call and child process, if the user has set one.
    pub timeout: Option<Duration>,
}

/// What a caller wants of a credential, beyond its being valid.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Demand {
    pub min_ttl: Duration,
    /// Ask the issuer now, by renewing where possible, since a whole run will depend on it.
    pub verify: bool,
    /// Ask the issuer now, since a consumer seems to have had it rejected.
    pub doubt: bool,
    pub force: Force,
    /// With [`Force::Replace`]: do not go on with a person's session, but start another.
    pub new_login: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Force {
    #[default]
    No,
    /// Ignore back-offs and earlier refusals.
    Retry,
    /// Do that, and obtain a new one.
    Replace,
}

/// What a worker is sent to do.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub scope: Scope,
    pub demand: Demand,
    /// When the caller began: whatever has happened since then counts as done for it.
    pub started: Timestamp,
}

/// A credential that is valid now.
#[derive(Clone)]
pub struct Served {
    pub definition: Arc<Definition>,
    pub held: CachedCredential,
    /// Its place in the cache, if it has one.
    pub link: Option<Link>,
    /// When it stops working, which for a lease is no later than its token does.
    pub expires_at: Option<Timestamp>,
    /// When it, or a token that it depends on, is next refreshed.
    pub refresh_at: Option<Timestamp>,
}

/// One caller's pass over the cache. Inputs are read once in it, so that a credential is always
/// stored under the key of the very inputs that it came from.
struct Request {
    engine: Engine,
    /// Its clock runs on from here even if the wall clock is set back, so its times stay comparable.
    origin: Moment,
    started: Timestamp,
    /// Until when a caller with valid credentials waits for workers, all told.
    patience: Timestamp,
    /// Nobody is there to answer, and nobody kills it.
    is_worker: bool,
    inputs: RefCell<BTreeMap<String, Option<Secret>>>,
    identities: RefCell<BTreeMap<String, Rc<Identity>>>,
    /// Entries read so far. `None` once this request has waited or written, and must read afresh.
    snapshot: RefCell<Option<BTreeMap<Slot, Rc<Entry>>>>,
    locks: RefCell<Vec<(Slot, Box<dyn Lock>)>>,
    /// The settings of the credentials that are being resolved, outermost first.
    producing: RefCell<Vec<Digest>>,
    /// Every secret that a source was given, to be kept out of its errors.
    secrets: RefCell<Vec<Secret>>,
    shared: RefCell<Vec<Rc<dyn Any>>>,
    warned: Cell<bool>,
}

impl Engine {
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

    pub fn get(&self, definition: &Arc<Definition>, demand: Demand) -> Result<Served> {
        self.output(demand, |cx| cx.credential(definition))
    }

    /// Builds one output, in which each credential is resolved once so that its fields belong
    /// together. If one has expired while a later one was obtained, it starts again.
    pub fn output<T>(
        &self,
        demand: Demand,
        mut build: impl FnMut(&mut Context) -> Result<T>,
    ) -> Result<T> {
        let request = Request::new(self);
        let mut attempts = 0;
        loop {
            let mut cx = Context::for_output(&request, demand);
            let output = build(&mut cx)?;
            let Some(late) = cx
                .served()
                .find(|served| served.expires_at.is_some_and(|end| end <= request.now()))
            else {
                return Ok(output);
            };
            attempts += 1;
            if attempts == 3 {
                let error =
                    Error::unavailable("it expired before the other credentials were ready");
                return Err(error
                    .about(&late.definition.name)
                    .hint("ask its issuer for a longer life"));
            }
        }
    }

    /// Does a job that [`Host::detach`] passed on. The outcome goes into the cache.
    pub fn work(&self, definition: &Arc<Definition>, job: &Job) -> Result<()> {
        let engine = Self { scope: job.scope.clone(), ..self.clone() };
        let patience = self.now() + self.timeout();
        Request { started: job.started, patience, is_worker: true, ..Request::new(&engine) }
            .work(definition, job.demand)
    }

    pub fn now(&self) -> Timestamp {
        self.host.now().wall
    }

    pub fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(Self::DEFAULT_TIMEOUT)
    }
}

impl Request {
    fn new(engine: &Engine) -> Self {
        let origin = engine.host.now();
        let started = origin.wall;
        Self {
            engine: engine.clone(),
            origin,
            started,
            patience: started + PATIENCE.min(engine.timeout()),
            is_worker: false,
            inputs: RefCell::default(),
            identities: RefCell::default(),
            snapshot: RefCell::new(Some(BTreeMap::new())),
            locks: RefCell::default(),
            producing: RefCell::default(),
            secrets: RefCell::default(),
            shared: RefCell::default(),
            warned: Cell::new(false),
        }
    }

    fn now(&self) -> Timestamp {
        self.moment().wall
    }

    fn moment(&self) -> Moment {
        self.engine.host.now().steadied(self.origin)
    }

    fn entry(&self, slot: &Slot) -> Entry {
        self.engine.cache.entry(slot).rebased(self.moment(), || self.engine.host.boot_id())
    }

    /// Reads an entry with no lock.
    fn read(&self, slot: &Slot) -> Rc<Entry> {
        let load = || Rc::new(self.entry(slot));
        match self.snapshot.borrow_mut().as_mut() {
            Some(snapshot) => Rc::clone(snapshot.entry(slot.clone()).or_insert_with(load)),
            None => load(),
        }
    }

    fn sleep(&self, span: Duration) {
        self.snapshot.take();
        self.engine.host.sleep(span);
    }
}

impl Served {
    pub fn field(&self, name: &str) -> Result<&Secret> {
        self.held.fields.get(name).ok_or_else(|| {
            let hint = text::suggest(name, self.held.fields.iter().map(|(name, _)| name));
            Error::config(format!("it has no field `{name}`"))
                .about(&self.definition.name)
                .hint(hint)
        })
    }

    pub fn token(&self) -> Result<&Secret> {
        self.field(Fields::TOKEN)
    }

    /// The expiry to show: how long something is merely kept is nobody else's business.
    pub fn stated_expiry(&self) -> Option<Timestamp> {
        self.expires_at.filter(|_| !self.held.unstated)
    }

    /// When a consumer that keeps the credential should ask again.
    pub fn return_at(&self, now: Timestamp) -> Option<Timestamp> {
        self.refresh_at.filter(|refresh| *refresh > now).or(self.expires_at)
    }

    /// When a caller that keeps it current next has something to do.
    pub fn due_at(&self) -> Option<Timestamp> {
        let CachedCredential { checkable, checked_at, jitter, .. } = self.held;
        let check = self.definition.policy.check_at(checked_at, jitter).filter(|_| checkable);
        earliest(earliest(self.refresh_at, self.expires_at), check)
    }

    pub fn lasts(&self, min_ttl: Duration, now: Timestamp) -> bool {
        self.stated_expiry().is_none_or(|expiry| expiry >= now + min_ttl)
    }
}

impl std::fmt::Debug for Served {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Served({}, {:?})", self.definition.name, self.expires_at)
    }
}

/// The earlier of two times, where `None` is never.
fn earliest(a: Option<Timestamp>, b: Option<Timestamp>) -> Option<Timestamp> {
    a.into_iter().chain(b).min()
}
