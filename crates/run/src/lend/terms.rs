//! To whom a run lends, for how long, and which servers they may reach through it.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use freshcred_core::engine::approvals::Asking;
use freshcred_core::history::Refusal;
use freshcred_core::{Definition, Moment, mutex};
use freshcred_net::http::Relay;
use freshcred_net::proxy::{Allowed, Limit};

use super::{Grants, Loan, Place, Record};
use crate::shared::Run;

#[derive(Default)]
pub struct Terms {
    pub sets: Vec<String>,
    /// Patterns of the variables that a borrower removes.
    pub unset: Vec<String>,
    pub borrower: Borrower,
    /// Says who borrows, to the person who is asked for an approval.
    pub description: String,
    /// With `None`, it is reached through another loan.
    pub socket: Option<Place>,
    pub limit: Option<Duration>,
    pub on_approval: Vec<Arc<Definition>>,
    /// The servers that a confined command may reach, beside those of its credentials.
    pub allowed: Allowed,
}

#[derive(Default)]
pub enum Borrower {
    /// Whoever reaches the socket, at any time. Each gets new variables.
    #[default]
    Any,
    /// The run's command starts one on another machine. It is told this command, so that no shell
    /// there has to read it.
    Remote(Vec<String>),
    /// The run's command starts one in a sandbox.
    Confined,
    /// Those of another loan, since a person has approved a credential for them.
    OfLoan(Arc<Loan>, Weak<Asking>),
}

/// What the consumers have said so far of a run that lends.
pub struct Lending {
    pub(super) terms: Terms,
    pub(super) began: Moment,
    pub(super) record: Arc<Record>,
    pub(super) grants: Arc<Grants>,
    pub(super) allowed: Arc<Mutex<Allowed>>,
    pub(crate) directions: Vec<(String, serde_json::Value)>,
}

impl Lending {
    pub(crate) fn new(run: &Run, mut terms: Terms, began: Moment) -> Self {
        Self {
            record: Arc::clone(run.record.get().expect("a run that lends has a record")),
            grants: Arc::new(Grants::new(&terms.on_approval)),
            allowed: Arc::new(std::mem::take(&mut terms.allowed).into()),
            directions: Vec::new(),
            terms,
            began,
        }
    }

    /// Lets a confined command reach the servers that these credentials are for. Any other borrower
    /// has a network of its own. Spaces separate the patterns.
    pub fn allow_if_confined(&self, patterns: &str) {
        for pattern in patterns.split_whitespace().filter(|_| self.is_confined()) {
            let is_valid = mutex::lock(&self.allowed).add(pattern);
            debug_assert!(is_valid, "{pattern}");
        }
    }

    /// Lets every borrower reach the server of a URL, by `way` if there is one.
    pub fn allow_server_of(&self, url: &str, way: Option<Relay>) {
        mutex::lock(&self.allowed).add_server_of(url, way);
    }

    pub(crate) fn is_confined(&self) -> bool {
        match &self.terms.borrower {
            Borrower::OfLoan(outer, _) => outer.lending.is_confined(),
            borrower => matches!(borrower, Borrower::Confined),
        }
    }

    /// Allows the loan's servers, and those of each credential for as long as that is approved.
    pub(crate) fn limit(&self) -> Limit {
        let (allowed, grants) = (Arc::clone(&self.allowed), Arc::clone(&self.grants));
        let (record, set) =
            (Arc::clone(&self.record), self.terms.sets.last().cloned().unwrap_or_default());
        let is_confined = self.is_confined();
        Box::new(move |target| {
            let of_grant = |loan: Arc<Loan>| mutex::lock(&loan.lending.allowed).way_to(target);
            let way = mutex::lock(&allowed).way_to(target);
            let (way, host) =
                (way.or_else(|| grants.all_current().find_map(of_grant)), target.to_string());
            if way.is_some() {
                record.note_server(host);
            } else if record.note_refusal(&host, Refusal::HostNotAllowed) && is_confined {
                record.say(&format!(
                    "the command may not reach {host}; to allow that, add \"{host}\" to `confine.hosts` in [env.{set}]"
                ));
            }
            way
        })
    }
}
