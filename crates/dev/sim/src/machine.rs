//! What the engine sees of the machine: its clocks, and a caller's variables.

use std::ffi::OsString;
use std::time::Duration;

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
