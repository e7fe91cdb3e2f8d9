//! `setup kube --undo`, which must leave no context without its user or cluster.

use freshcred_core::{Error, Result, os};
use freshcred_dotfile::{Dotfile, Edit, KeyPath};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::kubeconfig::{self, Kubeconfigs, current_context};
use super::{Kube, wrap};
use crate::app::config::from_user;
use crate::install::journal::JournalRecord;
use crate::install::report;
use crate::install::undo::rules::{FilePlan, Selection, UndoRules};

/// The journal's undo data: the contexts before a change.
#[derive(Serialize, Deserialize)]
pub(super) struct EarlierContexts {
    current: Option<String>,
    /// Those that lacked their user or cluster even then.
    dangling: Vec<String>,
}

impl EarlierContexts {
    pub(super) fn of(files: &Kubeconfigs) -> Self {
        let lacking = files.0.iter().flat_map(references).filter(|(_, to)| files.get(to).is_null());
        Self {
            current: files.get(&current_context()).as_str().map(str::to_owned),
            dangling: lacking.map(|(context, _)| context.to_owned()).collect(),
        }
    }
}

impl UndoRules for Kube {
    fn subject(&self) -> Option<String> {
        if self.wrap { Some(wrap::SUBJECT.to_owned()) } else { self.name.clone() }
    }

    fn narrow(&self, selection: &mut Selection) -> Result<()> {
        let flags =
            [("--user", &self.user), ("--cluster", &self.cluster), ("--context", &self.context)];
        if let Some((flag, _)) = flags.iter().find(|(_, given)| given.is_some()) {
            let hint = "leave it out, and pick by NAME, --wrap or --kubeconfig; \
                        --dry-run shows what would go";
            return Err(Error::usage(format!("--undo cannot pick changes by {flag}")).hint(hint));
        }
        if let Some(path) = &self.kubeconfig {
            selection.file = Some(os::link_target(&from_user(path)?)?);
        }
        Ok(())
    }

    fn open_together(&self, record: &JournalRecord) -> Result<Vec<Dotfile>> {
        match Kubeconfigs::open(None) {
            Ok(Kubeconfigs(files)) if files.iter().any(|own| own.target == record.file) => {
                Ok(files)
            }
            // A broken file elsewhere in the list must not stand in the way.
            _ => Ok(vec![Dotfile::open(&record.file, record.format)?]),
        }
    }

    /// What the plan removes, although a context that stays needs it.
    fn in_use(
        &self,
        found: &[Dotfile],
        plan: &[FilePlan],
        records: &[&JournalRecord],
    ) -> Vec<KeyPath> {
        let dangling: Vec<_> = earlier(records).flat_map(|earlier| earlier.dangling).collect();
        let was_dangling = |context: &str| dangling.iter().any(|own| own == context);
        let named = plan.iter().flat_map(|own| references(&own.file));
        let needed =
            named.filter(|(context, to)| !was_dangling(context) && removes(found, plan, to));
        let mut places: Vec<_> = needed.map(|(_, to)| to).collect();
        let stays = |context: KeyPath| plan.iter().any(|own| own.left.contains(&context));
        if found.iter().filter_map(current_of).any(stays) {
            places.push(current_context());
        }
        places
    }

    /// If the current context goes, the one from before `setup` takes its place.
    fn finish(
        &self,
        found: &[Dotfile],
        plan: &mut [FilePlan],
        records: &[&JournalRecord],
    ) -> Result<()> {
        let mut names = earlier(records).filter_map(|earlier| earlier.current);
        let earlier = Value::from(names.find(|name| has(plan, &KeyPath::named("contexts", name))));
        for index in 0..plan.len() {
            if current_of(&plan[index].file).is_some_and(|context| removes(found, plan, &context)) {
                plan[index].file.set(&current_context(), earlier.clone())?;
                plan[index].shown += &report::restored(&current_context(), &earlier);
            }
        }
        Ok(())
    }

    fn revert(
        &self,
        file: &Dotfile,
        record: &JournalRecord,
        edits: &[Edit],
    ) -> Option<Vec<(KeyPath, Value)>> {
        if record.subject.name.as_deref() != Some(wrap::SUBJECT) {
            return None;
        }
        wrap::undo(file, &edits[0].place.owner()?, edits)
    }

    fn changes_in_use(&self, setting: &KeyPath) -> bool {
        *setting == current_context()
    }

    fn is_default(&self, key: &str, value: &Value) -> bool {
        (key == "provideClusterInfo" && *value == false)
            || (key == "interactiveMode" && value == "IfAvailable")
    }
}

fn current_of(file: &Dotfile) -> Option<KeyPath> {
    Some(KeyPath::named("contexts", file.get(&current_context()).as_str()?))
}

/// Each context's name, once with its user and once with its cluster.
fn references(file: &Dotfile) -> impl Iterator<Item = (&str, KeyPath)> {
    kubeconfig::entries(file, "contexts").flat_map(|(name, context)| {
        let to = move |(list, key)| Some((name, KeyPath::named(list, context[key].as_str()?)));
        [("users", "user"), ("clusters", "cluster")].into_iter().filter_map(to)
    })
}

fn earlier(records: &[&JournalRecord]) -> impl Iterator<Item = EarlierContexts> {
    records.iter().filter_map(|record| Deserialize::deserialize(&record.subject.undo_data).ok())
}

fn removes(found: &[Dotfile], plan: &[FilePlan], place: &KeyPath) -> bool {
    found.iter().any(|file| !file.get(place).is_null()) && !has(plan, place)
}

fn has(plan: &[FilePlan], place: &KeyPath) -> bool {
    plan.iter().any(|own| !own.file.get(place).is_null())
}
