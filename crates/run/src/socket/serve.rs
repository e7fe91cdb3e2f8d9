//! The run's side of each connection.

use std::io;
use std::path::Path;
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use freshcred_core::engine::{Answer, Question};
use freshcred_core::{Error, Result, SecretBytes};
use freshcred_net::server::{self, Peers, Server, Stream};
use serde::Serialize;
use tokio::io::{AsyncBufReadExt as _, AsyncReadExt as _, AsyncWriteExt as _, BufReader};
use tokio::time::{sleep, timeout};

use super::request::{Borrowing, Request};
use crate::access::Access;
use crate::lend::{self, Lent, Loan};
use crate::shared::Run;

const LONGEST_REQUEST: u64 = 1 << 20;
const TIME_TO_ASK: Duration = Duration::from_secs(5);
const HEARTBEAT: Duration = Duration::from_secs(1);

/// How often a borrower's files are looked at.
const POLL: Duration = Duration::from_millis(250);

/// What answers at a socket.
#[derive(Clone)]
pub(crate) enum Door {
    Helpers(Arc<Access>),
    Borrowers(Weak<Run>),
}

pub(crate) fn serve(door: &Door, path: &Path, peers: Peers) -> io::Result<Server> {
    let door = door.clone();
    server::serve_local(path, peers, move |stream| {
        let door = door.clone();
        // A client that has gone needs no answer.
        Box::pin(async move { _ = converse(stream, door).await })
    })
}

async fn converse(stream: Stream, door: Door) -> io::Result<()> {
    let (mut stream, mut version, mut json) = (BufReader::new(stream), Vec::new(), Vec::new());
    let mut lines = (&mut stream).take(LONGEST_REQUEST);
    let read = async {
        lines.read_until(b'\n', &mut version).await?;
        lines.read_until(b'\n', &mut json).await
    };
    timeout(TIME_TO_ASK, read).await??;
    let mut stream: Stream = Box::new(stream);
    let loan_of =
        |run: &Weak<Run>| run.upgrade().and_then(|run| run.loan()).ok_or_else(lend::has_ended);
    let answer = match (Request::parse(&version, &json), door) {
        (Ok(Request::Question(question)), Door::Helpers(access)) => {
            with_heartbeat(&mut stream, access.answer(*question)).await?
        }
        (Ok(Request::Question(question)), Door::Borrowers(run)) => {
            with_heartbeat(&mut stream, async { answer(loan_of(&run)?, question).await }).await?
        }
        (Ok(Request::Borrowing(borrowing)), Door::Borrowers(run)) => match loan_of(&run) {
            Ok(loan) => return serve_borrower(stream, loan, borrowing).await,
            Err(error) => Err(error),
        },
        (Ok(Request::Borrowing(_)), Door::Helpers(_)) => {
            Err(Error::config("that run lends nothing")
                .hint("name the socket that `freshcred lend` prints"))
        }
        (Err(error), _) => Err(error),
    };
    send(&mut stream, &answer).await?;
    stream.shutdown().await
}

async fn answer(loan: Arc<Loan>, question: Box<Question>) -> Result<Answer> {
    let (question, own) = (Arc::<Question>::from(question), Arc::clone(&loan));
    let asked = Arc::clone(&question);
    let answer = match on_thread(move |is_wanted| own.find(&asked, is_wanted)).await? {
        Lent::Answer(answer) => answer,
        Lent::Supply(supply) => supply.for_client(question.caller).await?,
    };
    loan.ensure_life(answer, &question)
}

async fn serve_borrower(
    mut stream: Stream,
    loan: Arc<Loan>,
    borrowing: Borrowing,
) -> io::Result<()> {
    let Borrowing { name, timeout, port } = borrowing;
    if let Some(port) = port {
        if let Some(loan) = name.map_or(Some(Arc::clone(&loan)), |name| loan.granted(&name)) {
            Arc::clone(&loan.handlers).serve_passed(stream, port).await;
        }
        return Ok(());
    }
    let offer = on_thread(move |is_wanted| {
        let loan =
            name.map_or(Ok(Arc::clone(&loan)), |name| loan.grant(&name, timeout, is_wanted))?;
        loan.offer().map(|offer| (loan, offer))
    });
    let outcome = with_heartbeat(&mut stream, offer).await?;
    send(&mut stream, &outcome.as_ref().map(|(_, offer)| offer)).await?;
    let Ok((loan, _)) = outcome else { return Ok(()) };
    let mut sent = loan.files();
    stream.write_all(sent.expose()).await?;

    loan.announce("come");
    let mut update = async || {
        while loan.ensure_open().is_ok() {
            let files = loan.files();
            stream
                .write_all(if Arc::ptr_eq(&files, &sent) { b"\n" } else { files.expose() })
                .await?;
            sent = files;
            sleep(POLL).await;
        }
        Ok(())
    };
    update().await.inspect_err(|_| loan.announce("left"))
}

/// Does `work`, which may block. It is told whether anybody still waits for it.
async fn on_thread<T: Send + 'static>(
    work: impl FnOnce(&dyn Fn() -> bool) -> Result<T> + Send + 'static,
) -> Result<T> {
    let waiter = Arc::new(());
    let weak = Arc::downgrade(&waiter);
    let outcome = tokio::task::spawn_blocking(move || work(&|| weak.strong_count() > 0)).await;
    outcome.unwrap_or_else(|_| Err(Error::cancelled()))
}

async fn with_heartbeat<T>(stream: &mut Stream, work: impl Future<Output = T>) -> io::Result<T> {
    let mut work = pin!(work);
    loop {
        match timeout(HEARTBEAT, &mut work).await {
            Ok(outcome) => return Ok(outcome),
            Err(_) => stream.write_all(b"\n").await?,
        }
    }
}

async fn send(stream: &mut Stream, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    stream.write_all(SecretBytes::from(line).expose()).await
}
