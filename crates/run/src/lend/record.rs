//! What the borrowers of a run have done, for the history and for the lines at the run's end.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use freshcred_core::engine::Engine;
use freshcred_core::history::{self, Event, Refusal};
use freshcred_core::maintenance::RevokeReport;
use freshcred_core::shell;
use freshcred_core::{Definition, mutex};

use crate::frontend::Frontend;
use crate::shared::Run;

/// A borrower chooses these names, and must not be able to push older events out of the history.
const MOST_NAMES: usize = 100;
const LONGEST_NAME: usize = 100;

/// A run shares it with those that lend what was approved.
pub(crate) struct Record {
    engine: Engine,
    summary: Mutex<Summary>,
}

#[derive(Clone, Default)]
pub struct Summary {
    /// Credentials.
    pub used: BTreeSet<String>,
    /// The servers that were reached without a credential from the proxy.
    pub reached: BTreeSet<String>,
    /// Credentials and servers.
    pub refused: BTreeSet<String>,
    pub revoked: BTreeSet<String>,
    pub still_valid: BTreeSet<String>,
    pub has_had_borrower: bool,
    /// How many refusals the history has been given.
    refusals: usize,
    /// How many requests the person has been told of.
    requests: usize,
    has_failed_revocation: bool,
}

impl Record {
    pub(crate) fn new(engine: &Engine) -> Arc<Self> {
        Arc::new(Self { engine: engine.clone(), summary: Mutex::default() })
    }

    pub(crate) fn is_of(&self, run: &Run) -> bool {
        self.engine.scope == *run.scope()
    }

    pub(crate) fn has_had_borrower(&self) -> bool {
        mutex::lock(&self.summary).has_had_borrower
    }

    pub(super) fn say(&self, message: &str) {
        self.engine.host.say(message);
    }

    pub(super) fn announce_request(&self, name: &str) {
        let mut summary = mutex::lock(&self.summary);
        summary.requests += 1;
        let requests = summary.requests;
        drop(summary);
        if requests < MOST_NAMES {
            self.say(&format!("a borrower asks for `{name}`; to allow that, run `freshcred approve {}` in another terminal", shell::last_word(name)));
        } else if requests == MOST_NAMES {
            self.say(
                "a borrower keeps asking; from now on only `freshcred approve` lists its requests",
            );
        }
    }

    pub(super) fn note_borrower(&self) {
        mutex::lock(&self.summary).has_had_borrower = true;
    }

    pub(super) fn note_loans(&self, names: &[String]) {
        let mut seen = BTreeSet::new();
        for name in names.iter().filter(|name| seen.insert(*name)) {
            history::add(&self.engine, name, Event::loan());
        }
    }

    pub(crate) fn note_use<'d>(&self, definitions: impl IntoIterator<Item = &'d Arc<Definition>>) {
        mutex::lock(&self.summary).used.extend(definitions.into_iter().map(|one| one.name.clone()));
    }

    pub(super) fn note_server(&self, server: String) {
        let reached = &mut mutex::lock(&self.summary).reached;
        if reached.len() < MOST_NAMES {
            reached.insert(server);
        }
    }

    /// Returns whether this is news. Of a name that is never lent, only the first refusal is.
    pub(super) fn note_refusal(&self, name: &str, refusal: Refusal) -> bool {
        let name: String = name.chars().take(LONGEST_NAME).collect();
        let mut summary = mutex::lock(&self.summary);
        let is_news = summary.refusals < MOST_NAMES
            && (summary.refused.insert(name.clone()) || refusal == Refusal::Unanswered);
        summary.refusals += usize::from(is_news);
        let is_last = is_news && summary.refusals == MOST_NAMES;
        drop(summary);
        if is_last {
            self.say(&format!(
                "a borrower has been refused {MOST_NAMES} times; later refusals are not recorded"
            ));
        }
        // `approve` has recorded its own answer.
        if is_news && refusal != Refusal::Denied {
            history::add(&self.engine, &name, Event::refusal(refusal));
        }
        is_news
    }

    pub(crate) fn note_revocation(&self, outcome: &RevokeReport) {
        let mut summary = mutex::lock(&self.summary);
        let valid = outcome.survivors.iter().map(|(one, _)| one).chain(&outcome.unrevocable);
        summary.still_valid.extend(valid.map(|one| one.name.clone()));
        summary.revoked.extend(outcome.ended.iter().cloned());
        summary.has_failed_revocation |= !outcome.is_complete();
    }

    /// Tells the person. Returns whether every revocation has succeeded.
    pub(crate) fn finish(&self, frontend: &dyn Frontend) -> bool {
        let summary = mutex::lock(&self.summary).clone();
        frontend.summarize(&summary);
        !summary.has_failed_revocation
    }
}
