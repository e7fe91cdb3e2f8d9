//! One line of the history. Later releases must read it, so a field is only ever added.

use serde::{Deserialize, Serialize};

use super::public::PublicFacts;
use crate::cache::Scope;
use crate::{Digest, Error, Kind, Timestamp};

/// Something that happened to a credential. It has no field for a secret or for a message.
#[derive(Debug, Serialize, Deserialize)]
pub struct Event {
    pub time: Timestamp,
    #[serde(rename = "event")]
    pub kind: EventKind,
    pub name: String,
    pub scope: String,
    /// The name of the program that ran freshcred.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub program: Option<String>,
    /// Which of freshcred's binaries it ran.
    pub via: String,
    #[serde(flatten)]
    pub facts: PublicFacts,
    /// The issuer's ID for the request that minted it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
    /// See [`Revocation::lingers`](crate::Revocation::lingers).
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lingers: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refusal: Option<Refusal>,
}

/// What happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EventKind {
    Mint,
    /// The user or another program supplied a credential.
    Import,
    Renewal,
    Failure,
    Revocation,
    /// A borrower may have it from now on.
    Loan,
    Approval,
    Refusal,
}

/// Why a borrower or a caller did not get what it asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Refusal {
    NotLent,
    /// The event's name is a server's.
    HostNotAllowed,
    Denied,
    Unanswered,
}

/// Why something failed. An error's text is left out: an issuer may quote a secret in it, in an
/// encoding that no search for that secret would find.
#[derive(Debug, Serialize, Deserialize)]
pub struct Cause {
    pub action: Action,
    pub kind: Kind,
    /// The HTTP status of the issuer's reply, or of a gateway's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    /// The parent that failed, if the fault is not the credential's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    /// False if nothing was tried: the error came from the cache, or an input is not there.
    #[serde(skip)]
    pub(super) is_from_attempt: bool,
}

/// What was being done with a credential when it failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Obtain,
    Renew,
    Check,
    /// It was presented for a child, or by a consumer.
    Use,
    Revoke,
}

impl Event {
    /// An event for [`record`](super::record), which fills in when, where and for whom.
    pub(crate) fn new(kind: EventKind, facts: &PublicFacts, expires_at: Option<Timestamp>) -> Self {
        Self {
            time: Timestamp::default(),
            kind,
            name: String::new(),
            scope: String::new(),
            program: None,
            via: String::new(),
            facts: facts.clone(),
            request_id: None,
            expires_at,
            lingers: false,
            cause: None,
            refusal: None,
        }
    }

    pub fn loan() -> Self {
        Self::new(EventKind::Loan, &PublicFacts::default(), None)
    }

    /// A person's approval, which holds until `end`.
    pub(crate) fn approval(end: Timestamp) -> Self {
        Self::new(EventKind::Approval, &PublicFacts::default(), Some(end))
    }

    pub fn refusal(refusal: Refusal) -> Self {
        Self { refusal: Some(refusal), kind: EventKind::Refusal, ..Self::loan() }
    }

    /// The ID of the run in whose own scope it happened.
    pub fn run(&self) -> Option<Digest> {
        Scope::at(&self.scope).run_id()
    }

    /// The failure of the credential `name`.
    pub(crate) fn failure(action: Action, name: &str, facts: &PublicFacts, error: &Error) -> Self {
        let cause = Cause {
            action,
            kind: error.kind,
            status: error.status.or(error.foreign_status),
            parent: error.credential.clone().filter(|failed| failed != name),
            // A revocation always asks the issuer before it tries a login, so it was a real attempt
            // even if that login's error came from the cache.
            is_from_attempt: action == Action::Revoke
                || !(error.is_from_cache || error.kind == Kind::Absent),
        };
        Self { cause: Some(cause), ..Self::new(EventKind::Failure, facts, None) }
    }
}
