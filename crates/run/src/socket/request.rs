//! The two lines that open a connection: the protocol with its version, and JSON.

use std::time::Duration;

use freshcred_core::engine::Question;
use freshcred_core::{Error, Result};
use serde::{Deserialize, Serialize};

const OF_HELPER: &str = "freshcred-run 1\n";

/// Both sides must be of one release, since the directions for each client may change with any.
const OF_BORROWER: &str = concat!("freshcred-borrow ", env!("CARGO_PKG_VERSION"), "\n");

pub enum Request {
    Question(Box<Question>),
    Borrowing(Borrowing),
}

#[derive(Serialize, Deserialize)]
pub struct Borrowing {
    /// A credential under `on_approval`, in place of the sets.
    pub name: Option<String>,
    /// How long the borrower waits for its approval.
    pub timeout: Option<Duration>,
    /// With a port, the rest of the connection is one that the borrower has accepted there. Without
    /// one, the lender sends an offer, and then the files each time that they change.
    pub port: Option<u16>,
}

impl Request {
    pub fn parse(version: &[u8], json: &[u8]) -> Result<Self> {
        let parsed = if version == OF_HELPER.as_bytes() {
            serde_json::from_slice(json).map(Self::Question)
        } else if version == OF_BORROWER.as_bytes() {
            serde_json::from_slice(json).map(Self::Borrowing)
        } else {
            let own = env!("CARGO_PKG_VERSION");
            return Err(Error::config(format!(
                "the run is of another version of freshcred, {own}"
            ))
            .hint("use that version on both sides, or start the run again after an upgrade"));
        };
        parsed.map_err(|_| {
            Error::usage("the run cannot read the request, or it is over the limit of 1 MiB")
        })
    }

    pub fn lines(&self) -> String {
        match self {
            Self::Question(question) => of_helper(question),
            Self::Borrowing(borrowing) => borrowing.lines(),
        }
    }
}

impl Borrowing {
    pub(crate) fn lines(&self) -> String {
        format!("{OF_BORROWER}{}\n", serde_json::to_string(self).expect("it is plain data"))
    }
}

pub(super) fn of_helper(question: &Question) -> String {
    format!("{OF_HELPER}{}\n", serde_json::to_string(question).expect("it is plain data"))
}
