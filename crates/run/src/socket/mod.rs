//! A run's socket, which on Windows is a named pipe. Only its own user and root can use it.
//!
//! A client sends two lines: the protocol's version, and a [`Question`] as JSON. The run answers
//! with JSON, and closes the connection. Until then it sends a space each second, so that a client
//! can tell a run that waits for a login from one that is stopped.

use std::io::{self, ErrorKind, Write as _};
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use freshcred_core::engine::{Answer, Engine, Question};
use freshcred_core::{Error, Result, SIZE_LIMIT, SecretBytes, os};
use freshcred_net::server::{self, Server, Stream};
use tokio::io::{AsyncBufReadExt as _, AsyncReadExt as _, AsyncWriteExt as _, BufReader};
use tokio::time::timeout;

use crate::access::Access;
use crate::supplier::Supplier;

/// The variable with the socket of the run that keeps other variables from this process.
pub const VARIABLE: &str = "FRESHCRED_RUN";

const VERSION: &str = "freshcred-run 1\n";
const LONGEST_QUESTION: u64 = 1 << 20;
const TIME_TO_ASK: Duration = Duration::from_secs(5);
const HEARTBEAT: Duration = Duration::from_secs(1);

/// The socket of a run, as its clients see it.
pub struct Socket(pub PathBuf);

impl Supplier for Socket {
    fn supply(&self, question: &Question) -> Result<Answer> {
        let reply =
            SecretBytes::from(self.exchange(question).map_err(|error| self.explain(&error))?);
        serde_json::from_slice(reply.expose()).map_err(|error| match error.is_eof() {
            true => has_ended(),
            false => Error::other(format!("{} is not the socket of a run", self.0.display()))
                .hint(START_AGAIN),
        })?
    }
}

impl Socket {
    fn exchange(&self, question: &Question) -> io::Result<Vec<u8>> {
        let mut stream = os::connect(&self.0, Engine::DEFAULT_TIMEOUT)?;
        stream.write_all(format!("{VERSION}{}\n", serde_json::to_string(question)?).as_bytes())?;
        // JSON takes up to six bytes for one of a field's.
        os::read_limited(stream, 8 * SIZE_LIMIT, 4096)
    }

    fn explain(&self, error: &io::Error) -> Error {
        match error.kind() {
            ErrorKind::NotFound | ErrorKind::ConnectionRefused | ErrorKind::ConnectionReset => {
                has_ended()
            }
            ErrorKind::WouldBlock | ErrorKind::TimedOut => Error::unavailable(
                "the `freshcred exec` that provides this credential does not answer",
            )
            .hint("if it is suspended, continue it"),
            _ => Error::io("ask the run at", &self.0, error).hint(START_AGAIN),
        }
    }
}

const START_AGAIN: &str = "start the program under `freshcred exec` again";

fn has_ended() -> Error {
    Error::config("the `freshcred exec` that provided this credential has ended").hint(START_AGAIN)
}

pub(crate) fn serve(access: &Arc<Access>, path: &Path) -> io::Result<Server> {
    let access = Arc::clone(access);
    server::serve_local(path, move |stream| {
        let access = Arc::clone(&access);
        // A client that has gone needs no answer.
        Box::pin(async move { _ = converse(stream, access).await })
    })
}

async fn converse(mut stream: Stream, access: Arc<Access>) -> io::Result<()> {
    let question = timeout(TIME_TO_ASK, read_question(&mut stream)).await??;
    let mut answer = pin!(async { access.answer(question?).await });
    let outcome = loop {
        match timeout(HEARTBEAT, &mut answer).await {
            Ok(outcome) => break outcome,
            Err(_) => stream.write_all(b" ").await?,
        }
    };
    stream.write_all(SecretBytes::from(serde_json::to_vec(&outcome)?).expose()).await?;
    stream.shutdown().await
}

async fn read_question(stream: &mut Stream) -> io::Result<Result<Question>> {
    let mut lines = BufReader::new(stream.take(LONGEST_QUESTION));
    let (mut version, mut json) = (Vec::new(), Vec::new());
    lines.read_until(b'\n', &mut version).await?;
    lines.read_until(b'\n', &mut json).await?;
    if version != VERSION.as_bytes() {
        let error = Error::config("the run was started by another version of freshcred");
        return Ok(Err(error.hint(START_AGAIN)));
    }
    Ok(serde_json::from_slice(&json).map_err(|_| {
        Error::usage("the run cannot read the request, or it is over the limit of 1 MiB")
    }))
}
