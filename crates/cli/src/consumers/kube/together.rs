//! Several `setup kube` commands as one change, for `init`. One by one, each would parse the whole
//! config and kubeconfig again.

use std::borrow::Cow;
use std::collections::BTreeSet;

use freshcred_core::Result;
use freshcred_dotfile::Edit;

use super::{Kube, kubeconfig};
use crate::app::{Common, Inputs, Interactive, Output};
use crate::consumers::SetupFlags;
use crate::consumers::consumer::change_files;
use crate::install::{JournalRecord, Purpose, UndoRules as _};

/// What the journal has in place of the names of several credentials.
const SUBJECT: &str = "--init";

/// Either all `calls` have `--wrap`, or each gives a credential to a user that has a context.
pub(crate) fn setup(calls: &[Kube], flags: SetupFlags, common: &Common) -> Result<Output> {
    let inputs = Inputs::load(common.clone())?;
    let app = inputs.open(Interactive::Auto)?;
    let first = calls[0].subject();
    let is_same = calls.iter().all(|call| call.subject() == first);
    let name = if is_same { first } else { Some(SUBJECT.to_owned()) };
    change_files::<Kube>(&app, common, flags, name, Purpose::One, |setup| {
        Kube::change(calls, setup)
    })
}

/// If a record is of several credentials, moves the users that got `name` to a record of that name.
pub(super) fn split<'r>(record: &'r JournalRecord, name: &str) -> Vec<Cow<'r, JournalRecord>> {
    if record.subject.name.as_deref() != Some(SUBJECT) {
        return vec![Cow::Borrowed(record)];
    }
    let serves_it = |edit: &&Edit| {
        kubeconfig::call(&edit.after).is_some_and(|call| call.name.as_deref() == Some(name))
    };
    let users: BTreeSet<_> =
        record.edits.iter().filter(serves_it).map(|edit| edit.place.owner()).collect();
    let (own, others) =
        record.edits.iter().cloned().partition(|edit| users.contains(&edit.place.owner()));
    let mut named = record.clone();
    named.subject.name = Some(name.to_owned());
    [record.clone().narrowed(others), named.narrowed(own)]
        .into_iter()
        .flatten()
        .map(Cow::Owned)
        .collect()
}
