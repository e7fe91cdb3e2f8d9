//! What the engine sees of the machine: its clocks, and a caller's variables.

use std::ffi::OsString;
use std::time::Duration;

use freshcred_core::policy::WAIT_WHILE_VALID;
use freshcred_core::{Environment, Moment};

use crate::units::millis;
use crate::world;

pub(crate) struct Machine;

impl freshcred_core::Clock for Machine {
    fn now(&self) -> Moment {
        world::with(|world| Moment { wall: world.wall(), boot: world.now - world.clock.booted_at })
    }

    fn boot_id(&self) -> String {
        world::with(|world| world.clock.booted_at.to_string())
    }

    fn sleep(&self, span: Duration) {
        // Oversleeping saves most of the steps of a long wait for a lock. It starts only when
        // callers have stopped waiting for a check, or it would make a check late with no fault.
        let is_long_wait = world::with(|world| {
            let process = &world.processes[world.current];
            process.awaits.is_some() && world.now - process.queued_at > millis(WAIT_WHILE_VALID)
        });
        world::sleep(millis(span) * if is_long_wait { 20 } else { 1 });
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
