//! A server whose answers come from a closure.

use std::io::{BufReader, Read, Write};
use std::sync::{Arc, Mutex};

use super::listener::Listener;
use super::{Request, Response, Tls};

/// Answers requests, on many threads at once.
pub trait Handler: Fn(&Request) -> Response + Send + Sync + 'static {}
impl<F: Fn(&Request) -> Response + Send + Sync + 'static> Handler for F {}

type Log = Arc<Mutex<Vec<Request>>>;

/// A running double. Dropping it closes its port and its connections.
pub struct Server {
    listener: Listener,
    url: String,
    port: Option<u16>,
    log: Log,
}

impl Server {
    pub fn http(handler: impl Handler) -> Self {
        let (service, log) = Service::new(handler);
        let (listener, port) = Listener::tcp(move |socket| service.serve(socket, None, None));
        Self { listener, url: format!("http://127.0.0.1:{port}"), port: Some(port), log }
    }

    pub fn https(tls: Tls, handler: impl Handler) -> Self {
        let (service, log) = Service::new(handler);
        let (listener, port) = Listener::tcp(move |socket| {
            let Some(stream) = tls.accept(socket) else { return };
            let leaf = stream.conn.peer_certificates().and_then(<[_]>::first);
            let leaf = leaf.map(|der| der.to_vec());
            let name = stream.conn.server_name().map(str::to_owned);
            service.serve(stream, leaf, name);
        });
        Self { listener, url: format!("https://127.0.0.1:{port}"), port: Some(port), log }
    }

    #[cfg(unix)]
    pub fn unix(path: &std::path::Path, handler: impl Handler) -> Self {
        let (service, log) = Service::new(handler);
        let listener = Listener::unix(path, move |socket| service.serve(socket, None, None));
        Self { listener, url: format!("unix://{}", path.display()), port: None, log }
    }

    /// With no trailing slash.
    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn port(&self) -> u16 {
        self.port.expect("a Unix socket has no port")
    }

    /// Every request so far, answered or not.
    pub fn requests(&self) -> Vec<Request> {
        self.log.lock().expect("no panic under the lock").clone()
    }

    /// How many requests have come for `path`.
    pub fn count(&self, path: &str) -> usize {
        self.requests().iter().filter(|request| request.path() == path).count()
    }

    /// How many connections have been accepted, with or without a request.
    pub fn connections(&self) -> usize {
        self.listener.connections()
    }
}

struct Service<H> {
    handler: H,
    log: Log,
}

impl<H: Handler> Service<H> {
    fn new(handler: H) -> (Self, Log) {
        let log = Log::default();
        (Self { handler, log: Arc::clone(&log) }, log)
    }

    fn serve(
        &self,
        stream: impl Read + Write,
        client_certificate: Option<Vec<u8>>,
        server_name: Option<String>,
    ) {
        let mut stream = BufReader::new(stream);
        while let Some(request) = Request::read(&mut stream) {
            let request = Request {
                client_certificate: client_certificate.clone(),
                server_name: server_name.clone(),
                ..request
            };
            self.log.lock().expect("no panic under the lock").push(request.clone());
            let reusable = (self.handler)(&request).send(stream.get_mut()).unwrap_or(false);
            if !reusable || request.header("connection") == Some("close") {
                return;
            }
        }
    }
}
