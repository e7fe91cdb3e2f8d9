//! Accepting connections, with a thread for each, until dropped.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
#[cfg(unix)]
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

trait Socket: Read + Write + Send + 'static {
    /// Returns a function that ends the connection, and that any thread may call.
    fn closer(&self) -> io::Result<Close>;
}

type Close = Box<dyn FnOnce() + Send>;

impl Socket for TcpStream {
    fn closer(&self) -> io::Result<Close> {
        let stream = self.try_clone()?;
        Ok(Box::new(move || drop(stream.shutdown(Shutdown::Both))))
    }
}

#[cfg(unix)]
impl Socket for UnixStream {
    fn closer(&self) -> io::Result<Close> {
        let stream = self.try_clone()?;
        Ok(Box::new(move || drop(stream.shutdown(Shutdown::Both))))
    }
}

pub(crate) struct Listener {
    state: Arc<State>,
    /// Connects once, to end a blocked `accept`.
    wake: Box<dyn Fn() + Send + Sync>,
}

#[derive(Default)]
struct State {
    stopped: AtomicBool,
    /// A second handle to every connection so far, to count and to end them by.
    connections: Mutex<Vec<Arc<Closer>>>,
}

impl Listener {
    /// Listens on a port that the kernel picks, and returns it too.
    pub(crate) fn tcp(serve: impl Fn(TcpStream) + Send + Sync + 'static) -> (Self, u16) {
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a loopback port");
        let address = socket.local_addr().expect("a bound socket");
        let accept = move || {
            let (stream, _) = socket.accept()?;
            stream.set_nodelay(true)?;
            Ok(stream)
        };
        (Self::start(accept, serve, move || drop(TcpStream::connect(address))), address.port())
    }

    #[cfg(unix)]
    pub(super) fn unix(
        path: &std::path::Path,
        serve: impl Fn(UnixStream) + Send + Sync + 'static,
    ) -> Self {
        let socket = UnixListener::bind(path).expect("a Unix socket");
        let path = path.to_owned();
        Self::start(move || Ok(socket.accept()?.0), serve, move || drop(UnixStream::connect(&path)))
    }

    fn start<S: Socket>(
        accept: impl Fn() -> io::Result<S> + Send + 'static,
        serve: impl Fn(S) + Send + Sync + 'static,
        wake: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        let listener = Self { state: Arc::default(), wake: Box::new(wake) };
        let (state, serve) = (Arc::clone(&listener.state), Arc::new(serve));
        thread::spawn(move || {
            loop {
                let accepted = accept();
                let mut connections = state.connections.lock().expect("no panic under the lock");
                if state.stopped.load(Ordering::SeqCst) {
                    return;
                }
                let Ok(stream) = accepted else { continue };
                let closer = Arc::new(Closer(Mutex::new(stream.closer().ok())));
                connections.push(Arc::clone(&closer));
                let serve = Arc::clone(&serve);
                thread::spawn(move || {
                    // A guard, so that a panicking handler does not leave its client waiting.
                    let _guard = CloseOnDrop(closer);
                    serve(stream);
                });
            }
        });
        listener
    }

    pub(super) fn connections(&self) -> usize {
        self.state.connections.lock().expect("no panic under the lock").len()
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.state.stopped.store(true, Ordering::SeqCst);
        (self.wake)();
        if let Ok(connections) = self.state.connections.lock() {
            for connection in connections.iter() {
                connection.close();
            }
        }
    }
}

struct Closer(Mutex<Option<Close>>);

impl Closer {
    fn close(&self) {
        if let Some(close) = self.0.lock().ok().and_then(|mut close| close.take()) {
            close();
        }
    }
}

struct CloseOnDrop(Arc<Closer>);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.close();
    }
}
