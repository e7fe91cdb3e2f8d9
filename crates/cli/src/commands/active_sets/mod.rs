//! Loading and leaving env sets, for `exec`, `shell` and `env` alike.
//!
//! Each of them first leaves the outer sets that are in the way, so that those cannot decide which
//! server or login the new sets use. It then obtains the values, and enters the new sets. Both steps
//! give [`Changes`], which go to a command or into a script.

mod changes;
mod earlier;

use std::collections::{BTreeMap, BTreeSet};

use freshcred_core::engine::withheld;
use freshcred_core::{Error, Result, Value, VariableName, os};
use freshcred_protocols::env::VARIABLE_LIMIT;
use serde::{Deserialize, Serialize};

pub(super) use self::changes::{Change, Changes};
use self::earlier::Earlier;
use crate::app::outer_proxy::{self, Outer, Proxy, RECORD, Serving};
use crate::sets::EnvSet;
use freshcred_run::companions;

/// The names of the sets, with spaces between them.
pub(super) const SETS: &str = "FRESHCRED_SETS";

/// The names of their variables, with spaces between them.
const EXPORTED: &str = "FRESHCRED_EXPORTED";

/// [`ActiveSets`] as JSON.
const LOADED: &str = "FRESHCRED_LOADED";

/// The sets that an environment has. It holds no secret, since every command can read it.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct ActiveSets {
    /// Oldest first.
    loads: Vec<Load>,
    /// What variables were before the first load that changed them.
    earlier: BTreeMap<VariableName, Earlier>,
}

/// The sets of one call, which are left together.
#[derive(Serialize, Deserialize)]
pub(super) struct Load {
    pub(super) sets: Vec<String>,
    exported: BTreeSet<VariableName>,
    /// The removed variables that come back when it is left.
    removed: BTreeSet<VariableName>,
}

/// Sets that are about to be loaded.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Incoming {
    pub(super) sets: Vec<String>,
    /// `None` for a value that is not known yet.
    #[serde(skip)]
    pub(super) values: BTreeMap<VariableName, Option<String>>,
    /// The variables that `refreshing` takes the place of.
    pub(super) replaced: Vec<VariableName>,
    /// Patterns of variables to remove.
    pub(super) unset: Vec<String>,
    /// Those of `values` that only the run's proxy sets. It has a record of its own.
    pub(super) of_proxy: BTreeSet<VariableName>,
    /// They have `from`, so not all names are known before the values.
    #[serde(skip)]
    pub(super) has_late_names: bool,
}

impl ActiveSets {
    /// Those of this process's environment.
    pub(super) fn read() -> Self {
        let json = os::var(LOADED).ok().flatten();
        json.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_else(|| {
            // Without the details, the listed variables can still be removed together.
            let exported = BTreeSet::from_iter(words_of(EXPORTED).into_iter().map(Into::into));
            let is_listed = !exported.is_empty();
            let load = Load { sets: words_of(SETS), exported, removed: BTreeSet::new() };
            Self { loads: Vec::from_iter(is_listed.then_some(load)), ..Self::default() }
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.loads.is_empty()
    }

    /// Whether the last load is of these very sets, and hides a secret that they may be made from. A
    /// withheld variable does not count, since its run answers for it.
    pub(super) fn cannot_reload(&self, sets: &[String]) -> bool {
        let Some(last) = self.loads.last().filter(|load| load.sets == sets) else { return false };
        let withheld = withheld::variables(&os::System);
        let is_hidden = |name: &VariableName| {
            matches!(self.earlier.get(name), Some(Earlier::Secret)) && !withheld.contains(&**name)
        };
        last.exported.iter().any(is_hidden)
    }

    /// The outer runs that add credentials for sets which are still loaded.
    pub(super) fn runs_with_hosts(&self) -> Vec<Serving> {
        let is_loaded = |run: &&Serving| self.loads.iter().any(|load| load.sets == run.sets);
        outer_proxy::get().into_iter().flat_map(Outer::runs).filter(is_loaded).cloned().collect()
    }

    /// Drops the selected loads. Returns the changes that put back what was there before them.
    pub(super) fn leave(&mut self, is_selected: impl Fn(&Load) -> bool) -> Changes {
        let left: Vec<_> = self.loads.extract_if(.., |load| is_selected(load)).collect();
        let names: BTreeSet<_> =
            left.iter().flat_map(|load| load.exported.union(&load.removed)).collect();
        let mut changes = leave_proxy_if(|proxy| {
            let is_left = |run: &Serving| left.iter().any(|load| load.sets == run.sets);
            proxy.runs.iter().any(is_left) || proxy.sets_any(names.iter().copied())
        });
        for name in names {
            let change = match self.loads.iter().rfind(|load| load.has_changed(name)) {
                // Two loads export one variable only if they give it the same value.
                Some(load) if load.exported.contains(name) => continue,
                Some(_) => Some(Change::Remove),
                None => self.earlier.remove(name).map_or(Some(Change::Remove), Earlier::restoring),
            };
            changes.variables.extend(change.map(|change| (name.clone(), change)));
        }
        changes
    }

    /// Adds a load. Returns the changes that go with its values. `has_shell` says whether they go
    /// to a shell, which can keep an earlier secret from the commands that it runs.
    pub(super) fn enter(&mut self, incoming: &Incoming, has_shell: bool) -> Result<Changes> {
        let mut changes = Changes::default();
        if incoming.has_late_names {
            changes = self.leave(|load| load.sets != incoming.sets && incoming.overrides(load));
        }
        let inherited = changes.applied_to_own_variables();
        let still_saved = BTreeSet::from_iter(changes.hidden().into_iter().map(VariableName::from));
        changes.variables.retain(|name, _| !incoming.values.contains_key(name));
        let names = incoming.values.keys();
        let exported = names.filter(|name| !incoming.of_proxy.contains(name)).cloned().collect();
        let mut load = Load { sets: incoming.sets.clone(), exported, removed: BTreeSet::new() };
        let companions = companions::of(
            |name| incoming.values.get(&name.into()),
            |name| {
                Some(inherited.get(&name.into())?.to_str()?.to_owned())
                    .filter(|text| !text.is_empty())
            },
            |new, old| new.as_ref().is_some_and(|new| companions::is_same_place(new, old)),
        );
        let proxy =
            incoming.values.get(&RECORD.into()).and_then(|json| Proxy::parse(json.as_ref()?));
        for (name, value) in inherited {
            let is_exported = load.exported.contains(&name);
            let is_unset = incoming.unsets(&name);
            if !is_exported {
                let is_companion = companions.contains(&*VariableName::canonical(&name));
                if !is_unset && !incoming.replaced.contains(&name) && !is_companion {
                    continue;
                }
                changes.variables.insert(name.clone(), Change::Remove);
            }
            let is_passed_on = matches!(self.earlier.get(&name), Some(Earlier::Unchanged));
            let is_a_sets = !is_passed_on && self.loads.iter().any(|load| load.has_changed(&name));
            if is_record(&name) || is_a_sets {
                continue;
            }
            // Whoever unsets a variable does not want the command to read it, whatever its name.
            let public = value.to_str().filter(|_| !is_unset);
            let of_set = proxy.as_ref().and_then(|proxy| proxy.own_value_of(&name));
            let new = of_set.or(incoming.values.get(&name).and_then(Option::as_deref));
            let earlier = match public.and_then(|value| Earlier::public(&name, value)) {
                Some(earlier) => earlier,
                None if new.is_some_and(|new| value == new) => Earlier::Unchanged,
                None if is_unset && !is_exported && !has_shell => continue,
                None => Earlier::Secret,
            };
            if has_shell && matches!(earlier, Earlier::Secret) && !still_saved.contains(&name) {
                changes.saved.push(name.clone());
            }
            self.earlier.insert(name.clone(), earlier);
            if !is_exported {
                load.removed.insert(name);
            }
        }
        if !load.sets.is_empty() {
            // `shell` enters its sets once more, after the start-up files.
            for same in self.loads.extract_if(.., |other| other.sets == load.sets) {
                load.removed.extend(same.removed);
            }
            self.loads.push(load);
            // Linux would start no program with a longer variable.
            if LOADED.len() + serde_json::json!(self).to_string().len() + 2 > VARIABLE_LIMIT {
                let cause =
                    "the names of the sets' variables come to more than the limit of 128 KiB";
                return Err(Error::config(cause).hint("take some of them out of the sets"));
            }
            changes.variables.extend(self.record().variables);
        }
        Ok(changes)
    }

    /// The changes that write this into an environment.
    pub(super) fn record(&self) -> Changes {
        let sets = self.loads.iter().flat_map(|load| &load.sets).map(String::as_str);
        let exported = self.loads.iter().flat_map(|load| &load.exported).map(|name| &**name);
        let exported: BTreeSet<_> =
            exported.chain([SETS]).filter(|name| !name.contains(char::is_whitespace)).collect();
        let values = [
            (SETS, Vec::from_iter(sets).join(" ")),
            (EXPORTED, Vec::from_iter(exported).join(" ")),
            (LOADED, serde_json::json!(self).to_string()),
        ];
        let change = |value| if self.is_empty() { Change::Remove } else { Change::Set(value) };
        let variables = values.map(|(name, value)| (name.into(), change(value))).into();
        Changes { variables, ..Changes::default() }
    }
}

impl Load {
    fn has_changed(&self, name: &VariableName) -> bool {
        self.exported.contains(name) || self.removed.contains(name)
    }
}

impl Incoming {
    /// `set` is the sets called `names`, joined.
    pub(super) fn new(names: &[String], set: &EnvSet) -> Self {
        let literal = |value: &Value| match value {
            Value::Text(text) => Some(text.expose().to_owned()),
            _ => None,
        };
        let variables = set.variables.iter().map(|(name, value)| (name.clone(), literal(value)));
        Self {
            sets: names.to_vec(),
            values: variables.chain(set.files.keys().map(|name| (name.clone(), None))).collect(),
            replaced: Vec::new(),
            unset: set.unset.clone(),
            of_proxy: BTreeSet::new(),
            has_late_names: !set.from.is_empty(),
        }
    }

    /// Whether these sets load an outer one again, or may give one of its variables another value.
    pub(super) fn overrides(&self, outer: &Load) -> bool {
        let is_overridden =
            |name: &VariableName| self.may_change(name) || self.replaced.contains(name);
        outer.exported.iter().any(is_overridden)
            || outer.sets.iter().all(|name| self.sets.contains(name))
    }

    /// Whether these sets remove an inherited variable by `unset`.
    pub(super) fn unsets(&self, name: &str) -> bool {
        self.unset.iter().any(|pattern| VariableName::matches(pattern, name))
    }

    /// Whether these sets have the variable, and not with the value that it has now.
    fn may_change(&self, name: &VariableName) -> bool {
        let now = std::env::var(name).ok();
        let value = self.values.get(name).filter(|_| !self.of_proxy.contains(name));
        value.is_some_and(|value| value.is_none() || *value != now)
    }
}

/// The changes that give a shell the person's own variables in place of those of the run's proxy.
pub(super) fn leave_proxy_if(is_in_the_way: impl FnOnce(&Proxy) -> bool) -> Changes {
    let outer = outer_proxy::get().filter(|outer| is_in_the_way(&outer.proxy));
    // This process has put those back for itself already.
    let own = |name: &String| std::env::var(name).map_or(Change::Remove, Change::Set);
    let taken = outer.into_iter().flat_map(|outer| outer.taken.keys());
    let variables = taken.map(|name| (name.as_str().into(), own(name))).collect();
    Changes { variables, ..Changes::default() }
}

/// The words of one of the lists.
pub(super) fn words_of(variable: &str) -> Vec<String> {
    let list = os::var(variable).ok().flatten().unwrap_or_default();
    list.split_whitespace().map(str::to_owned).collect()
}

fn is_record(name: &VariableName) -> bool {
    [SETS, EXPORTED, LOADED].iter().any(|record| name.is(record))
}
