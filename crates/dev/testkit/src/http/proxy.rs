//! A CONNECT proxy.

use std::io::{self, BufReader, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use super::listener::Listener;
use super::{Request, Server};

/// Tunnels to one double, whichever host is asked for. A test can therefore use a name that does
/// not resolve, which proves that the proxy was used, and nothing can leave the machine.
pub struct Proxy {
    listener: Listener,
    url: String,
    log: Arc<Mutex<Vec<Request>>>,
}

impl Proxy {
    pub fn to(upstream: &Server) -> Self {
        let upstream = upstream.port();
        let log = Arc::new(Mutex::new(Vec::new()));
        let shared_log = Arc::clone(&log);
        let (listener, port) = Listener::tcp(move |client| {
            let mut reader = BufReader::new(&client);
            let Some(request) = Request::read(&mut reader) else { return };
            shared_log.lock().expect("no panic under the lock").push(request.clone());
            let _ = match request.method.as_str() {
                "CONNECT" => tunnel(reader, upstream),
                _ => (&client).write_all(b"HTTP/1.1 405 -\r\nContent-Length: 0\r\n\r\n"),
            };
        });
        Self { listener, url: format!("http://127.0.0.1:{port}"), log }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// What the proxy itself was sent. A CONNECT's target is `host:port`.
    pub fn requests(&self) -> Vec<Request> {
        self.log.lock().expect("no panic under the lock").clone()
    }

    pub fn connections(&self) -> usize {
        self.listener.connections()
    }
}

fn tunnel(mut from_client: BufReader<&TcpStream>, port: u16) -> io::Result<()> {
    let mut client = *from_client.get_ref();
    let upstream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    client.write_all(b"HTTP/1.1 200 -\r\n\r\n")?;
    thread::scope(|scope| {
        scope.spawn(|| {
            let _ = io::copy(&mut from_client, &mut &upstream);
            upstream.shutdown(Shutdown::Both)
        });
        let _ = io::copy(&mut &upstream, &mut client);
        client.shutdown(Shutdown::Both)
    })
}
