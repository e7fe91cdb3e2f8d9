//! The one accept loop. It serves a loopback port, a Unix socket or a named pipe, and limits how
//! many connections are open.
//!
//! Each server has one thread, which handlers must not block. They may use tokio's timers and
//! `spawn_blocking`.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod platform;

use std::io;
use std::path::Path;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::task::Poll;
use std::time::Duration;

use freshcred_core::{mutex, os};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio::task::{AbortHandle, JoinSet};

/// The most connections of one server, however many descriptors the process may have.
pub(crate) const MOST_CONNECTIONS: usize = 256;

/// The most of a server that gets all of a command's traffic.
pub(crate) const MOST_WITH_PROXY: usize = 2048;

/// The descriptors that a port's clients leave to the process, for its files and its own requests.
const SPARE_DESCRIPTORS: usize = 64;

/// What a local server may take from the spare descriptors.
const FEWEST_LOCAL_CONNECTIONS: usize = 16;

/// Anything that can be read and written.
pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

/// An open connection of any kind.
pub type Stream = Box<dyn Duplex>;

/// An endpoint that is being served. Dropping this closes it, with all its connections.
#[must_use]
pub struct Server(Arc<Shutdown>);

/// Who connects to a local server.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Peers {
    /// Those of this user or root, each for one question.
    Helpers,
    /// They bring all of a command's traffic. With `of_any_user`, only a private folder above the
    /// socket keeps other users out.
    Borrowers { of_any_user: bool },
}

/// Serves a Unix socket at `path`, or on Windows the named pipe with that name. A stale socket at
/// `path` is replaced, but any other file, or a socket that still has a server, is an error.
///
/// On Unix, a peer that is not among `peers` is closed unanswered. On Windows, other users
/// can open the pipe for reading only, so `handle` must read a request before it writes anything.
///
/// While the most connections are open, further clients wait.
pub fn serve_local(
    path: &Path,
    peers: Peers,
    handle: impl Fn(Stream) -> Pin<Box<dyn Future<Output = ()> + Send>> + Send + Sync + 'static,
) -> io::Result<Server> {
    // The same process may serve a port too.
    let left_by_a_port = free_descriptors().saturating_sub(2 * MOST_CONNECTIONS);
    let most = match peers {
        Peers::Helpers => left_by_a_port.clamp(FEWEST_LOCAL_CONNECTIONS, MOST_CONNECTIONS),
        Peers::Borrowers { .. } => most_proxied_connections(MOST_WITH_PROXY + MOST_CONNECTIONS),
    };
    start(|| platform::Local::open(path, peers), most, move |stream, _| handle(stream))
}

pub(crate) use self::platform::connect as connect_local;

/// Serves loopback ports, which anyone on this machine can reach. While `most` connections are
/// open, a new one replaces the oldest that has no [`Trust`].
pub(crate) fn serve_ports<F: Future<Output = ()> + Send + 'static>(
    ports: Vec<std::net::TcpListener>,
    most: usize,
    handle: impl Fn(Stream, Admission) -> F + Send + 'static,
) -> io::Result<Server> {
    let register = |port: std::net::TcpListener| {
        port.set_nonblocking(true)?;
        TcpListener::from_std(port)
    };
    start(|| ports.into_iter().map(register).collect::<io::Result<Vec<_>>>(), most, handle)
}

/// How many of `wanted` connections a port may have open, if each needs a second one to another
/// server.
pub(crate) fn most_proxied_connections(wanted: usize) -> usize {
    (free_descriptors() / 2).clamp(1, wanted)
}

/// What the accept loop has decided about a new connection.
pub(crate) struct Admission {
    pub(crate) trust: Trust,
    /// False if trusted connections have every place. The handler should then only say so.
    pub(crate) has_room: bool,
}

/// Whether a connection has shown a secret. If it has, it is never closed to make room. A task that
/// takes the connection over keeps a clone, and the connection counts as open until that is dropped.
#[derive(Clone, Default)]
pub(crate) struct Trust(Arc<AtomicBool>);

impl Trust {
    pub(crate) fn give(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_given(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    pub(crate) fn has_clones(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}

/// Where connections come from.
trait Endpoint: Send + 'static {
    /// Whether other users' connections get as far as the handler.
    const IS_PUBLIC: bool;

    fn accept(&mut self) -> impl Future<Output = io::Result<Stream>> + Send;
}

impl Endpoint for Vec<TcpListener> {
    const IS_PUBLIC: bool = true;

    async fn accept(&mut self) -> io::Result<Stream> {
        let (stream, _) = std::future::poll_fn(|cx| {
            let mut polled = self.iter().map(|port| port.poll_accept(cx));
            polled.find(Poll::is_ready).unwrap_or(Poll::Pending)
        })
        .await?;
        let _ = stream.set_nodelay(true);
        Ok(Box::new(stream))
    }
}

#[derive(Default)]
struct Shutdown {
    asked: Notify,
    is_done: Mutex<bool>,
    done: Condvar,
}

impl Drop for Server {
    /// Waits until the address is free again. The time limit is for a handler that drops its own
    /// server.
    fn drop(&mut self) {
        let Shutdown { asked, is_done, done } = &*self.0;
        asked.notify_one();
        let limit = Duration::from_secs(1);
        drop(done.wait_timeout_while(mutex::lock(is_done), limit, |is_done| !*is_done));
    }
}

fn start<E: Endpoint, F: Future<Output = ()> + Send + 'static>(
    open: impl FnOnce() -> io::Result<E>,
    most: usize,
    handle: impl Fn(Stream, Admission) -> F + Send + 'static,
) -> io::Result<Server> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let endpoint = {
        let _inside = runtime.enter();
        open()?
    };
    runtime.spawn(accept_all(endpoint, most, handle));
    let shutdown = Arc::new(Shutdown::default());
    let for_caller = Arc::clone(&shutdown);
    os::start_thread(move || {
        runtime.block_on(shutdown.asked.notified());
        runtime.shutdown_background();
        *mutex::lock(&shutdown.is_done) = true;
        shutdown.done.notify_one();
    })?;
    Ok(Server(for_caller))
}

async fn accept_all<E: Endpoint, F: Future<Output = ()> + Send + 'static>(
    mut endpoint: E,
    most: usize,
    handle: impl Fn(Stream, Admission) -> F,
) {
    let mut tasks = JoinSet::new();
    let mut open: Vec<(AbortHandle, Trust)> = Vec::new();
    loop {
        while tasks.try_join_next().is_some() {}
        // This user's own clients can wait. On a port, a stranger could make them wait for ever.
        if !E::IS_PUBLIC && tasks.len() >= most {
            tasks.join_next().await;
        }
        let Ok(stream) = endpoint.accept().await else {
            // The process may have no descriptor left.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        open.retain(|(task, trust)| !task.is_finished() || trust.has_clones());
        if open.len() >= most
            && let Some(oldest) = open.iter().position(|(_, trust)| !trust.is_given())
        {
            open.remove(oldest).0.abort();
        }
        let trust = Trust::default();
        let admission = Admission { trust: trust.clone(), has_room: open.len() < most };
        open.push((tasks.spawn(handle(stream, admission)), trust));
        // Lets a request that has already come show its secret before the next connection is taken.
        tokio::task::yield_now().await;
    }
}

fn free_descriptors() -> usize {
    platform::descriptor_limit().unwrap_or(usize::MAX).saturating_sub(SPARE_DESCRIPTORS)
}
