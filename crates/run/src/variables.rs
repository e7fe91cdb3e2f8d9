//! Resolves the values of variables, for a run and for `env`.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::mem::take;
use std::sync::Arc;

use freshcred_core::engine::{OutputContext, Served};
use freshcred_core::{Definition, Error, Layout, Part, Result, Secret, Value, VariableName};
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
    /// The position of the set that gives each of `named` and `files`. The default is the first.
    pub set_of: BTreeMap<VariableName, usize>,
    /// The variables to which the sets give a file's path.
    pub files: BTreeSet<VariableName>,
}

/// `from` in a set: each field of a credential becomes a variable.
#[derive(Clone)]
pub struct EachField {
    value: Value,
    /// The variables that win over it.
    pub except: BTreeSet<VariableName>,
    /// Patterns of more fields to leave out.
    pub unset: Vec<String>,
    /// The position of its set.
    pub set: usize,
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

/// What one set, or one credential of its `from`, gives.
#[derive(Default)]
struct Layer {
    variables: Found,
    /// The text of each variable, and of each field over which another variable wins.
    texts: BTreeMap<VariableName, Secret>,
    /// The fields under `unset`. They remove nothing, but tell which server a token is for.
    unset: BTreeMap<VariableName, Secret>,
}

impl Layer {
    /// Lays a later one over this, and removes what this has for another identity, such as the token
    /// for another server. Returns the names that can have been removed.
    fn join(&mut self, later: Self) -> Vec<VariableName> {
        let displaced = companions::of(
            |name| later.texts.get(&name.into()),
            |name| self.texts.get(&name.into()).or(self.unset.get(&name.into())),
            |new, earlier| companions::is_same_place(new.expose(), earlier.expose()),
        );
        let displaced = Vec::from_iter(displaced.into_iter().map(VariableName::from));
        for name in &displaced {
            self.variables.remove(name);
            self.texts.remove(name);
        }
        self.extend(later);
        displaced
    }

    fn extend(&mut self, later: Self) {
        self.variables.extend(later.variables);
        self.texts.extend(later.texts);
        self.unset.extend(later.unset);
    }
}

impl EachField {
    pub fn of(definition: &Arc<Definition>) -> Self {
        let (definition, part) = (Arc::clone(definition), Part::All(Layout::Json));
        Self {
            value: Value::Credential { definition, part },
            except: BTreeSet::new(),
            unset: Vec::new(),
            set: 0,
        }
    }

    pub fn value(&self) -> &Value {
        &self.value
    }

    pub fn is_left_out(&self, name: &str) -> bool {
        self.except.contains(&name.into())
            || self.unset.iter().any(|pattern| VariableName::matches(pattern, name))
    }
}

impl Variables {
    pub fn values(&self) -> impl Iterator<Item = &Value> + Clone {
        self.named.values().chain(self.from.iter().map(EachField::value))
    }

    /// A variable that no process could be given fails here, before the next is read.
    pub fn resolve(&self, cx: &mut OutputContext) -> Result<Resolved> {
        // For each set, what its `from` gives and what it names.
        let (mut sets, mut total) = (BTreeMap::<usize, [Layer; 2]>::new(), TotalSize::default());
        let mut add = |layer: &mut Layer, variable: Variable, origin: usize| {
            total.add(variable.value.expose().as_bytes())?;
            variable.check()?;
            let name = VariableName::from(&*variable.name);
            layer.texts.insert(name.clone(), variable.value.clone());
            layer.variables.insert(name, (variable, origin));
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
            let variable = Variable { name: name.clone(), value: whole.clone(), secrets };
            let [_, named] = sets.entry(self.set_of(name)).or_default();
            add(named, variable, origins.len())?;
            origins.push((value, whole, sources));
        }
        for each in &self.from {
            let (fields, sources) = cx.tracking(|cx| cx.fields_in(&each.value))?;
            let mut layer = Layer::default();
            for (name, text) in fields.iter() {
                if each.except.contains(&name.into()) {
                    layer.texts.insert(name.into(), text.clone());
                } else if each.is_left_out(name) {
                    layer.unset.insert(name.into(), text.clone());
                } else {
                    ensure_harmless(name, &each.value)?;
                    let (name, value, secrets) =
                        (name.to_owned(), text.clone(), vec![text.clone()]);
                    add(&mut layer, Variable { name, value, secrets }, origins.len())?;
                }
            }
            let [from, _] = sets.entry(each.set).or_default();
            from.join(layer);
            origins.push((&each.value, cx.value(&each.value)?, sources));
        }
        let fill = |(variable, origin): (Variable, usize)| {
            let (value, whole, sources) = &mut origins[origin];
            Filled { variable, value: value.clone(), whole: take(whole), sources: take(sources) }
        };
        Ok(self.join(sets)?.into_values().map(fill).collect())
    }

    /// The sets were joined when they were read, but `from`'s fields were not known then.
    fn join(&self, sets: BTreeMap<usize, [Layer; 2]>) -> Result<Found> {
        let mut all = Layer::default();
        for (set, [mut layer, named]) in sets {
            layer.extend(named);
            let mut touched = Vec::from_iter(layer.variables.keys().cloned());
            touched.extend(all.join(layer));
            touched.retain(|name| self.files.contains(name) && self.set_of[name] < set);
            if let Some(name) = touched.first() {
                let cause =
                    format!("beside `from`, a later set cannot replace the file in `{name}`");
                return Err(Error::config(cause)
                    .hint("use the two sets in separate calls, or name them in the other order"));
            }
        }
        Ok(all.variables)
    }

    fn set_of(&self, name: &str) -> usize {
        self.set_of.get(&name.into()).copied().unwrap_or_default()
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
