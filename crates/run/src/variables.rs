//! Resolves the values of variables, for a run and for `env`.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::mem::take;
use std::sync::Arc;

use freshcred_core::engine::{OutputContext, Served};
use freshcred_core::{
    Definition, Error, Fields, Layout, Part, Result, Secret, Value, VariableName,
};
use freshcred_protocols::env::Variable;

use crate::companions;
use crate::total_size::TotalSize;

/// The usual ways in which whoever can write a secret could choose what runs.
const NEVER_FROM_A_FIELD: &str = "PATH HOME SHELL ENV BASH_ENV BASH_FUNC_* PROMPT_COMMAND PS0 PS1 PS2 PS4 \
    ZDOTDIR LD_* DYLD_* NODE_OPTIONS NODE_PATH PYTHONPATH PYTHONHOME PYTHONSTARTUP PERL5OPT PERL5LIB RUBYOPT \
    RUBYLIB JAVA_TOOL_OPTIONS GIT_SSH GIT_SSH_COMMAND GIT_ASKPASS GIT_EXEC_PATH GIT_CONFIG* SSH_ASKPASS \
    KUBECONFIG AWS_CONFIG_FILE XDG_CONFIG_HOME FRESHCRED_*";

/// The variables of some sets.
#[derive(Clone, Default)]
pub struct Variables {
    pub named: BTreeMap<String, Value>,
    /// A later one wins over an earlier one, and over `named`.
    pub from: Vec<EachField>,
}

/// `from` in a set: each field of a credential becomes a variable.
#[derive(Clone)]
pub struct EachField {
    value: Value,
    /// The variables that win over it.
    pub except: BTreeSet<VariableName>,
    /// Patterns of more fields to leave out.
    pub unset: Vec<String>,
    /// Those of `except` that a later set has.
    pub later: BTreeSet<VariableName>,
    /// The variables to which an earlier set gives a file's path.
    pub earlier_files: BTreeSet<VariableName>,
}

/// A variable, and what went into it.
pub struct Filled {
    pub variable: Variable,
    /// What it was made from, and that value's text. Of the fields of one credential, only the first
    /// has this text and the sources.
    pub(crate) value: Value,
    pub(crate) whole: Secret,
    pub(crate) sources: Vec<Served>,
}

pub type Resolved = Vec<Filled>;

/// Each variable, with the position of the value that it was made from.
type Found = BTreeMap<VariableName, (Variable, usize)>;

impl EachField {
    pub fn of(definition: &Arc<Definition>) -> Self {
        let (definition, part) = (Arc::clone(definition), Part::All(Layout::Json));
        Self {
            value: Value::Credential { definition, part },
            except: BTreeSet::new(),
            unset: Vec::new(),
            later: BTreeSet::new(),
            earlier_files: BTreeSet::new(),
        }
    }

    pub fn value(&self) -> &Value {
        &self.value
    }

    pub fn is_left_out(&self, name: &str) -> bool {
        self.except.contains(&name.into())
            || self.unset.iter().any(|pattern| VariableName::matches(pattern, name))
    }

    /// Returns the fields to export. As between two sets, the later of two identities removes what
    /// belongs to the earlier, such as the token for another server: from `fields`, or from `all`.
    fn make_room(&self, mut fields: Fields, all: &mut Found) -> Result<Fields> {
        let text_of = |name: &str| all.get(&name.into()).map(|(found, _)| found.value.expose());
        let is_same = |a: &&str, b: &&str| companions::is_same_place(a, b);
        let later = |name: &str| text_of(name).filter(|_| self.later.contains(&name.into()));
        for name in companions::of(later, |name| fields.get(name).map(Secret::expose), is_same) {
            fields.remove(name);
        }
        let kept = fields.iter().filter(|(name, _)| !self.is_left_out(name));
        let fields = kept.fold(Fields::default(), |all, (name, text)| all.with(name, text.clone()));
        let is_earlier = |name: &str| !self.except.contains(&name.into());
        let earlier = |name: &str| text_of(name).filter(|_| is_earlier(name));
        let mut displaced =
            companions::of(|name| fields.get(name).map(Secret::expose), earlier, is_same);
        displaced.retain(|name| is_earlier(name));
        let mut touched = fields.iter().map(|(name, _)| name).chain(displaced.iter().copied());
        if let Some(name) = touched.find(|name| self.earlier_files.contains(&(*name).into())) {
            return Err(Error::config(format!(
                "a later set's `from` would replace the file in `{name}`"
            ))
            .hint("use the two sets in separate calls, or name them in the other order"));
        }
        drop(touched);
        displaced.into_iter().for_each(|name| drop(all.remove(&name.into())));
        Ok(fields)
    }
}

impl Variables {
    pub fn values(&self) -> impl Iterator<Item = &Value> + Clone {
        self.named.values().chain(self.from.iter().map(EachField::value))
    }

    pub(crate) fn is_exported_by_from(&self, credential: &str, field: &str) -> bool {
        let is_its = |each: &&EachField| each.value.credentials().any(|one| one.name == credential);
        self.from.iter().filter(is_its).any(|each| !each.is_left_out(field))
    }

    /// A variable that no process could be given fails here, before the next is read.
    pub fn resolve(&self, cx: &mut OutputContext) -> Result<Resolved> {
        let (mut all, mut total) = (Found::new(), TotalSize::default());
        let mut add = |all: &mut Found, variable: Variable, origin: usize| {
            total.add(variable.value.expose().as_bytes())?;
            variable.check()?;
            all.insert(VariableName::from(&*variable.name), (variable, origin));
            Ok::<_, Error>(())
        };
        let mut origins = Vec::new();
        for (name, value) in &self.named {
            let (texts, sources) = cx.tracking(|cx| cx.parts(value))?;
            let whole = Secret::from(texts.iter().map(Secret::expose).collect::<String>());
            let mut secrets = Vec::new();
            for (part, text) in value.parts().iter().zip(texts) {
                match part {
                    Value::Text(_) => {}
                    Value::Credential { .. } => secrets.extend(cx.secrets_in(part)?),
                    _ => secrets.push(text),
                }
            }
            add(
                &mut all,
                Variable { name: name.clone(), value: whole.clone(), secrets },
                origins.len(),
            )?;
            origins.push((value, whole, sources));
        }
        for each in &self.from {
            let (fields, sources) = cx.tracking(|cx| cx.fields_in(&each.value))?;
            for (name, text) in each.make_room(fields, &mut all)?.iter() {
                ensure_harmless(name, &each.value)?;
                let (name, value) = (name.to_owned(), text.clone());
                add(
                    &mut all,
                    Variable { name, value, secrets: vec![text.clone()] },
                    origins.len(),
                )?;
            }
            origins.push((&each.value, cx.value(&each.value)?, sources));
        }
        let fill = |(variable, origin): (Variable, usize)| {
            let (value, whole, sources) = &mut origins[origin];
            Filled { variable, value: value.clone(), whole: take(whole), sources: take(sources) }
        };
        Ok(all.into_values().map(fill).collect())
    }
}

fn ensure_harmless(name: &str, value: &Value) -> Result<()> {
    let is_named = |pattern| VariableName::matches(pattern, name);
    let Some(definition) =
        value.credentials().find(|_| NEVER_FROM_A_FIELD.split(' ').any(is_named))
    else {
        return Ok(());
    };
    let cause =
        format!("its field `{name}` could change which programs run, so `from` does not export it");
    let hint = format!("list it under `unset` in a set, or give that set a `{name}` of its own");
    Err(Error::config(cause).about(&definition.name).hint(hint))
}

pub(crate) fn sources_of(resolved: &Resolved) -> Vec<Served> {
    resolved.iter().flat_map(|filled| &filled.sources).cloned().collect()
}

pub(crate) fn texts(resolved: &Resolved) -> impl Iterator<Item = (String, OsString)> {
    let variables = resolved.iter().map(|filled| &filled.variable);
    variables.map(|variable| (variable.name.clone(), variable.value.expose().into()))
}
