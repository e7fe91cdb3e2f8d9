//! What the engine sees of the machine: its clocks, a caller's variables, and workers.

use std::ffi::OsString;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use freshcred_core::cache::{Cache, Scope};
use freshcred_core::engine::Engine;
use freshcred_core::{Demand, Environment, Host, Job, Moment, Timestamp};

use crate::sources;
use crate::store::Files;
use crate::world::{self, Time, World};

/// Who runs a process, and what they want.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Caller {
    pub(crate) user: &'static str,
    pub(crate) scope: &'static str,
    pub(crate) has_person: bool,
    pub(crate) demand: Demand,
}

#[derive(Default)]
pub(crate) struct Clock {
    /// How far the wall clock is ahead of the issuer's.
    pub(crate) skew: Time,
    pub(crate) was_set: bool,
    pub(crate) booted_at: Time,
}

pub(crate) struct Machine;

/// The engine of the process that is running.
pub(crate) fn engine() -> Engine {
    let engine = Engine::new(Arc::new(Machine), Cache::new(Arc::new(Files)), &sources::REGISTRY);
    Engine { scope: Scope::named(world::with(|world| world.caller().scope)), ..engine }
}

pub(crate) fn millis(span: Duration) -> Time {
    span.as_millis().try_into().unwrap_or(Time::MAX)
}

pub(crate) fn duration(span: Time) -> Duration {
    Duration::from_millis(span.max(0).unsigned_abs())
}

impl World {
    pub(crate) fn wall(&self) -> Timestamp {
        Timestamp(1_800_000_000_000 + self.now + self.clock.skew)
    }
}

impl freshcred_core::Clock for Machine {
    fn now(&self) -> Moment {
        world::with(|world| Moment { wall: world.wall(), boot: world.now - world.clock.booted_at })
    }

    fn boot_id(&self) -> String {
        world::with(|world| world.clock.booted_at.to_string())
    }

    fn sleep(&self, span: Duration) {
        // Oversleeping is allowed, and saves most of the steps of a long wait for a lock.
        let is_idling = span.as_millis() >= 50 && world::with(|it| it.process().awaits.is_some());
        world::sleep(millis(span) * if is_idling { 20 } else { 1 });
    }
}

impl Environment for Machine {
    fn var_os(&self, name: &str) -> Option<OsString> {
        let password = || world::with(|world| format!("secret-{}", world.caller().user).into());
        (name == "PASSWORD").then(password)
    }

    fn vars(&self) -> Vec<(OsString, OsString)> {
        unreachable!("no model source runs a command")
    }
}

impl Host for Machine {
    fn random(&self) -> u64 {
        world::with(|world| world.rng.u64(..))
    }

    fn say(&self, message: &str) {
        world::with(|world| world.said(message));
    }

    fn has_person(&self) -> bool {
        world::with(|world| world.caller().has_person)
    }

    fn can_wait_for_person(&self) -> bool {
        true
    }

    fn run_on_threads(&self, count: usize, work: &(dyn Fn() + Sync)) {
        world::run_on_threads(count, work);
    }

    fn start_worker(&self, job: &Job, wait: Duration) -> io::Result<()> {
        let job = job.clone();
        let names: Vec<_> = job.credentials.iter().map(|(name, _)| name.clone()).collect();
        let definitions: Vec<_> = names.iter().map(|name| sources::definition(name)).collect();
        let worker = world::with(|world| {
            world.process().effects += 1;
            let caller = Caller { has_person: false, ..world.caller() };
            let worker = world.spawn(Some(caller), move || engine().work(&definitions, &job));
            let leader = world.process().leader;
            if world.history.losing.contains(&leader) {
                world.history.losing.insert(worker);
            }
            world.log(format_args!("sends worker {worker} for {names:?}"));
            worker
        });
        world::wait_for(worker, millis(wait));
        Ok(())
    }
}
