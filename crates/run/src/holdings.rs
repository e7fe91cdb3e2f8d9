//! Every credential that the command has been given, in whatever way. Each is spared by `revoke` and
//! renewed until its issuer allows no more, even if the cache has another in its place by then: the
//! command may still use it, or a lease that would end with it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use freshcred_core::engine::{Engine, Served, exported};
use freshcred_core::maintenance::Registration;
use freshcred_core::{Demand, Digest, Force, Kind, Result, Timestamp, duration, mutex};

use crate::alarm::Alarm;
use crate::scheduler::{Scheduler, Task};

/// The timeout of one renewal. A renewal uses nothing up, so one that hangs can be tried again.
const LONGEST_ATTEMPT: Duration = Duration::from_secs(5);

/// The least time between two renewals that succeed.
const SHORTEST_PAUSE: Duration = Duration::from_millis(200);

/// A credential that ends sooner than this, and cannot be renewed, gets a warning at the start.
pub(crate) const SHORT_LIFE: Duration = Duration::from_secs(3600);

const ADVICE: &str = "use --restart, `refreshing.hosts` for any HTTPS API, or the set's `refreshing.aws`, `kube`, `vault`, `google` or `azure` for those clients";

/// Asks for a restart with another credential than the one that has this id.
pub(crate) type Restarter = Arc<dyn Fn(Digest) + Send + Sync>;

pub(crate) struct Holdings {
    engine: Engine,
    registration: Arc<Registration>,
    scheduler: Scheduler,
    /// Those that expire, by their ids.
    all: Mutex<BTreeMap<Digest, Arc<Mutex<Held>>>>,
}

struct Held {
    served: Served,
    /// The command can fetch it again, so a refresher renews it too while it is the current one.
    is_fetched: bool,
    /// The variables that stop working when it does, until the person has been warned.
    variables: BTreeSet<String>,
    /// With `--restart`, takes the place of that warning.
    restarter: Option<Restarter>,
    /// No renewal is left to try, and its alarm is set for the expiry.
    is_final: bool,
}

/// The task that renews one credential.
struct Renewal {
    holdings: Arc<Holdings>,
    held: Weak<Mutex<Held>>,
    alarm: Alarm,
    /// The expiry for which the alarm was set.
    expires_at: Option<Timestamp>,
}

/// Calls `obtain`, and again if a lease's token has been replaced meanwhile, as by a login in another
/// terminal. The run could not renew that token, so it asks for a lease of the new one.
pub(crate) fn with_renewable_leases<T>(
    mut demand: Demand,
    obtain: impl Fn(Demand) -> Result<T>,
    sources_of: impl Fn(&T) -> Vec<Served>,
) -> Result<T> {
    let lacks_token =
        |one: &Served| one.credential.dies_with.is_some() && one.parent_token.is_none();
    let mut obtained = obtain(demand)?;
    for _ in 0..2 {
        if sources_of(&obtained).iter().any(lacks_token) {
            demand = Demand { verify: true, force: Force::No, ..demand };
            obtained = obtain(demand)?;
        }
    }
    Ok(obtained)
}

impl Holdings {
    pub(crate) fn new(
        engine: &Engine,
        registration: &Arc<Registration>,
        scheduler: &Scheduler,
    ) -> Arc<Self> {
        Arc::new(Self {
            engine: engine.with_timeout_at_most(LONGEST_ATTEMPT),
            registration: Arc::clone(registration),
            scheduler: scheduler.clone(),
            all: Mutex::default(),
        })
    }

    /// Adds a credential that the command can fetch again, from a file, a socket or a port.
    pub(crate) fn keep(self: &Arc<Self>, served: &Served) {
        self.add(served.clone(), &|held| held.is_fetched = true);
    }

    /// Adds a credential that is in a variable.
    pub(crate) fn keep_for(
        self: &Arc<Self>,
        variable: &str,
        served: Served,
        restarter: Option<&Restarter>,
    ) {
        self.add(served, &|held| {
            held.variables.insert(variable.to_owned());
            held.restarter = restarter.cloned();
            // The last start had it too, and a restart for another cause came before its successor.
            if let Some(restarter) = restarter.filter(|_| held.is_final) {
                restarter(held.served.credential.id.clone());
            }
        });
    }

    /// Lets go of what was only in the variables of a command that has ended.
    pub(crate) fn drop_variables(&self) {
        let is_unused = |_: &Digest, held: &mut Arc<Mutex<Held>>| {
            let mut held = mutex::lock(held);
            (held.variables, held.restarter) = (BTreeSet::new(), None);
            !held.is_fetched
        };
        let unused: Vec<_> = mutex::lock(&self.all).extract_if(.., is_unused).collect();
        for (id, _) in unused {
            self.registration.hold_only(id.as_str(), &[]);
        }
    }

    /// When a credential stops working, with the renewals since it was served.
    pub(crate) fn expiry_of(&self, served: &Served) -> Option<Timestamp> {
        let all = mutex::lock(&self.all);
        let token = served.credential.dies_with.iter().map(|token| &token.id);
        let ends = token
            .chain([&served.credential.id])
            .map(|id| mutex::lock(all.get(id)?).served.expires_at);
        served.expires_at.map(|end| ends.min().flatten().map_or(end, |renewed| renewed.max(end)))
    }

    /// Warns of each variable whose credential expires soon and cannot be renewed.
    pub(crate) fn warn_of_short_lives(&self) {
        let all: Vec<_> = mutex::lock(&self.all).values().cloned().collect();
        for held in all {
            let Held { served, variables, .. } = &*mutex::lock(&held);
            let left = served.expires_at.unwrap_or_default().since(self.engine.now());
            if !variables.is_empty() && !served.credential.renewable && left <= SHORT_LIFE {
                let (variables, name) = (listed(variables), &served.definition.name);
                self.engine.host.say(&format!(
                    "warning: {variables} will work for {}, since `{name}` cannot be renewed; for a longer run, {ADVICE}",
                    duration::format(left)
                ));
            }
        }
    }

    /// Adds a credential, and before it the parent token whose expiry would end it.
    fn add(self: &Arc<Self>, mut served: Served, note_use: &dyn Fn(&mut Held)) {
        let known_token = || {
            let id = &served.credential.dies_with.as_ref()?.id;
            Some(mutex::lock(mutex::lock(&self.all).get(id)?).served.clone())
        };
        if let Some(token) = served.parent_token.as_deref().cloned().or_else(known_token) {
            served.expires_at = served.credential.expires_at;
            self.add(token, note_use);
        } else if served.credential.dies_with.is_some() {
            // Its token was replaced before the run saw it, and nobody can renew that any more.
            served.credential.renewable = false;
        }
        let is_made_of_others = served.credential.expires_at.is_none() && served.link.is_none();
        if is_made_of_others || served.stated_expiry().is_none() {
            return;
        }
        let id = served.credential.id.clone();
        self.registration.hold(id.as_str(), &served);
        let mut all = mutex::lock(&self.all);
        if let Some(known) = all.get(&id) {
            let mut known = mutex::lock(known);
            known.update(served);
            return note_use(&mut known);
        }
        let mut held = Held {
            served,
            is_fetched: false,
            variables: BTreeSet::new(),
            restarter: None,
            is_final: false,
        };
        note_use(&mut held);
        let held = all.entry(id).or_insert(Arc::new(held.into()));
        let mut renewal = Renewal {
            holdings: Arc::clone(self),
            held: Arc::downgrade(held),
            alarm: Alarm::new(self.engine.host.clone()),
            expires_at: None,
        };
        renewal.schedule(&mut mutex::lock(held));
        self.scheduler.add(renewal);
    }

    fn remove(&self, id: &Digest) {
        mutex::lock(&self.all).remove(id);
        self.registration.hold_only(id.as_str(), &[]);
    }
}

impl Held {
    /// Takes over the times of a later renewal.
    fn update(&mut self, served: Served) {
        if served.expires_at >= self.served.expires_at {
            self.served = served;
        }
    }
}

impl Renewal {
    fn schedule(&mut self, held: &mut Held) {
        let Served { definition, credential, expires_at, refresh_at, link, .. } = &held.served;
        let end = expires_at.unwrap_or_default();
        let mut due = definition.policy.refresh_at(credential.issued_at, end, credential.jitter);
        if link.is_none() && credential.renewable {
            // It is from an outer run, which has said when to ask again.
            due = refresh_at.map_or(due, |asked| asked.min(due));
        }
        if held.is_fetched && held.variables.is_empty() {
            // The refresher goes first. This steps in if that fails, or gets another credential.
            due = due + end.since(due) / 3;
        }
        self.alarm.set(Some(due.max(self.holdings.engine.now() + SHORTEST_PAUSE)));
        (self.expires_at, held.is_final) = (*expires_at, false);
    }

    /// Tries a renewal, and sets the alarm. Returns the cause if the credential will soon end.
    fn renew(&mut self, held: &Mutex<Held>, mut served: Served) -> Option<String> {
        let engine = self.holdings.engine.clone();
        let outcome = exported::renew(&engine, &mut served);
        let left = served.expires_at.unwrap_or_default().since(engine.now());
        let (asked, renewable) = (served.credential.initial_ttl, served.credential.renewable);
        let mut held = mutex::lock(held);
        held.served = served;
        self.expires_at = held.served.expires_at;
        let cause = match outcome {
            Ok(()) if renewable => {
                self.schedule(&mut held);
                // A renewal that gives less than was asked for has met the issuer's limit.
                let is_at_limit = left + (asked / 10).max(Duration::from_secs(2)) < asked;
                return (is_at_limit && held.restarter.is_none())
                    .then(|| "it cannot be renewed any further".to_owned());
            }
            Ok(()) => "it cannot be renewed".to_owned(),
            // The failure may be temporary, so renewal is retried until the credential expires.
            Err(error) if error.kind != Kind::Rejected && !left.is_zero() => {
                self.alarm.retry(self.expires_at);
                let is_near = left <= (asked / 6).max(Duration::from_secs(2));
                return (is_near || error.kind == Kind::Refused)
                    .then(|| format!("renewal is failing: {}", error.message));
            }
            Err(error) => format!("renewal failed: {}", error.message),
        };
        self.alarm.set(self.expires_at);
        held.is_final = true;
        Some(cause)
    }

    /// For a credential in variables: warns once, or asks once for a restart.
    fn report_end(&self, held: &mut Held, cause: &str) {
        let (variables, engine) = (std::mem::take(&mut held.variables), &self.holdings.engine);
        if variables.is_empty() || engine.host.is_cancelled() {
            return;
        }
        if let Some(restarter) = &held.restarter {
            return restarter(held.served.credential.id.clone());
        }
        let left = duration::format(self.expires_at.unwrap_or_default().since(engine.now()));
        let (variables, name) = (listed(&variables), &held.served.definition.name);
        engine.host.say(&format!(
            "warning: {variables} will stop working within {left}: `{name}` expires, and {cause}; {ADVICE}"
        ));
    }
}

impl Task for Renewal {
    fn alarm(&self) -> &Alarm {
        &self.alarm
    }

    fn is_finished(&self) -> bool {
        self.held.strong_count() == 0
    }

    fn work(&mut self) {
        let Some(held) = self.held.upgrade() else { return };
        let served = mutex::lock(&held).served.clone();
        if served.expires_at != self.expires_at {
            self.schedule(&mut mutex::lock(&held));
        } else if mutex::lock(&held).is_final {
            self.holdings.remove(&served.credential.id);
        } else if let Some(cause) = self.renew(&held, served) {
            self.report_end(&mut mutex::lock(&held), &cause);
        }
    }
}

fn listed(names: &BTreeSet<String>) -> String {
    Vec::from_iter(names.iter().map(String::as_str)).join(", ")
}
