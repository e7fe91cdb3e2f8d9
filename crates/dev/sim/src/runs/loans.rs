//! Promise 20 and approvals: a lender whose borrowers ask for every name, and a person who answers
//! some of their requests.

use std::sync::Arc;

use freshcred_core::engine::{Question, approvals};
use freshcred_core::os::Signal;
use freshcred_core::{Demand, Value};
use freshcred_run::lend::{Lent, Terms};
use freshcred_run::variables::Variables;
use freshcred_run::{NoCommand, Plan, Run};

use super::exec::{Person, SCOPES, send_when_woken};
use super::threads::Coroutines;
use super::{PERSON, person};
use crate::host::engine;
use crate::sources::{self, APPROVED_FOR, GUARDED};
use crate::state::issuer::Id;
use crate::state::runs::RunState;
use crate::units::{MINUTE, SECOND, Time, duration};
use crate::world::{self, Caller, World};

/// How long after an approval's end its credential may still be on its way, or being revoked.
const SLACK: Time = 10 * SECOND;

pub(super) fn spawn_lender(world: &mut World) {
    let number = world.runs.all.len();
    let (scope, lent) =
        (&SCOPES[number..=number], world.some_of(&["lease", "lease-b", "cert"], 400));
    let (limit, may_ask) = (world.pick(&[20 * SECOND, 3 * MINUTE]), world.chance(800));
    world.log(format_args!("in {scope}: lending {lent:?} for {limit}"));
    let demand = Demand { verify: true, ..Demand::default() };
    let pid = world.spawn(Some(Caller { scope, ..person(PERSON, demand) }), move || {
        let run =
            Run::begin(&engine(), true, Arc::new(Coroutines), Arc::new(Person)).expect("a cache");
        let token =
            |name: &&str| (name.to_string(), Value::field(&sources::definition(name), "token"));
        let terms = Terms {
            description: scope.to_owned(),
            limit: Some(duration(limit)),
            on_approval: Vec::from_iter(may_ask.then(|| sources::definition(GUARDED))),
            ..Terms::default()
        };
        let plan = Plan {
            variables: Variables {
                named: lent.iter().map(token).collect(),
                ..Variables::default()
            },
            lending: Some(terms),
            demand,
            ..Plan::default()
        };
        let start = || {
            world::with(|world| start_borrowers(world, &run, &lent));
            Ok(())
        };
        let exit = freshcred_run::supervise(&run, plan, &mut NoCommand::new(&run, &start));
        world::with(|world| world.on_run_exit(true, exit.expect("threads can start")));
        world::with(World::end_other_threads);
    });
    world.runs.all.insert(pid, RunState { scope, began_at: world.now, ..RunState::default() });
    world.spawn(Some(person(PERSON, Demand::default())), move || answer_requests(pid));
}

fn start_borrowers(world: &mut World, run: &Arc<Run>, lent: &[&'static str]) {
    world.own_run().expect("it is a run").has_started = true;
    for _ in 0..2 {
        let (run, lent) = (Arc::clone(run), lent.to_vec());
        world.start_thread(move || borrow(&run, &lent));
    }
    if world.chance(300) {
        let run = Arc::clone(run);
        let signaller = world.start_thread(move || send_when_woken(&run, Signal::TERM));
        world.leader().countdown = Some((world.rng.u32(1..3000), signaller));
    }
}

fn borrow(run: &Run, lent: &[&'static str]) {
    let names = [&sources::names()[..], &["lease-b", GUARDED, GUARDED, "unknown"]].concat();
    while let Some(loan) = run.loan() {
        let (name, began, pause) =
            world::with(|world| (world.pick(&names), world.now, world.rng.i64(0..15 * SECOND)));
        let question = Question { name: name.to_owned(), ..Question::default() };
        let answer = match loan.find(&question, &|| true) {
            Ok(Lent::Answer(answer)) => Some(answer),
            Ok(Lent::Supply(supply)) => supply.current(),
            Err(_) => None,
        };
        world::with(|world| {
            answer.inspect(|answer| world.on_borrowed(name, Id::of(&answer.fields), lent, began));
            world.after_approvals();
        });
        world::sleep(pause);
    }
}

/// Looks for requests now and then, for as long as the lender lives.
fn answer_requests(lender: usize) {
    while let Some(pause) = world::with(|world| {
        (!world.processes[lender].has_ended).then(|| world.rng.i64(0..40 * SECOND))
    }) {
        world::sleep(pause);
        for request in
            approvals::open(&engine()).into_iter().filter(|one| one.approval.lender.is_some())
        {
            let number = SCOPES.find(&request.approval.asker).expect("a scope's name");
            let is_yes = world::with(|world| world.chance(700));
            if request.is_waiting && is_yes {
                approve(&SCOPES[number..=number], || _ = request.answer(&engine(), true));
            } else if !is_yes {
                let _ = request.answer(&engine(), false);
            }
        }
    }
}

/// One of the person's own programs asks for the guarded credential, at times after a yes.
pub(super) fn use_own(world: &mut World) {
    let is_approved = world.chance(400);
    world.spawn(Some(person(PERSON, Demand::default())), move || {
        let definition = sources::definition(GUARDED);
        if is_approved {
            approve("default", || _ = engine().answer_for_own_use(&definition, true));
        }
        let began = world::with(|world| world.now);
        let is_served = engine().get(&definition, Demand::default()).is_ok();
        world::with(|world| {
            let holds = !is_served || world.was_approved("default", began);
            world.require(holds, format_args!("confirm: it is served with no approval"));
        });
    });
}

fn approve(scope: &'static str, write: impl FnOnce()) {
    let index = world::with(|world| {
        world.log(format_args!("approves for {scope}"));
        world.runs.approvals.push((scope, world.now, Time::MAX - APPROVED_FOR));
        world.runs.approvals.len() - 1
    });
    write();
    world::with(|world| world.runs.approvals[index].2 = world.now);
}

impl World {
    /// Whether a yes for this scope has held at any time since `since`.
    fn was_approved(&self, scope: &str, since: Time) -> bool {
        self.runs
            .approvals
            .iter()
            .any(|(own, _, given)| *own == scope && since <= given + APPROVED_FOR)
    }

    fn on_borrowed(&mut self, name: &str, id: Id, lent: &[&str], began: Time) {
        self.log(format_args!("lends {} as {name}", id.secret()));
        let (scope, (real_name, real_scope, _)) =
            (self.caller().scope, self.issuer.issued[id.0].need);
        let is_allowed =
            lent.contains(&name) || (name == GUARDED && self.was_approved(scope, began));
        self.require(is_allowed, format_args!("promise 20: a borrower gets {name}"));
        let is_own = (real_name, real_scope) == (name, scope);
        self.require(
            is_own,
            format_args!("promise 20: a borrower gets {real_name} of {real_scope}"),
        );
        self.own_run().expect("it is a run").given.push(id);
    }

    pub(super) fn on_mint_of_guarded(&mut self) {
        let (name, scope, _) = self.issuer.issued.last().expect("one is minted").need;
        // The request may have been decided on long before it arrives.
        let since = if self.is_calm() { self.now - SLACK } else { Time::MIN };
        let holds = name != GUARDED || self.was_approved(scope, since);
        self.require(holds, format_args!("approvals: it is obtained with none"));
    }

    fn after_approvals(&mut self) {
        let scope = self.caller().scope;
        let given = self.own_run().expect("it is a run").given.clone();
        let outlives = |id: &Id| self.issuer.issued[id.0].need.0 == GUARDED && self.is_alive(*id);
        let is_excused = self.was_approved(scope, self.now - SLACK)
            || !self
                .history
                .trouble
                .is_before(self.runs.all[&self.processes[self.current].leader].began_at);
        let holds = is_excused || !given.iter().any(outlives);
        self.require(holds, format_args!("approvals: a credential outlives its approval"));
    }
}
