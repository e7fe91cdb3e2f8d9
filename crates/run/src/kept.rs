//! Something that is kept current in memory, so that no request of the command's waits for a login.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use freshcred_core::cache::PERSON_TIMEOUT;
use freshcred_core::engine::{Engine, OutputContext, Served};
use freshcred_core::{Demand, Error, Kind, Result, Timestamp, Value, mutex};

use crate::lend;
use crate::refresher::{Refresher, Sink, has_ended};
use crate::shared::Run;

/// How often a client that waits for a credential looks for it.
const POLL: Duration = Duration::from_millis(10);

pub(crate) struct Kept<T> {
    pub(crate) run: Arc<Run>,
    recipe: Recipe<T>,
    state: Mutex<State<T>>,
}

/// How to make what is kept.
pub(crate) struct Recipe<T> {
    /// What it is, for messages.
    pub(crate) subject: String,
    /// All that it is made from.
    pub(crate) values: Vec<Value>,
    pub(crate) resolve: Resolve<T>,
}

type Resolve<T> = Box<dyn Fn(&mut OutputContext) -> Result<Made<T>> + Send + Sync>;

pub(crate) struct Made<T> {
    pub(crate) content: T,
    /// It expires with the first of these.
    pub(crate) served: Vec<Served>,
    /// The same credentials as the cache has them.
    pub(crate) stored: Vec<Served>,
}

/// Looks into a reason to think that a credential no longer works. It runs just before a refresh,
/// and returns what to demand in that.
pub(crate) type Doubt = Box<dyn FnOnce(&Engine) -> Demand + Send>;

struct State<T> {
    current: Option<Arc<Made<T>>>,
    /// The credentials in it that are served only while they are approved.
    guarded: Vec<Served>,
    /// Why the last refresh failed.
    failure: Option<Error>,
    doubt: Option<Doubt>,
    is_wanted: bool,
    /// How many refreshes have begun, and how many have ended.
    begun: u64,
    ended: u64,
}

impl<T: Send + Sync + 'static> Kept<T> {
    /// Makes it, and from then on refreshes it when it is due. Also returns all that went into it.
    pub(crate) fn start(run: &Arc<Run>, recipe: Recipe<T>) -> Result<(Arc<Self>, Vec<Served>)> {
        let state = State {
            current: None,
            guarded: Vec::new(),
            failure: None,
            doubt: None,
            is_wanted: false,
            begun: 0,
            ended: 0,
        };
        let kept = Arc::new(Self { run: Arc::clone(run), recipe, state: Mutex::new(state) });
        let refresher = Refresher::new(run, Arc::clone(&kept));
        // The run has just asked the issuers, with the caller's demand.
        let first = refresher.fetch(Demand::default())?;
        let sources = first.1.clone();
        refresher.start(first)?;
        Ok((kept, sources))
    }

    /// What is kept, even if it has expired.
    pub(crate) fn held(&self) -> Option<Arc<Made<T>>> {
        mutex::lock(&self.state).current.clone()
    }

    /// What is kept, unless it has expired.
    pub(crate) fn current(&self) -> Option<Arc<Made<T>>> {
        self.held()
            .filter(|made| self.expiry_of(made).is_none_or(|end| end > self.run.engine.now()))
    }

    pub(crate) fn expiry_of(&self, made: &Made<T>) -> Option<Timestamp> {
        let guarded = mutex::lock(&self.state).guarded.clone();
        let approvals = guarded.iter().filter_map(|served| self.run.engine.approved_until(served));
        made.served
            .iter()
            .filter_map(|served| self.run.holdings.expiry_of(served))
            .chain(approvals)
            .min()
    }

    /// If what is kept has expired, as after a suspend, this waits a while for the next.
    pub(crate) async fn valid(&self) -> Result<Arc<Made<T>>> {
        let (host, began) = (&self.run.engine.host, self.run.engine.host.now());
        loop {
            if let Some(record) = self.run.record.get() {
                // A borrower's open connection may outlast the loan.
                self.run.loan().ok_or_else(lend::has_ended)?.ensure_open()?;
                record.note_use(self.recipe.values.iter().flat_map(Value::credentials));
            }
            if let Some(made) = self.current() {
                return Ok(made);
            }
            let guarded = mutex::lock(&self.state).guarded.clone();
            self.run
                .engine
                .ensure_approved(&guarded)
                .map_err(|error| self.run.for_command(error))?;
            let failure = mutex::lock(&self.state).failure.clone();
            if host.elapsed(began) >= self.patience(failure.as_ref()) {
                let expired = || Error::unavailable("it has expired, and there is no new one");
                return Err(self.run.for_command(failure.unwrap_or_else(expired)));
            }
            tokio::time::sleep(5 * POLL).await;
        }
    }

    /// As [`Self::valid`], but first asks the cache. A credential may have been revoked, and its
    /// issuer may be unable to end it.
    pub(crate) async fn unrevoked(&self) -> Result<Arc<Made<T>>> {
        if self.drop_if_ended() {
            self.refresh(None).await;
        }
        self.valid().await
    }

    /// Has it refreshed now, and waits for that.
    pub(crate) async fn refresh(&self, doubt: Option<Doubt>) {
        let (engine, number) = (&self.run.engine, self.ask_for_refresh(doubt));
        let began = engine.host.now();
        while mutex::lock(&self.state).ended < number
            && engine.host.elapsed(began) < engine.timeout()
        {
            tokio::time::sleep(POLL).await;
        }
    }

    /// Returns the number of the refresh that will look into the doubt.
    pub(crate) fn ask_for_refresh(&self, doubt: Option<Doubt>) -> u64 {
        let mut state = mutex::lock(&self.state);
        (state.doubt, state.is_wanted) = (doubt.or(state.doubt.take()), true);
        self.run.scheduler.wake();
        state.begun + 1
    }

    /// Stops handing out a credential that the cache knows to have ended. Returns whether it has.
    fn drop_if_ended(&self) -> bool {
        let Some(held) = self.held() else { return false };
        let has_ended = held.stored.iter().any(|stored| has_ended(&self.run.engine, stored));
        if has_ended {
            mutex::lock(&self.state).current.take_if(|current| Arc::ptr_eq(current, &held));
        }
        has_ended
    }

    /// How long each client waits for a credential. A person gets time to log in elsewhere.
    fn patience(&self, failure: Option<&Error>) -> Duration {
        let needs_login = failure.is_some_and(|error| error.kind == Kind::LoginNeeded);
        match self.run.engine.timeout {
            None if needs_login && self.run.host.had_person() => PERSON_TIMEOUT,
            _ => self.run.engine.timeout(),
        }
    }
}

impl<T: Send + Sync + 'static> Sink for Arc<Kept<T>> {
    type Content = Made<T>;

    fn subject(&self) -> String {
        self.recipe.subject.clone()
    }

    fn values(&self) -> Vec<Value> {
        self.recipe.values.clone()
    }

    fn resolve(&self, cx: &mut OutputContext) -> Result<Made<T>> {
        (self.recipe.resolve)(cx)
    }

    fn deliver(&mut self, mut made: Made<T>, sources: &[Served]) -> Result<()> {
        // Only if the cache has it now can the cache tell later that it has been revoked.
        made.stored.retain(|stored| stored.link.is_some() && !has_ended(&self.run.engine, stored));
        let guarded = sources.iter().filter(|served| served.definition.is_guarded);
        let mut state = mutex::lock(&self.state);
        (state.current, state.guarded) = (Some(Arc::new(made)), guarded.cloned().collect());
        Ok(())
    }

    fn is_wanted(&self) -> bool {
        mutex::lock(&self.state).is_wanted
    }

    fn begin(&mut self, engine: &Engine) -> Demand {
        let mut state = mutex::lock(&self.state);
        (state.begun, state.is_wanted) = (state.begun + 1, false);
        let doubt = state.doubt.take();
        drop(state);
        doubt.map_or_else(Demand::default, |look_into| look_into(engine))
    }

    fn end(&mut self, failure: Option<&Error>) {
        if failure.is_some() {
            self.drop_if_ended();
        }
        let mut state = mutex::lock(&self.state);
        (state.ended, state.failure) = (state.begun, failure.cloned());
    }
}
