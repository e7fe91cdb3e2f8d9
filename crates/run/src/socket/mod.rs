//! A run's socket, which on Windows is a named pipe. `docs/reference/lending.md` has its protocol.
//!
//! A client sends a [`Request`] in two lines. The run answers with a line of JSON. Until then it sends
//! a newline each second, so that a client can tell a run that waits from one that is stopped.

mod request;
mod serve;

use std::io::{self, ErrorKind, Write as _};
use std::path::PathBuf;
use std::time::Duration;

use freshcred_core::engine::withheld::LENDER;
use freshcred_core::engine::{Answer, Engine, Question};
use freshcred_core::{Environment as _, Error, Result, SIZE_LIMIT, SecretBytes, os};
use serde::de::DeserializeOwned;

pub use self::request::{Borrowing, Request};
pub(crate) use self::serve::{Door, serve};
use crate::supplier::Supplier;

/// The variable with the socket of the run that keeps other variables from this process.
pub const VARIABLE: &str = "FRESHCRED_RUN";

/// A run counts as stopped if it sends nothing for the client's timeout, but at least for this long.
const LEAST_SILENCE: Duration = Duration::from_secs(5);

/// The socket of a run, as its clients see it.
pub struct Socket(pub PathBuf);

impl Supplier for Socket {
    fn supply(&self, question: &Question) -> Result<Answer> {
        let stream = self.send(&request::of_helper(question), question.timeout)?;
        // JSON takes up to six bytes for one of a field's.
        let reply =
            os::read_limited(stream, 8 * SIZE_LIMIT, 4096).map_err(|error| self.explain(&error))?;
        self.parse(SecretBytes::from(reply).expose())?
    }
}

impl Socket {
    /// The socket of the lender that this process borrows from, if it does.
    pub fn of_lender() -> Option<Self> {
        os::System.path(LENDER).map(Self)
    }

    pub(crate) fn send(&self, request: &str, timeout: Option<Duration>) -> Result<os::Connection> {
        let silence =
            timeout.unwrap_or(Duration::MAX).clamp(LEAST_SILENCE, Engine::DEFAULT_TIMEOUT);
        let send = || {
            let mut stream = os::connect(&self.0, silence)?;
            stream.write_all(request.as_bytes()).map(|()| stream)
        };
        send().map_err(|error| self.explain(&error))
    }

    pub(crate) fn parse<T: DeserializeOwned>(&self, reply: &[u8]) -> Result<T> {
        serde_json::from_slice(reply).map_err(|error| match error.is_eof() {
            true => self.explain(&ErrorKind::ConnectionReset.into()),
            false => Error::other(format!("{} is not the socket of a run", self.0.display()))
                .hint(START_AGAIN),
        })
    }

    pub(crate) fn explain(&self, error: &io::Error) -> Error {
        use ErrorKind::{
            BrokenPipe, ConnectionRefused, ConnectionReset, NotFound, TimedOut, WouldBlock,
        };
        let (path, is_lenders) =
            (self.0.display(), Self::of_lender().is_some_and(|own| own.0 == self.0));
        match (error.kind(), is_lenders) {
            (NotFound | ConnectionRefused | ConnectionReset | BrokenPipe, true) => {
                Error::config(format!("no lender answers at {path}")).hint(format!(
                    "start `freshcred lend` again; to use a config of your own, unset {LENDER}"
                ))
            }
            (NotFound | ConnectionRefused | ConnectionReset | BrokenPipe, false) => {
                Error::config("the `freshcred exec` that provided this credential has ended")
                    .hint(START_AGAIN)
            }
            (WouldBlock | TimedOut, _) => {
                let run = if is_lenders { "lender" } else { "`freshcred exec` that provides this credential" };
                Error::unavailable(format!("the {run} does not answer")).hint("if it is suspended, continue it")
            }
            (_, true) => Error::io("ask the lender at", &self.0, error).hint(
                "another user needs the socket's folder mounted, and that must be below a private one, as it is if `freshcred lend` makes both",
            ),
            (_, false) => Error::io("ask the run at", &self.0, error).hint(START_AGAIN),
        }
    }
}

const START_AGAIN: &str = "start the program under `freshcred exec` again";
