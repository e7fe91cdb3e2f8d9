//! Promises 16 and 19, checked against the issuer's truth as each thing happens.

use freshcred_core::os::{Exit, Signal};
use freshcred_run::Supply;

use super::PERSON;
use super::command::Script;
use crate::promises::RECOVERY;
use crate::state::issuer::Id;
use crate::state::runs::RunState;
use crate::units::{Pid, SECOND, Time};
use crate::world::{self, World};

/// How long a request that a thread had decided on may take to leave.
const TIME_TO_CANCEL: Time = 100;

/// How long a run may take to replace a credential that its client has found dead, or to notice a login.
const TIME_TO_HEAL: Time = 10 * SECOND;

/// The issuer's and the run's idea of an expiry differ by up to this much.
const MARGIN: Time = 3 * SECOND;

/// What one start of a command has been given.
pub(super) struct Uses {
    variables: Vec<Id>,
    script: Script,
    /// Each credential that it has fetched. It may have taken a lease that ends with one.
    fetched: Vec<Id>,
    /// Since when the credential that it fetches has not worked.
    broken_since: Option<Time>,
}

impl Uses {
    pub(super) fn new(variables: Vec<Id>, script: Script) -> Self {
        Self { variables, script, fetched: Vec::new(), broken_since: None }
    }

    pub(super) fn use_all(&mut self, supply: Option<&Supply>) {
        if let Some(supply) = supply {
            let id = supply.current().map(|answer| Id::of(&answer.fields));
            if !world::with(|world| self.on_fetch(world, id)) && id.is_some() {
                supply.doubt();
            }
        }
        world::with(|world| {
            for id in self.variables.iter().chain(&self.fetched) {
                // Its token may have been replaced, and the issuer too slow to give another lease.
                let is_excused =
                    world.run().is_unconfirmed && world.issuer.issued[id.0].dies_with.is_some();
                let holds = world.is_alive(*id) || world.may_have_ended(*id) || is_excused;
                world.require(holds, format_args!("promise 19: {} is not kept alive", id.secret()));
            }
            // Only an issuer's limit, and no person's login, stands in the way of a restart.
            let restarts_in_time =
                self.script.restarts && !self.script.ignores_signals && world.is_calm();
            for id in self.variables.iter().filter(|_| restarts_in_time) {
                // A session is not refreshed while another run has its token in a variable.
                let is_shared_session = self.variables.iter().any(|id| {
                    let runs = world.runs.all.values().filter(|run| run.given.contains(id));
                    world.issuer.issued[id.0].need.0 == "session" && runs.count() > 1
                });
                let is_excused = world.issuer.revocation(*id).is_some()
                    || world.may_lack_login()
                    || is_shared_session;
                let holds = world.is_alive(*id) || is_excused;
                world.require(holds, format_args!("promise 19: no restart for {}", id.secret()));
            }
        });
    }

    /// Returns whether what was fetched works.
    fn on_fetch(&mut self, world: &mut World, id: Option<Id>) -> bool {
        if let Some(id) = id.filter(|id| !self.fetched.contains(id)) {
            self.fetched.push(id);
            world.on_given(id);
        }
        if id.is_some_and(|id| world.is_alive(id)) {
            self.broken_since = None;
            return true;
        }
        let last = self.fetched.last().copied();
        let is_personal = last.is_none_or(|last| world.issuer.issued[last.0].need.2.is_empty());
        if !world.is_calm() || world.may_be_paused() || (is_personal && world.may_lack_login()) {
            self.broken_since = None;
            return false;
        }
        let is_healing = last
            .is_some_and(|last| is_personal || world.issuer.revocation(last).is_some())
            && world.now < *self.broken_since.get_or_insert(world.now) + TIME_TO_HEAL
            || world.runs.login_harmed_at + TIME_TO_HEAL > world.now;
        world.require(
            is_healing,
            format_args!("promise 19: what the command fetches does not work"),
        );
        false
    }
}

impl World {
    pub(super) fn run_of(&mut self, pid: Pid) -> &mut RunState {
        self.runs.all.get_mut(&pid).expect("only a run's process gets here")
    }

    pub(crate) fn own_run(&mut self) -> Option<&mut RunState> {
        let leader = self.process().leader;
        self.runs.all.get_mut(&leader)
    }

    fn run(&mut self) -> &mut RunState {
        let leader = self.process().leader;
        self.run_of(leader)
    }

    /// No outage, stall or kill can still have an effect.
    pub(super) fn is_calm(&self) -> bool {
        self.history.trouble.is_before(self.now - RECOVERY)
    }

    fn may_lack_login(&self) -> bool {
        let given = &self.runs.all[&self.processes[self.current].leader].given;
        let is_another = given.iter().any(|id| self.issuer.issued[id.0].owner != PERSON);
        let since = self.runs.logged_in_since.filter(|_| !is_another);
        let is_harmed = since.is_none_or(|since| self.now < since + TIME_TO_HEAL);
        (self.runs.login_harmed_at > 0 && is_harmed)
            || self.now < self.runs.asking_until + TIME_TO_HEAL
    }

    /// Whether a new secret has just been revoked before its first check. The engine then takes its
    /// settings for wrong ones, and pauses.
    fn may_be_paused(&self) -> bool {
        self.issuer.issued.iter().enumerate().any(|(number, issued)| {
            let is_early = |at: &Time| *at < issued.minted_at + MARGIN;
            let revoked_at = self.issuer.revocation(Id(number)).filter(is_early);
            revoked_at.is_some_and(|at| self.now < at + 60 * SECOND + TIME_TO_HEAL)
        })
    }

    /// Whether no renewal could have kept a secret alive until now.
    fn may_have_ended(&self, id: Id) -> bool {
        let issued = &self.issuer.issued[id.0];
        let is_renewable = issued.need.0 == "login" || issued.need.0.starts_with("lease");
        let factor = if is_renewable { self.issuer.terms.max_ttl_factor } else { 1 };
        self.now + MARGIN >= issued.minted_at + factor * issued.initial_ttl
            || issued.revoked_at.is_some()
            || issued.dies_with.is_some_and(|token| self.may_have_ended(token))
            || !self.is_calm()
    }

    pub(crate) fn on_prompt_in_run(&mut self) {
        let has_started = self.own_run().is_some_and(|run| run.has_started);
        self.require(!has_started, format_args!("promise 19: a prompt after the command's start"));
    }

    pub(crate) fn on_mint_in_run(&mut self) {
        let sent_at = self.process().sent_at - self.leader().stalled;
        let since = self.own_run().and_then(|run| run.ending_since);
        let is_late = since.is_some_and(|since| sent_at > since + TIME_TO_CANCEL);
        self.require(!is_late, format_args!("promise 19: a run that is ending obtains more"));
        self.on_mint_of_guarded();
    }

    pub(super) fn on_signal(&mut self, signal: Signal) {
        self.log(format_args!("gets {signal:?}"));
        let now = self.now;
        match self.run() {
            run if !run.has_started => run.ending_since = Some(now),
            // If the revocation has begun, this may stop it.
            run => run.was_cut_short |= run.ending_since.is_some(),
        }
    }

    pub(super) fn on_command_start(&mut self, last_server_ends_at: Time, uses: &Uses) {
        self.log(format_args!("starts its command with {:?}", uses.variables));
        self.history.calls += 1;
        let holds = last_server_ends_at <= self.now;
        self.require(holds, format_args!("promise 19: an old server runs on after a restart"));
        let (since, now) = (self.run().ending_since.take(), self.now - self.leader().stalled);
        let is_late = since.is_some_and(|since| now > since);
        self.require(!is_late, format_args!("promise 19: a command starts after a fatal signal"));
        self.run().has_started = true;
        uses.variables.iter().for_each(|id| self.on_given(*id));
    }

    fn on_given(&mut self, id: Id) {
        let (leader, began_at) = (self.process().leader, self.run().began_at);
        self.history.held.push((leader, id, began_at));
        let given = std::mem::take(&mut self.run().given);
        let person = |id: &Id| {
            Some(&self.issuer.issued[id.0]).filter(|one| one.need.2.is_empty()).map(|one| one.owner)
        };
        let is_another = given
            .iter()
            .filter_map(person)
            .any(|first| person(&id).is_some_and(|now| now != first));
        self.require(!is_another, format_args!("promise 5: a run becomes another person"));
        self.run().given = [given, vec![id]].concat();
    }

    pub(super) fn on_command_end(&mut self) {
        let leader = self.process().leader;
        self.history.held.retain(|(run, ..)| *run != leader);
    }

    /// The run has learnt that its command has ended, and will not start it again.
    pub(super) fn on_last_exit(&mut self) {
        let now = self.now;
        self.run().ending_since = Some(now);
    }

    pub(super) fn on_run_exit(&mut self, revokes: bool, exit: Exit) {
        self.log(format_args!("exits with {exit:?}"));
        if revokes && exit == Exit::Code(0) {
            let (scope, ended_at) = (self.run().scope, self.run().ending_since.unwrap_or_default());
            // A run inside that began too late to be seen answers for what it obtains.
            let is_late_inner = |pid: &Pid| {
                let run =
                    self.runs.all.get(pid).filter(|run| run.scope == scope && *pid != self.current);
                run.is_some_and(|run| {
                    run.began_at + SECOND + self.processes[*pid].stalled > ended_at
                })
            };
            let alive = self.alive_in(scope).filter(|_| !self.live().iter().any(is_late_inner));
            self.require(
                alive.is_none(),
                format_args!("promise 16: exit 0 leaves {alive:?} alive"),
            );
        }
    }

    /// A restart waits for as long as a login is missing or refused.
    pub(super) fn end_if_stuck(&mut self, pid: Pid) {
        if !self.processes[pid].has_ended {
            let is_excused = self.runs.login_harmed_at > 0 || !self.is_calm();
            self.require(is_excused, format_args!("promise 19: a run never ends"));
            self.run_of(pid).was_cut_short = true;
            self.kill(pid);
        }
    }

    /// With no `prune`.
    pub(super) fn after_all_runs(&mut self) {
        for (scope, began_at) in self.private_scopes() {
            let is_excused =
                !self.history.trouble.is_before(began_at) || self.was_cut_short_in(scope);
            let alive = self.alive_in(scope).filter(|_| !is_excused);
            self.require(
                alive.is_none(),
                format_args!("promise 19: the last run leaves {alive:?} alive"),
            );
        }
    }

    pub(super) fn after_clean_up(&mut self) {
        for (scope, _) in self.private_scopes() {
            let alive = self.alive_in(scope);
            self.require(
                alive.is_none(),
                format_args!("promise 16: {alive:?} can never be revoked"),
            );
        }
    }

    fn private_scopes(&self) -> Vec<(&'static str, Time)> {
        let all = self.runs.all.values().map(|run| (run.scope, run.began_at));
        all.filter(|(scope, _)| *scope != "default").collect()
    }

    fn was_cut_short_in(&self, scope: &str) -> bool {
        self.runs.all.values().any(|run| run.scope == scope && run.was_cut_short)
    }

    /// A secret of a scope that works and could be revoked. A run that was cut short may have lost
    /// one that no command was given.
    fn alive_in(&self, scope: &str) -> Option<Id> {
        let was_given = |id: &Id| self.runs.all.values().any(|run| run.given.contains(id));
        let is_revocable = |id: &Id| {
            let (name, own_scope, _) = self.issuer.issued[id.0].need;
            own_scope == scope && (name == "login" || name.starts_with("lease"))
        };
        let lasts = |id: &Id| self.is_alive(*id) && self.now + MARGIN < self.issuer.expiry(*id);
        let mut alive = (0..self.issuer.issued.len()).map(Id).filter(is_revocable).filter(lasts);
        alive.find(|id| was_given(id) || !self.was_cut_short_in(scope))
    }
}
