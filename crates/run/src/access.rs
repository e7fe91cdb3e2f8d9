//! What a process inside a run may ask that run for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use freshcred_core::cache::Scope;
use freshcred_core::engine::withheld::{self, Withheld};
use freshcred_core::engine::{Answer, Context, Engine, Question, Served};
use freshcred_core::{Error, Result, maintenance};

use crate::shared::Run;
use crate::supplier;
use crate::supply::Supply;

pub(crate) struct Access {
    pub(crate) run: Arc<Run>,
    /// The credentials under `refreshing` whose clients run a program, by name.
    pub(crate) supplies: BTreeMap<String, Arc<Supply>>,
    /// The variables that the command lacks. It may ask for any credential that reads one.
    pub(crate) withheld: BTreeSet<String>,
}

impl Access {
    pub(crate) async fn answer(self: Arc<Self>, mut question: Question) -> Result<Answer> {
        if let Some(asker) = question.withheld.take() {
            let answer =
                tokio::task::spawn_blocking(move || self.answer_in_place_of(&asker, question));
            return answer.await.unwrap_or_else(|_| Err(Error::cancelled()));
        }
        let supply = self.supplies.get(&question.name).ok_or_else(|| {
            Error::config("this run does not hand it out")
                .about(&question.name)
                .hint("name it under `refreshing` in the run's set")
        })?;
        supply.ensure_for(&question.server)?;
        supply.for_client(question.caller).await
    }

    /// Does what the asker would have done if it had the withheld variables.
    fn answer_in_place_of(&self, asker: &Withheld, question: Question) -> Result<Answer> {
        let (run, name) = (&self.run, &question.name);
        // A run inside this one, with a scope of its own, must be able to revoke what it gets.
        let is_own_scope = asker.scope == *run.scope();
        if !is_own_scope && !self.may_mint_in(&asker.scope) {
            let cause = "and could not revoke what it obtained for this scope or cache";
            return Err(withheld::error(first_variable(asker), cause).about(name));
        }
        let holder = format!("socket {name} {:?}", question.parameters);
        let engine = Engine {
            scope: asker.scope.clone(),
            parameters: question.parameters.clone(),
            ..if is_own_scope { run.registration.engine_for(&holder) } else { run.engine.clone() }
        };
        let mut definition = None;
        run.frontend.with_config(&mut |lookup| definition = lookup(name));
        let is_allowed = !asker.variables.is_empty() && asker.variables.is_subset(&self.withheld);
        let definition =
            definition.filter(|found| is_allowed && engine.is_same_identity(found, asker));
        let definition = definition.ok_or_else(|| {
            let cause = "and has other settings or inputs for this credential";
            withheld::error(first_variable(asker), cause).about(name)
        })?;
        let probe = |cx: &mut Context, served: &Served| {
            run.frontend.probe(cx, &question.server, &served.credential.fields)
        };
        let (answer, sources) = supplier::from_engine(&engine, &definition, &question, &probe)?;
        if is_own_scope {
            run.hand_over(&holder, &sources);
        }
        Ok(answer)
    }

    /// Whether what goes into another scope of this cache will be revoked as the asker expects, and
    /// cannot outlive a run that revokes.
    fn may_mint_in(&self, scope: &Scope) -> bool {
        match scope.is_private() {
            true => maintenance::has_run(&self.run.engine, scope),
            false => !self.run.scope().is_private(),
        }
    }
}

fn first_variable(asker: &Withheld) -> &str {
    asker.variables.first().map_or("a variable", String::as_str)
}
