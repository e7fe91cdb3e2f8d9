//! Starts the engine for a process, and gives it threads and workers.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use freshcred_core::cache::{Cache, Scope};
use freshcred_core::engine::Engine;
use freshcred_core::{Host, Job};

use crate::machine::Machine;
use crate::sources;
use crate::store::Files;
use crate::units::millis;
use crate::world::{self, Caller};

/// The engine of the process that is running.
pub(crate) fn engine() -> Engine {
    let engine = Engine::new(Arc::new(Machine), Cache::new(Arc::new(Files)), &sources::REGISTRY);
    Engine { scope: Scope::named(world::with(|world| world.caller().scope)), ..engine }
}

impl Host for Machine {
    fn random(&self) -> u64 {
        world::with(|world| world.rng.u64(..))
    }

    fn say(&self, message: &str) {
        world::with(|world| world.on_message(message));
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
