//! Variables that a run keeps from its command, since they are the secrets behind its credentials.
//! A freshcred inside the run asks the run for each credential that needs one.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::handle::Engine;
use super::question::{Answer, Question};
use super::served::Served;
use crate::cache::Scope;
use crate::{Definition, Demand, Digest, Environment, Error, Hasher, Result, Value, VariableName};

/// Lists the withheld variables, with `=` between them, which no name can hold.
pub const LIST: &str = "FRESHCRED_WITHHELD";

/// The value of a withheld variable whose absence would make a client choose another identity.
pub const PLACEHOLDER: &str = "withheld-by-freshcred";

/// Has a [`placeholder_digest`] for each text that a set gives in place of a withheld variable, with
/// spaces between them.
pub const PLACEHOLDERS: &str = "FRESHCRED_PLACEHOLDERS";

/// Has a lender's socket. A process with this variable gets every credential from there.
pub const LENDER: &str = "FRESHCRED_SOCKET";

/// What a run needs in order to answer in another process's place.
#[derive(Serialize, Deserialize)]
pub struct Withheld {
    /// The variables that the asker lacks.
    pub variables: BTreeSet<String>,
    pub scope: Scope,
    /// A digest of all else that decides whose credential the asker means.
    other_inputs: Digest,
}

/// The variables that a run has kept from this process, and that it has not been given anew.
pub fn variables(env: &dyn Environment) -> BTreeSet<String> {
    let list = env.var(LIST).ok().flatten().unwrap_or_default();
    let placeholders = env.var(PLACEHOLDERS).ok().flatten().unwrap_or_default();
    let is_lacking = |name: &&str| {
        let value = env.var_os(name).unwrap_or_default().to_string_lossy().into_owned();
        ["", PLACEHOLDER].contains(&&*value)
            || placeholders.contains(&placeholder_digest(name, &value))
    };
    list.split_terminator('=').filter(is_lacking).map(str::to_owned).collect()
}

/// Tells one variable's placeholder from any other value.
pub fn placeholder_digest(variable: &str, value: &str) -> String {
    format!("{:.16}", Digest::of(&[variable, value]).as_str())
}

/// An environment that is the same whether or not it has the `withheld` variables.
struct Without<'a> {
    env: &'a dyn Environment,
    withheld: &'a BTreeSet<String>,
}

impl Environment for Without<'_> {
    fn var_os(&self, name: &str) -> Option<OsString> {
        if self.withheld.contains(name) { Some(PLACEHOLDER.into()) } else { self.env.var_os(name) }
    }

    fn vars(&self) -> Vec<(OsString, OsString)> {
        let mut all = self.env.vars();
        all.retain(|(name, _)| {
            !self.withheld.contains(&*VariableName::canonical(&name.to_string_lossy()))
        });
        all
    }
}

/// The error for a withheld variable that the run cannot stand in for.
pub fn error(variable: &str, cause: &str) -> Error {
    Error::config(format!("the run that this is inside keeps {variable} to itself, {cause}")).hint(
        format!("run this outside it, or add `{variable} = {{ env = \"{variable}\" }}` to its set"),
    )
}

impl Engine {
    /// The withheld variables that a credential or an ancestor of it reads.
    pub fn withheld_from(&self, definition: &Definition) -> BTreeSet<String> {
        let mut lacking = variables(self.host.as_ref());
        lacking.retain(|name| reads(definition, name));
        lacking
    }

    /// Whether every credential comes from a lender.
    pub fn is_borrower(&self) -> bool {
        self.host.is_set(LENDER)
    }

    pub(super) fn is_from_outer_run(&self, definition: &Definition) -> bool {
        self.is_borrower() || !self.withheld_from(definition).is_empty()
    }

    /// The lender's answer, or the outer run's if the credential needs a variable that only that has.
    pub fn ask_outer_run(
        &self,
        definition: &Definition,
        question: impl FnOnce() -> Question,
    ) -> Result<Option<Answer>> {
        if self.is_borrower() {
            let question = Question { name: definition.name.clone(), ..question() };
            return self.host.ask_outer_run(&question).map(Some);
        }
        let variables = self.withheld_from(definition);
        if variables.is_empty() {
            return Ok(None);
        }
        let other_inputs = self.other_inputs(definition, &variables)?;
        let question = Question {
            name: definition.name.clone(),
            parameters: self.parameters.clone(),
            withheld: Some(Withheld { variables, scope: self.scope.clone(), other_inputs }),
            ..question()
        };
        self.host.ask_outer_run(&question).map(Some)
    }

    /// Whether the asker means the same identity as `definition` has in this process.
    pub fn is_same_identity(&self, definition: &Definition, asker: &Withheld) -> bool {
        asker.variables.iter().all(|name| reads(definition, name))
            && self
                .other_inputs(definition, &asker.variables)
                .is_ok_and(|own| own == asker.other_inputs)
    }

    pub(super) fn served_by_outer_run(
        &self,
        definition: &Arc<Definition>,
        demand: Demand,
    ) -> Result<Option<Served>> {
        let answer =
            self.ask_outer_run(definition, || Question { demand, ..Question::default() })?;
        Ok(answer.map(|answer| answer.into_served(definition, self.now())))
    }

    fn other_inputs(&self, definition: &Definition, lacking: &BTreeSet<String>) -> Result<Digest> {
        self.digest_of_inputs(self.host.as_ref(), &definition.with_ancestors(), &[], lacking)
    }

    /// A digest of the inputs in `env` that decide the identity of these credentials and `further`
    /// values. It leaves out the content of files, and the values of `withheld` variables.
    pub fn digest_of_inputs(
        &self,
        env: &dyn Environment,
        definitions: &[&Definition],
        further: &[&Value],
        withheld: &BTreeSet<String>,
    ) -> Result<Digest> {
        let (env, mut digest) = (&Without { env, withheld }, Hasher::default());
        for one in definitions {
            digest.add(one.settings.as_str());
            one.source.identify(&mut digest, env)?;
        }
        let values = definitions.iter().flat_map(|one| &one.values).chain(further.iter().copied());
        for value in values.flat_map(|value| value.undecoded().parts()) {
            match value {
                Value::Env { name, rotates } if !rotates || withheld.contains(name) => {
                    digest.add(env.var_os(name).unwrap_or_default().as_encoded_bytes());
                }
                Value::File { path, .. } => digest.add(path.as_os_str().as_encoded_bytes()),
                Value::Command { program, rotates: false } => {
                    program.identity(env, self.registry)?.add_to(&mut digest);
                }
                _ => {}
            }
        }
        Ok(digest.finish())
    }
}

fn reads(definition: &Definition, variable: &str) -> bool {
    let mut values = definition.with_ancestors().into_iter().flat_map(|one| &one.values);
    values.any(|value| value.contains(&Value::env(variable)))
}
