//! One `freshcred exec`: the real run code, with a model of all around it.

use std::sync::{Arc, OnceLock};

use freshcred_core::cache::Scope;
use freshcred_core::engine::healing::Feedback;
use freshcred_core::engine::{Context, Engine};
use freshcred_core::maintenance::{Lookup, RevokeReport};
use freshcred_core::os::{Caught, Notice, SIGNAL_GRACE, Signal};
use freshcred_core::{Definition, Demand, Error, Fields, Result, Secret, Value};
use freshcred_run::lend::Summary;
use freshcred_run::variables::Variables;
use freshcred_run::{Frontend, Plan, Run, Wire};

use super::command::{Model, Moment, Script};
use super::threads::Coroutines;
use super::{PERSON, person};
use crate::host::engine;
use crate::sources;
use crate::state::issuer::WIDE;
use crate::state::runs::RunState;
use crate::units::{FOR_EVER, SECOND, millis};
use crate::world::{self, Caller, World};

/// The names of private scopes in the issuer's notes. A seed has fewer runs than this.
pub(super) const SCOPES: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";

#[derive(Debug)]
pub(super) struct Exec {
    variables: Vec<&'static str>,
    refreshing: Option<&'static str>,
    revokes: bool,
    script: Script,
    /// A signal, and after which moment it comes.
    signal: Option<(Signal, Moment)>,
}

pub(super) struct Person;

impl Exec {
    pub(super) fn random(world: &mut World) -> Self {
        let names = [&sources::names()[..], &WIDE[1..3]].concat();
        let life = world.issuer.terms.login;
        let signal = world.pick(&[Signal::TERM, Signal::TERM, Signal::INT, Signal::HUP]);
        let moment =
            world.pick(&[Moment::Begin, Moment::Begin, Moment::Start, Moment::Stop, Moment::Exit]);
        Self {
            variables: world.some_of(&names, 250),
            refreshing: world
                .chance(500)
                .then(|| world.pick(&["login", "login", "lease", "badge"])),
            revokes: world.rng.bool(),
            script: Script {
                length: world.pick(&[0, SECOND, life, 3 * life]),
                restarts: world.chance(300),
                ignores_signals: world.chance(100),
            },
            signal: world.chance(400).then_some((signal, moment)),
        }
    }

    /// `outer` is the scope of the run that this is inside, and that scope's name.
    pub(super) fn spawn(self, world: &mut World, outer: Option<(Scope, &'static str)>) {
        let (number, is_inner) = (world.runs.all.len(), outer.is_some());
        let (scope, name) = outer.unwrap_or((Scope::default(), "default"));
        let name = if self.revokes { &SCOPES[number..=number] } else { name };
        let demand = Demand { verify: true, ..Demand::default() };
        world.log(format_args!("in {name}: {self:?}"));
        let pid = world.spawn(Some(Caller { scope: name, ..person(PERSON, demand) }), move || {
            self.run(&Engine { scope, ..engine() }, demand, is_inner);
            world::with(World::end_other_threads);
        });
        world
            .runs
            .all
            .insert(pid, RunState { scope: name, began_at: world.now, ..RunState::default() });
    }

    fn run(self, outside: &Engine, demand: Demand, is_inner: bool) {
        let run = Run::begin(outside, self.revokes, Arc::new(Coroutines), Arc::new(Person));
        let (run, supply) = (run.expect("the cache can be written"), Arc::new(OnceLock::new()));
        let token =
            |name: &&str| (name.to_string(), Value::field(&sources::definition(name), "token"));
        let refreshing = self.refreshing.map(sources::definition).map(|definition| {
            let (own, supply) = (Arc::clone(&definition), Arc::clone(&supply));
            let wire: Wire = Box::new(move |wiring| {
                let _ = supply.set(wiring.supply(&own, None, |_, _| Ok(()))?);
                Ok(())
            });
            (vec![definition], wire)
        });
        let plan = Plan {
            variables: Variables {
                named: self.variables.iter().map(token).collect(),
                ..Variables::default()
            },
            refreshing: Vec::from_iter(refreshing),
            restarts: self.script.restarts,
            demand,
            ..Plan::default()
        };
        let signaller = self.signal.map(|(signal, moment)| {
            let run = Arc::clone(&run);
            (moment, world::with(|world| world.start_thread(move || send_when_woken(&run, signal))))
        });
        let (scope, has_inner) =
            (run.scope().clone(), !is_inner && world::with(|world| world.chance(300)));
        let start_inner = move |world: &mut World| {
            let name = world.caller().scope;
            if has_inner && world.runs.all.len() < SCOPES.len() / 2 {
                let inner = Self::random(world);
                Self { revokes: world.chance(200), ..inner }
                    .spawn(world, Some((scope.clone(), name)));
            }
        };
        let mut command = Model::new(&run, self.script, supply, signaller, Box::new(start_inner));
        let exit = freshcred_run::supervise(&run, plan, &mut command).expect("threads can start");
        world::with(|world| world.on_run_exit(self.revokes, exit));
    }
}

/// Sends the run a signal once [`Model`] has counted down to it.
pub(super) fn send_when_woken(run: &Run, signal: Signal) {
    world::sleep(FOR_EVER);
    world::with(|world| world.on_signal(signal));
    run.notice(Notice::Signal(signal));
    world::sleep(millis(SIGNAL_GRACE));
    run.notice(Notice::Caught(Caught { signal, is_shared: false, at: std::time::Instant::now() }));
}

impl Frontend for Person {
    fn with_config(&self, work: &mut dyn FnMut(Lookup)) {
        work(&|_| None);
    }

    fn mask(&self, _: &[Secret]) -> Result<()> {
        Ok(())
    }

    fn confirm(&self, _: &str, _: &dyn Fn() -> bool) -> bool {
        world::with(World::on_prompt_in_run);
        false
    }

    fn probe(&self, _: &mut Context, _: &serde_json::Value, _: &Fields) -> Result<Feedback> {
        unreachable!("no model credential names a server")
    }

    fn explain(&self, failure: &Error) {
        world::with(|world| world.on_message(&failure.to_string()));
    }

    fn report(&self, outcome: RevokeReport, _: Lookup) {
        let (ended, left) = (outcome.ended.len(), outcome.survivors.len());
        world::with(|world| world.log(format_args!("has revoked {ended}, and left {left}")));
    }

    fn summarize(&self, _: &Summary) {}

    fn plan_for(&self, _: &Arc<Definition>) -> Result<Plan> {
        Ok(Plan::default())
    }
}

/// Runs that last for hours of the simulated clock, with no fault.
#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::issuer::{Issuer, Terms};
    use crate::units::{MINUTE, Time};

    const HOUR: Time = 60 * MINUTE;

    /// The trace of one run. Each credential lasts for an hour, and can be renewed for another.
    fn play(
        variable: Option<&'static str>,
        refreshing: Option<&'static str>,
        restarts: bool,
    ) -> Vec<String> {
        let terms = Terms {
            login: HOUR,
            child: HOUR,
            max_ttl_factor: 2,
            latency: 60,
            hides_refusals: false,
        };
        let mut world = World::new(0, Issuer { terms, ..Issuer::default() });
        world.trace = Some(Vec::new());
        let script = Script { length: 5 * HOUR, restarts, ignores_signals: false };
        let exec = Exec {
            variables: Vec::from_iter(variable),
            refreshing,
            revokes: true,
            script,
            signal: None,
        };
        // As a run inside another, it starts none inside itself.
        let outer = Some((Scope::default(), "default"));
        let world = world::run(world, move || world::with(|world| exec.spawn(world, outer)));
        assert_eq!(world.breach, None);
        world.trace.unwrap()
    }

    fn count(trace: &[String], text: &str) -> usize {
        trace.iter().filter(|line| line.contains(text)).count()
    }

    #[test]
    fn a_variable_that_cannot_be_renewed_gets_one_warning_at_the_start_and_one_near_its_end() {
        let trace = play(Some("cert"), None, false);
        let counts = ["cert will work for", "cert will stop working", "warning"]
            .map(|text| count(&trace, text));
        assert_eq!(counts, [1, 1, 2]);
    }

    #[test]
    fn a_lease_and_its_token_are_renewed_up_to_their_limit_and_each_gets_one_warning() {
        let trace = play(Some("lease"), None, false);
        assert_eq!(["is minted", "will stop working"].map(|text| count(&trace, text)), [2, 2]);
    }

    #[test]
    fn a_restart_comes_only_when_no_renewal_is_left() {
        let trace = play(Some("login"), None, true);
        assert_eq!(["starts its command", "warning"].map(|text| count(&trace, text)), [3, 0]);
    }

    #[test]
    fn refreshing_goes_on_for_many_lives_with_one_start_and_one_prompt() {
        for name in ["login", "lease", "badge"] {
            let trace = play(None, Some(name), false);
            assert_eq!(
                ["starts its command", "warning"].map(|text| count(&trace, text)),
                [1, 0],
                "{name}"
            );
            assert!(
                count(&trace, "is minted") >= 3 && count(&trace, "asks the person") <= 1,
                "{name}"
            );
        }
    }
}
