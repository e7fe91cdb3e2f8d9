//! The second half of a seed: real runs, with signals at any step, restarts, runs inside runs, loans,
//! and `login`, `forget` and `revoke` from other terminals.

mod command;
mod exec;
mod loans;
mod promises;
mod threads;

use freshcred_core::{Demand, Force, maintenance};

use self::exec::Exec;
use crate::host::engine;
use crate::scenario::{self, finish};
use crate::sources;
use crate::state::issuer::{Issuer, Terms};
use crate::units::{MINUTE, SECOND, Time};
use crate::world::{self, Caller, World};

const EVENTS: usize = 12;
const LONGEST_RUN: Time = 15 * MINUTE;
const PERSON: &str = "alice";

type Event = fn(&mut World);

/// Each seed has only some of these.
const DISRUPTIONS: [Event; 9] = [
    loans::use_own,
    scenario::begin_outage,
    revoke_at_issuer,
    log_in,
    log_in_as_another,
    replace,
    forget,
    revoke,
    kill_a_run,
];

pub(crate) fn run(seed: u64, is_traced: bool) -> World {
    let mut world = World::new(seed, Issuer::default());
    world.trace = is_traced.then(Vec::new);
    let lives = [40 * SECOND, 2 * MINUTE];
    let (login, child) = (world.pick(&lives), world.pick(&lives));
    let (max_ttl_factor, latency) = (world.pick(&[1, 2, 24]), world.pick(&[60, 60, 600]));
    world.issuer.terms = Terms { login, child, max_ttl_factor, latency, hides_refusals: false };
    world.odds.stall = world.pick(&[0, 0, 0, 0, 2]);
    let disruptions = world.some_of(&DISRUPTIONS, 250);
    world::run(world, move || {
        for _ in 0..EVENTS {
            world::sleep(world::with(|world| {
                if world.chance(60) {
                    loans::spawn_lender(world);
                } else if world.runs.all.is_empty() || world.chance(250) {
                    Exec::random(world).spawn(world, None);
                } else {
                    world.pick(&disruptions)(world);
                }
                let longest = world.pick(&[3, 300, 3 * SECOND, login / 2, login]);
                world.rng.i64(0..=longest)
            }));
        }
        while let Some(pid) = world::with(|world| world.live().pop()) {
            world::wait_for(pid, LONGEST_RUN);
            world::with(|world| world.end_if_stuck(pid));
        }
        world::with(World::after_all_runs);
        // What the witness of a killed run does, here once all faults have ended.
        world::sleep(world::with(|world| (world.history.trouble.last() - world.now).max(0) + 1));
        finish(world::with(|world| {
            world.odds.stall = 0;
            let clean_up = || drop(maintenance::clean_up_after_runs(&engine()));
            world.spawn(Some(person(PERSON, Demand::default())), clean_up)
        }));
        world::with(World::after_clean_up);
    })
}

fn person(user: &'static str, demand: Demand) -> Caller {
    Caller { user, scope: "default", has_person: true, demand }
}

fn log_in(world: &mut World) {
    log_in_as(world, PERSON);
}

fn log_in_as_another(world: &mut World) {
    world.harm_login();
    log_in_as(world, "bob");
}

fn log_in_as(world: &mut World, user: &'static str) {
    let demand = Demand { force: Force::Replace, new_login: true, ..Demand::default() };
    let (began, is_alone) = (world.now, world.is_nobody_else_at_the_login());
    world.log(format_args!("{user} logs in"));
    world.spawn(Some(person(user, demand)), move || {
        let is_logged_in = engine().get(&sources::definition("session"), demand).is_ok();
        world::with(|world| match user {
            PERSON if is_logged_in && is_alone && world.runs.login_harmed_at < began => {
                world.runs.logged_in_since.get_or_insert(world.now);
            }
            PERSON => {}
            _ => world.harm_login(),
        });
    });
}

/// As `freshcred login` for a machine's login.
fn replace(world: &mut World) {
    let demand = Demand { force: Force::Replace, ..Demand::default() };
    world.log(format_args!("replacing the login"));
    let get = move || drop(engine().get(&sources::definition("login"), demand));
    world.spawn(Some(person(PERSON, demand)), get);
}

fn forget(world: &mut World) {
    let name = world.pick(&sources::names());
    world.log(format_args!("forgetting {name}"));
    let pid = world.spawn(Some(person(PERSON, Demand::default())), move || {
        let _ = maintenance::forget(&engine(), Some(name));
        world::with(World::harm_login);
    });
    world.harm_login();
    world.history.losing.insert(pid);
}

fn revoke(world: &mut World) {
    world.log(format_args!("revoking all"));
    let pid = world.spawn(Some(person(PERSON, Demand::default())), || {
        maintenance::revoke(&engine(), &[], false, &|_| None);
        world::with(World::harm_login);
    });
    world.harm_login();
    world.history.losing.insert(pid);
}

fn revoke_at_issuer(world: &mut World) {
    world.harm_login();
    scenario::revoke_a_recent_one(world);
}

fn kill_a_run(world: &mut World) {
    let mut live = world.live();
    live.retain(|pid| world.runs.all.contains_key(pid));
    if let Some(pid) = world.rng.choice(live) {
        world.run_of(pid).was_cut_short = true;
        world.kill(pid);
    }
}

impl World {
    fn harm_login(&mut self) {
        (self.runs.logged_in_since, self.runs.login_harmed_at) = (None, self.now);
    }

    /// Whether each other process is a run, and so none is logging in, forgetting or revoking.
    fn is_nobody_else_at_the_login(&self) -> bool {
        self.live().iter().all(|pid| self.runs.all.contains_key(pid))
    }
}
