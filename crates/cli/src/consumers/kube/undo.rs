//! Keeps `--undo` from leaving a kubeconfig with a name that leads nowhere.

use freshcred_core::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Undoing;
use crate::commands::setup::journal::Record;
use crate::commands::setup::report;
use crate::dotfile::{Dotfile, Format, Place};
use crate::wiring::kube::{self, Kubeconfigs};

/// The contexts before a change.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(in crate::commands::setup) struct Earlier {
    current: Option<String>,
    /// Those that lacked their user or cluster even then.
    dangling: Vec<String>,
}

impl Earlier {
    pub(in crate::commands::setup) fn of(files: &Kubeconfigs) -> Self {
        let lacking = files.0.iter().flat_map(references).filter(|(_, to)| files.get(to).is_null());
        Self {
            current: files.get(&current()).as_str().map(str::to_owned),
            dangling: lacking.map(|(context, _)| context.to_owned()).collect(),
        }
    }
}

pub(super) fn current() -> Place {
    Place::of(&["current-context"])
}

/// The records' files, each with those that kubectl merges it with.
pub(super) fn read_together(records: &[&Record]) -> Result<Vec<Vec<Dotfile>>> {
    let has =
        |files: &[Dotfile], record: &Record| files.iter().any(|own| own.target == record.file);
    let mut groups = Vec::<Vec<Dotfile>>::new();
    for record in records {
        if groups.iter().any(|files| has(files, record)) {
            continue;
        }
        // A broken file elsewhere in the list must not stand in the way.
        let listed = (record.format == Format::Kubeconfig).then(|| Kubeconfigs::open(None).ok());
        groups.push(match listed.flatten().filter(|files| has(&files.0, record)) {
            Some(files) => files.0,
            None => vec![Dotfile::open(&record.file, record.format)?],
        });
    }
    Ok(groups)
}

/// What the plan removes, although a context that stays needs it.
pub(super) fn in_use(found: &[Dotfile], plan: &[Undoing], records: &[&Record]) -> Vec<Place> {
    let was_dangling = |context: &str| {
        records
            .iter()
            .any(|record| record.subject.earlier.dangling.iter().any(|own| own == context))
    };
    let named = plan.iter().flat_map(|undoing| references(&undoing.file));
    let needed = named.filter(|(context, to)| !was_dangling(context) && removes(found, plan, to));
    let mut places: Vec<_> = needed.map(|(_, to)| to).collect();
    let stays = |context: Place| plan.iter().any(|undoing| undoing.left.contains(&context));
    places.extend(found.iter().filter_map(current_of).any(stays).then(current));
    places
}

/// If the current context goes, the one from before `setup` takes its place.
pub(super) fn restore_current(
    found: &[Dotfile],
    plan: &mut [Undoing],
    records: &[&Record],
) -> Result<()> {
    let mut names = records.iter().filter_map(|record| record.subject.earlier.current.as_deref());
    let earlier = Value::from(names.find(|name| has(plan, &Place::named("contexts", name))));
    for index in 0..plan.len() {
        if current_of(&plan[index].file).is_some_and(|context| removes(found, plan, &context)) {
            plan[index].file.set(&current(), earlier.clone())?;
            plan[index].shown += &report::restored(&current(), &earlier);
        }
    }
    Ok(())
}

fn current_of(file: &Dotfile) -> Option<Place> {
    Some(Place::named("contexts", file.get(&current()).as_str()?))
}

/// Each context's name, once with its user and once with its cluster.
fn references(file: &Dotfile) -> impl Iterator<Item = (&str, Place)> {
    kube::entries(file, "contexts").flat_map(|(name, context)| {
        let to = move |(list, key)| Some((name, Place::named(list, context[key].as_str()?)));
        [("users", "user"), ("clusters", "cluster")].into_iter().filter_map(to)
    })
}

fn removes(found: &[Dotfile], plan: &[Undoing], place: &Place) -> bool {
    found.iter().any(|file| !file.get(place).is_null()) && !has(plan, place)
}

fn has(plan: &[Undoing], place: &Place) -> bool {
    plan.iter().any(|undoing| !undoing.file.get(place).is_null())
}
