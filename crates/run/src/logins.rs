//! A person's logins behind a run. The run cannot ask for one once its command has started, so it
//! says beforehand when each will end, and warns again in good time.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use freshcred_core::cache::Slot;
use freshcred_core::engine::{Engine, Served};
use freshcred_core::{
    Definition, Demand, Error, Force, Kind, Result, Storing, Timestamp, Value, duration,
    maintenance, mutex,
};

use crate::alarm::Alarm;
use crate::frontend::Frontend;
use crate::holdings::SHORT_LIFE;
use crate::scheduler::{Scheduler, Task};

/// How long before a login's end the person is warned.
const NOTICE: Duration = Duration::from_secs(600);

const NEW_LOGIN: Demand = Demand {
    min_ttl: Duration::ZERO,
    verify: false,
    recheck: false,
    force: Force::Replace,
    new_login: true,
    is_for_parent: true,
};

/// The logins behind some credentials, by name.
#[derive(Default)]
pub(crate) struct Logins(pub(crate) BTreeMap<String, Arc<Definition>>);

/// Lets a task that has failed for want of a login or an approval try again as soon as there is one.
pub(crate) struct LoginWait {
    logins: Logins,
    /// The credentials that need an approval too.
    guarded: Vec<Arc<Definition>>,
    /// When the newest of the logins was made, and when each approval ends, as of the start of the
    /// last attempt.
    last_login: Vec<Option<Timestamp>>,
    pub(crate) is_waiting: bool,
}

/// Who each login was when the run first used it.
#[derive(Default)]
pub(crate) struct People(Mutex<BTreeMap<Slot, String>>);

/// What is known of the end of a login that works.
struct Life {
    end: Timestamp,
    /// Its issuer has renewed it in full so far.
    may_be_extended: bool,
    /// A new login would last at least twice as long, for all that is known.
    is_half_over: bool,
}

/// The task that warns before a login ends.
struct Reminder {
    engine: Engine,
    login: Arc<Definition>,
    alarm: Alarm,
    warned_of: Option<Timestamp>,
}

impl Logins {
    pub(crate) fn behind<'d>(definitions: impl IntoIterator<Item = &'d Arc<Definition>>) -> Self {
        let (mut all, mut pending) = (BTreeMap::new(), Vec::from_iter(definitions));
        while let Some(definition) = pending.pop() {
            if all.insert(definition.name.clone(), Arc::clone(definition)).is_none() {
                pending.extend(definition.parents());
            }
        }
        all.retain(|_, definition| definition.source.storing().is_in_default_scope());
        Self(all)
    }

    /// Fails unless each login lasts for `min_ttl`, after a renewal or a new login if need be.
    pub(crate) fn require_life(&self, engine: &Engine, min_ttl: Duration) -> Result<()> {
        for login in self.0.values() {
            let is_short =
                || Life::of(engine, login).filter(|life| life.end < engine.now() + min_ttl);
            let Some(life) = is_short() else { continue };
            if life.may_be_extended {
                engine.get(login, Demand { min_ttl, is_for_parent: true, ..Demand::default() })?;
            } else if life.is_half_over && can_ask(engine, login) {
                engine.get(login, NEW_LOGIN)?;
            }
            if let Some(life) = is_short() {
                let (min_ttl, left) = (duration::format(min_ttl), life.left(engine));
                let cause = format!("the login must last {min_ttl}, but ends in {left}");
                let hint = format!("run `{}`, or lower --min-ttl", way_to_log_in(login));
                return Err(Error::login_needed(&login.name, cause).hint(hint));
            }
        }
        Ok(())
    }

    /// Offers a new login for each that ends soon. Returns whether the person has made one.
    pub(crate) fn offer_new(&self, engine: &Engine, frontend: &dyn Frontend) -> Result<bool> {
        let mut has_new = false;
        for (name, login) in &self.0 {
            if let Some(life) = Life::of(engine, login)
                && (life.is_soon(engine) && life.is_half_over && !life.may_be_extended)
                && can_ask(engine, login)
                && frontend.confirm(
                    &format!(
                        "your login `{name}` ends in {}. Log in again now?",
                        life.left(engine)
                    ),
                    &|| engine.host.is_cancelled(),
                )
            {
                engine.get(login, NEW_LOGIN)?;
                has_new = true;
            }
        }
        Ok(has_new)
    }

    /// Says when each login ends, and leaves a task that warns shortly before.
    pub(crate) fn announce(self, engine: &Engine, scheduler: &Scheduler) {
        for (name, login) in self.0 {
            let Some(life) = Life::of(engine, &login) else { continue };
            let condition =
                if life.may_be_extended { ", or later if its issuer renews it" } else { "" };
            let end = format!("your login `{name}` ends in {}{condition}", life.left(engine));
            if life.is_soon(engine) && !life.may_be_extended {
                engine.host.say(&format!("warning: {end}; {}", advice(&login)));
            } else if life.is_soon(engine) || engine.host.has_person() {
                engine.host.say(&end);
            }
            let mut alarm = Alarm::new(engine.host.clone());
            alarm.set(Some(life.end - NOTICE));
            let warned_of =
                (life.end < engine.now() + NOTICE && !life.may_be_extended).then_some(life.end);
            scheduler.add(Reminder { engine: engine.clone(), login, alarm, warned_of });
        }
    }
}

impl LoginWait {
    pub(crate) fn behind<'v>(values: impl IntoIterator<Item = &'v Value>) -> Self {
        let all = Vec::from_iter(values.into_iter().flat_map(Value::credentials));
        let guarded = all.iter().copied().filter(|one| one.is_guarded).cloned().collect();
        Self { logins: Logins::behind(all), guarded, last_login: Vec::new(), is_waiting: false }
    }

    pub(crate) fn begin_attempt(&mut self, engine: &Engine) {
        self.last_login = self.read_last_login(engine);
    }

    pub(crate) fn end_attempt(&mut self, failure: Option<&Error>) {
        self.is_waiting = failure.is_some_and(|error| error.kind == Kind::LoginNeeded);
    }

    /// This reads the cache, and asks no issuer.
    pub(crate) fn is_over(&self, engine: &Engine) -> bool {
        self.is_waiting && self.read_last_login(engine) != self.last_login
    }

    fn read_last_login(&self, engine: &Engine) -> Vec<Option<Timestamp>> {
        let entries = self.logins.0.values().filter_map(|login| maintenance::report(engine, login));
        let newest = entries.filter_map(|report| Some(report.entry.credential?.obtained_at)).max();
        self.guarded.iter().map(|one| engine.end_of_approvals(one)).chain([newest]).collect()
    }
}

impl People {
    /// Fails if a login behind `sources` is now somebody else's. The command was started as one
    /// person, and must not become another because of a login in another terminal.
    pub(crate) fn ensure_same(&self, sources: &[Served]) -> Result<()> {
        let logins = Logins::behind(sources.iter().map(|served| &served.definition));
        for login in logins.0.values().filter(|login| login.source.decides_rights()) {
            let name = login.cache_name();
            for link in sources.iter().flat_map(Served::links).filter(|link| link.name == name) {
                let Some(subject) = &link.subject else { continue };
                let mut people = mutex::lock(&self.0);
                if people.entry(link.slot.clone()).or_insert_with(|| subject.clone()) != subject {
                    let hint = format!(
                        "run `{}` as the earlier user, or start again",
                        way_to_log_in(login)
                    );
                    let cause = "it is now logged in as another user than the run began with, or its issuer does not say as whom";
                    return Err(Error::login_needed(&login.name, cause).hint(hint));
                }
            }
        }
        Ok(())
    }
}

impl Life {
    fn of(engine: &Engine, login: &Arc<Definition>) -> Option<Self> {
        let (report, now) = (maintenance::report(engine, login)?, engine.now());
        let end = report.end_of_login(login, now).filter(|end| *end > now)?;
        let token = report.entry.credential.filter(|token| !token.is_expiry_unstated)?;
        if token.expires_at != Some(end) {
            // A session goes on with new tokens until its own end.
            return Some(Self { end, may_be_extended: false, is_half_over: true });
        }
        let (full, slack) = (token.initial_ttl, Duration::from_secs(2));
        let may_be_extended = token.renewable && end.since(token.issued_at) + slack >= full;
        Some(Self { end, may_be_extended, is_half_over: end.since(now) < full / 2 })
    }

    fn is_soon(&self, engine: &Engine) -> bool {
        self.end < engine.now() + SHORT_LIFE
    }

    fn left(&self, engine: &Engine) -> String {
        duration::format(self.end.since(engine.now()))
    }
}

impl Task for Reminder {
    fn alarm(&self) -> &Alarm {
        &self.alarm
    }

    fn work(&mut self) {
        let (engine, login) = (&self.engine, &self.login);
        let (life, now) = (Life::of(engine, login), engine.now());
        let far = life.as_ref().map(|life| life.end - NOTICE).filter(|at| *at > now);
        self.alarm.set(far.or(Some(now + NOTICE / 10)));
        if let Some(life) = life.filter(|life| far.is_none() && !life.may_be_extended)
            && self
                .warned_of
                .replace(life.end)
                .is_none_or(|earlier| life.end > earlier + NOTICE / 10)
        {
            let (name, left) = (&login.name, life.left(engine));
            engine
                .host
                .say(&format!("warning: your login `{name}` ends in {left}; {}", advice(login)));
        }
    }
}

/// An imported login is made by another program.
fn can_ask(engine: &Engine, login: &Definition) -> bool {
    login.source.storing() == Storing::Personal && engine.host.has_person()
}

fn advice(login: &Definition) -> String {
    format!("for a longer run, run `{}` in another terminal", way_to_log_in(login))
}

fn way_to_log_in(login: &Definition) -> String {
    match login.source.storing() {
        Storing::Personal => format!("freshcred login {}", login.name),
        _ => login.kind.replace('-', " "),
    }
}
